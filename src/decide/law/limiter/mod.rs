//! The limiter: one total for the service, which follows the model and the number of ready pods.

pub mod bulkheads;
pub mod counters;
mod division;
mod headroom;
mod rescue;
mod standing;

use super::estimator::Feedback;
use super::math::with_bursts;
use super::model::Model;
use super::parameters::{
    LONGEST_WINDOW, MOST_GROWTH, NOTABLE_CHANGE, OVERSHOOT_LIFETIME, RATE_MARGIN, TOLERANCE,
};
use super::record::{Overshoot, Phase};
use super::tick::Tick;
use super::{PlannedLimit, Record};
use crate::decide::{LimitSettings, LimiterState};
use crate::policy::{LimitBy, LimitKind, LimitWhen, RouteLimits, Seconds};
use bulkheads::Bulkheads;
use division::Division;
use headroom::Headroom;
use rescue::Rescue;

/// A successor takes up the limit that it finds in force.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limiter {
    total: Option<f64>,
    /// The number of pods that `total` is meant for.
    pods: f64,
    /// The total and the latency before the last change, if that was a rise.
    raised_from: Option<(f64, Option<Seconds>)>,
    headroom: Headroom,
}

pub struct LimitPlan {
    pub whole: PlannedLimit,
    pub routes: RouteLimits,
}

/// The policy's own `maxRequestsPerSecond` is what turns traffic away.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ceiling {
    pub rate: f64,
    /// The limit would go with the episode, and the pods could not take what it holds back.
    pub protects: bool,
}

impl Ceiling {
    pub fn reached(tick: &Tick, record: &Record) -> Option<Self> {
        let settings = tick.settings.limiting.as_ref()?;
        let rate = settings.max_rate.filter(|_| tick.evidence.is_shedding())?;
        let (limit, model) = (counters::in_force(tick.input, record)?, tick.model(record));
        let most = bounds(tick, settings, &model, limit.kind).1;
        let one_more_each = limit.total + counters::count(tick.input, record);
        let fits = (tick.demand().zip(model.capacity()))
            .is_some_and(|(demand, capacity)| demand < capacity * RATE_MARGIN);
        // Behind a queue it is the pods that let no more in.
        let has_queue = tick
            .evidence
            .traffic?
            .is_slower_than(model.marks.too_slow());
        (one_more_each * TOLERANCE > most && !has_queue).then_some(Self {
            rate,
            protects: settings.when == LimitWhen::Starving && !fits,
        })
    }
}

impl Limiter {
    pub fn plan(
        &mut self,
        tick: &Tick,
        record: &mut Record,
        has_opened: bool,
        feedback: Option<Feedback>,
        bulkheads: Option<&Bulkheads>,
    ) -> Option<LimitPlan> {
        let input = tick.input;
        let (Some(settings), Some(state), 1..) =
            (&tick.settings.limiting, input.limiter, input.fleet.wanted)
        else {
            (self.total, record.divided) = (None, None);
            return None;
        };
        counters::trim(tick, record);
        let (kind, model) = (kind(settings, state), tick.model(record));
        let rescue = record.overload.map(|overload| Rescue {
            tick,
            record,
            overload,
            model,
            kind,
        });
        let is_always = settings.when == LimitWhen::Always;
        let stated = settings.max_rate.filter(|_| kind == LimitKind::Rate);
        let size = standing::size(tick, record, &model, kind).or(stated);
        self.follow_pods(&model, rescue.as_ref(), size);
        self.follow_proxy(tick, record, state, kind);

        let relaxed = (self.total).map(|total| size.map_or(total, |size| size.max(total)));
        let blind_for = tick.deadlines.blind_since.map(|since| tick.now - since);
        let total = match (record.phase, blind_for, &rescue) {
            (Phase::Calm, ..) if !is_always => None,
            // Requests that a stuck pod holds would fill any cap, at its healthy peers' cost.
            (_, _, None) if !tick.evidence.stuck.pods.is_empty() && !is_always => None,
            _ if tick.deadlines.limit_has_expired(tick.now) => size.filter(|_| is_always),
            (_, Some(span), _) if span > input.readings.max_age() => relaxed,
            (_, Some(_), _) => self.total,
            (_, None, Some(rescue)) => self.steer(rescue, has_opened, feedback).or(stated),
            (Phase::Calm, None, None) => (self.total.or(size.filter(|_| standing::may_arm(tick))))
                .map(|total| standing::follow(tick, &model, kind, total, size.unwrap_or(total))),
            (_, None, None) => self.total.map(|total| {
                let size = standing::room_for_present(tick, record, kind).max(total);
                standing::follow(tick, &model, kind, total, size)
            }),
        };

        let (least, most) = bounds(tick, settings, &model, kind);
        let rescue_safe = rescue.as_ref().and_then(Rescue::short_of_deadlock);
        let least = least.max(rescue.map_or(0.0, |rescue| rescue.least()));
        let safe = rescue_safe.filter(|_| kind == LimitKind::Concurrency);
        let most = safe
            .filter(|_| bulkheads.is_none())
            .map_or(most, |safe| safe.min(most));
        let total = total.map(|total| total.max(least).min(most));
        self.note_change(tick, record, &model, total);
        let Some((total, bulkheads)) = total.zip(bulkheads) else {
            (record.divided, self.headroom) = (None, Headroom::default());
            let whole = counters::share(tick, record, kind, total?, (least.min(most), most));
            let routes = RouteLimits::new();
            return Some(LimitPlan { whole, routes });
        };
        let division = Division {
            tick,
            bulkheads,
            model,
            kind,
            overload: record.overload,
            safe_threads: safe,
        };
        let (mut budget, is_news) = division.budget(total, &mut self.headroom, record);
        let floor = bounds(tick, settings, &model, kind).0;
        if safe.is_none() && budget.total > 0.0 && budget.total < floor {
            (budget.threads, budget.total) = (budget.threads * floor / budget.total, floor);
        }
        self.total = Some(budget.total);
        let (written, routes) = bulkheads.divide(tick, record, &budget, is_news);
        let total = budget.total;
        let whole = PlannedLimit { written, total };
        Some(LimitPlan { whole, routes })
    }

    /// A rise that has to be taken back is not made again: the next one goes half as far. That ends
    /// when pods or hold time change, and in any case after a while.
    fn note_change(&mut self, tick: &Tick, record: &mut Record, model: &Model, total: Option<f64>) {
        let before = std::mem::replace(&mut self.total, total);
        let (Some(overload), Some((old, new))) = (&mut record.overload, before.zip(total)) else {
            self.raised_from = None;
            return;
        };
        let latency = tick.evidence.latency();
        let chance = tick.evidence.traffic.map_or(1.0, |it| it.margin());
        overload.overshoot.take_if(|it| {
            // More is in flight than before the rise, and yet it is quicker.
            let has_sped_up = old >= it.most
                && (latency.zip(it.latency))
                    .is_some_and(|(now, then)| now * chance * NOTABLE_CHANGE < then);
            tick.now - it.at > OVERSHOOT_LIFETIME
                || model.pods > it.pods * TOLERANCE
                || model.marks.hold * NOTABLE_CHANGE < it.hold
                || has_sped_up
        });
        if new > old * TOLERANCE {
            self.raised_from = Some((old, latency));
        } else if new * NOTABLE_CHANGE < old
            && let Some((from, latency)) = self.raised_from.take()
        {
            overload.overshoot = Some(Overshoot {
                at: tick.now.floor(),
                most: (from * old).sqrt(),
                pods: model.pods,
                hold: model.marks.hold,
                latency,
            });
        }
    }

    fn steer(&self, rescue: &Rescue, has_opened: bool, feedback: Option<Feedback>) -> Option<f64> {
        let traffic = rescue.tick.evidence.traffic;
        let is_too_slow =
            traffic.is_some_and(|it| it.is_slower_than(rescue.model.marks.too_slow()));
        match self.total {
            // A limit that was already on has not been tight enough.
            Some(total)
                if has_opened
                    && (is_too_slow || rescue.tick.evidence.is_harmed())
                    && rescue.is_worth_starting() =>
            {
                Some(rescue.first().map_or(total, |first| first.min(total)))
            }
            // What is not in force yet has shown nothing.
            Some(total) if rescue.tick.input.limit_in_force().is_none() => Some(total),
            Some(total) => Some(rescue.next(total, feedback)),
            None => rescue.first().filter(|_| rescue.is_worth_starting()),
        }
    }

    /// Pods that flap must not ratchet it up, so more pods bring only what the model gives them.
    fn follow_pods(&mut self, model: &Model, rescue: Option<&Rescue>, size: Option<f64>) {
        let before = std::mem::replace(&mut self.pods, model.pods);
        // Behind a bottleneck that pods do not widen, the total is right whatever their number.
        let is_bound = rescue.is_some_and(|rescue| rescue.overload.bottleneck.is_some());
        let Some(total) = self.total.as_mut().filter(|_| before > 0.0 && !is_bound) else {
            return;
        };
        self.raised_from.take_if(|_| model.pods != before);
        if model.pods <= before {
            *total *= model.pods / before;
            return;
        }
        let modelled = rescue.map_or(size, |it| it.for_new_pods(*total, model.pods - before));
        *total = total.max(modelled.unwrap_or(*total * model.pods / before));
    }

    /// A total that the proxy never got is not built on.
    fn follow_proxy(&mut self, tick: &Tick, record: &Record, state: LimiterState, kind: LimitKind) {
        let in_force = counters::in_force(tick.input, record).filter(|limit| limit.kind == kind);
        let in_force = in_force.map(|limit| limit.total);
        let is_ignored = tick.now - tick.changes.limit_at > state.write_gap + LONGEST_WINDOW;
        self.total = match (self.total, in_force) {
            _ if !tick.input.enforcing => in_force,
            (Some(total), Some(in_force)) if is_ignored && tick.evidence.is_fresh => {
                Some(total.min(MOST_GROWTH * in_force))
            }
            (total, in_force) => total.or(in_force),
        };
    }
}

/// The policy's floor and ceiling, in the limit's own unit.
fn bounds(tick: &Tick, settings: &LimitSettings, model: &Model, kind: LimitKind) -> (f64, f64) {
    let ceiling = settings.max_rate.unwrap_or(f64::INFINITY);
    match kind {
        LimitKind::Rate => (settings.min_rate, ceiling),
        LimitKind::Concurrency => {
            let (hold, pods) = (model.marks.hold, tick.input.fleet.ready().into());
            let least = (settings.min_rate * hold).max(pods);
            (least, with_bursts(with_bursts(ceiling * hold)).max(least))
        }
    }
}

fn kind(settings: &LimitSettings, state: LimiterState) -> LimitKind {
    state.only.unwrap_or(match settings.by {
        LimitBy::Rate => LimitKind::Rate,
        // Only a rate limit can promise a ceiling on the rate.
        LimitBy::Auto if settings.max_rate.is_some() => LimitKind::Rate,
        LimitBy::Auto | LimitBy::Concurrency => LimitKind::Concurrency,
    })
}
