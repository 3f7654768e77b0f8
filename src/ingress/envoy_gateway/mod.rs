//! Envoy Gateway: a BackendTrafficPolicy on the routes, merged with the Gateway's.
//!
//! Of two policies on one route only the older applies, so a policy of the user's is tightened
//! instead. A merge replaces defaulted fields and the Gateway's total rate, so inherited values are
//! copied first. A rate rule that the merge also keeps then applies twice, which does no harm.

mod groups;
mod inheritance;
mod objects;
mod policies;
#[cfg(test)]
mod tests;
mod tightening;

use std::sync::LazyLock;

use kube::ResourceExt;
use serde::Deserialize;

use self::{
    groups::{Groups, counters},
    inheritance::inherited,
    objects::{RateLimitType, TRAFFIC_POLICY, Target, TrafficPolicySpec},
    policies::{TrafficPolicy, policies},
    tightening::{Inherited, Version, tighten},
};
use super::{
    context::Context,
    discovery::Discovery,
    json,
    layout::{DesiredObject, Layout},
    named_routes::{self, NamedRoute},
    other_workloads, overlay,
    provider::Provider,
    routes::{GRPC_ROUTE, HTTP_ROUTE, HttpRouteSpec, HttpRule, Route},
    wanted_limits::WantedLimits,
};
use crate::{
    cluster::Kind,
    metrics::{Backend, IngressPreset},
    policy::{
        LimitBy, LimitKind, Problem, Reason, Seconds, Signal, limit_undo::Role, marks::holder_of,
    },
};

/// The least time between writes. A change replaces Envoy's cluster and its connections.
const WRITE_GAP: Seconds = 5.0;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EnvoyGateway {}

impl Provider for EnvoyGateway {
    fn series(&self) -> Option<&'static IngressPreset> {
        static SERIES: LazyLock<IngressPreset> =
            LazyLock::new(|| IngressPreset::parse(include_str!("series.yaml")));
        Some(&SERIES)
    }

    fn discovery(&self) -> &'static Discovery {
        &Discovery {
            gateway_controller: Some("gateway.envoyproxy.io/gatewayclass-controller"),
            system_namespace: Some("envoy-gateway-system"),
            ..Discovery::NONE
        }
    }

    fn kinds(&self) -> &'static [Kind] {
        &[HTTP_ROUTE, GRPC_ROUTE, TRAFFIC_POLICY]
    }

    fn layout(
        &self,
        context: &Context,
        routes: &[Route],
        named: &[NamedRoute],
        limits: WantedLimits,
    ) -> Result<Layout, Problem> {
        for route in routes {
            other_workloads::check(context, route, "give each workload a route of its own")?;
        }
        let own_name = context.own_name;
        let policies = policies(context, context.namespace())?.into_iter();
        let (own, users_policies): (Vec<_>, Vec<_>) =
            policies.partition(|policy| holder_of(&policy.object.name_any()) == own_name);

        let version = version(context)?;
        let mut layout = Layout::default();
        (layout.limiter.counters_per_proxy, layout.limiter.write_gap) = (0, WRITE_GAP);
        let (mut uncovered_routes, mut covering_policies) = (Vec::new(), Vec::new());
        for route in routes {
            let whole = users_policies.iter().find(|policy| policy.covers(route));
            let on_rules = users_policies
                .iter()
                .filter(|policy| policy.covers_a_rule(route));
            covering_policies.extend(whole.into_iter().chain(on_rules));
            uncovered_routes.extend(whole.is_none().then_some(route));
            for rule in json::spec::<HttpRouteSpec>(&route.object)?.forwarding_rules() {
                layout.limiter.counters_per_proxy += counters(rule, context.by());
            }
        }
        covering_policies.sort_by_key(|policy| policy.object.name_any());
        covering_policies.dedup_by_key(|policy| policy.object.name_any());

        // Each policy to write, `None` being the operator's own, with what it inherits.
        let mut writable = Vec::new();
        if !uncovered_routes.is_empty() {
            let inherited = inherited(context, &uncovered_routes)?;
            check_mergeable(&inherited, version)?;
            writable.push((None, inherited));
        }
        for policy in covering_policies {
            let mut under = Vec::from_iter(routes);
            under.retain(|route| policy.covers(route) || policy.covers_a_rule(route));
            under.retain(|_| policy.spec.merge_type.is_some());
            match policy.check_patchable(context, routes) {
                Ok(()) => writable.push((Some(policy), inherited(context, &under)?)),
                Err(problem) => layout.problem = Some(problem),
            }
        }
        if let (Some(problem), []) = (&layout.problem, writable.as_slice()) {
            return Err(problem.clone());
        }
        layout.limiter.only = only_kind(context, &writable)?;

        let groups = Groups::divide(
            &uncovered_routes,
            &users_policies,
            named,
            version,
            context.by(),
            &mut layout,
        )?;
        let mut objects = limits.group_objects(context, &TRAFFIC_POLICY, named, &mut layout)?;
        objects.retain(|group_object| group_object.limit.is_some());

        let Some(limit) = limits.limit.filter(|limit| layout.allows(limit)) else {
            return Ok(layout);
        };
        for (policy, inherited) in writable {
            if let Some(TrafficPolicy { object, .. }) = policy {
                let wanted =
                    overlay::with_spec(object, |spec| tighten(spec, &inherited, version, limit))?;
                layout
                    .objects
                    .push(context.patched(TRAFFIC_POLICY, object, wanted));
                continue;
            }
            let created = |name: &str, targets, limit| {
                let mut spec = own_spec(targets, version);
                let limit = tighten(&mut spec, &inherited, version, limit);
                DesiredObject::created(TRAFFIC_POLICY, name.into(), &spec, Some(limit))
            };
            (layout.objects).push(created(own_name, groups.common_targets(&objects)?, limit));
            layout
                .objects
                .extend(objects.iter().filter_map(|group_object| {
                    Some(DesiredObject {
                        group: Some(group_object.group.clone()),
                        ..created(
                            &group_object.name,
                            vec![groups.target_of(&group_object.group)?],
                            group_object.limit?,
                        )
                    })
                }));
        }
        let mut written = own.iter().chain(&users_policies).filter(|policy| {
            let name = policy.object.name_any();
            // Ignore the refusal of a policy that is about to be rewritten. Its only fault may be
            // that it names a rule which has just been renamed.
            let stays = |desired: &DesiredObject| {
                desired.role != Role::Created || desired.patch_for(&policy.object).is_none()
            };
            layout
                .objects
                .iter()
                .any(|desired| desired.name == name && stays(desired))
        });
        layout.refusal = written.find_map(TrafficPolicy::refusal);
        Ok(layout)
    }

    fn named_routes(&self, context: &Context, routes: &[Route]) -> Option<Vec<NamedRoute>> {
        let (namespace, workload) = (context.namespace(), &context.policy.spec.target_ref.name);
        let leads = |rule: &HttpRule| {
            (rule.backend_refs.iter().flatten()).any(|to| to.name.starts_with(workload))
        };
        let of = |route: &Route| {
            let (kind, name) = (route.kind.kind.to_lowercase(), route.object.name_any());
            let cluster = |index| (format!("{kind}/{namespace}/{name}/rule/{index}"), None);
            named_routes::of_gateway_route(route, leads, cluster)
        };
        Some(routes.iter().flat_map(of).collect())
    }

    fn why_no_series(&self, _: &Context, _: &[Backend], has_no_ready_pod: bool) -> Option<Problem> {
        let message = "no pod is ready, so Envoy Gateway answers 503 itself and reports no traffic \
                       for the route: see why the pods fail their readiness probes";
        has_no_ready_pod.then(|| Problem::new(Reason::NoData, message))
    }

    /// Envoy counts the rejections of a rate limit for no particular route, so under one its series
    /// show none, and no more demand than is admitted.
    fn misleading_signals(&self, kind: LimitKind) -> &'static [Signal] {
        match kind {
            LimitKind::Rate => &[Signal::Offered, Signal::Rejected],
            LimitKind::Concurrency => &[],
        }
    }

    fn advice_if_ineffective(&self) -> Option<&'static str> {
        Some("See the status of the BackendTrafficPolicy")
    }
}

/// Reads the version from the CRD. If that cannot be read, only what every version has is assumed.
fn version(context: &Context) -> Result<Version, Problem> {
    let schema = match context.objects.schema(&TRAFFIC_POLICY) {
        Err(problem) if problem.reason.is_transient() => return Err(problem),
        schema => schema.unwrap_or_default(),
    };
    let rate_limit = schema.at(&["spec", "rateLimit"]);
    let is_before_1_6 =
        rate_limit.is_none_or(|schema| schema.required.iter().any(|field| field == "type"));
    Ok(Version {
        can_merge: schema.at(&["spec", "mergeType"]).is_some(),
        needs_rate_limit_type: is_before_1_6,
        can_target_rules: !is_before_1_6,
    })
}

/// Fails if a policy of the operator's would lose or break what the routes inherit.
fn check_mergeable(inherited: &Inherited, version: Version) -> Result<(), Problem> {
    if let Some(parent) = inherited.from.as_ref().filter(|_| !version.can_merge) {
        let message = format!(
            "a limit would replace BackendTrafficPolicy {parent} on the route, because the CRD has no \
             mergeType: install Envoy Gateway 1.4 or later with its CRDs, or give the route a policy \
             of its own and set rateLimit.patchExisting"
        );
        return Err(Problem::new(Reason::LimitConflict, message));
    }
    // The CRD does not show the patch release, so the fixed versions cannot be told apart.
    if let Some(parent) = inherited
        .from
        .as_ref()
        .filter(|_| inherited.has_foreign_config_map)
    {
        let message = format!(
            "BackendTrafficPolicy {parent} has a responseOverride from a ConfigMap, which Envoy \
             Gateway before 1.6.5 and 1.7.1 cannot find after a merge, and the route would answer \
             500: put the body inline, or give the route a policy of its own and set \
             rateLimit.patchExisting"
        );
        return Err(Problem::new(Reason::LimitConflict, message));
    }
    Ok(())
}

fn own_spec(targets: Vec<Target>, version: Version) -> TrafficPolicySpec {
    TrafficPolicySpec {
        target_refs: Some(targets),
        merge_type: version.can_merge.then(|| "StrategicMerge".into()),
        ..TrafficPolicySpec::default()
    }
}

/// The only kind of limit that can apply, if a rate cannot. `type: Global` switches local rate
/// rules off, and changing the type would switch the user's rules off.
fn only_kind(
    context: &Context,
    writable: &[(Option<&TrafficPolicy>, Inherited)],
) -> Result<Option<LimitKind>, Problem> {
    let is_global = writable.iter().any(|(policy, inherited)| {
        let own = policy.and_then(|policy| policy.spec.rate_limit.as_ref()?.r#type);
        own.or_else(|| inherited.rate_limit.as_ref()?.r#type) == Some(RateLimitType::Global)
    });
    if is_global && context.by() == LimitBy::Rate {
        let message = "the route's rateLimit has type Global, which switches local rules off: \
                       remove that field, or set rateLimit.by to Concurrency";
        return Err(Problem::new(Reason::LimitConflict, message));
    }
    Ok(is_global.then_some(LimitKind::Concurrency))
}
