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
/// An overloaded pod may get this many seconds of work each second.
const HEAVIEST_OVERLOAD: f64 = 4.0;
/// The backlog of an overload is worked off within this time.
const BACKLOG_LIFETIME: Seconds = 3600.0;
/// Behind a longer backlog a probe may reach its deadline, so that a working pod answers none.
const LONGEST_KNOWN_BACKLOG: Seconds = 40.0;

#[derive(Clone, Debug, Default)]
pub struct StuckFinder {
    /// For each measured pod, whether its queue began while the other pods had none.
    lags_alone: BTreeMap<String, bool>,
}

impl StuckFinder {
    /// `overloaded_since` is when the open overload began.
    pub fn find(
        &mut self,
        facts: &Facts,
        shortage: Option<Verdict>,
        overloaded_since: Option<UnixTime>,
        episodes: &[Episode],
    ) -> Vec<String> {
        let target = facts.targets.wait;
        let are_peers_calm = facts.wait.is_some_and(|wait| wait < target);
        let is_calm = are_peers_calm && overloaded_since.is_none();
        let known = std::mem::take(&mut self.lags_alone);
        let service_time = facts.service_time(None).unwrap_or(0.0);
        let patience = SILENT_REQUESTS * facts.targets.objective.max(service_time);
        let patience = (facts.settings.evict_after).unwrap_or(patience.max(LEAST_SILENCE));
        let serves_nothing = (facts.traffic.since(None, facts.now - patience))
            .is_none_or(|traffic| traffic.served().is_none_or(|served| served == 0.0));
        let has_healthy_peer = facts.pods.iter().any(|pod| pod.wait < target);

        let last = episodes.last().filter(|last| {
            last.end
                .is_none_or(|end| facts.now - end < BACKLOG_LIFETIME)
        });

        let mut stuck = Vec::new();
        for measured in &facts.pods {
            let name = &measured.pod.name;
            let lags_alone = is_calm && (measured.wait < target || known.get(name) == Some(&true));
            self.lags_alone.insert(name.clone(), lags_alone);
            // A pod that has not answered this process yet may be behind any backlog of an earlier overload.
            let has_no_backlog = last.is_none_or(|last| {
                last.verdict == Verdict::StuckPod || last.stuck_pods.contains(name)
            });
            let silence = match measured.cleared_until {
                Some(cleared) => longest_silence(
                    measured,
                    patience,
                    lags_alone,
                    overloaded_since.map_or(cleared, |start| start.max(cleared)),
                ),
                None if has_no_backlog => patience,
                None => f64::INFINITY,
            };
            let is_silent = measured
                .silent_since
                .is_some_and(|since| facts.now - since > silence);
            // A pool that adds threads answers a probe with each new one, though no request ends.
            let falls_behind = lags_alone
                && measured.cleared_until.is_some()
                && facts.settings.evict_after.is_none()
                && measured.wait > HEAVIEST_OVERLOAD * patience
                && facts.recent.is_some_and(|traffic| traffic.has_failures());
            let cpu = facts.input.of_pod(Signal::Cpu, measured.pod, facts.now);
            let is_working = cpu.is_some_and(|cpu| cpu.value >= CPU_EXHAUSTED)
                || shortage == Some(Verdict::NodeBound);
            if (is_silent || falls_behind) && (has_healthy_peer || serves_nothing) && !is_working {
                stuck.push(name.clone());
            }
        }
        stuck.sort();
        stuck
    }
}

/// The longest that a working pod could be silent. In an overload it must first work off all that
/// arrived after `backlog_since`, when its last answered probe was sent.
fn longest_silence(
    pod: &PodWait,
    patience: Seconds,
    lags_alone: bool,
    backlog_since: UnixTime,
) -> Seconds {
    let backlog = pod
        .silent_since
        .map_or(0.0, |since| since - backlog_since)
        .max(pod.answered_wait);
    match lags_alone {
        true => patience + pod.answered_wait,
        false if backlog > LONGEST_KNOWN_BACKLOG => f64::INFINITY,
        false => HEAVIEST_OVERLOAD * patience.max(backlog),
    }
}
