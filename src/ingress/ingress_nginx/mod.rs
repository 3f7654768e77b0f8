//! ingress-nginx: annotations on the Ingress, which limit each client address and not the total.

#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use kube::ResourceExt;
use serde::Deserialize;

use super::{
    context::Context,
    discovery::Discovery,
    layout::Layout,
    named_routes::{self, NamedRoute},
    other_workloads,
    overlay::{self, Annotations},
    provider::Provider,
    routes::{self, INGRESS, Route},
    wanted_limits::WantedLimits,
};
use crate::{
    cluster::Kind,
    metrics::{Backend, IngressPreset},
    policy::{Limit, LimitBy, LimitKind, Problem, Reason, Seconds},
};

const CONNECTIONS: &str = "nginx.ingress.kubernetes.io/limit-connections";
const PER_SECOND: &str = "nginx.ingress.kubernetes.io/limit-rps";
const PER_MINUTE: &str = "nginx.ingress.kubernetes.io/limit-rpm";
const BURST: &str = "nginx.ingress.kubernetes.io/limit-burst-multiplier";

/// The least time between writes. Each change reloads nginx for all routes, and the old workers
/// stay for minutes.
const WRITE_GAP: Seconds = 30.0;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IngressNginx {}

impl Provider for IngressNginx {
    fn series(&self) -> Option<&'static IngressPreset> {
        static SERIES: LazyLock<IngressPreset> =
            LazyLock::new(|| IngressPreset::parse(include_str!("series.yaml")));
        Some(&SERIES)
    }

    fn discovery(&self) -> &'static Discovery {
        &Discovery {
            ingress_controller: Some("k8s.io/ingress-nginx"),
            usual_ingress_class: Some("nginx"),
            why_no_rate_limit: Some(
                "ingress-nginx limits each client address, not the total. To accept that, add \
                 `rateLimit: {perClient: true}`.",
            ),
            system_namespace: Some("ingress-nginx"),
            ..Discovery::NONE
        }
    }

    fn kinds(&self) -> &'static [Kind] {
        &[INGRESS]
    }

    fn layout(
        &self,
        context: &Context,
        routes: &[Route],
        named: &[NamedRoute],
        WantedLimits { limit, .. }: WantedLimits,
    ) -> Result<Layout, Problem> {
        for route in routes {
            other_workloads::check(context, route, "give each workload an Ingress of its own")?;
        }
        let mut layout = Layout::default();
        if named.iter().any(|route| route.settings.is_some()) {
            let note = "ingress-nginx gives every route the same limit, so a priority in \
                        ingress.routes has no effect: remove the priority, or use Traefik or Envoy Gateway, which limit routes separately";
            layout.notes.push(note.into());
        }
        layout.limiter.counters_per_proxy = routes.len() as u32;
        layout.limiter.write_gap = WRITE_GAP;
        layout.limiter.only = only_kind(context, routes)?;
        if let Some(limit) = limit.filter(|limit| layout.allows(limit)) {
            for Route { kind, object } in routes {
                let wanted = overlay::with_annotations(object, |all| tighten(all, limit));
                layout.objects.push(context.patched(*kind, object, wanted));
            }
        }
        Ok(layout)
    }

    fn named_routes(&self, context: &Context, routes: &[Route]) -> Option<Vec<NamedRoute>> {
        let counts = routes::workloads_services(routes, &context.policy.spec.target_ref.name);
        let stem = |host: &str, path: &str| vec![format!("{host}{path}")];
        let of = |route: &Route| named_routes::of_ingress(&route.object, &counts, stem);
        Some(routes.iter().flat_map(of).collect())
    }

    fn backends(&self, _: &Context, route: &Route) -> Vec<Backend> {
        routes::services(&route.object)
    }

    fn advice_if_ineffective(&self) -> Option<&'static str> {
        Some(
            "ingress-nginx limits each client address, and the traffic comes from many. Limit the service with another provider",
        )
    }
}

fn annotation(kind: LimitKind) -> &'static str {
    match kind {
        LimitKind::Concurrency => CONNECTIONS,
        LimitKind::Rate => PER_SECOND,
    }
}

/// The limit in an annotation. nginx reads anything but a positive number as no limit.
fn number(annotations: &Annotations, key: &str) -> Option<u32> {
    let number = annotations.get(key)?.trim().parse().ok();
    number.filter(|number| *number > 0)
}

/// The only kind of limit that can apply, if the user has already set the annotation of the other
/// kind.
fn only_kind(context: &Context, routes: &[Route]) -> Result<Option<LimitKind>, Problem> {
    let holder = |kind| {
        let mut ingresses = routes.iter().map(|route| &route.object);
        ingresses.find(|ingress| {
            let own = overlay::original_annotations(ingress);
            !context.may_patch_existing() && number(&own, annotation(kind)).is_some()
        })
    };
    let (concurrency, rate) = (LimitKind::Concurrency, LimitKind::Rate);
    let (ingress, kind) = match (holder(concurrency), holder(rate), context.by()) {
        (Some(ingress), Some(_), _) | (Some(ingress), _, LimitBy::Concurrency) => {
            (ingress, concurrency)
        }
        (_, Some(ingress), LimitBy::Rate) => (ingress, rate),
        (Some(_), None, _) => return Ok(Some(rate)),
        (None, Some(_), _) => return Ok(Some(concurrency)),
        (None, None, _) => return Ok(None),
    };
    let message = format!(
        "Ingress {} already has {}: set rateLimit.patchExisting to let unstarve lower that value in an overload",
        ingress.name_any(),
        annotation(kind)
    );
    Err(Problem::new(Reason::LimitConflict, message))
}

/// Puts `limit` among an Ingress's annotations, and returns the limit that then applies.
fn tighten(annotations: &mut Annotations, limit: Limit) -> Limit {
    let key = annotation(limit.kind);
    if let Some(per_counter) = number(annotations, key).filter(|n| *n <= limit.per_counter) {
        return Limit {
            per_counter,
            ..limit
        };
    }
    // The default multiplier lets five seconds' requests through at once. It also applies to the
    // user's own rates, so it is changed only if there are none.
    let has_own_rate = [PER_SECOND, PER_MINUTE, BURST].map(|key| number(annotations, key));
    if limit.kind == LimitKind::Rate && has_own_rate == [None; 3] {
        annotations.insert(BURST.into(), "1".into());
    }
    annotations.insert(key.into(), limit.per_counter.to_string());
    limit
}
