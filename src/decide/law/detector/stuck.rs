//! Pods that finish nothing, for longer than their backlog could explain.
//!
//! An overloaded pod is as silent as a hung one. So the most work that each pod can still have is
//! followed, and a pod is stuck only once that must be done.

use std::collections::{BTreeMap, BTreeSet};

use super::pool::{PodFinding, Sign, has_climbed};
use super::routes::RouteLoad;
use crate::decide::Settings;
use crate::decide::law::math::{margin, mean, with_bursts};
use crate::decide::law::model::Marks;
use crate::decide::law::parameters::{
    CPU_EXHAUSTED, EXHAUSTED, FEWEST_REQUESTS, LONGEST_WINDOW, MOST_GROWTH, MOST_SLOWDOWN,
    NOTABLE_CHANGE, STUCK_AFTER, WARM_UP,
};
use crate::decide::law::record::Phase;
use crate::decide::law::traffic::Traffic;
use crate::decide::law::{Input, Record};
use crate::policy::{PodState, Seconds, Signal, UnixTime};

/// What is known of pods that have stopped.
#[derive(Clone, Debug, Default)]
pub struct Stuck {
    pub pods: Vec<String>,
    /// Those that were stuck and are terminating. Their callers go on timing out for a while.
    pub leaving: Vec<String>,
    /// Callers time out, as many of them as the pods that finish nothing account for.
    pub is_suspected: bool,
    /// The other pods have threads to spare.
    pub peers_have_room: bool,
    /// No pod that takes traffic is known to finish anything.
    pub is_everywhere: bool,
}

impl Stuck {
    pub fn is_any(&self) -> bool {
        !self.pods.is_empty() || !self.leaving.is_empty()
    }

    /// Nothing else is wrong that more pods or less traffic could mend.
    pub fn is_the_trouble(&self) -> bool {
        !self.pods.is_empty() && (self.peers_have_room || self.is_everywhere)
    }
}

#[derive(Clone, Debug, Default)]
pub struct StuckHistory {
    pods: BTreeMap<String, Backlog>,
    /// Pods that were stuck when last seen running, and when that was.
    last_stuck: BTreeMap<String, UnixTime>,
    at: Option<UnixTime>,
    /// When the peers were last seen with room.
    room_at: Option<UnixTime>,
    /// The threads that each ready pod's traffic would hold in calm times.
    load: f64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Backlog {
    /// The most that can be waiting, in seconds of one thread at the usual hold time.
    work: Seconds,
    /// What has come since the peers were last seen with room. It counts if they turn out to have none.
    unconfirmed: Seconds,
    /// When `work` was last above 0.
    drained_at: UnixTime,
    free_at: Option<UnixTime>,
    still_since: Option<UnixTime>,
    /// Requests that it has let time out since.
    timeouts: f64,
    /// For how long it has been silent with no caller the worse for it.
    harmless_for: Seconds,
    /// Its threads before the episode, or else when it was first heard.
    calm_threads: Option<f64>,
}

impl StuckHistory {
    pub fn assess(
        &mut self,
        (settings, input): (&Settings, &Input),
        findings: &[PodFinding],
        (traffic, routes): (Option<Traffic>, &[RouteLoad]),
        record: &mut Record,
        now: UnixTime,
    ) -> Stuck {
        let elapsed = self.at.replace(now).map_or(0.0, |at| (now - at).max(0.0));
        let running = || (findings.iter()).filter(|it| it.pod.state != PodState::Restarting);
        let ready = || running().filter(|it| it.pod.state == PodState::Ready);
        // Silence that goes on and harms nobody is a fault of the scraping.
        let unscraped: BTreeSet<_> = (running().map(|it| &it.pod.name))
            .filter(|name| match self.pods.get(*name) {
                Some(backlog) => backlog.harmless_for > LONGEST_WINDOW,
                None => record.unscraped_pods.contains(*name) && !record.stuck_pods.contains(*name),
            })
            .collect();
        let stillness = |it: &PodFinding| {
            stillness(it, input, now).filter(|_| !unscraped.contains(&it.pod.name))
        };
        let is_out =
            |it: &PodFinding| stillness(it).is_some() || record.stuck_pods.contains(&it.pod.name);
        let (all, out) = (ready().count(), ready().filter(|it| is_out(it)).count());
        let usual = record.usual.as_ref().map(|usual| usual.seconds);
        let usual = usual.unwrap_or(Marks::assumed_hold(settings));
        let hold = traffic.map(|traffic| usual * traffic.weight);
        if let Some((rate, hold)) = traffic.and_then(|it| it.admitted).zip(hold) {
            self.load = rate * hold / all.max(1) as f64;
        }

        // Before its silence is noticed, one pod may account for its share already.
        let share = out.max(1) as f64 / all.max(1) as f64;
        let failed = traffic.and_then(|it| Some((1.0 - it.success()?, it)));
        let is_explained = failed.is_some_and(|(failed, it)| {
            failed <= share * NOTABLE_CHANGE * margin(it.requests() * share)
        });
        let timeouts = (failed.zip(hold))
            .filter(|((failed, it), hold)| {
                2.0 * failed >= share && it.latency > Some(NOTABLE_CHANGE * hold)
            })
            .and_then(|((failed, it), _)| Some(failed * it.admitted?));
        let room_at = seen_with_room(ready().filter(|it| !is_out(it))).filter(|_| is_explained);
        let room_for = (room_at.zip(self.room_at)).map_or(0.0, |(new, old)| (new - old).max(0.0));
        self.room_at = room_at;
        let peers = ready().filter(|it| !is_out(it));
        let in_use = mean(peers.filter_map(|it| threads_in_use(it, input, now)));
        let slowdown = in_use.map_or(1.0, |it| it / with_bursts(self.load).max(1.0));
        let patience = patience(record, routes, slowdown);
        let was_overloaded = record.overload.is_some_and(|it| it.is_general);

        let (mut known, mut stuck) = (std::mem::take(&mut self.pods), BTreeSet::new());
        let mut pods = Vec::new();
        for finding in running() {
            let (pod, is_ready) = (finding.pod, finding.pod.state == PodState::Ready);
            let load = if is_ready { self.load } else { 0.0 };
            let (name, mut backlog) = known.remove_entry(&pod.name).unwrap_or_else(|| {
                // It may have been overloaded before anybody watched.
                let work = LONGEST_WINDOW * self.load;
                let backlog = Backlog {
                    work,
                    ..Backlog::default()
                };
                (pod.name.clone(), backlog)
            });
            let threads = backlog.useful_threads(finding, record);
            // What its peers carry says nothing of a pod that is cold, or has fewer threads.
            let is_like_peers = !is_ready
                || (now - pod.since >= WARM_UP
                    && load <= threads * traffic.map_or(1.0, |it| it.margin()));
            let room_for = room_at
                .filter(|_| is_like_peers && is_ready)
                .map(|_| room_for);
            backlog.follow(finding, (load, threads), (elapsed, room_for), now);

            backlog.harmless_for = match input.misses_scrapes(pod, now) {
                false => 0.0,
                true if unscraped.contains(&name) => f64::INFINITY,
                true if is_ready && traffic.is_some() && backlog.timeouts == 0.0 => {
                    backlog.harmless_for + elapsed
                }
                true => backlog.harmless_for,
            };
            let still = stillness(finding);
            let has_stopped = still.is_some_and(|(from, at)| {
                let since = *backlog.still_since.get_or_insert(from);
                if is_ready {
                    backlog.timeouts += timeouts.unwrap_or(0.0) * elapsed / out.max(1) as f64;
                }
                // With no peer to compare with, a dependency's pause looks the same.
                let is_plain = room_at.is_some() && !was_overloaded;
                let least = if is_plain {
                    0.0
                } else {
                    (LONGEST_WINDOW / 2.0).max(MOST_GROWTH * input.readings.interval)
                };
                let seen_until = room_at.map_or(at, |room_at| at.min(room_at));
                backlog.timeouts >= FEWEST_REQUESTS
                    && seen_until - since >= least
                    && seen_until - since.max(backlog.drained_at) >= patience
            });
            if still.is_none() {
                (backlog.still_since, backlog.timeouts) = (None, 0.0);
            }
            // A successor has never had an answer from it, and so sees no silence either.
            let has_finished =
                (input.of_own(Signal::Completed, pod, now)).is_some_and(|it| it.value > 0.0);
            let has_answered =
                (has_finished || input.of_pod(Signal::Up, pod, now).is_some()) && still.is_none();
            if has_stopped || (record.stuck_pods.contains(&name) && !has_answered) {
                stuck.insert(name.clone());
                pods.extend(
                    (still.is_some() || !is_ready || timeouts.is_some()).then(|| name.clone()),
                );
            }
            self.pods.insert(name, backlog);
        }
        let terminating = input
            .fleet
            .pods
            .iter()
            .filter(|pod| pod.state == PodState::Gone);
        self.last_stuck.retain(|name, at| {
            now - *at < LONGEST_WINDOW && terminating.clone().any(|pod| pod.name == *name)
        });
        let leaving: Vec<_> = self.last_stuck.keys().cloned().collect();
        (self.last_stuck).extend(stuck.iter().map(|name| (name.clone(), now)));
        record.stuck_pods = stuck;
        Stuck {
            pods,
            is_suspected: out + leaving.len() > 0 && timeouts.is_some() && is_explained,
            leaving,
            peers_have_room: room_at.is_some(),
            is_everywhere: out == all,
        }
    }
}

impl Backlog {
    /// Threads that were added while work waited may all wait for one dependency, so they are not
    /// counted on to work anything off.
    fn useful_threads(&mut self, finding: &PodFinding, record: &Record) -> f64 {
        if self.calm_threads.is_none() || record.phase == Phase::Calm {
            self.calm_threads = finding.threads;
        }
        let slots = record.slots.map(|it| it.per_pod);
        let has_grown = (finding.threads.zip(self.calm_threads))
            .is_some_and(|(now, calm)| has_climbed(calm, now));
        let may_be_spare =
            has_grown || (record.overload).is_some_and(|it| it.is_elastic || it.has_spare_threads);
        let threads = match may_be_spare {
            true => [finding.threads, self.calm_threads, slots]
                .into_iter()
                .flatten()
                .reduce(f64::min),
            false => finding.threads.or(slots),
        };
        threads.unwrap_or(1.0).max(1.0)
    }

    /// `room_for` is for how much longer its peers have now been seen with room, if they have it.
    fn follow(
        &mut self,
        finding: &PodFinding,
        (load, threads): (f64, f64),
        (elapsed, room_for): (Seconds, Option<Seconds>),
        now: UnixTime,
    ) {
        let at_worst = load - threads / MOST_SLOWDOWN;
        self.unconfirmed += at_worst * elapsed;
        match room_for {
            Some(0.0) => {}
            // It has at least the little to spare that they must have.
            Some(span) => {
                self.work += at_worst.min((EXHAUSTED - 1.0) * load) * span;
                self.unconfirmed = 0.0;
            }
            None => self.work += std::mem::take(&mut self.unconfirmed),
        }
        if finding.free_at > self.free_at {
            (self.free_at, self.work) = (finding.free_at, 0.0);
        }
        self.work = self.work.max(0.0);
        if self.work > 0.0 {
            self.drained_at = now;
        }
    }
}

/// For how long nothing may end by chance, where the peers' requests are so many times slower than usual.
fn patience(record: &Record, routes: &[RouteLoad], slowdown: f64) -> Seconds {
    let usual = record.usual.iter();
    let usual = usual.flat_map(|it| it.routes.values().chain([&it.seconds]));
    let holds = (usual.map(|hold| hold * slowdown.max(1.0))).chain(routes.iter().map(|it| it.hold));
    STUCK_AFTER.max(MOST_SLOWDOWN * holds.fold(0.0, f64::max))
}

fn threads_in_use(finding: &PodFinding, input: &Input, now: UnixTime) -> Option<f64> {
    let value = |signal| Some(input.of_own(signal, finding.pod, now)?.value);
    let busy = value(Signal::Busy).zip(finding.threads);
    (busy.map(|(share, threads)| share * threads)).or(value(Signal::InFlight))
}

/// The span of the newest sample, if it shows a pod that neither finishes work nor burns CPU.
fn stillness(finding: &PodFinding, input: &Input, now: UnixTime) -> Option<(UnixTime, UnixTime)> {
    let sample = |signal| input.of_own(signal, finding.pod, now);
    let shows = |sign| finding.signs.contains(&sign);
    let is_computing = [Signal::Cpu, Signal::CpuWait]
        .into_iter()
        .filter_map(sample)
        .any(|it| it.value >= CPU_EXHAUSTED);
    let silence =
        sample(Signal::Up).filter(|up| up.value < 0.5 && input.misses_scrapes(finding.pod, now));
    let idleness = sample(Signal::Completed)
        .filter(|it| it.value == 0.0 && (shows(Sign::Full) || shows(Sign::Queue)));
    let sample = silence.or(idleness).filter(|_| !is_computing)?;
    Some((sample.from, sample.at))
}

/// When more than half of them had last reported no sign of exhaustion, if they still show none.
fn seen_with_room<'a>(peers: impl Iterator<Item = &'a PodFinding<'a>>) -> Option<UnixTime> {
    let peers = peers.map(|it| it.reported_at.filter(|_| it.signs.is_empty()));
    let mut moments: Vec<_> = peers.collect();
    let middle = moments.len() / 2;
    moments.retain(Option::is_some);
    moments.sort_by(|a, b| b.partial_cmp(a).unwrap_or(std::cmp::Ordering::Equal));
    *moments.get(middle)?
}
