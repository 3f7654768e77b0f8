//! Finds the pods that have stopped. A pod with a backlog answers its probes late and in order, and
//! a stuck pod answers none.

use std::collections::BTreeMap;

use super::resources::CPU_EXHAUSTED;
use crate::decide::law::Episode;
use crate::decide::law::measure::{Facts, PodWait};
use crate::policy::{Seconds, Signal, UnixTime, Verdict};

/// The least time for which a stuck pod starts no work. A pause for garbage collection is shorter.
const LEAST_SILENCE: Seconds = 8.0;
/// The silence must also last this many objectives, and this many service times.
const SILENT_REQUESTS: f64 = 3.0;
/// An overloaded pod is assumed to get this many seconds of work each second, unless more is measured.
const ASSUMED_LOAD_FACTOR: f64 = 4.0;
/// The backlog of an overload is worked off within this time.
const BACKLOG_LIFETIME: Seconds = 3600.0;
/// Behind a longer backlog a probe may reach its deadline, so that a working pod answers none.
const LONGEST_KNOWN_BACKLOG: Seconds = 40.0;
/// Pods that have all stopped together are taken to wait for a dependency, such as a locked table, for
/// this long. From then on they count as stuck, in case they have deadlocked.
const LONGEST_SHARED_BLOCK: Seconds = 120.0;

#[derive(Clone, Debug, Default)]
pub struct StuckFinder {
    /// For each measured pod, whether its queue began while the other pods had none.
    lags_alone: BTreeMap<String, bool>,
    /// The highest ratio of admitted work to threads since no pod had a backlog.
    peak_load_factor: f64,
}

impl StuckFinder {
    /// Gives the names of the stuck pods. `overloaded_since` is when the open overload began.
    pub fn find(
        &mut self,
        facts: &Facts,
        shortage: Option<Verdict>,
        overloaded_since: Option<UnixTime>,
        episodes: &[Episode],
    ) -> Vec<String> {
        let target = facts.targets.wait;
        let is_calm = facts.wait.is_some_and(|wait| wait < target) && overloaded_since.is_none();
        let last_episode = episodes
            .last()
            .filter(|episode| (episode.end).is_none_or(|end| facts.now - end < BACKLOG_LIFETIME));
        self.update_lagging_pods(facts, is_calm, last_episode);
        self.peak_load_factor = match is_calm && facts.pods.iter().all(|pod| pod.wait < target) {
            true => 0.0,
            false => self.peak_load_factor.max(load_factor(facts).unwrap_or(0.0)),
        };

        let allowed_silence = allowed_silence(facts);
        let serves_nothing = (facts.traffic.since(None, facts.now - allowed_silence))
            .is_none_or(|traffic| traffic.served().is_none_or(|served| served == 0.0));
        let has_healthy_peer = facts.pods.iter().any(|pod| pod.wait < target);
        // A starving dependency explains why no pod answers.
        let may_all_be_stuck = serves_nothing && facts.input.chain.starving.is_none();
        if !(has_healthy_peer || may_all_be_stuck) || shortage == Some(Verdict::NodeBound) {
            return Vec::new();
        }
        let is_stuck = |measured: &&PodWait| {
            let allowed =
                self.longest_silence(measured, allowed_silence, overloaded_since, last_episode);
            let is_silent =
                (measured.silent_since).is_some_and(|since| facts.now - since > allowed);
            let cpu = facts.input.of_pod(Signal::Cpu, measured.pod, facts.now);
            let is_computing = cpu.is_some_and(|cpu| cpu.value >= CPU_EXHAUSTED);
            (is_silent || self.only_adds_threads(facts, measured, allowed_silence)) && !is_computing
        };
        let stuck = facts.pods.iter().filter(is_stuck);
        let mut names: Vec<_> = stuck.map(|measured| measured.pod.name.clone()).collect();
        names.sort();
        names
    }

    /// A pod lags alone if its queue began in calm times, and is no backlog of an overload.
    fn update_lagging_pods(
        &mut self,
        facts: &Facts,
        is_calm: bool,
        last_episode: Option<&Episode>,
    ) {
        let (target, before) = (facts.targets.wait, std::mem::take(&mut self.lags_alone));
        for measured in &facts.pods {
            let name = &measured.pod.name;
            let had_no_backlog = measured.answered_wait < target
                && last_episode.is_none_or(|episode| {
                    episode.verdict == Verdict::StuckPod || episode.end <= measured.cleared_until
                });
            let lagged_alone = before.get(name).copied().unwrap_or(had_no_backlog);
            let lags_alone = is_calm && (measured.wait < target || lagged_alone);
            self.lags_alone.insert(name.clone(), lags_alone);
        }
    }

    /// The longest that this pod could leave its probes unanswered and still be working.
    fn longest_silence(
        &self,
        measured: &PodWait,
        allowed_silence: Seconds,
        overloaded_since: Option<UnixTime>,
        last_episode: Option<&Episode>,
    ) -> Seconds {
        let name = &measured.pod.name;
        let Some(cleared_until) = measured.cleared_until else {
            // A pod that has not answered this process yet may have any backlog from an earlier overload.
            let has_no_backlog = last_episode.is_none_or(|episode| {
                episode.verdict == Verdict::StuckPod || episode.stuck_pods.contains(name)
            });
            return if has_no_backlog {
                allowed_silence
            } else {
                f64::INFINITY
            };
        };
        if self.lags_alone[name] {
            return allowed_silence + measured.answered_wait;
        }
        // In an overload, a pod must first work off all that arrived after its last answered probe.
        let backlog_since =
            overloaded_since.map_or(cleared_until, |start| start.max(cleared_until));
        let backlog = (measured.silent_since)
            .map_or(0.0, |since| since - backlog_since)
            .max(measured.answered_wait);
        match backlog > LONGEST_KNOWN_BACKLOG {
            true => f64::INFINITY,
            false => self.peak_load_factor.max(ASSUMED_LOAD_FACTOR) * allowed_silence.max(backlog),
        }
    }

    /// A pool that adds threads answers a probe with each new thread, even if no request ever ends.
    /// Such a pod is stuck when it alone falls far behind while callers fail.
    fn only_adds_threads(
        &self,
        facts: &Facts,
        measured: &PodWait,
        allowed_silence: Seconds,
    ) -> bool {
        self.lags_alone[&measured.pod.name]
            && measured.cleared_until.is_some()
            && facts.settings.evict_after.is_none()
            && measured.wait > ASSUMED_LOAD_FACTOR * allowed_silence
            && facts.recent.is_some_and(|traffic| traffic.has_failures())
    }
}

/// Whether the pods of a service that completes nothing are taken to wait for a dependency.
///
/// No probe can tell that from a deadlock in every pod. Only a replacement can, and if a dependency is
/// at fault, the replacement adds its connections to those that the evicted pod leaves waiting. So
/// that trial is made early only where a limit can keep the replacement from deadlocking too, and
/// where the service is not the inner part of a chain.
pub fn have_all_stopped(facts: &Facts) -> bool {
    let (input, now) = (facts.input, facts.now);
    let is_recent = |since| now - since < LONGEST_SHARED_BLOCK;
    (input.limiter.is_none() || input.chain.callers.is_some())
        && facts.pods.len() > 1
        && (facts.queued_since).is_some_and(|since| now - since > allowed_silence(facts))
        && (facts.pods.iter()).all(|pod| pod.wait > facts.targets.starved)
        && (facts.pods.iter()).any(|pod| pod.silent_since.is_some_and(is_recent))
}

/// How long a pod with no backlog may answer no probe.
fn allowed_silence(facts: &Facts) -> Seconds {
    let service_time = facts.service_time(None).unwrap_or(0.0);
    let by_requests = SILENT_REQUESTS * facts.targets.objective.max(service_time);
    (facts.settings.evict_after).unwrap_or(by_requests.max(LEAST_SILENCE))
}

/// The seconds of work that each thread is given in a second.
fn load_factor(facts: &Facts) -> Option<f64> {
    let capacity = facts.estimates.capacity()?.per_pod * facts.ready();
    Some(facts.recent?.admitted()? / capacity)
}
