//! Opening and closing episodes.

use super::limiter::Ceiling;
use super::math::differs;
use super::parameters::{
    CPU_EXHAUSTED, FEWEST_REQUESTS, LONGEST_WINDOW, NOTABLE_CHANGE, RELIEF, TOLERANCE,
};
use super::record::{Overload, Phase};
use super::tick::Tick;
use super::{Episode, Record};
use crate::policy::{Cause, Seconds, Verdict};

const EPISODES_KEPT: usize = 5;
const STUCK_PODS_KEPT: usize = 10;

/// How long, and over how many requests, there has been neither harm nor rejection.
#[derive(Clone, Copy, Debug, Default)]
pub struct Relief {
    span: Seconds,
    requests: f64,
}

impl Relief {
    fn note(&mut self, tick: &Tick, ceiling: Option<Ceiling>) {
        let evidence = tick.evidence;
        if !evidence.is_fresh {
            return;
        }
        // Slow with threads to spare is not this operator's to cure.
        let is_coping = evidence.is_fine() || evidence.is_slow_with_room();
        let needs_limit = ceiling.map_or(evidence.is_shedding(), |it| it.protects);
        if !is_coping || needs_limit {
            *self = Self::default();
        } else if !tick.input.readings.partial || tick.may_give_back() {
            let span = tick.input.readings.interval;
            let rate = evidence.traffic.and_then(|traffic| traffic.admitted);
            self.span += span;
            self.requests += rate.map_or(f64::INFINITY, |rate| rate * span);
        }
    }

    fn is_enough(&self) -> bool {
        let has_requests = self.requests >= 2.0 * FEWEST_REQUESTS || self.span >= LONGEST_WINDOW;
        self.span * TOLERANCE >= RELIEF && has_requests
    }
}

/// Says whether an episode has just opened.
pub fn advance(
    tick: &Tick,
    record: &mut Record,
    relief: &mut Relief,
    ceiling: Option<Ceiling>,
) -> bool {
    relief.note(tick, ceiling);
    let stuck = &tick.evidence.stuck;
    let is_one_pods = stuck.is_the_trouble() && stuck.peers_have_room;
    let is_aftermath = !stuck.leaving.is_empty() && stuck.is_suspected;
    let opens = !record.phase.is_rescue()
        && !is_moot(tick)
        && !is_one_pods
        && !is_aftermath
        && (tick.evidence.is_overloaded() || holds_back_overload(tick, record, ceiling));
    if opens {
        *relief = Relief::default();
        open(tick, record);
    } else if record.phase.is_rescue() && (relief.is_enough() || is_moot(tick)) {
        close(tick, record);
    }
    if is_one_pods && record.overload.is_some_and(|it| !it.is_general) {
        // It was no overload after all.
        (record.phase, record.overload) = (
            Phase::Recovery {
                since: tick.now.floor(),
            },
            None,
        );
    }
    follow_stuck_pods(tick, record);
    let is_bound = record.bottleneck().is_some();
    if let Some(episode) = record.episodes.last_mut()
        && record.phase.is_rescue()
    {
        update(episode, tick, is_bound);
    }
    opens
}

/// Stuck pods are part of an overload's episode, or else have one of their own.
fn follow_stuck_pods(tick: &Tick, record: &mut Record) {
    let (stuck, is_overload) = (&tick.evidence.stuck, record.phase.is_rescue());
    let is_open = record.episodes.last().is_some_and(|it| it.end.is_none());
    if !is_open && !stuck.pods.is_empty() {
        begin(tick, record);
    }
    let Some(episode) = record.episodes.last_mut().filter(|it| it.end.is_none()) else {
        return;
    };
    for pod in &stuck.pods {
        if !episode.stuck_pods.contains(pod) && episode.stuck_pods.len() < STUCK_PODS_KEPT {
            episode.stuck_pods.push(pod.clone());
        }
    }
    if is_overload {
        return;
    }
    (episode.verdict, episode.cause) = (Verdict::StuckPod, Some(Cause::FewerPods));
    episode.routes.clear();
    episode.peak_latency = episode.peak_latency.or(tick.evidence.vitals.latency);
    if record.stuck_pods.is_empty() && stuck.leaving.is_empty() {
        episode.end = Some(tick.now.floor());
    }
}

/// A limit that was already on rejects, with a queue behind it.
fn holds_back_overload(tick: &Tick, record: &Record, ceiling: Option<Ceiling>) -> bool {
    let evidence = tick.evidence;
    let Some(traffic) = evidence.traffic.filter(|it| it.is_shedding()) else {
        return false;
    };
    let are_many = (traffic.rejected).is_none_or(|rate| rate * traffic.span() >= FEWEST_REQUESTS);
    let has_room =
        (evidence.pools.free_at).is_some_and(|at| at > traffic.at - traffic.span() / 4.0);
    let has_queue = traffic.is_slower_than(tick.model(record).marks.queueing()) && !has_room;
    are_many && (evidence.is_harmed() || (has_queue && ceiling.is_none()))
}

/// The limit comes off once the pods that remain have carried the load for a while.
pub fn finish_recovery(tick: &Tick, record: &mut Record, ceiling: Option<Ceiling>) {
    let Phase::Recovery { since } = record.phase else {
        return;
    };
    let has_extra_pods = tick.settings.scaling.is_some() && tick.has_added_replicas();
    let lowered_at = record.scale_in.map(|it| it.at).filter(|&at| at >= since);
    let last_change = match lowered_at {
        // More may yet be given back.
        at if has_extra_pods => at.unwrap_or(since) + tick.patience(record),
        Some(at) => at,
        None => since + tick.patience(record).min(LONGEST_WINDOW),
    };
    let evidence = tick.evidence;
    let needs_limit = ceiling.map_or(evidence.is_shedding(), |it| it.protects);
    let has_coped = evidence.is_fresh && !needs_limit && evidence.from >= last_change + RELIEF;
    if is_moot(tick) || has_coped {
        record.phase = Phase::Calm;
    }
}

/// No reading will come that could show a recovery.
fn is_moot(tick: &Tick) -> bool {
    tick.input.fleet.wanted == 0 || tick.deadlines.replicas_have_expired(tick.now)
}

fn open(tick: &Tick, record: &mut Record) {
    let fleet = &tick.input.fleet;
    record.enough_replicas = tick.relapsed_from(record, tick.now);
    record.relapses = match record.enough_replicas {
        Some(_) => record.relapses.saturating_add(1),
        None => 0,
    };
    record.phase = Phase::Rescue {
        step_from: (fleet.wanted - tick.pods_on_their_way()).max(1),
    };
    record.overload = Some(Overload::default());
    begin(tick, record);
}

fn begin(tick: &Tick, record: &mut Record) {
    if let Some(last) = record.episodes.last_mut() {
        last.end.get_or_insert(tick.now.floor());
    }
    let surplus = (record.episodes.len() + 1).saturating_sub(EPISODES_KEPT);
    record.episodes.drain(..surplus);
    record.episodes.push(Episode {
        start: tick.now.floor(),
        verdict: Verdict::Starving,
        peak_replicas: tick.input.fleet.wanted,
        ..Episode::default()
    });
}

fn close(tick: &Tick, record: &mut Record) {
    let now = tick.now.floor();
    (record.phase, record.overload) = (Phase::Recovery { since: now }, None);
    if let Some(episode) = record.episodes.last_mut() {
        episode.end = Some(now);
    }
}

fn update(episode: &mut Episode, tick: &Tick, is_dependency_bound: bool) {
    let (evidence, pools) = (tick.evidence, &tick.evidence.pools);
    // Only a notable rise counts as a new peak, so that the record seldom changes.
    let raise = |peak: &mut Option<f64>, value: Option<f64>| {
        if value.is_some_and(|value| peak.is_none_or(|peak| value > TOLERANCE * peak)) {
            *peak = value;
        }
    };
    let demand = evidence.traffic.and_then(|traffic| traffic.demand());
    raise(&mut episode.peak_offered, demand);
    raise(&mut episode.peak_latency, evidence.vitals.latency);
    let wanted = tick.input.fleet.wanted;
    episode.peak_replicas = episode.peak_replicas.max(wanted);
    let has_moved = |cpu: &f64| (episode.cpu).is_none_or(|old| differs(*cpu, old, NOTABLE_CHANGE));
    if let Some(cpu) = pools.cpu.filter(has_moved)
        && wanted == episode.peak_replicas
    {
        episode.cpu = Some(cpu);
    }

    // The remedies lower CPU and memory, which does not acquit them. Harm without them does.
    let is_acquitted =
        evidence.is_harmed() && (pools.cpu_shortage()).is_some_and(|cpu| cpu < CPU_EXHAUSTED / 2.0);
    episode.verdict = match episode.verdict {
        _ if evidence.stuck.is_the_trouble() => Verdict::StuckPod,
        _ if is_dependency_bound => Verdict::DependencyBound,
        _ if pools.are_out_of_cpu() => Verdict::CpuBound,
        _ if pools.are_out_of_memory() => Verdict::MemoryBound,
        Verdict::CpuBound | Verdict::MemoryBound if is_acquitted => Verdict::Starving,
        Verdict::DependencyBound => Verdict::Starving,
        cause => cause,
    };
}
