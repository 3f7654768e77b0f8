//! The second step: whether the service is starved, and when an overload begins and ends.

mod finding;
mod held_up;
mod objectives;
mod resources;
mod stuck;
mod suspicion;

pub use objectives::Lateness;

use super::deadlines::Deadlines;
use super::measure::{Facts, Traffic, typical};
use super::statistics::CALLER_TRIES;
use super::{Episode, Finding, Harm, Resources};
use crate::policy::{Seconds, UnixTime, Verdict};
use stuck::StuckFinder;
use suspicion::Suspicion;

/// An overload ends after this long with no queue that harms callers and no rejection that it causes.
const ENDS_AFTER: Seconds = 10.0;
/// Random arrivals do not put this many requests in the queues of pools that have spare capacity.
const SIGNIFICANT_QUEUE: f64 = 10.0;
/// A shorter queue must last this long, and for `DURATION_IN_WAITS` times the starved wait.
const SHORTEST_DURATION: Seconds = 3.0;
const DURATION_IN_WAITS: f64 = 3.0;
/// A surge of arrivals must also stand out from the traffic of this many recent seconds.
const SURGE_SPAN: Seconds = 10.0;
/// No queue has to last longer than this to count.
const LONGEST_DURATION: Seconds = 30.0;

#[derive(Clone, Debug)]
pub struct Diagnosis {
    pub finding: Finding,
    pub lateness: Lateness,
    /// Callers have been harmed for longer than chance explains.
    pub is_harm_lasting: bool,
    /// Most pods make requests wait too long for a thread.
    pub is_starved: bool,
    pub resources: Resources,
    /// The verdict for a resource that has run out.
    pub shortage: Option<Verdict>,
    /// The limit rejects requests. Where rejections cannot be counted, a queue behind the limit is
    /// taken as the sign of them.
    pub is_shedding: bool,
    /// There is more demand than capacity at this moment.
    pub is_overloaded: bool,
    /// When the open overload began.
    pub overloaded_since: Option<UnixTime>,
    pub has_just_opened: bool,
    /// Nothing has been seen to complete since the pods began to queue.
    pub is_blocked: bool,
    /// All pods have stopped together, so they are taken to wait for something that they share.
    pub have_all_stopped: bool,
    pub stuck_pods: Vec<String>,
    /// The pods should be probed each second.
    pub is_urgent: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Detector {
    was_late: bool,
    /// The times of the first measurements that showed the present harm, and the present queue.
    harmed_since: Option<UnixTime>,
    waiting_since: Option<UnixTime>,
    /// When the service was last overloaded. A new process sets this in its first pass, so that it
    /// does not end an open episode at once.
    last_overloaded: Option<UnixTime>,
    stuck: StuckFinder,
    suspicion: Suspicion,
}

impl Detector {
    /// `overloaded_since` is the stored start of the open overload. `is_limit_justified` is true
    /// where a limit has a reason to reject though the pods have no queue.
    pub fn detect(
        &mut self,
        facts: &Facts,
        overloaded_since: &mut Option<UnixTime>,
        deadlines: &mut Deadlines,
        episodes: &[Episode],
        is_limit_justified: bool,
    ) -> Diagnosis {
        let (input, now, was_open) = (facts.input, facts.now, overloaded_since.is_some());
        let lateness = objectives::judge(facts, self.was_late);
        self.was_late = lateness.is_missed;
        let is_starved = self.is_starved(facts, lateness.is_missed, was_open);
        let finding = finding::find(facts, lateness.is_missed, is_starved);
        deadlines.update(input, finding.missing_signal().is_some(), now);

        let read_at = (facts.recent.map(|traffic| traffic.at)).or(facts.measured_at());
        let read_at = read_at.unwrap_or(now);
        let is_harmed = matches!(finding, Finding::Over(_));
        let is_harm_lasting = has_lasted(&mut self.harmed_since, is_harmed, read_at)
            >= Some(SHORTEST_DURATION)
            && self.is_newest_late(facts, &lateness);
        let resources = resources::measure(facts);
        let shortage = resources::shortage(facts, &resources);
        let is_short = matches!(shortage, Some(Verdict::CpuBound | Verdict::MemoryBound));

        let is_limit_justified = is_limit_justified && facts.recent.is_some();
        let waits = facts
            .recent
            .and_then(|traffic| facts.waits_during(&traffic));
        let are_pools_full = waits.is_some_and(|waits| waits.is_full(facts.targets.wait));
        let is_rejecting = facts.recent.and_then(|traffic| traffic.is_rejecting());
        let has_limit = input.limit_in_force().is_some();
        let is_shedding =
            is_rejecting.unwrap_or(has_limit && (are_pools_full || is_limit_justified));
        let holds_back_overload = match was_open {
            true => {
                is_shedding
                    && (is_limit_justified
                        || waits.is_some_and(|waits| waits.mean > facts.targets.noise))
            }
            false => is_shedding && are_pools_full && facts.has_queue() == Some(true),
        };
        let is_overloaded = input.fleet.wanted > 0
            && (is_starved
                || holds_back_overload
                || held_up::by_dependency(facts, lateness.is_missed)
                || (is_short && is_harm_lasting));

        // Missing or partial data, and a service with no ready pod, cannot show a recovery.
        let may_recover = deadlines.blind_since.is_none()
            && (!input.readings.partial || deadlines.doubt_has_expired(now))
            && finding != Finding::Over(Harm::NoReadyPod);
        if is_overloaded || (was_open && !may_recover) {
            self.last_overloaded = Some(now);
        }
        let last_overloaded = *self.last_overloaded.get_or_insert(now);
        let has_ended = read_at - last_overloaded >= ENDS_AFTER
            || input.fleet.wanted == 0
            || deadlines.replicas_have_expired(now);
        overloaded_since.take_if(|_| has_ended && !is_overloaded);
        if is_overloaded {
            overloaded_since.get_or_insert(now.floor());
        }

        let is_blocked = is_blocked(facts);
        let have_all_stopped = is_blocked && stuck::have_all_stopped(facts);
        let mut stuck_pods = self
            .stuck
            .find(facts, shortage, *overloaded_since, episodes);
        stuck_pods.retain(|_| !have_all_stopped);
        let is_troubled = overloaded_since.is_some()
            || is_harmed
            || is_shedding
            || (has_limit && is_rejecting.is_none());
        Diagnosis {
            finding,
            lateness,
            is_harm_lasting,
            is_starved,
            resources,
            shortage,
            is_shedding,
            is_overloaded,
            overloaded_since: *overloaded_since,
            has_just_opened: is_overloaded && !was_open,
            is_blocked,
            have_all_stopped,
            stuck_pods,
            is_urgent: self.suspicion.update(facts, is_troubled),
        }
    }

    /// Whether most pods make requests wait, and the queue is too long or too old to be due to chance.
    fn is_starved(&mut self, facts: &Facts, is_late: bool, is_open: bool) -> bool {
        let targets = facts.targets;
        let warm = typical(
            facts
                .pods
                .iter()
                .filter(|measured| !facts.is_cold(measured.pod)),
        );
        // A pod that has just started is slow for a while, and more cold pods would not help.
        let (wait, least) = match warm {
            _ if is_open => (facts.wait, 0.0),
            Some(warm) => (facts.wait.map(|wait| wait.min(warm)), 0.0),
            None => (facts.wait, targets.objective),
        };
        let starved = if is_late {
            targets.starved_if_late
        } else {
            targets.starved
        };
        let wait = wait.filter(|wait| *wait > starved.max(least));
        let measured_at = facts.measured_at().unwrap_or(facts.now);
        let lasted = has_lasted(&mut self.waiting_since, wait.is_some(), measured_at);

        // A pause of the whole process also delays the probes. But no slow request ends during a
        // pause, and callers send no more than their retries explain.
        let queue = facts
            .traffic
            .newest(None)
            .zip(wait)
            .and_then(|(traffic, wait)| {
                let lately = facts.traffic.recent(None, SURGE_SPAN)?.admitted()?;
                let surge = traffic
                    .arrived()
                    .filter(|rate| *rate > CALLER_TRIES * lately);
                if let Some(arrived) = surge.filter(|rate| is_surge(facts, *rate)) {
                    return Some(arrived * wait);
                }
                let extra_latency =
                    traffic.latency()? - facts.estimates.whole?.usual_service_time?;
                (extra_latency > targets.noise).then_some(traffic.admitted()? * wait)
            });
        let lasting =
            (DURATION_IN_WAITS * targets.starved).clamp(SHORTEST_DURATION, LONGEST_DURATION);
        queue >= Some(SIGNIFICANT_QUEUE) || lasted >= Some(lasting) || (is_open && wait.is_some())
    }

    /// Whether the newest reading is slow too. One slow reading raises the mean of the window for a
    /// while, and must not count as lasting harm.
    fn is_newest_late(&self, facts: &Facts, lateness: &Lateness) -> bool {
        let newest = facts
            .traffic
            .newest(None)
            .and_then(|traffic| traffic.latency());
        let window = facts.recent.and_then(|traffic| traffic.latency());
        !lateness.is_missed || newest.zip(window).is_none_or(|(new, all)| 2.0 * new > all)
    }
}

/// Whether nothing has completed since the pods began to queue. More threads would then only add
/// connections to whatever is blocked.
fn is_blocked(facts: &Facts) -> bool {
    let Some(queued_since) = facts.queued_since else {
        return facts.input.fleet.ready() == 0;
    };
    let interval = facts.input.readings.interval;
    let since = queued_since.max(facts.now - ENDS_AFTER.max(3.0 * interval));
    let counted = facts.recent.filter(|traffic| traffic.served().is_some());
    let is_any_silent = facts.pods.iter().any(|pod| pod.silent_since.is_some());
    // The reading in which the queue began also has the requests from before the queue.
    let traffic = facts
        .traffic
        .since(None, since)
        .or(facts.traffic.newest(None).filter(|_| !is_any_silent));
    let served = traffic.and_then(|traffic| traffic.served());
    if served > Some(0.0) || facts.pods.iter().any(|pod| pod.progress_at > Some(since)) {
        return false;
    }
    // Callers who give up hide what completes. More traffic than their retries explain is no blockage.
    let has_surged = |traffic: Traffic| {
        let demand = traffic.arrived().or(traffic.least_demand());
        demand.is_some_and(|demand| is_surge(facts, demand))
    };
    is_any_silent || counted.is_some_and(|traffic| !has_surged(traffic))
}

/// Whether `rate` is more than the usual traffic with all of its retries.
fn is_surge(facts: &Facts, rate: f64) -> bool {
    let usual_rate = facts.estimates.whole.and_then(|whole| whole.usual_rate);
    usual_rate.is_some_and(|usual| rate > CALLER_TRIES * usual)
}

/// For how long a condition has held without a break, if it holds now.
pub(super) fn has_lasted(
    since: &mut Option<UnixTime>,
    holds: bool,
    at: UnixTime,
) -> Option<Seconds> {
    *since = holds.then(|| since.unwrap_or(at));
    since.map(|since| at - since)
}
