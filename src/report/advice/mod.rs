//! Advice on what to change in a service. A piece of advice is given only if its figures were
//! measured.

mod culprit;
mod facts;
mod measure;

#[cfg(test)]
pub(super) mod tests;

use std::collections::BTreeMap;

pub use self::facts::{Advice, Eviction, Facts, Topic};
use crate::policy::{Cause, Verdict};
use crate::publish::units::{count, number, percent, span};
use crate::runtimes::Words;

/// The advised standing limit, as a share of the service's capacity.
const LIMIT_SHARE: f64 = 0.9;
/// From this many outbound calls for each request, advice is given. One or two calls, such as a
/// look-up and a write, are normal.
const MANY_CALLS: f64 = 2.5;
/// How much later episodes must differ from earlier ones to be called a trend.
const TREND_FACTOR: f64 = 1.25;

pub fn advise(facts: &Facts) -> Vec<Advice> {
    let rules = [
        culprit::stuck_pod,
        cause_other_than_blocking,
        culprit::blocked_in,
        culprit::route,
        breaking_point,
        blocking_cost,
        threads_held,
        outbound_calls,
        trend,
    ];
    rules.iter().filter_map(|rule| rule(facts)).collect()
}

fn cause_other_than_blocking(facts: &Facts) -> Option<Advice> {
    let waits = facts.latest.and_then(|point| point.vitals.queue) >= Some(1.0);
    let Words {
        threads, a_thread, ..
    } = facts.words();
    let (topic, finding, action) = match facts.cause()? {
        Verdict::DependencyBound if !facts.verdict.is_starved() => (
            Topic::Dependency,
            "In the last episode the bottleneck was behind the service, so more replicas could serve no more.".into(),
            "Look at what all replicas share: a database and its connection limit, a lock, another \
             service or its quota.".into(),
        ),
        Verdict::DependencyBound => (
            Topic::Dependency,
            "The bottleneck is behind the service, so more replicas would serve no more.".into(),
            "Look at what all replicas share: a database and its connection limit, a lock, another \
             service or its quota. Keep the limit until that has more room.".into(),
        ),
        Verdict::CpuBound => (
            Topic::Cpu,
            format!("The overload came from running out of CPU, not from blocked {threads}."),
            format!("Raise the container's CPU limit, or profile the busiest endpoint. More {threads} or \
             asynchronous I/O will not help."),
        ),
        Verdict::NodeBound => (
            Topic::Cpu,
            "The pods' nodes ran out of CPU, so no pods were added.".into(),
            "Find what else runs on those nodes with kubectl top. Give the container a CPU request \
             that covers its use, or add nodes.".into(),
        ),
        Verdict::MemoryBound => (
            Topic::Memory,
            format!("The overload came from running out of memory, not from blocked {threads}."),
            format!("Raise the container's memory limit, or take a heap dump under load. More {threads} \
             would make it worse."),
        ),
        Verdict::Slow if waits => (
            Topic::Slow,
            format!("Some requests wait for {a_thread}, but too few pods are exhausted for a remedy to help."),
            "If the message names a pod, see what holds it, and whether it gets more than its share \
             of the traffic. Otherwise trace a slow request to see where it waits.".into(),
        ),
        Verdict::Slow => (
            Topic::Slow,
            "Requests are slow with no sign of an exhausted pool, so no remedy is applied.".into(),
            "Trace a slow request to see where it waits, or check that the objective is one that \
             the service can meet when idle.".into(),
        ),
        _ => return None,
    };
    Some(Advice {
        topic,
        finding,
        action,
        figures: BTreeMap::new(),
    })
}

fn breaking_point(facts: &Facts) -> Option<Advice> {
    // With a shared bottleneck or a stuck pod, the measured throughput is not a pod's capacity.
    let is_capacity_misleading = matches!(
        facts.cause(),
        Some(Verdict::DependencyBound | Verdict::StuckPod)
    );
    // A capacity that was measured while requests were slow is too low for normal days.
    let was_slowed =
        facts.episodes.last().and_then(|episode| episode.cause) == Some(Cause::SlowerRequests);
    if is_capacity_misleading || was_slowed {
        return None;
    }
    let per_pod = facts.capacity.filter(|capacity| capacity.measured)?.per_pod;
    let replicas = facts.replicas.filter(|replicas| *replicas > 0)?;
    let breaks_at = per_pod * f64::from(replicas);
    let calm = facts
        .latest
        .filter(|point| point.verdict == Verdict::Healthy);
    let fleet = calm
        .map_or(0, |point| point.vitals.ready_pods)
        .max(replicas);
    if calm.and_then(|point| point.vitals.served) > Some(per_pod * f64::from(fleet)) {
        return None;
    }
    let limit = breaks_at * LIMIT_SHARE;
    // The rate is rounded first, so that the figure for a minute is 60 times the figure that is
    // shown.
    let a_minute = |rate: f64| number(60.0 * if rate < 10.0 { rate } else { rate.round() });
    let how = if facts.limit_stands {
        "`rateLimit.when: Always` already keeps a limit armed."
    } else {
        "`rateLimit.when: Always` keeps a limit armed, and in step with the replicas."
    };
    Some(Advice {
        topic: Topic::BreakingPoint,
        finding: format!(
            "With {} the service breaks at {} requests a second ({} a minute): one pod serves {}.",
            count(replicas as usize, "replica"),
            number(breaks_at),
            a_minute(breaks_at),
            number(per_pod),
        ),
        action: format!(
            "A standing limit of {} a second ({} a minute) stays under it. {how}",
            number(limit),
            a_minute(limit),
        ),
        figures: BTreeMap::from([
            ("perPod", per_pod),
            ("replicas", replicas.into()),
            ("breakingPoint", breaks_at),
            ("standingLimit", limit),
        ]),
    })
}

fn blocking_cost(facts: &Facts) -> Option<Advice> {
    let starved = facts.episodes.iter().filter(|_| facts.is_about_the_pool());
    let (replicas, cpu) = starved
        .filter(|episode| episode.verdict == Verdict::Starving && episode.peak_replicas > 0)
        .filter_map(|episode| Some((episode.peak_replicas, episode.cpu?)))
        .filter(|(_, cpu)| *cpu < measure::BUSY_CPU)
        .max_by_key(|(replicas, _)| *replicas)?;
    // The CPU signal of a running pod is exactly 0 only if its limit is unknown. Throttling is then
    // all that was measured.
    let idle = if cpu > 0.0 {
        format!("at {} CPU", percent(cpu))
    } else {
        "with no CPU throttling".into()
    };
    Some(Advice {
        topic: Topic::BlockingCost,
        finding: format!(
            "Blocking left {} {idle}: the {} ran out, not the CPU.",
            count(replicas as usize, "replica"),
            facts.words().threads,
        ),
        action: match facts.blocked_in() {
            Some(_) => "Mending the call above saves those replicas.".into(),
            None => facts.runtime_advice().avoid_blocking.clone(),
        },
        figures: BTreeMap::from([("replicas", replicas.into()), ("cpu", cpu)]),
    })
}

fn threads_held(facts: &Facts) -> Option<Advice> {
    // If there are stacks, their advice replaces this one, because it also names the call.
    if !facts.is_about_the_pool() || facts.blocked_in().is_some() {
        return None;
    }
    let held = match facts.points {
        [] => measure::threads_held_at(&facts.latest?)?,
        points => measure::threads_held(points)?,
    };
    let Words {
        thread, threads, ..
    } = facts.words();
    let [size, requests] = [held.threads, held.in_flight].map(|count| number(count.round()));
    // Threads beyond the number of requests are idle, so they are not called held.
    let counted = match held.threads.round() > held.in_flight.round() {
        true => {
            format!(
                "Typically {requests} of {size} {threads} were held, one for each request in flight"
            )
        }
        false => format!("{size} {threads} were held for {requests} requests in flight"),
    };
    let finding = format!("{counted}: a request keeps its {thread} while it waits.");
    let action = format!(
        "{} {}",
        facts.runtime_advice().find_blocking_call,
        facts.how_to_see_stacks()
    );
    Some(Advice {
        topic: Topic::ThreadsHeld,
        finding,
        action: action.trim_end().into(),
        figures: BTreeMap::from([("threads", held.threads), ("inFlight", held.in_flight)]),
    })
}

fn outbound_calls(facts: &Facts) -> Option<Advice> {
    let (calls, basis) = match facts.points {
        [] => (
            measure::calls_per_request_at(&facts.latest?)?,
            ", by the latest reading",
        ),
        points => (measure::calls_per_request(points)?, ""),
    };
    (calls >= MANY_CALLS).then(|| Advice {
        topic: Topic::OutboundCalls,
        finding: format!(
            "The service makes {} outbound calls for each request it serves{basis}.",
            number(calls)
        ),
        action: format!(
            "Trace one request, and look for a call that is repeated, or made once for each item \
             in a loop. Cache the first kind and batch the second. {}",
            facts.runtime_advice().overlap_calls
        ),
        figures: BTreeMap::from([("callsPerRequest", calls)]),
    })
}

fn trend(facts: &Facts) -> Option<Advice> {
    // Episodes of stuck pods are left out, because they do not come from load.
    let overloads = facts
        .episodes
        .iter()
        .filter(|episode| episode.verdict != Verdict::StuckPod);
    let episodes: Vec<_> = overloads.collect();
    let gaps = episodes.windows(2);
    let (gap_was, gap) = measure::means_of_halves(gaps.map(|pair| pair[1].start - pair[0].start))?;
    let (replicas_were, replicas) =
        measure::means_of_halves(episodes.iter().map(|episode| episode.peak_replicas.into()))?;
    let traffic =
        measure::means_of_halves(episodes.iter().filter_map(|episode| episode.peak_offered));

    let mut signs = Vec::new();
    if gap * TREND_FACTOR <= gap_was {
        let (now, then) = (span(gap), span(gap_was));
        signs.push(format!("sooner ({now} apart, down from {then})"));
    }
    if replicas >= replicas_were * TREND_FACTOR && replicas_were > 0.0 {
        let (now, then) = (number(replicas), number(replicas_were));
        signs.push(format!("larger ({now} replicas, up from {then})"));
    } else if let Some((then, now)) = traffic.filter(|(then, now)| *now > then * TREND_FACTOR) {
        let (now, then) = (number(now), number(then));
        signs.push(format!("larger ({now} requests a second, up from {then})"));
    }
    let (finding, action) = if signs.is_empty() {
        (
            format!(
                "The last {} episodes are coming neither sooner nor larger, lately {} apart.",
                episodes.len(),
                span(gap)
            ),
            "If they keep to a timetable, look for a batch job or a daily peak, and add replicas \
             ahead of it.",
        )
    } else {
        (
            format!("Episodes are coming back {}.", signs.join(" and ")),
            "Replicas and limits only buy time. Plan the fix in the code before \
             `scaling.maxReplicas` is too few.",
        )
    };
    Some(Advice {
        topic: Topic::Trend,
        finding,
        action: action.into(),
        figures: BTreeMap::from([
            ("earlierGap", gap_was),
            ("laterGap", gap),
            ("earlierReplicas", replicas_were),
            ("laterReplicas", replicas),
        ]),
    })
}
