//! Traefik: a Middleware that each route refers to while the limit is in force.

mod attachment_points;
mod backends;
mod balancers;
mod discovery;
mod gateways;
mod groups;
mod installation;
mod instance;
mod namesakes;
mod objects;
mod references;
mod routers;
mod settings;
#[cfg(test)]
pub mod tests;
mod trust;

use std::sync::LazyLock;

use kube::core::DynamicObject;
use serde_json::Value;

pub use self::settings::Traefik;
use self::{
    installation::Installation,
    objects::{INGRESS_ROUTE, MIDDLEWARE, MiddlewareSpec},
};
use super::{
    context::Context,
    delay,
    discovery::Discovery,
    layout::{DesiredObject, Layout},
    named_routes::NamedRoute,
    other_workloads,
    provider::{Attachable, Provider},
    routes::{GRPC_ROUTE, HTTP_ROUTE, INGRESS, Route, SERVICE},
    wanted_limits::WantedLimits,
};
use crate::{
    cluster::{Kind, Objects},
    decide::AttachmentLag,
    metrics::{Backend, IngressPreset, ProxyPods},
    policy::{
        Problem, Reason,
        limit_undo::{Attachment, HeldObject, Role, Stage, Symptom},
    },
};

impl Provider for Traefik {
    fn series(&self) -> Option<&'static IngressPreset> {
        static SERIES: LazyLock<IngressPreset> =
            LazyLock::new(|| IngressPreset::parse(include_str!("series.yaml")));
        Some(&SERIES)
    }

    fn discovery(&self) -> &'static Discovery {
        &discovery::DISCOVERY
    }

    fn set_pods(&mut self, pods: Option<ProxyPods>) {
        self.pods = pods;
    }

    fn check_usual_namespace(&self, objects: &dyn Objects, namespace: &str) -> Result<(), Problem> {
        trust::check_namespace(objects, namespace)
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
        limits: WantedLimits,
    ) -> Result<Layout, Problem> {
        let services = routers::services(routes);
        let mut ingresses = match services.is_empty() {
            true => Vec::new(),
            false => context.referring_to(&INGRESS, &services)?,
        };
        let installation = Installation::find(self, context)?;
        ingresses.retain(|ingress| !installation.reads_as_nginx(ingress));
        let served_routes = attachment_points::served_routes(routes, &ingresses);
        let check = |route: &Route| {
            if route.kind == INGRESS && routes.iter().any(|named| named.is(route)) {
                let remedy = "name the workload's Service in ingress.targetRefs instead";
                other_workloads::check(context, route, remedy)?;
            }
            installation.check(route, &served_routes)
        };
        let (mut safe, mut refused) = (Vec::new(), Vec::new());
        for route in &served_routes {
            match check(route) {
                Ok(()) => safe.push(route),
                Err(problem) if problem.reason.is_transient() => return Err(problem),
                Err(problem) => refused.push((route, problem)),
            }
        }
        if let ([], [(_, problem), ..]) = (safe.as_slice(), refused.as_slice()) {
            return Err(problem.clone());
        }
        // A reference on a Service reaches every proxy that serves any of its Ingresses.
        let is_service_safe = !refused.iter().any(|(route, _)| is_annotated(route));
        // With the references on the Ingresses, each path of a Service has its own counter. But
        // `maxRequestsPerSecond` is a total, which only the Service's single counter can keep.
        let shared = attachment_points::shared(&ingresses, &services);
        let by_path = context.undo.by_route
            && !context.has_max_rate()
            && shared.is_none()
            && !ingresses.is_empty();
        let may_use_service = !services.is_empty() && is_service_safe && !by_path;
        let mut layout = Layout {
            attachments: self.attachments(context, &installation, &safe, may_use_service)?,
            ..Layout::default()
        };
        let attachment = layout.attachments[0];
        let mut points =
            attachment_points::choose(routes, &ingresses, attachment, &mut layout.problem);
        points.retain(|point| point.kind == SERVICE || safe.iter().any(|route| route.is(point)));
        if let Some((_, problem)) = refused.first() {
            layout.problem = Some(problem.clone());
        }
        if let (Some(problem), []) = (&layout.problem, points.as_slice()) {
            return Err(problem.clone());
        }
        let counters = points
            .iter()
            .map(|at| attachment_points::counters(context, at, &ingresses));
        layout.limiter.counters_per_proxy = counters.sum::<Result<usize, _>>()? as u32;
        // Each change also resets every counter that Traefik has, so writes are spaced out.
        let proxy_delay = installation.delay(&safe);
        layout.limiter.write_gap = proxy_delay;

        // A missing CRD or permission should show before the incident does.
        context.get(&MIDDLEWARE, context.own_name)?;
        if installation.safe_naming(&safe) != Some(true) {
            namesakes::check_middlewares(context)?;
        }
        let spec = MiddlewareSpec::new(limits.limit);
        (layout.objects).push(context.created(MIDDLEWARE, &spec, limits.limit));
        if let Some((ingress, other)) = shared.filter(|_| attachment.on_service) {
            layout.notes.push(format!(
                "Ingress {ingress} also leads to Service {other}, so the limit goes on the Service, \
                 and all paths share one counter: move the paths to {other} to an Ingress of their own"
            ));
        }
        groups::divide(&points, named, &mut layout);
        groups::add_objects(context, &points, named, limits, &mut layout)?;
        for desired in layout
            .objects
            .iter_mut()
            .filter(|desired| desired.role == Role::Created)
        {
            delay::note(&mut desired.wanted, proxy_delay);
        }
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
        // Whoever runs a command on files reads the metrics with their own rights.
        if !context.objects.are_files() {
            backends::confine(context, route, &mut found, || {
                Installation::find(self, context)
                    .is_ok_and(|installation| installation.allows_cross_namespace(route))
            });
        }
        found
    }

    fn foreign_objects(&self, context: &Context, backends: &[Backend]) -> Vec<Backend> {
        namesakes::foreign(context, backends)
    }

    fn why_no_series(&self, context: &Context, backends: &[Backend], _: bool) -> Option<Problem> {
        namesakes::ambiguity(context, backends)
    }

    fn attachable(&self) -> Option<&dyn Attachable> {
        Some(self)
    }
}

impl Attachable for Traefik {
    fn kind(&self) -> Kind {
        MIDDLEWARE
    }

    fn lag(&self) -> AttachmentLag {
        AttachmentLag {
            usual: 2.0,
            longest: 30.0,
        }
    }

    fn unlimited(&self, name: &str) -> DesiredObject {
        DesiredObject::created(MIDDLEWARE, name.into(), &MiddlewareSpec::new(None), None)
    }

    fn referred_to(&self, kind: &Kind, route: &DynamicObject) -> Vec<String> {
        references::own_middlewares(kind, route)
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
        let (point, suspect) = match attachment.on_service {
            true => ("Service", "serviceMiddlewares (false before 3.7) and "),
            false => ("route", ""),
        };
        format!(
            "once the Middleware was attached to the {point}, traffic to ready pods stopped and \
             {symptom}: see Traefik's log, and check {suspect}safeNaming under providers.traefik"
        )
    }
}

/// Whether the reference is an annotation, which spells out Traefik's internal name.
fn is_annotated(route: &Route) -> bool {
    route.kind == SERVICE || route.kind == INGRESS
}

impl Traefik {
    /// The kinds of attachment that are left to try for `routes`. There is at least one.
    fn attachments(
        &self,
        context: &Context,
        installation: &Installation,
        routes: &[&Route],
        may_use_service: bool,
    ) -> Result<Vec<Attachment>, Problem> {
        let annotated: Vec<_> = routes
            .iter()
            .copied()
            .filter(|route| is_annotated(route))
            .collect();
        let safe_naming = match installation.safe_naming(&annotated) {
            Some(safe_naming) => safe_naming,
            None if annotated.is_empty() => false,
            None => {
                let message = "some of Traefik's pods have safeNaming and some do not, and no reference to a Middleware works for both: finish Traefik's rollout, or give all its pods the same setting";
                return Err(Problem::new(Reason::RouteUnsuitable, message));
            }
        };
        // Every version takes a reference on the Ingress. A reference goes on the Service if
        // Traefik is known to take it, or if it is there already, because moving it in an episode
        // could leave traffic unlimited.
        let is_on_service =
            |held: &HeldObject| held.kind == SERVICE.kind && held.stage == Stage::InPlace;
        let check = context.undo.check.as_ref();
        let has_worked = context.undo.objects.iter().any(is_on_service)
            && check.is_none_or(|check| check.attachment.on_service);
        let on_service = may_use_service
            && self.service_middlewares != Some(false)
            && installation
                .has_service_middlewares(&annotated)
                .or(self.service_middlewares)
                .unwrap_or(has_worked);
        let allowed: Vec<_> = [true, false]
            .into_iter()
            .filter(|&service| on_service || !service)
            .map(|on_service| Attachment {
                safe_naming,
                on_service,
            })
            .collect();
        let failed = context.undo.withdrawal.iter().flat_map(|last| &last.failed);
        let mut untried = allowed.clone();
        untried.retain(|attachment| failed.clone().all(|failed| failed != attachment));
        Ok(if untried.is_empty() { allowed } else { untried })
    }
}
