//! Which of the operator's BackendTrafficPolicies covers each rule.
//!
//! A policy on a rule overrides one on its route, but two on the same target conflict.

use kube::ResourceExt;

use super::{objects::Target, policies::TrafficPolicy, tightening::Version};
use crate::{
    ingress::{
        json,
        layout::{Layout, RouteCounters},
        named_routes::NamedRoute,
        routes::{HttpRouteSpec, HttpRule, Route},
        wanted_limits::GroupObject,
    },
    policy::{LimitBy, Problem},
};

/// The routes that no policy of the user's covers as a whole, and the groups of their rules.
pub struct Groups<'a> {
    uncovered_routes: &'a [&'a Route],
    users_policies: &'a [TrafficPolicy],
    version: Version,
    /// Each group, with its route, and the name of its rule unless it is the whole route.
    targets: Vec<(String, &'a Route, Option<&'a str>)>,
}

impl<'a> Groups<'a> {
    /// Divides the routes into groups, and records in `layout` which can be given a limit of their
    /// own.
    pub fn divide(
        uncovered_routes: &'a [&'a Route],
        users_policies: &'a [TrafficPolicy],
        named: &'a [NamedRoute],
        version: Version,
        by: LimitBy,
        layout: &mut Layout,
    ) -> Result<Self, Problem> {
        let mut targets = Vec::new();
        for &route in uncovered_routes {
            let rules = json::spec::<HttpRouteSpec>(&route.object)?
                .rules
                .unwrap_or_default();
            let mut together = Vec::new();
            for named_route in named.iter().filter(|named_route| named_route.is_in(route)) {
                let rule = named_route
                    .rule_name
                    .as_deref()
                    .filter(|_| version.can_target_rules);
                if rule.is_some_and(|rule| has_users_policy(users_policies, route, rule)) {
                    continue;
                }
                together.extend(rule.is_none().then_some(named_route));
                let group = rule.map_or_else(|| named_route.owner(), |_| named_route.name.clone());
                targets.push((group.clone(), route, rule));
                let counters = rules
                    .get(named_route.index)
                    .map_or(1, |rule| counters(rule, by));
                layout
                    .groups
                    .insert(named_route.name.clone(), RouteCounters { group, counters });
            }
            if let [first, _, ..] = together.as_slice() {
                let remedy = match version.can_target_rules {
                    true => "give each rule a name",
                    false => {
                        "install Envoy Gateway 1.6 or later with its CRDs, and give each rule a name"
                    }
                };
                let (count, owner) = (together.len(), first.owner());
                (layout.notes).push(format!(
                    "{count} rules of {owner} share one limit: {remedy}"
                ));
            }
        }
        if let Some(left) = named
            .iter()
            .find(|route| !layout.groups.contains_key(&route.name))
        {
            layout.notes.push(format!(
                "a BackendTrafficPolicy of yours covers {:.100}, so that rule gets no limit of its own: move that policy's settings to the Gateway's policy",
                left.name
            ));
        }
        Ok(Self {
            uncovered_routes,
            users_policies,
            version,
            targets,
        })
    }

    pub fn target_of(&self, group: &str) -> Option<Target> {
        let (_, route, rule) = self.targets.iter().find(|(name, ..)| name == group)?;
        Some(target(route, *rule))
    }

    /// The targets of the common policy. It keeps a group's target until the group's own policy
    /// exists.
    pub fn common_targets(&self, objects: &[GroupObject]) -> Result<Vec<Target>, Problem> {
        let existing = objects.iter().filter(|object| object.exists);
        let taken: Vec<_> = existing
            .filter_map(|object| self.target_of(&object.group))
            .collect();
        let mut targets = Vec::new();
        for route in self.uncovered_routes {
            if !taken.contains(&target(route, None)) {
                targets.push(target(route, None));
            } else if self.version.can_target_rules {
                // The route's policy is for its unnamed rules alone.
                let spec: HttpRouteSpec = json::spec(&route.object)?;
                let rules = spec
                    .forwarding_rules()
                    .filter_map(|rule| rule.name.as_deref());
                let rules =
                    rules.filter(|rule| !has_users_policy(self.users_policies, route, rule));
                let rules = rules.map(|rule| target(route, Some(rule)));
                targets.extend(rules.filter(|target| !taken.contains(target)));
            }
        }
        Ok(targets)
    }
}

fn has_users_policy(users_policies: &[TrafficPolicy], route: &Route, rule: &str) -> bool {
    users_policies
        .iter()
        .any(|policy| policy.covers_rule(route, rule))
}

fn target(route: &Route, rule: Option<&str>) -> Target {
    Target {
        group: Some(route.kind.group.into()),
        kind: route.kind.kind.into(),
        name: route.object.name_any(),
        section_name: rule.map(Into::into),
    }
}

/// How many counters a rule has. A rate has one. If a backend has filters, each backend has its own
/// circuit breaker, and the count is chosen so that the busiest backend gets its share of the
/// total.
pub fn counters(rule: &HttpRule, by: LimitBy) -> u32 {
    let backends = rule.backend_refs.as_deref().unwrap_or_default();
    let mut filters = backends
        .iter()
        .flat_map(|backend| backend.filters.iter().flatten());
    if by == LimitBy::Rate || filters.next().is_none() {
        return 1;
    }
    let weights = backends
        .iter()
        .map(|backend| f64::from(backend.weight.unwrap_or(1)));
    let busiest = weights.clone().fold(1.0, f64::max);
    (weights.sum::<f64>() / busiest).round().max(1.0) as u32
}
