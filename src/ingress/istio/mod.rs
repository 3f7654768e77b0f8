//! Istio: a Sidecar whose `inboundConnectionPool` caps the requests in flight in each pod.
//!
//! A Sidecar for a workload replaces the namespace's or the mesh's default, and its pool replaces
//! a DestinationRule's. Neither is merged, so what they say is copied first.

mod discovery;
mod objects;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use kube::{ResourceExt, core::DynamicObject};
use serde::{Deserialize, de::DeserializeOwned};

use self::objects::{
    ConnectionPool, DESTINATION_RULE, DestinationRuleSpec, Labels, SIDECAR, SidecarSpec,
    WorkloadSelector,
};
use super::{
    context::Context,
    discovery::Discovery,
    json,
    layout::Layout,
    named_routes::NamedRoute,
    overlay,
    provider::Provider,
    routes::{self, Route, SERVICE},
    wanted_limits::WantedLimits,
};
use crate::{
    cluster::{Kind, Object, PodSummary},
    metrics::IngressPreset,
    policy::{Limit, LimitKind, Problem, Reason, Seconds, marks::NAME_PREFIX},
};

/// The least time between writes. A change replaces the inbound cluster of every pod.
const WRITE_GAP: Seconds = 5.0;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Istio {
    /// Where the mesh-wide defaults are: `istio-system` if unset, nowhere if empty.
    root_namespace: Option<String>,
}

impl Provider for Istio {
    fn series(&self) -> Option<&'static IngressPreset> {
        static SERIES: LazyLock<IngressPreset> =
            LazyLock::new(|| IngressPreset::parse(include_str!("series.yaml")));
        Some(&SERIES)
    }

    fn discovery(&self) -> &'static Discovery {
        &discovery::DISCOVERY
    }

    fn kinds(&self) -> &'static [Kind] {
        &[SERVICE, SIDECAR]
    }

    fn layout(
        &self,
        context: &Context,
        routes: &[Route],
        _: &[NamedRoute],
        WantedLimits { limit, .. }: WantedLimits,
    ) -> Result<Layout, Problem> {
        let service = &routes[0].object;
        let (name, pods) = (service.name_any(), routes::selector(service)?);
        if pods.is_empty() {
            let message = format!(
                "Service {name} has no selector, so unstarve cannot find its sidecars and sets no limit: give the Service a selector, or remove rateLimit"
            );
            return Err(Problem::new(Reason::RouteUnsuitable, message));
        }
        if !context.pods.is_empty() && !context.pods.iter().any(|pod| has_sidecar(pod)) {
            let message = "the pods have no Istio sidecar, and a gateway or a waypoint ignores the \
                           limit: inject sidecars, or remove rateLimit";
            return Err(Problem::new(Reason::RouteUnsuitable, message));
        }
        let mut layout = Layout::default();
        layout.limiter.per_pod = true;
        layout.limiter.only = Some(LimitKind::Concurrency);
        layout.limiter.write_gap = WRITE_GAP;

        let sidecars = self.applicable::<SidecarSpec>(context, &SIDECAR)?;
        let inherited = self.destination_pool(context, &name)?;
        let theirs: Vec<_> = (sidecars.iter())
            .filter(|(sidecar, _)| sidecar.namespace().as_deref() == Some(context.namespace()))
            .filter(|(sidecar, _)| sidecar.name_any() != context.own_name)
            .filter_map(|(sidecar, spec)| Some((sidecar, spec.selected()?)))
            .filter(|(sidecar, labels)| may_cover(sidecar, labels, &pods))
            .collect();
        for (sidecar, labels) in &theirs {
            check_patchable(context, sidecar, labels, &pods)?;
        }
        let Some(limit) = limit.filter(|limit| layout.allows(limit)) else {
            return Ok(layout);
        };
        if theirs.is_empty() {
            let mut specs = sidecars.iter().map(|(_, spec)| spec);
            let default = specs.find(|spec| spec.selected().is_none());
            let mut spec = default.cloned().unwrap_or_default();
            spec.workload_selector = Some(WorkloadSelector { labels: Some(pods) });
            let limit = tighten(&mut spec, &inherited, limit);
            layout
                .objects
                .push(context.created(SIDECAR, &spec, Some(limit)));
        }
        for (sidecar, _) in theirs {
            let wanted = overlay::with_spec(sidecar, |spec| tighten(spec, &inherited, limit))?;
            layout
                .objects
                .push(context.patched(SIDECAR, sidecar, wanted));
        }
        Ok(layout)
    }

    fn advice_if_ineffective(&self) -> Option<&'static str> {
        Some("Check that the pods have sidecars, and that the port speaks HTTP")
    }
}

impl Istio {
    /// The objects of the policy's namespace and then of the mesh's, each oldest first: Istio's own
    /// order of precedence.
    fn applicable<T: DeserializeOwned + Default>(
        &self,
        context: &Context,
        kind: &Kind,
    ) -> Result<Vec<(Object, T)>, Problem> {
        let root = Some(self.root_namespace.as_deref().unwrap_or("istio-system"));
        let root = root.filter(|root| !root.is_empty() && *root != context.namespace());
        let mut all = Vec::new();
        for namespace in [context.namespace()].into_iter().chain(root) {
            let mut objects = context.objects.list(kind, namespace)?;
            objects.sort_by_key(|object| object.creation_timestamp());
            for object in objects {
                let spec = json::spec(&object)?;
                all.push((object, spec));
            }
        }
        Ok(all)
    }

    /// The pool that the Service's DestinationRule gives its inbound side.
    fn destination_pool(
        &self,
        context: &Context,
        service: &str,
    ) -> Result<ConnectionPool, Problem> {
        let namespace = context.namespace();
        let qualified = format!("{service}.{namespace}.svc.");
        let usual = format!("{qualified}cluster.local");
        // An exact host beats a wildcard, and a long wildcard a short one.
        let fit = |rule: &DynamicObject, host: &str| {
            let is_local = rule.namespace().as_deref() == Some(namespace);
            let precision = match host.strip_prefix('*') {
                Some(suffix) => usual.ends_with(suffix).then_some(suffix.len())?,
                None if host.starts_with(&qualified) || (is_local && host == service) => usize::MAX,
                None => return None,
            };
            Some((is_local, precision))
        };
        let rules = self.applicable::<DestinationRuleSpec>(context, &DESTINATION_RULE)?;
        let rules = rules.into_iter().rev();
        let rules = rules.filter(|(_, spec)| spec.workload_selector.is_none());
        let fitting = rules.filter_map(|(rule, spec)| Some((fit(&rule, &spec.host)?, rule, spec)));
        // Rules for one host are merged, and the oldest that has a traffic policy gives it.
        let best = fitting.max_by_key(|(fit, _, spec)| (*fit, spec.traffic_policy.is_some()));
        let Some((_, rule, spec)) = best else {
            return Ok(ConnectionPool::default());
        };
        let traffic = spec.traffic_policy.unwrap_or_default();
        let mut ports = traffic.port_level_settings.iter();
        if ports.any(|port| port.connection_pool.is_some()) {
            let message = format!(
                "DestinationRule {} sets a connectionPool for one port, which a limit on the pod \
                 would replace: set the connectionPool for the whole host",
                rule.name_any()
            );
            return Err(Problem::new(Reason::LimitConflict, message));
        }
        Ok(traffic.connection_pool.unwrap_or_default())
    }
}

/// Whether a pod has Istio's sidecar. One that runs as an init container is recognised by the pod's
/// label.
fn has_sidecar(pod: &PodSummary) -> bool {
    pod.labels
        .get("security.istio.io/tlsMode")
        .is_some_and(|mode| mode == "istio")
        || pod
            .containers
            .iter()
            .any(|container| container.name == discovery::PROXY_CONTAINER)
}

fn includes(whole: &Labels, desired: &Labels) -> bool {
    desired
        .iter()
        .all(|(key, value)| whole.get(key) == Some(value))
}

/// Whether one pod could match both selectors. Another policy's Sidecar is for another workload, so
/// it conflicts only if one selector includes the other.
fn may_cover(sidecar: &DynamicObject, labels: &Labels, pods: &Labels) -> bool {
    if sidecar.name_any().starts_with(NAME_PREFIX) && overlay::annotated_limit(sidecar).is_some() {
        return includes(labels, pods) || includes(pods, labels);
    }
    (labels.iter()).all(|(key, value)| pods.get(key).is_none_or(|ours| ours == value))
}

fn check_patchable(
    context: &Context,
    sidecar: &DynamicObject,
    labels: &Labels,
    pods: &Labels,
) -> Result<(), Problem> {
    let obstacle = if !includes(labels, pods) {
        "that Sidecar may cover other pods too, so change its selector to match either only this Service's pods or none of them"
    } else if !context.may_patch_existing() {
        "set rateLimit.patchExisting to let unstarve put its limit in that Sidecar"
    } else {
        return Ok(());
    };
    let name = sidecar.name_any();
    let message = format!("a pod can have only one Sidecar, and there is {name}: {obstacle}");
    Err(Problem::new(Reason::LimitConflict, message))
}

/// Puts `limit` into a Sidecar's spec, and returns the limit that then applies.
fn tighten(spec: &mut SidecarSpec, inherited: &ConnectionPool, limit: Limit) -> Limit {
    let cap = |pool: &mut ConnectionPool| {
        let field = &mut pool.http.get_or_insert_default().http2_max_requests;
        let theirs = field.filter(|theirs| *theirs > 0);
        let number = theirs
            .unwrap_or(i32::MAX.into())
            .min(limit.per_counter.into());
        *field = Some(number);
        number as u32
    };
    let whole = cap(spec
        .inbound_connection_pool
        .get_or_insert_with(|| inherited.clone()));
    let ports = spec.ingress.iter_mut().flatten();
    let pools = ports.filter_map(|port| port.connection_pool.as_mut());
    Limit {
        per_counter: pools.map(cap).fold(whole, u32::max),
        ..limit
    }
}
