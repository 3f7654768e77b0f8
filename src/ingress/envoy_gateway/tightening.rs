//! Puts a limit into a BackendTrafficPolicy without loosening what it has or inherits.

use super::objects::{
    CircuitBreaker, Rate, RateLimit, RateLimitType, RateRule, TrafficPolicySpec, Unit,
};
use crate::policy::{Limit, LimitKind};

/// What every circuit breaker allows unless told otherwise.
const DEFAULT_BREAKER: u64 = 1024;

/// The limits that routes get from their Gateways' policies.
#[derive(Default)]
pub struct Inherited {
    /// The name of one of those policies.
    pub from: Option<String>,
    /// Whether that policy takes a response's body from a ConfigMap outside the routes' namespace.
    pub has_foreign_config_map: bool,
    pub circuit_breaker: Option<CircuitBreaker>,
    pub rate_limit: Option<RateLimit>,
}

/// What the installed version of the CRD has.
#[derive(Clone, Copy)]
pub struct Version {
    /// From 1.4, a route's policy can be merged with the Gateway's. Before that, it replaces the
    /// Gateway's.
    pub can_merge: bool,
    /// Up to 1.5, `rateLimit.type` is required.
    pub needs_rate_limit_type: bool,
    /// From 1.6, a policy may name one rule of a route.
    pub can_target_rules: bool,
}

/// Puts `limit` into `spec`, and returns the limit that then applies.
pub fn tighten(
    spec: &mut TrafficPolicySpec,
    inherited: &Inherited,
    version: Version,
    limit: Limit,
) -> Limit {
    let per_counter = match limit.kind {
        LimitKind::Concurrency => tighten_breaker(spec, inherited, limit.per_counter),
        LimitKind::Rate => tighten_rate(spec, inherited, limit.per_counter),
    };
    if let Some(rate_limit) = spec
        .rate_limit
        .as_mut()
        .filter(|rate_limit| rate_limit.local.is_some())
        && version.needs_rate_limit_type
    {
        rate_limit.r#type.get_or_insert(RateLimitType::Local);
    }
    Limit {
        per_counter,
        ..limit
    }
}

fn tighten_breaker(spec: &mut TrafficPolicySpec, inherited: &Inherited, most: u32) -> u32 {
    let breaker = spec.circuit_breaker.get_or_insert_with(|| {
        let mut breaker = inherited.circuit_breaker.clone().unwrap_or_default();
        // The API server would fill in these defaults. They are written here so that the undo
        // removes them too.
        for field in [
            &mut breaker.max_connections,
            &mut breaker.max_pending_requests,
            &mut breaker.max_parallel_retries,
        ] {
            field.get_or_insert(DEFAULT_BREAKER);
        }
        breaker
    });
    let theirs = breaker.max_parallel_requests.unwrap_or(DEFAULT_BREAKER);
    breaker.max_parallel_requests = Some(theirs.min(most.into()));
    theirs.clamp(1, most.into()) as u32
}

fn tighten_rate(spec: &mut TrafficPolicySpec, inherited: &Inherited, most: u32) -> u32 {
    let rules_of = |limit: &Option<RateLimit>| limit.as_ref()?.local.as_ref()?.rules.clone();
    let rules = rules_of(&spec.rate_limit).or(rules_of(&inherited.rate_limit));
    let mut rules = rules.unwrap_or_default();
    // A second rule without selectors would be an error, and the route would answer 500.
    let is_total = |rule: &RateRule| rule.client_selectors.as_ref().is_none_or(Vec::is_empty);
    let total = rules.iter().position(is_total).unwrap_or_else(|| {
        rules.push(RateRule::default());
        rules.len() - 1
    });
    let theirs = rules[total].limit.map_or(f64::INFINITY, Rate::per_second);
    if theirs <= f64::from(most) {
        return (theirs.ceil() as u32).max(1);
    }
    // The bucket holds a whole unit's requests, so any longer unit lets a burst through.
    rules[total].limit = Some(Rate {
        requests: most.into(),
        unit: Unit::Second,
    });
    let rate_limit = spec.rate_limit.get_or_insert_default();
    rate_limit.local.get_or_insert_default().rules = Some(rules);
    most
}
