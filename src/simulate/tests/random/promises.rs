//! What must hold for any service, judged by what really happened and not by what the law believed.

use super::case::{Case, give_back_time, reaction_time, step_time};
use crate::decide::Settings;
use crate::policy::{Limit, LimitKind, LimitWhen, Seconds, UnixTime};
use crate::simulate::scenario::{RequestKind, SLOW_CALL_FACTOR, START, Scenario};
use crate::simulate::tests::{cap, traffic};
use crate::simulate::{Frame, Simulation, play, run, run_unaided, world::World};

/// `None` if the promise does not apply to the run. An error says how it was broken.
pub type Judgement = Option<Result<(), String>>;
/// Its name, the percentage of services in which it may be broken, and its judge.
pub type Promise = (&'static str, f64, fn(&Trial) -> Judgement);

pub const PROMISES: [Promise; 8] = [
    ("no-worse", 0.5, Trial::is_no_worse_than_no_operator),
    (
        "healthy-untouched",
        0.5,
        Trial::leaves_a_healthy_service_alone,
    ),
    ("gives-back", 4.0, Trial::gives_everything_back),
    ("scales-or-says-why", 4.0, Trial::adds_pods_or_says_why_not),
    (
        "cap-over-slots",
        3.0,
        Trial::keeps_the_cap_over_the_known_slots,
    ),
    ("limit-steady", 5.0, Trial::does_not_hunt),
    (
        "limit-not-too-low",
        2.0,
        Trial::does_not_reject_for_idle_threads,
    ),
    ("evicts-only-stuck", 0.3, Trial::evicts_only_stuck_pods),
];

/// One case, played on the same requests with the operator and without.
pub struct Trial {
    pub case: Case,
    settings: Settings,
    pub guarded: Simulation,
    pub unaided: Simulation,
}

fn kept_unless(breach: Option<String>) -> Judgement {
    Some(breach.map_or(Ok(()), Err))
}

fn second(frame: &Frame) -> Seconds {
    frame.at - START
}

impl Trial {
    pub fn play(case: Case) -> Self {
        let settings = case.settings();
        Self {
            guarded: run(&case.scenario, &settings),
            unaided: run_unaided(&case.scenario),
            settings,
            case,
        }
    }

    fn scenario(&self) -> &Scenario {
        &self.case.scenario
    }

    fn ceiling(&self) -> Option<f64> {
        self.settings.limiting.as_ref()?.max_rate
    }

    fn limit_stands(&self) -> bool {
        (self.settings.limiting.as_ref()).is_some_and(|limiting| limiting.when == LimitWhen::Always)
    }

    fn is_no_worse_than_no_operator(&self) -> Judgement {
        let loss = self.loss()?;
        kept_unless((loss > 2.0).then(|| format!("{loss:.1} points fewer good requests")))
    }

    /// The points of good requests that the operator has cost. What the user's own ceiling rejects
    /// is not held against the operator.
    pub fn loss(&self) -> Option<f64> {
        let with = self.guarded.totals.good_share()?;
        let mut without = self.unaided.totals.good_share()?;
        if let Some(ceiling) = self.ceiling() {
            let mut world = World::new(self.scenario());
            world.written_limit = Some(Limit {
                kind: LimitKind::Rate,
                per_counter: ceiling as u32 / self.scenario().counters(),
            });
            without = without.min(play(world, None).totals.good_share()?);
        }
        Some(100.0 * (without - with))
    }

    fn evicts_only_stuck_pods(&self) -> Judgement {
        let (most, scenario) = (self.settings.evictions_per_hour?, self.scenario());
        let allowed = match scenario.deadlocks {
            true => most,
            false => scenario.stuck_pod.is_some().into(),
        };
        let mut frames = self.guarded.frames.iter();
        kept_unless(
            frames
                .find(|frame| frame.evictions > allowed)
                .map(|frame| self.describe(frame)),
        )
    }

    /// A service is healthy if nothing befalls it, and waiting spoils under 1% of its requests.
    fn leaves_a_healthy_service_alone(&self) -> Judgement {
        let unaided = self.unaided.totals;
        if self.case.cause.is_some() || unaided.good < 0.99 * unaided.attainable {
            return None;
        }
        if let Some(episode) = self.guarded.record.episodes.first() {
            return Some(Err(format!("an episode at {} s", episode.start - START)));
        }
        let touched = self
            .guarded
            .frames
            .iter()
            .find(|frame| !self.is_at_rest(frame));
        kept_unless(touched.map(|frame| self.describe(frame)))
    }

    /// A standing limit is at rest while it rejects nothing, or only what is over the ceiling.
    fn is_at_rest(&self, frame: &Frame) -> bool {
        let limit_rests = match self.limit_stands() {
            true => frame.traffic.rejected == 0.0 || self.is_at_ceiling(frame),
            false => frame.limit.is_none(),
        };
        limit_rests
            && (self.settings.scaling.is_none() || frame.minimum == self.scenario().replicas)
    }

    /// Whether the limit is as high as the user's ceiling allows.
    fn is_at_ceiling(&self, frame: &Frame) -> bool {
        let (Some(ceiling), Some(limit)) = (self.ceiling(), frame.limit) else {
            return false;
        };
        let (scenario, next) = (self.scenario(), f64::from(limit.per_counter + 1));
        let next = next * f64::from(scenario.counters());
        match limit.kind {
            LimitKind::Rate => next > ceiling,
            LimitKind::Concurrency => {
                next > ceiling * self.needed_slots(frame.at) / self.load(frame.at)
            }
        }
    }

    /// The time runs from when the cause, its backlog and any outage are over, and the first pods'
    /// worth are ready. If the service falls behind again by chance, it runs anew.
    fn gives_everything_back(&self) -> Judgement {
        let (scenario, cause) = (self.scenario(), self.case.cause?);
        let is_troubled = |frame: &Frame| {
            let call = scenario.call.at(frame.at);
            second(frame) <= cause.1
                || frame.pools.deadlocked > 0
                || frame.pools.queued as f64 * call
                    > scenario.objective * f64::from(frame.pools.slots)
                || frame.pools.ready < scenario.replicas
                || frame.is_rolling_out
                || scenario.has_metrics_outage(frame.at)
        };
        let calm = self.guarded.frames.split(is_troubled);
        let mut overdue = calm.flat_map(|calm| calm.iter().skip(give_back_time(scenario) as usize));
        overdue.clone().next()?;
        kept_unless(
            overdue
                .find(|frame| !self.is_at_rest(frame))
                .map(|frame| self.describe(frame)),
        )
    }

    /// A verdict is no reason by itself: where the dependency really is full, pods would not help.
    fn adds_pods_or_says_why_not(&self) -> Judgement {
        self.settings.scaling.as_ref()?;
        let scenario = self.scenario();
        let pods_would_help = |frame: &Frame| {
            let per_pod = frame.pools.slots.checked_div(frame.pools.ready);
            let slots = frame.wanted * per_pod.unwrap_or(scenario.threads);
            let allowed = self
                .ceiling()
                .map_or(1.0, |rate| rate / self.load(frame.at));
            let needed = self.needed_slots(frame.at) * allowed.min(1.0);
            needed.min(self.usable_slots(frame.at)) > f64::from(slots)
                && !scenario.has_metrics_outage(frame.at)
        };
        self.guarded
            .frames
            .iter()
            .find(|frame| pods_would_help(frame))?;
        let stands_still = |frames: &[Frame]| {
            let traffic = traffic(frames);
            traffic.good < 0.9 * traffic.attainable
                && frames.is_sorted_by(|a, b| a.wanted >= b.wanted)
        };
        let is_unexplained = |frame: &Frame| pods_would_help(frame) && !frame.is_scaling_limited;
        self.never_for(step_time(scenario), is_unexplained, stands_still)
    }

    /// The known slots are the threads that the runtime reports, as far as they can be used.
    fn keeps_the_cap_over_the_known_slots(&self) -> Judgement {
        let scenario = self.scenario();
        let mut frames = self.guarded.frames.iter();
        frames.find(|frame| scenario.pool_metrics && cap(frame, scenario).is_some())?;
        let is_under = |frame: &Frame| {
            let known = f64::from(frame.pools.threads).min(self.usable_slots(frame.at));
            cap(frame, scenario).is_some_and(|cap| cap < known)
                && !self.is_at_ceiling(frame)
                && !scenario.has_metrics_outage(frame.at)
        };
        let is_within_objective = |frames: &[Frame]| {
            let totals = traffic(frames);
            totals.latency_sum < scenario.objective * (totals.good + totals.slow + totals.failed)
        };
        self.never_for(reaction_time(scenario), is_under, is_within_objective)
    }

    /// To hunt is to turn round four times, by half or more each time, while the load and the pods
    /// stay as they are. Lifting the limit is a rise.
    fn does_not_hunt(&self) -> Judgement {
        const SWING: f64 = 1.5;
        self.guarded.frames.iter().find_map(|frame| frame.limit)?;
        let conditions = |frame: &Frame| {
            let needs = [Self::needed_slots, Self::usable_slots].map(|of| of(self, frame.at));
            (frame.pools.ready, frame.wanted, needs)
        };
        let size = |frame: &Frame| {
            frame
                .limit
                .map_or(f64::MAX / 2.0, |limit| limit.per_counter.into())
        };
        let hunts = |frames: &&[Frame]| {
            let (mut extreme, mut is_rising, mut turns) = (size(&frames[0]), None, 0);
            for size in frames.iter().map(size) {
                let is_swing = size.max(extreme) >= SWING * size.min(extreme);
                if is_swing || is_rising == Some(size > extreme) {
                    turns += u32::from(is_rising == Some(size < extreme) && is_swing);
                    (is_rising, extreme) = (Some(size > extreme), size);
                }
            }
            turns >= 4
        };
        let mut steady = (self.guarded.frames).chunk_by(|a, b| conditions(a) == conditions(b));
        kept_unless(steady.find(hunts).map(|frames| {
            let mut sizes: Vec<_> = frames
                .iter()
                .map(|frame| frame.limit.map(|limit| limit.per_counter))
                .collect();
            sizes.dedup();
            format!(
                "from {} s: {:?}",
                second(&frames[0]),
                &sizes[..sizes.len().min(24)]
            )
        }))
    }

    /// A limit that has gone on falling to no purpose shows as a tenth of the requests rejected,
    /// with half of the usable threads idle.
    fn does_not_reject_for_idle_threads(&self) -> Judgement {
        let scenario = self.scenario();
        self.guarded.frames.iter().find_map(|frame| frame.limit)?;
        let is_limited = |frame: &Frame| {
            frame.limit.is_some()
                && !self.is_at_ceiling(frame)
                && !scenario.has_metrics_outage(frame.at)
                // Round robin leaves the others idle while one pod works off a backlog.
                && frame.pools.queued <= frame.pools.slots.into()
        };
        let wastes_threads = |frames: &[Frame]| {
            let usable =
                |frame: &Frame| f64::from(frame.pools.slots).min(self.usable_slots(frame.at));
            let busy: f64 = frames.iter().map(|frame| f64::from(frame.pools.busy)).sum();
            let traffic = traffic(frames);
            traffic.rejected > 0.1 * traffic.requests
                && 2.0 * busy < frames.iter().map(usable).sum()
        };
        // It has had time to see that twice, and to put it right.
        let persists =
            |frames: &[Frame]| frames.chunks(frames.len().div_ceil(3)).all(wastes_threads);
        self.never_for(3.0 * reaction_time(scenario), is_limited, persists)
    }

    /// Broken if there is a period of this length with `each` true of its every second, and `whole`
    /// true of it all.
    fn never_for(
        &self,
        length: Seconds,
        each: impl Fn(&Frame) -> bool,
        whole: impl Fn(&[Frame]) -> bool,
    ) -> Judgement {
        let stretches = self.guarded.frames.split(|frame| !each(frame));
        let mut periods =
            stretches.flat_map(|stretch| stretch.windows(length.ceil() as usize).step_by(5));
        kept_unless(periods.find(|period| whole(period)).map(|period| {
            let last = self.describe(&period[period.len() - 1]);
            format!("since {} s, and still {last}", second(&period[0]))
        }))
    }

    fn load(&self, at: UnixTime) -> f64 {
        let others = self.scenario().other_paths.iter();
        self.scenario().load.at(at) + others.map(|path| path.load.at(at)).sum::<f64>()
    }

    /// The threads that the load would keep busy.
    fn needed_slots(&self, at: UnixTime) -> f64 {
        let scenario = self.scenario();
        let paths = scenario.paths();
        let blocking = paths
            .iter()
            .filter(|path| path.requests == RequestKind::Blocking);
        blocking
            .map(|path| path.load.at(at) * path.call.at(at))
            .sum::<f64>()
            * (1.0 + (SLOW_CALL_FACTOR - 1.0) * scenario.slow_share)
    }

    /// Threads beyond these serve no more. On a node that is short of CPU, none are counted on.
    fn usable_slots(&self, at: UnixTime) -> f64 {
        let scenario = self.scenario();
        match scenario.node_cpu.at(at) < scenario.cpu_when_full {
            true => 0.0,
            false => (scenario.dependency_connections).map_or(f64::INFINITY, f64::from),
        }
    }

    fn describe(&self, frame: &Frame) -> String {
        let limit = frame.limit.map_or("none".into(), |limit| limit.to_string());
        format!(
            "at {} s: {}, {} replicas, {} ready with {} threads, {:.1} needed, limit {limit} × {}",
            second(frame),
            frame.proposal.verdict,
            frame.minimum,
            frame.pools.ready,
            frame.pools.threads,
            self.needed_slots(frame.at),
            self.scenario().counters(),
        )
    }
}
