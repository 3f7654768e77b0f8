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

/// The routes that no policy of the user's covers whole, and their groups.
pub struct Groups<'a> {
    free: &'a [&'a Route],
    theirs: &'a [TrafficPolicy],
    version: Version,
    /// Each group, with its route, and the name of its rule unless it is the whole route.
    targets: Vec<(String, &'a Route, Option<&'a str>)>,
}

impl<'a> Groups<'a> {
    /// Also notes in `layout` which routes can be given a number.
    pub fn divide(
        free: &'a [&'a Route],
        theirs: &'a [TrafficPolicy],
        named: &'a [NamedRoute],
        (version, by): (Version, LimitBy),
        layout: &mut Layout,
    ) -> Result<Self, Problem> {
        let mut targets = Vec::new();
        for &route in free {
            let rules = json::spec::<HttpRouteSpec>(&route.object)?
                .rules
                .unwrap_or_default();
            let mut together = Vec::new();
            for it in named.iter().filter(|it| it.is_in(route)) {
                let rule = it.rule_name.as_deref().filter(|_| version.can_target_rules);
                if rule.is_some_and(|rule| is_theirs(theirs, route, rule)) {
                    continue;
                }
                together.extend(rule.is_none().then_some(it));
                let group = rule.map_or_else(|| it.owner(), |_| it.name.clone());
                targets.push((group.clone(), route, rule));
                let counters = rules.get(it.index).map_or(1, |rule| counters(rule, by));
                layout
                    .groups
                    .insert(it.name.clone(), RouteCounters { group, counters });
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
                    "{count} rules of {owner} share one number: {remedy}"
                ));
            }
        }
        if let Some(left) = named
            .iter()
            .find(|it| !layout.groups.contains_key(&it.name))
        {
            layout.notes.push(format!(
                "a BackendTrafficPolicy of yours covers {:.100}, so it gets no number of its own: \
                 move that policy's settings to the Gateway's",
                left.name
            ));
        }
        Ok(Self {
            free,
            theirs,
            version,
            targets,
        })
    }

    pub fn target_of(&self, group: &str) -> Option<Target> {
        let (_, route, rule) = self.targets.iter().find(|(it, ..)| it == group)?;
        Some(target(route, *rule))
    }

    /// What the common policy covers. It lets go of a target only once a group's policy is there.
    pub fn common_targets(&self, objects: &[GroupObject]) -> Result<Vec<Target>, Problem> {
        let existing = objects.iter().filter(|it| it.exists);
        let taken: Vec<_> = existing
            .filter_map(|it| self.target_of(&it.group))
            .collect();
        let mut targets = Vec::new();
        for route in self.free {
            if !taken.contains(&target(route, None)) {
                targets.push(target(route, None));
            } else if self.version.can_target_rules {
                // The route's policy is for its unnamed rules alone.
                let spec: HttpRouteSpec = json::spec(&route.object)?;
                let rules = spec.forwarding_rules().filter_map(|it| it.name.as_deref());
                let rules = rules.filter(|rule| !is_theirs(self.theirs, route, rule));
                let rules = rules.map(|rule| target(route, Some(rule)));
                targets.extend(rules.filter(|it| !taken.contains(it)));
            }
        }
        Ok(targets)
    }
}

fn is_theirs(theirs: &[TrafficPolicy], route: &Route, rule: &str) -> bool {
    theirs.iter().any(|policy| policy.covers_rule(route, rule))
}

fn target(route: &Route, rule: Option<&str>) -> Target {
    Target {
        group: Some(route.kind.group.into()),
        kind: route.kind.kind.into(),
        name: route.object.name_any(),
        section_name: rule.map(Into::into),
    }
}

/// Each rule has at least one bucket, and a breaker. Where a backend has filters each has a breaker,
/// and they are counted so that the busiest gets its part of the total.
pub fn counters(rule: &HttpRule, by: LimitBy) -> u32 {
    let backends = rule.backend_refs.as_deref().unwrap_or_default();
    let mut filters = backends.iter().flat_map(|it| it.filters.iter().flatten());
    if by == LimitBy::Rate || filters.next().is_none() {
        return 1;
    }
    let weights = backends.iter().map(|it| f64::from(it.weight.unwrap_or(1)));
    let busiest = weights.clone().fold(1.0, f64::max);
    (weights.sum::<f64>() / busiest).round().max(1.0) as u32
}
