//! The history of overloads and stuck pods, with their causes.

use std::collections::BTreeSet;

use super::Episode;
use super::detect::Diagnosis;
use super::measure::{Facts, route_scope};
use super::statistics::NOTABLE_CHANGE;
use crate::policy::{Cause, EpisodeRoute, Seconds, UnixTime, Verdict};

pub const EPISODES_KEPT: usize = 5;
const STUCK_PODS_KEPT: usize = 10;
const ROUTES_KEPT: usize = 3;
/// The cause is judged in this first part of an episode. Later, the remedies change the figures.
const CAUSE_SPAN: Seconds = 60.0;
/// Only a rise by this factor counts as a new peak, so that the record seldom changes.
const NEW_PEAK: f64 = 1.1;

/// Opens, updates or closes the last episode. `culprits` are the routes that cause an overload.
pub fn update(
    episodes: &mut Vec<Episode>,
    facts: &Facts,
    diagnosis: &Diagnosis,
    culprits: &BTreeSet<String>,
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
        episode.end = Some(now)
            .filter(|_| !may_be_stuck || facts.wait.is_none() && now - episode.start > CAUSE_SPAN);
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
    if !is_overload {
        episode.cause = episode.cause.or(Some(Cause::FewerPods));
    } else if diagnosis.is_overloaded
        && (now - episode.start <= CAUSE_SPAN || episode.cause.is_none())
    {
        let has_more_pods = facts
            .estimates
            .usual_pods
            .is_some_and(|usual| facts.ready() > NOTABLE_CHANGE * usual);
        if episode.cause.is_none() || !has_more_pods {
            episode.cause = cause(facts, culprits, episode.start).or(episode.cause);
            episode.note_routes(facts, culprits);
        }
    }
}

/// Sets a peak to `value` if that is notably higher.
fn raise(peak: &mut Option<f64>, value: Option<f64>) {
    if value > peak.map(|peak| NEW_PEAK * peak) {
        *peak = value;
    }
}

/// Gives the quantity that has changed the most since calm times, or `None` if no measurement shows a
/// change.
fn cause(facts: &Facts, culprits: &BTreeSet<String>, start: UnixTime) -> Option<Cause> {
    let estimates = &facts.estimates;
    let busiest = culprits
        .iter()
        .filter_map(|name| Some((name, facts.route_load(name)?)));
    let busiest =
        busiest.max_by(|(_, one), (_, other)| (one.0 * one.1).total_cmp(&(other.0 * other.1)));
    let (scope, load) = match busiest {
        Some((name, _)) => (Some(route_scope(name)), estimates.routes.get(name).copied()),
        None => (None, estimates.whole),
    };
    let traffic = facts.traffic.since(scope.as_ref(), start);
    let growth = traffic.zip(load).and_then(|(traffic, load)| {
        Some(facts.demand(&traffic)? / load.usual_rate? / traffic.margin())
    });
    let slowdown = load.filter(|_| estimates.measured_from >= start);
    let slowdown = slowdown.and_then(|load| Some(load.service_time / load.usual_service_time?));
    let started = facts.input.fleet.started().count() as f64;
    let loss = estimates.usual_pods.map(|usual| usual / started.max(1.0));
    // Each entry has a cause, the figure that ranks it, and the figure that must show a notable change.
    // Callers retry after a slowdown, which also raises the traffic, so growth ranks by its square root.
    let changes = [
        (Cause::MoreTraffic, growth.map(f64::sqrt), growth),
        (
            Cause::SlowerRequests,
            slowdown,
            slowdown.map(|factor| factor / NOTABLE_CHANGE * NEW_PEAK),
        ),
        (Cause::FewerPods, loss, loss),
    ];
    let notable = changes
        .into_iter()
        .filter(|change| change.2 > Some(NEW_PEAK));
    let largest = notable.filter_map(|(cause, size, _)| Some((cause, size?)));
    Some(largest.max_by(|one, other| one.1.total_cmp(&other.1))?.0)
}

impl Episode {
    /// Records the busiest of the `culprits`, with their figures now and in calm times.
    fn note_routes(&mut self, facts: &Facts, culprits: &BTreeSet<String>) {
        let rounded = |value: f64| (value * 1e3).round() / 1e3;
        let routes = culprits.iter().filter_map(|name| {
            let (load, (rate, _)) = (facts.estimates.routes.get(name)?, facts.route_load(name)?);
            let served = facts
                .traffic
                .recent(Some(&route_scope(name)), 0.0)?
                .served()?;
            Some(EpisodeRoute {
                name: name.clone(),
                threads: (served * load.service_time * 10.0).round() / 10.0,
                usual_hold: load.usual_service_time.map(rounded),
                hold: rounded(load.service_time),
                usual_rate: load.usual_rate.map(rounded),
                rate: rounded(rate),
            })
        });
        let is_measured = facts.estimates.measured_from >= self.start;
        if is_measured || self.routes.is_empty() {
            self.routes = routes.collect();
            self.routes
                .sort_by(|one, other| other.threads.total_cmp(&one.threads));
            self.routes.truncate(ROUTES_KEPT);
            let held: f64 = self.routes.iter().map(|route| route.threads).sum();
            let measured = facts.estimates.threads.filter(|threads| threads.measured);
            let each =
                (measured.map(|threads| threads.per_pod)).or(facts.estimates.reported_threads);
            let each = each.filter(|_| !self.routes.is_empty());
            self.threads = each.map(|each| (each * facts.ready()).max(held).round());
        }
    }
}
