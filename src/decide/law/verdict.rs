//! The verdict, and the figures that explain it.

use super::chain::ChainFinding;
use super::deadlines::Deadlines;
use super::detect::Diagnosis;
use super::limit::{self, Division};
use super::measure::{ENDLESS_WAIT, Facts, route_scope};
use super::{Explanation, Finding, Harm, Queues, Record, RouteVitals, ScaleInDelay, Vitals};
use crate::policy::{PodState, SPARED, Signal, Verdict};

pub fn verdict(facts: &Facts, diagnosis: &Diagnosis, record: &Record) -> Verdict {
    let open = record
        .episodes
        .last()
        .filter(|episode| episode.end.is_none());
    let cause = open
        .filter(|_| diagnosis.overloaded_since.is_some())
        .map(|episode| episode.verdict);
    let may_be_waiting = facts.wait.is_none()
        || facts
            .pods
            .iter()
            .any(|pod| pod.wait > facts.targets.starved);
    let stuck = diagnosis.stuck_pods.len();
    match (diagnosis.finding, cause) {
        _ if stuck > 0 && (!diagnosis.is_overloaded || 2 * stuck >= facts.pods.len()) => {
            Verdict::StuckPod
        }
        (finding, _) if finding.missing_signal().is_some() => Verdict::Unknown,
        (Finding::ScaledToZero, _) => Verdict::Unknown,
        (Finding::Over(harm), Some(cause))
            if diagnosis.is_overloaded || may_be_waiting || harm == Harm::NoReadyPod =>
        {
            cause
        }
        (_, Some(cause)) if diagnosis.is_shedding && cause != Verdict::Starving => cause,
        _ if diagnosis.is_shedding => Verdict::Shedding,
        (Finding::Over(harm), _) if diagnosis.is_harm_lasting || harm == Harm::NoReadyPod => {
            Verdict::Slow
        }
        _ => Verdict::Healthy,
    }
}

pub fn explain(
    facts: &Facts,
    diagnosis: &Diagnosis,
    chain: &ChainFinding,
    record: &Record,
) -> Explanation {
    let (settings, fleet, lateness) = (facts.settings, &facts.input.fleet, &diagnosis.lateness);
    let mut waiting: Vec<_> = facts
        .pods
        .iter()
        .filter(|pod| pod.wait > facts.targets.noise)
        .collect();
    waiting.sort_by(|one, other| other.wait.total_cmp(&one.wait));
    let percentile = settings
        .latency_share
        .map(|share| (share * 1e4).round() / 1e2);
    let overload = (record.episodes.last()).filter(|_| diagnosis.overloaded_since.is_some());
    Explanation {
        finding: diagnosis.finding,
        is_verdict_kept: false,
        cause: overload.and_then(|episode| episode.cause),
        cause_figures: overload.and_then(|episode| episode.cause_figures.clone()),
        latency_objective: lateness.objective,
        percentile: percentile.zip(lateness.late_share),
        late_route: lateness.route.clone(),
        queue_objective: settings.queue_objective,
        shedding: diagnosis.is_shedding,
        demand: facts
            .recent
            .and_then(|traffic| traffic.rejected().and(facts.demand(&traffic))),
        rejected: facts.recent.and_then(|traffic| traffic.rejected()),
        failed_share: chain.failed_share,
        queues: Queues {
            source: facts.pods.first().map(|pod| pod.source),
            measured: facts.pods.len() as u32,
            waiting: waiting
                .iter()
                .map(|measured| measured.pod.name.clone())
                .collect(),
        },
        resources: diagnosis.resources,
        is_blocked: diagnosis.is_blocked && diagnosis.is_starved && settings.scaling.is_some(),
        have_all_stopped: diagnosis.have_all_stopped,
        callers: facts.input.chain.callers.clone(),
        bound: record.dependency.bound,
        ceiling: limit::reached_max_rate(facts).filter(|_| diagnosis.is_shedding),
        enforcing: facts.input.enforcing,
        current_replicas: fleet.wanted,
        has_autoscaler: fleet.autoscaler.is_some(),
        has_extra_replicas: fleet.wanted > fleet.resting && settings.scaling.is_some(),
        has_limit: facts.input.limit_in_force().is_some(),
        calm: diagnosis.overloaded_since.is_none(),
        scale_in_delay: scale_in_delay(facts, diagnosis, &record.deadlines),
        clock_skew: facts.input.readings.clock_skew,
    }
}

/// Why a scale-in is delayed although nothing shows a need for the replicas.
fn scale_in_delay(
    facts: &Facts,
    diagnosis: &Diagnosis,
    deadlines: &Deadlines,
) -> Option<ScaleInDelay> {
    let (input, now) = (facts.input, facts.now);
    if !facts.has_added_pods() || diagnosis.is_overloaded {
        return None;
    }
    if let Some(left) = deadlines.replicas_left(now) {
        let is_outage = now - deadlines.blind_since? > input.readings.max_age();
        return is_outage.then_some(ScaleInDelay::NoData { left });
    }
    let left = (deadlines.doubt_left(now)).filter(|_| !deadlines.allows_scale_in(input, now))?;
    Some(match input.readings.partial {
        true => ScaleInDelay::PartialAnswers { left },
        false => ScaleInDelay::MixedRevisions { left },
    })
}

pub fn vitals(facts: &Facts, diagnosis: &Diagnosis) -> Vitals {
    let (input, now) = (facts.input, facts.now);
    let of_fleet = |signal| input.of_fleet(signal, now);
    let whole = |signal| Some(input.readings.whole(signal, now)?.value);
    let newest = facts.traffic.newest(None);
    let rejected = newest.and_then(|traffic| traffic.rejected());
    // The two counts of threads differ, so one never stands in for a gap in the other.
    let threads = match input.readings.signals.contains_key(&Signal::Threads) {
        true => Signal::Threads,
        false => Signal::ContainerThreads,
    };
    let silent = input
        .fleet
        .running()
        .filter(|pod| pod.state == PodState::Unready || input.misses_scrapes(pod, now));
    Vitals {
        latency: (diagnosis.lateness.latency)
            .or(facts.recent.and_then(|traffic| traffic.callers_latency())),
        queue_wait: (facts.wait.filter(|wait| *wait < ENDLESS_WAIT))
            .map(|wait| wait + newest.map_or(0.0, |traffic| traffic.sidecar_wait())),
        offered: whole(Signal::Offered)
            .or(rejected.and(newest.and_then(|traffic| traffic.least_demand()))),
        served: whole(Signal::Served),
        rejected: whole(Signal::Rejected).or(rejected.filter(|rate| *rate > 0.0)),
        queue: of_fleet(Signal::Queue),
        threads: of_fleet(threads),
        in_flight: of_fleet(Signal::InFlight),
        outbound_calls: of_fleet(Signal::OutboundCalls),
        busy: of_fleet(Signal::Busy),
        cpu: diagnosis.resources.cpu,
        memory: diagnosis.resources.memory,
        ready_pods: input.fleet.ready(),
        silent_pods: silent.count() as u32,
    }
}

/// The figures of each route. `limit` is the planned limit, if there is one.
pub fn routes(facts: &Facts, limit: Option<&Division>) -> Vec<RouteVitals> {
    let vitals = facts.traffic.routes().filter_map(|name| {
        let traffic = facts
            .traffic
            .recent(Some(&route_scope(name)), facts.recent?.span)?;
        let route = facts.input.routes.iter().find(|route| route.name == *name);
        let number = route.zip(limit).and_then(|(route, limit)| {
            let own = limit.routes.get(route.group.as_ref()?);
            Some(*own.unwrap_or(&limit.whole.written.per_counter))
                .filter(|number| *number != SPARED)
        });
        Some(RouteVitals {
            name: name.clone(),
            latency: traffic.callers_latency(),
            offered: traffic.least_demand(),
            rejected: traffic.rejected(),
            limit: number.map(|number| f64::from(number) * limit::counters(facts)),
        })
    });
    vitals.collect()
}
