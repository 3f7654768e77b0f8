//! Traefik: a Middleware that each route refers to while the limit is in force.

mod backends;
mod balancers;
mod groups;
mod installation;
mod objects;
mod places;
mod references;
mod routers;

use std::{slice, sync::LazyLock};

use kube::core::DynamicObject;
use serde::Deserialize;
use serde_json::Value;

use self::{
    installation::Installation,
    objects::{INGRESS_ROUTE, MIDDLEWARE, MiddlewareSpec},
};
use super::{
    context::Context,
    layout::{Layout, Part},
    named_routes::NamedRoute,
    provider::{Attachable, Provider},
    routes::{GRPC_ROUTE, HTTP_ROUTE, INGRESS, Route, SERVICE},
    wish::Wish,
};
use crate::{
    cluster::{Kind, Object},
    metrics::{Backend, IngressPreset, ProxyPods},
    policy::{
        Problem, Seconds,
        limit_undo::{Attachment, HeldObject, Stage, Symptom},
    },
};

/// Traefik's default `providersThrottleDuration`. Each change also resets every limiter it has.
const THROTTLE: Seconds = 2.0;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Traefik {
    /// Traefik's own `providers.kubernetesCRD.safeNaming`. Unset, it is read from the pods.
    safe_naming: Option<bool>,
    /// Whether a Service can carry a Middleware, as it can from Traefik 3.7. Unset, it is read
    /// from the pods.
    service_middlewares: Option<bool>,
    pods: Option<ProxyPods>,
}

impl Provider for Traefik {
    fn series(&self) -> &'static IngressPreset {
        static SERIES: LazyLock<IngressPreset> =
            LazyLock::new(|| IngressPreset::parse(include_str!("series.yaml")));
        &SERIES
    }

    fn kinds(&self) -> &'static [Kind] {
        &[
            SERVICE,
            INGRESS,
            INGRESS_ROUTE,
            HTTP_ROUTE,
            GRPC_ROUTE,
            MIDDLEWARE,
        ]
    }

    fn layout(
        &self,
        context: &Context,
        routes: &[Route],
        named: &[NamedRoute],
        wish: Wish,
    ) -> Result<Layout, Problem> {
        let services = routers::services(routes);
        let (mut ingresses, examples) = match routes
            .iter()
            .any(|r| r.kind == SERVICE || r.kind == INGRESS)
        {
            true => (
                context.referring_to(&INGRESS, &services)?,
                context.referring_to(&INGRESS, &[references::ON_INGRESS])?,
            ),
            false => Default::default(),
        };
        let installation = self.installation(routes, context)?;
        ingresses.retain(|ingress| !installation.reads_as_nginx(ingress));
        // On its Ingresses, each of a Service's paths has a counter of its own. A ceiling on the
        // rate is a total, though, which only the Service's one counter keeps whatever the mix.
        let shared = places::shared(&ingresses, &services);
        let by_path = context.undo.by_route
            && !context.has_ceiling()
            && shared.is_none()
            && !ingresses.is_empty();
        let mut layout = Layout {
            attachments: self.attachments(context, &installation, routes, &examples, by_path),
            ..Layout::default()
        };
        let attachment = layout.attachments[0];
        let places = places::places(routes, &ingresses, attachment, &mut layout.problem);
        if let (Some(problem), []) = (&layout.problem, places.as_slice()) {
            return Err(problem.clone());
        }
        let counters = places.iter().map(|at| places::counters(at, &ingresses));
        layout.limiter.counters_per_proxy = counters.sum::<Result<usize, _>>()? as u32;
        layout.limiter.write_gap = THROTTLE;

        // A missing CRD or permission should show before the incident does.
        context.get(&MIDDLEWARE, context.own_name)?;
        let spec = MiddlewareSpec::new(wish.limit);
        (layout.parts).push(context.created(MIDDLEWARE, &spec, wish.limit));
        if let Some((ingress, other)) = shared.filter(|_| attachment.on_service) {
            layout.notes.push(format!(
                "Ingress {ingress} also leads to Service {other}, so the limit goes on the Service, \
                 and all paths share one counter: move the paths to {other} to an Ingress of their own"
            ));
        }
        groups::divide(&places, named, &mut layout);
        groups::add_parts(context, &places, named, wish, &mut layout)?;
        Ok(layout)
    }

    fn named_routes(&self, context: &Context, routes: &[Route]) -> Option<Vec<NamedRoute>> {
        routers::named_routes(context, routes)
    }

    fn advice_if_routes_are_alike(&self) -> &'static str {
        "set metrics.prometheus.addRoutersLabels=true in Traefik's chart"
    }

    fn backends(&self, context: &Context, route: &Route) -> Vec<Backend> {
        let mut found = backends::behind(context, route);
        // A reference that Traefik refuses must not show a tenant the traffic of another.
        if route.kind == INGRESS_ROUTE && found.iter().any(|it| it.namespace.is_some()) {
            let installation = self.installation(slice::from_ref(route), context);
            if installation.is_ok_and(|it| it.confines_references) {
                found.retain(|backend| backend.namespace.is_none());
            }
        }
        found
    }

    fn attachable(&self) -> Option<&dyn Attachable> {
        Some(self)
    }
}

impl Attachable for Traefik {
    fn kind(&self) -> Kind {
        MIDDLEWARE
    }

    fn unlimited(&self, name: &str) -> Part {
        Part::created(MIDDLEWARE, name.into(), &MiddlewareSpec::new(None), None)
    }

    fn referred_to(&self, kind: &Kind, route: &DynamicObject) -> Vec<String> {
        references::ours(kind, route)
    }

    fn detach(&self, kind: &Kind, route: &DynamicObject, name: &str) -> Option<Value> {
        references::removal(kind, route, name)
    }

    fn explain(&self, symptom: Symptom, attachment: Attachment) -> String {
        let symptom = match symptom {
            Symptom::NotFound { per_second } => {
                format!("Traefik answered 404 {per_second:.1} times a second")
            }
            Symptom::Dropped => "Traefik no longer reports on the route".to_owned(),
            Symptom::Silence => "another route may have taken it".to_owned(),
        };
        let (place, suspect) = match attachment.on_service {
            true => ("Service", "serviceMiddlewares (false before 3.7) and "),
            false => ("route", ""),
        };
        format!(
            "once the Middleware was attached to the {place}, traffic to ready pods stopped and \
             {symptom}: see Traefik's log, and check {suspect}safeNaming under providers.traefik"
        )
    }
}

impl Traefik {
    fn installation(&self, routes: &[Route], context: &Context) -> Result<Installation, Problem> {
        let pods = self.pods.as_ref();
        Installation::serving(routes, pods.unwrap_or(&ProxyPods::default()), context)
    }

    /// Those that are left to try, safest first. Never empty.
    fn attachments(
        &self,
        context: &Context,
        installation: &Installation,
        routes: &[Route],
        examples: &[Object],
        by_path: bool,
    ) -> Vec<Attachment> {
        let has = |kind| routes.iter().any(|route| route.kind == kind);
        let (has_service, has_ingress) = (has(SERVICE), has(INGRESS));
        let mut neighbours = routes.iter().map(|route| &route.object).chain(examples);
        let shown = neighbours.find_map(|object| references::shows_safe_naming(object));
        // Only annotations spell out Traefik's internal name.
        let irrelevant = (!has_service && !has_ingress).then_some(false);
        let safe_naming = irrelevant
            .or(self.safe_naming)
            .or(installation.safe_naming)
            .or(shown);
        // Every version takes a reference on the Ingress. One on the Service needs evidence, or
        // to be there already: moving it in mid-incident could leave traffic unlimited.
        let is_on_service =
            |held: &HeldObject| held.kind == SERVICE.kind && held.stage == Stage::InPlace;
        let check = context.undo.check.as_ref();
        let has_worked = context.undo.objects.iter().any(is_on_service)
            && check.is_none_or(|check| check.attachment.on_service);
        let on_service = has_service
            && !by_path
            && self.service_middlewares != Some(false)
            && installation
                .has_service_middlewares
                .or(self.service_middlewares)
                .unwrap_or(has_worked);
        let all = [(false, true), (false, false), (true, true), (true, false)].into_iter();
        let allowed: Vec<_> = all
            .filter(|&(safe, _)| safe_naming.is_none_or(|known| known == safe))
            .filter(|&(_, service)| on_service || !service)
            .map(|(safe_naming, on_service)| Attachment {
                safe_naming,
                on_service,
            })
            .collect();
        let failed = context.undo.withdrawal.iter().flat_map(|last| &last.failed);
        let mut untried = allowed.clone();
        untried.retain(|attachment| failed.clone().all(|failed| failed != attachment));
        if untried.is_empty() { allowed } else { untried }
    }
}
