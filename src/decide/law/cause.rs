//! Finds what set an overload off, by comparing its figures with those of calm times. An episode
//! gets no cause unless a measurement shows one.

use std::collections::BTreeSet;

use super::detect::Diagnosis;
use super::measure::{Facts, PodWait, Scope, USUAL_SPAN, route_scope};
use super::statistics::{CALLER_TRIES, NOTABLE_CHANGE, margin, smoothed};
use super::{CauseFigures, Episode, WaitSource};
use crate::policy::{Cause, EpisodeRoute, Seconds, Signal, UnixTime};

/// The cause is judged in this first part of an episode. Later, the remedies change the figures.
const CAUSE_SPAN: Seconds = 60.0;
/// A change counts if it exceeds this factor after its margin of error has been taken off.
const LEAST_CHANGE: f64 = 1.1;
/// Neither retries nor a backlog that is being worked off explain a change by more than this factor.
const CONCLUSIVE_CHANGE: f64 = CALLER_TRIES;
/// Threads that complete nothing for this long, and for three usual service times, are blocked.
const SHORTEST_STALL: Seconds = 8.0;
const ROUTES_KEPT: usize = 3;

/// A possible cause, with the factor by which its figure has changed.
struct Candidate {
    cause: Cause,
    factor: f64,
    figures: Option<CauseFigures>,
    /// The change is a growth of the traffic that the callers' retries could explain.
    may_be_retries: bool,
}

impl Candidate {
    fn new(cause: Cause, factor: f64, usual_and_measured: Option<(f64, f64)>) -> Option<Self> {
        let figures = usual_and_measured.map(|(usual, measured)| CauseFigures {
            route: None,
            usual: rounded(usual),
            measured: rounded(measured),
        });
        (factor > LEAST_CHANGE).then_some(Self {
            cause,
            factor,
            figures,
            may_be_retries: cause == Cause::MoreTraffic && factor <= CONCLUSIVE_CHANGE,
        })
    }

    /// Callers retry after a slowdown, so growth that retries could explain ranks by its square root.
    fn rank(&self) -> f64 {
        match self.may_be_retries {
            true => self.factor.sqrt(),
            false => self.factor,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct CauseFinder {
    /// When the queue of the open overload began, which is a little before its detection, and the
    /// pods that were ready then.
    onset: Option<(UnixTime, f64)>,
    /// The rank of the open episode's cause. `None` if this process has not found that cause.
    rank: Option<f64>,
    completions: Completions,
}

impl CauseFinder {
    /// Updates the cause and the routes of the open episode. `culprits` are the routes whose work
    /// has grown.
    pub fn update(
        &mut self,
        facts: &Facts,
        diagnosis: &Diagnosis,
        culprits: &BTreeSet<String>,
        episodes: &mut [Episode],
    ) {
        self.completions.update(facts, diagnosis);
        let open = episodes.last_mut().filter(|last| last.end.is_none());
        let Some((episode, start)) = open.zip(diagnosis.overloaded_since) else {
            (self.onset, self.rank) = (None, None);
            return;
        };
        let queued_since = facts.queued_since.map_or(start, |since| since.min(start));
        let (since, pods) = *self.onset.get_or_insert((queued_since, facts.ready()));
        let usual_pods = facts.estimates.usual_pods.or(self.completions.usual_pods);
        let has_more_pods = facts.ready() > NOTABLE_CHANGE * pods.max(usual_pods.unwrap_or(0.0));
        let is_early = facts.now - start <= CAUSE_SPAN && !has_more_pods;
        if !diagnosis.is_overloaded || (episode.cause.is_some() && !is_early) {
            return;
        }
        note_routes(episode, facts, culprits);

        let loss = usual_pods.and_then(|usual| lost_pods(facts, usual));
        let by_work = match facts.recent.and_then(|traffic| traffic.admitted()) {
            Some(_) => from_traffic(facts, culprits, since, start),
            None => self.completions.candidates(facts),
        };
        let candidates = by_work.into_iter().chain([loss]).flatten();
        let strongest = candidates.max_by(|one, other| one.rank().total_cmp(&other.rank()));
        // A conclusive cause gives way only to a stronger one, so that the backlog behind a lock
        // does not count as more traffic once the lock is released.
        let least_rank = match self.rank {
            None if episode.cause.is_some() => f64::INFINITY,
            Some(rank) if rank > CONCLUSIVE_CHANGE => rank,
            _ if is_early => 0.0,
            _ => CONCLUSIVE_CHANGE.sqrt(),
        };
        if let Some(found) = strongest.filter(|found| found.rank() > least_rank) {
            self.rank = Some(found.rank());
            (episode.cause, episode.cause_figures) = (Some(found.cause), found.figures);
        }
    }
}

fn lost_pods(facts: &Facts, usual: f64) -> Option<Candidate> {
    let started = facts.input.fleet.started().count() as f64;
    let figures = Some((usual.round(), started));
    Candidate::new(Cause::FewerPods, usual / started.max(1.0), figures)
        .filter(|_| usual.round() > started)
}

/// Compares the busiest culprit, or else the whole service, with calm times. The queue began at
/// `since`, and the overload was detected at `start`.
fn from_traffic(
    facts: &Facts,
    culprits: &BTreeSet<String>,
    since: UnixTime,
    start: UnixTime,
) -> [Option<Candidate>; 2] {
    let estimates = &facts.estimates;
    let work = |name: &String| {
        let (rate, service_time) = facts.route_load(name)?;
        Some(rate * service_time)
    };
    let busiest = culprits.iter().filter_map(|name| Some((name, work(name)?)));
    let busiest = busiest.max_by(|one, other| one.1.total_cmp(&other.1));
    let route = busiest
        .map(|(name, _)| name)
        .filter(|name| estimates.routes[*name].usual_rate > Some(0.0));
    let scope = route.map(|name| route_scope(name));
    let load = route.map_or(estimates.whole, |name| estimates.routes.get(name).copied());
    let traffic = facts.traffic.since(scope.as_ref(), since);
    let Some((load, traffic)) = load.zip(traffic) else {
        return [None, None];
    };

    let service_time = measured_service_time(facts, scope.as_ref(), start);
    let rates = (load.usual_rate.filter(|usual| *usual > 0.0)).zip(facts.demand(&traffic));
    let least_growth =
        |rate: f64, usual: f64| rate / usual / traffic.margin() / margin(usual * load.calm_seconds);
    // A request succeeds once however often it is tried, so retries do not raise the throughput.
    let serves_more = (rates.zip(traffic.served()))
        .is_some_and(|((usual, _), served)| least_growth(served, usual) > LEAST_CHANGE);
    let growth = rates.and_then(|(usual, demand)| {
        let factor = least_growth(demand, usual);
        // Unless the service time is known, failed requests may be the retries of a slowdown.
        let factor = match service_time.is_some() || factor > CONCLUSIVE_CHANGE {
            true => factor,
            false => least_growth(traffic.served()?, usual),
        };
        let mut growth = Candidate::new(Cause::MoreTraffic, factor, Some((usual, demand)))?;
        growth.may_be_retries &= !serves_more;
        Some(growth)
    });
    let slowdown = (load.usual_service_time.zip(service_time)).and_then(|(usual, measured)| {
        // Behind a full dependency, added pods slow the requests down by as much as they add.
        let added = (estimates.usual_pods).map_or(1.0, |usual| (facts.ready() / usual).max(1.0));
        let factor = measured / usual / added;
        // A service time of milliseconds is lost in the noise of the wait.
        Candidate::new(Cause::SlowerRequests, factor, Some((usual, measured)))
            .filter(|_| factor > NOTABLE_CHANGE && measured - usual > facts.targets.noise)
    });
    // Callers who give up in a surge also leave nothing served, so a surge rules a stall out.
    let lately = (facts.traffic).since(scope.as_ref(), facts.now - SHORTEST_STALL);
    let is_stalled = lately.and_then(|traffic| traffic.served()) == Some(0.0)
        && rates.is_some_and(|(usual, demand)| demand <= CONCLUSIVE_CHANGE * usual);
    let stall = stall(facts, load.usual_service_time).filter(|_| is_stalled);
    [growth, slowdown.or(stall)].map(|candidate| {
        let mut candidate = candidate?;
        if let Some(figures) = &mut candidate.figures {
            figures.route = route.cloned();
        }
        Some(candidate)
    })
}

/// The service time of a route or of the whole service, if it was measured after `start`.
fn measured_service_time(facts: &Facts, scope: Scope, start: UnixTime) -> Option<Seconds> {
    let measured_from = facts.estimates.measured_from;
    let served = facts.traffic.since(scope, measured_from)?.served()?;
    (facts.service_time(scope)).filter(|_| measured_from >= start && served > 0.0)
}

/// Finds that requests got slower because no pod has freed a thread for a long time.
fn stall(facts: &Facts, usual_service_time: Option<Seconds>) -> Option<Candidate> {
    let silence = |pod: &PodWait| pod.silent_since.map_or(0.0, |since| facts.now - since);
    let silence = facts.pods.iter().map(silence).reduce(f64::min)?;
    let factor = silence / usual_service_time.unwrap_or(1.0);
    Candidate::new(Cause::SlowerRequests, factor, None)
        .filter(|_| silence >= SHORTEST_STALL && factor > CONCLUSIVE_CHANGE)
}

/// The work that the pods report as completed, for a service whose traffic no proxy counts.
///
/// Since a queue began, no more work can have completed than has arrived. More completions than
/// usual therefore prove more traffic, and fewer completions beside a queue prove slower work.
#[derive(Clone, Debug, Default)]
struct Completions {
    updated_at: Option<UnixTime>,
    usual: Option<MeanRate>,
    usual_pods: Option<f64>,
    /// The rate since the queue began.
    queued: Option<MeanRate>,
}

#[derive(Clone, Copy, Debug, Default)]
struct MeanRate {
    rate: f64,
    seconds: Seconds,
}

impl MeanRate {
    fn with(mean: Option<Self>, rate: f64, span: Seconds) -> Self {
        let seconds = (mean.unwrap_or_default().seconds + span).min(USUAL_SPAN);
        let rate = smoothed(mean.map(|mean| mean.rate), rate, span / seconds);
        Self { rate, seconds }
    }
}

impl Completions {
    fn update(&mut self, facts: &Facts, diagnosis: &Diagnosis) -> Option<()> {
        let (input, now) = (facts.input, facts.now);
        let span = Some(now - self.updated_at.replace(now)?).filter(|span| *span > 0.0)?;
        // The total would be too low if a pod did not report.
        let pods = input.fleet.running();
        let rates = pods.map(|pod| Some(input.of_pod(Signal::Completed, pod, now)?.value));
        let rate = rates.sum::<Option<f64>>()?;
        if facts.has_queue()? {
            self.queued = Some(MeanRate::with(self.queued, rate, span));
        } else if diagnosis.overloaded_since.is_none() {
            let usual = MeanRate::with(self.usual, rate, span);
            if !facts.has_added_pods() {
                let gain = span / usual.seconds;
                self.usual_pods = Some(smoothed(self.usual_pods, facts.ready(), gain));
            }
            (self.usual, self.queued) = (Some(usual), None);
        }
        Some(())
    }

    fn candidates(&self, facts: &Facts) -> [Option<Candidate>; 2] {
        // Unanswered probes alone do not tell a stall from a surge.
        let is_reported = (facts.pods.iter()).all(|pod| pod.source == WaitSource::Runtime);
        let stall = stall(facts, None).filter(|_| is_reported);
        let Some(((usual, queued), usual_pods)) = self.usual.zip(self.queued).zip(self.usual_pods)
        else {
            return [None, stall];
        };
        let error = margin(usual.rate * usual.seconds)
            * margin(usual.rate.max(queued.rate) * queued.seconds);
        let share_of_pods = (facts.ready() / usual_pods).min(1.0);
        let slowdown = usual.rate * share_of_pods / queued.rate / error;
        [
            Candidate::new(Cause::MoreTraffic, queued.rate / usual.rate / error, None),
            Candidate::new(Cause::SlowerRequests, slowdown, None).or(stall),
        ]
    }
}

/// Records the busiest of the `culprits`, with their figures now and in calm times.
fn note_routes(episode: &mut Episode, facts: &Facts, culprits: &BTreeSet<String>) {
    let estimates = &facts.estimates;
    let routes = culprits.iter().filter_map(|name| {
        let (load, (rate, _)) = (estimates.routes.get(name)?, facts.route_load(name)?);
        let scope = route_scope(name);
        // Requests do not get quicker in an overload. Such a figure is an error of a long wait.
        let hold = measured_service_time(facts, Some(&scope), episode.start)
            .filter(|hold| Some(hold * NOTABLE_CHANGE) >= load.usual_service_time);
        let traffic = facts.traffic.recent(Some(&scope), 0.0)?;
        let rate = traffic.arrived().unwrap_or(rate);
        let threads = (traffic.served().zip(hold))
            .map(|(served, hold)| (served * hold * 10.0).round() / 10.0);
        Some(EpisodeRoute {
            name: name.clone(),
            threads: threads.filter(|threads| *threads > 0.0),
            usual_hold: load.usual_service_time.map(rounded),
            hold: hold.map(rounded),
            usual_rate: load.usual_rate.map(rounded),
            rate: rounded(rate),
        })
    });
    let mut routes: Vec<_> = routes.collect();
    let is_measured = |routes: &[EpisodeRoute]| routes.iter().any(|route| route.threads.is_some());
    if !is_measured(&routes) && (routes.is_empty() || is_measured(&episode.routes)) {
        return;
    }
    // A route whose threads are not measured is ranked by the work that it is offered.
    let work = |route: &EpisodeRoute| {
        (route.threads).unwrap_or(route.rate * estimates.routes[&route.name].service_time)
    };
    routes.sort_by(|one, other| work(other).total_cmp(&work(one)));
    routes.truncate(ROUTES_KEPT);
    let held: f64 = routes.iter().filter_map(|route| route.threads).sum();
    let measured = estimates.threads.filter(|threads| threads.measured);
    let each = (measured.map(|threads| threads.per_pod)).or(estimates.reported_threads);
    episode.threads = each.map(|each| (each * facts.ready()).max(held).round());
    episode.routes = routes;
}

fn rounded(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}
