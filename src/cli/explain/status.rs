//! A policy's status, for a person.

use super::freshness::age;
use crate::decide::law::Vitals;
use crate::policy::{Mode, PolicyStatus, RouteStatus, StarvationPolicy, UnixTime};
use crate::publish::units;
use crate::report::{Column, Point, Table};
use crate::runtimes;

pub fn table(policy: &StarvationPolicy, status: &PolicyStatus, now: UnixTime) -> Table {
    let spec = &policy.spec;
    let words = runtimes::words(spec.runtime);
    let vital = |name: &str, format: fn(f64) -> String, template: &str| {
        let value = status.vitals.get(name)?;
        Some(template.replace("{}", &format(*value)))
    };
    let nonzero = |name: &str, format, template| {
        vital(name, format, template).filter(|_| status.vitals[name] > 0.0)
    };
    let is_observed = status.mode.unwrap_or(spec.mode) == Mode::Observe;
    let replicas = match (status.replicas, status.desired_replicas) {
        (Some(set), Some(desired)) if is_observed && set != desired => {
            Some(format!("{set} set, {desired} proposed"))
        }
        (None, Some(desired)) if is_observed => Some(format!("{desired} proposed")),
        (set, desired) => desired.or(set).map(|count| format!("{count} wanted")),
    };
    let mode = match spec.mode {
        _ if spec.suspend => "suspended",
        Mode::Enforce if is_observed => "only observed, as the operator has enforce: false",
        Mode::Observe => "only observed",
        Mode::Enforce => "enforced",
    };
    let target = format!("{} {}, {mode}", spec.target_ref.kind, spec.target_ref.name);
    let capacity = status.capacity.as_ref().map(|capacity| {
        let how = if capacity.measured { "" } else { "at least " };
        format!("{how}{} for each pod", units::rate(capacity.per_pod))
    });
    let limit = status.limit.as_ref().map(|limit| limit.summary.clone());
    let proposed = status.proposed_limit.as_ref();
    let limit = limit.or(proposed.map(|limit| format!("none; would be {}", limit.summary)));

    let mut rows = vec![
        ("Target", vec![Some(target)]),
        (
            "Traffic",
            vec![
                vital("offered", units::rate, "{} offered"),
                vital("served", units::rate, "{} served"),
                nonzero("rejected", units::rate, "{} rejected"),
            ],
        ),
        (
            "Latency",
            vec![
                vital("latency", units::duration, "{}"),
                vital(
                    "queueWait",
                    units::duration,
                    &format!("{{}} waiting for {}", words.a_thread),
                ),
            ],
        ),
        (
            "Pool",
            vec![
                vital("threads", units::number, &format!("{{}} {}", words.threads)),
                vital("busy", units::percent, "{} busy"),
                vital("inFlight", units::number, "{} in flight"),
                vital("queue", units::number, "{} queued"),
                vital("outboundCalls", units::rate, "{} outbound calls"),
            ],
        ),
        (
            "Usage",
            vec![
                vital("cpu", units::percent, "{} of CPU"),
                vital("memory", units::percent, "{} of memory"),
            ],
        ),
        (
            "Replicas",
            vec![
                replicas,
                vital("readyPods", units::number, "{} ready"),
                nonzero("silentPods", units::number, "{} unready or not scraped"),
            ],
        ),
        ("Limit", vec![limit]),
        ("Capacity", vec![capacity]),
    ];
    // The other conditions repeat the verdict and the limit.
    for condition in &status.conditions {
        let name = match (&*condition.type_, &*condition.status) {
            ("Ready", "False") => "Not ready",
            ("ScalingLimited", "True") => "Held back",
            _ => continue,
        };
        let text = format!("{}: {}", condition.reason, condition.message);
        rows.push((name, vec![Some(text)]));
    }
    let as_of = age(status, now).map(|age| format!("{} ago", units::span(age)));
    rows.push(("As of", vec![as_of]));

    let rows = rows.into_iter().filter_map(|(name, parts)| {
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        (!parts.is_empty()).then(|| vec![name.into(), parts.join(", ")])
    });
    Table {
        head: Vec::new(),
        rows: rows.collect(),
    }
}

pub fn routes(status: &PolicyStatus) -> Table {
    let columns: [Column<RouteStatus>; 5] = [
        ("Route", &|route| Some(route.name.clone())),
        ("Latency", &|route| route.latency.map(units::duration)),
        ("Offered", &|route| route.offered.map(units::rate)),
        ("Rejected", &|route| route.rejected.map(units::rate)),
        ("Limit", &|route| route.limit.map(units::number)),
    ];
    Table::without_empty_columns(&status.routes, &columns)
}

pub fn notes(policy: &StarvationPolicy, status: &PolicyStatus) -> Vec<String> {
    let mut notes = status.notes.clone();
    if status.observed_generation < policy.metadata.generation {
        notes.push("The operator has not yet seen the latest edit of the policy.".into());
    }
    if let Some(hint) = status
        .runtime
        .as_ref()
        .and_then(|runtime| runtime.hint.as_ref())
    {
        notes.push(format!("The runtime's metrics were not found: {hint}"));
    }
    notes
}

/// The status's figures as one point of a timeline, for the advice.
pub fn latest(status: &PolicyStatus) -> Point {
    let vital = |name| status.vitals.get(name).copied();
    let pods = |name| vital(name).unwrap_or_default() as u32;
    Point {
        verdict: status.verdict,
        vitals: Vitals {
            served: vital("served"),
            queue: vital("queue"),
            threads: vital("threads"),
            in_flight: vital("inFlight"),
            outbound_calls: vital("outboundCalls"),
            busy: vital("busy"),
            cpu: vital("cpu"),
            ready_pods: pods("readyPods"),
            silent_pods: pods("silentPods"),
            ..Vitals::default()
        },
        ..Point::default()
    }
}

/// The resting replicas: the count before unstarve scaled out, or else the pods that run now.
pub fn resting_replicas(status: &PolicyStatus) -> Option<u32> {
    let original = status.undo.replicas.as_ref().and_then(|undo| undo.original);
    let pods = latest(status).vitals;
    original.or(Some(pods.ready_pods.max(pods.silent_pods)))
}
