//! The history of overloads and stuck pods.

use super::Episode;
use super::detect::Diagnosis;
use super::measure::Facts;
use super::statistics::NOTABLE_CHANGE;
use crate::policy::{Seconds, Verdict};

pub const EPISODES_KEPT: usize = 5;
const STUCK_PODS_KEPT: usize = 10;
/// The episode of a stuck pod stays open for at least this long while no wait is measured.
const UNMEASURED_SPAN: Seconds = 60.0;
/// Only a rise by this factor counts as a new peak, so that the record seldom changes.
const NEW_PEAK: f64 = 1.1;

/// Opens, updates or closes the last episode.
pub fn update(
    episodes: &mut Vec<Episode>,
    facts: &Facts,
    diagnosis: &Diagnosis,
    is_dependency_bound: bool,
) {
    let (fleet, now) = (&facts.input.fleet, facts.now.floor());
    if let Some(report) = &facts.input.stacks
        && let Some(episode) = episodes
            .iter_mut()
            .find(|episode| episode.start == report.episode_start)
    {
        episode.blocked_in.clone_from(&report.blocked_in);
        episode.stacks = Some(report.origin.clone());
    }
    let is_overload = diagnosis.overloaded_since.is_some();
    let is_open = is_overload || !diagnosis.stuck_pods.is_empty();
    if is_open && episodes.last().is_none_or(|last| last.end.is_some()) {
        episodes.drain(..(episodes.len() + 1).saturating_sub(EPISODES_KEPT));
        episodes.push(Episode {
            start: now,
            ..Episode::default()
        });
    }
    let Some(episode) = episodes.last_mut().filter(|last| last.end.is_none()) else {
        return;
    };
    if !is_open {
        // A new process has yet to measure the stuck pod.
        let is_unmeasured = |name: &String| {
            fleet.running().any(|pod| pod.name == *name)
                && facts
                    .pods
                    .iter()
                    .all(|measured| measured.pod.name != *name || measured.silent_since.is_some())
        };
        let may_be_stuck =
            episode.verdict == Verdict::StuckPod && episode.stuck_pods.iter().any(is_unmeasured);
        episode.end = Some(now).filter(|_| {
            !may_be_stuck || facts.wait.is_none() && now - episode.start > UNMEASURED_SPAN
        });
        return;
    }

    for pod in &diagnosis.stuck_pods {
        if !episode.stuck_pods.contains(pod) && episode.stuck_pods.len() < STUCK_PODS_KEPT {
            episode.stuck_pods.push(pod.clone());
        }
    }
    let recent = facts.recent;
    raise(
        &mut episode.peak_offered,
        recent.and_then(|traffic| facts.demand(&traffic)),
    );
    raise(
        &mut episode.peak_latency,
        recent.and_then(|traffic| traffic.latency()),
    );
    episode.peak_replicas = episode.peak_replicas.max(fleet.wanted);
    if fleet.wanted == episode.peak_replicas {
        let has_moved = |cpu: &f64| {
            episode
                .cpu
                .is_none_or(|old| cpu.max(old) > NOTABLE_CHANGE * cpu.min(old))
        };
        episode.cpu = diagnosis.resources.cpu.filter(has_moved).or(episode.cpu);
    }
    episode.verdict = match episode.verdict {
        _ if !is_overload => Verdict::StuckPod,
        _ if is_dependency_bound => Verdict::DependencyBound,
        _ if diagnosis.is_overloaded
            && let Some(shortage) = diagnosis.shortage =>
        {
            shortage
        }
        // Scaling out lowers each pod's use of a resource, which is still the cause.
        resource @ (Verdict::CpuBound | Verdict::MemoryBound | Verdict::NodeBound) => resource,
        _ => Verdict::Starving,
    };
}

/// Sets a peak to `value` if that is notably higher.
fn raise(peak: &mut Option<f64>, value: Option<f64>) {
    if value > peak.map(|peak| NEW_PEAK * peak) {
        *peak = value;
    }
}
