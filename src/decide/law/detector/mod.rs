//! The detector: from readings to evidence of harm and of saturation.

mod evidence;
mod growth;
mod harm;
mod objectives;
mod pool;
mod routes;
mod stuck;

pub use evidence::{Evidence, Harm, Health};
pub use pool::{Pools, Sign};
pub use routes::RouteLoad;

use super::model::Marks;
use super::parameters::{
    BURST, LONGEST_WINDOW, NOTABLE_CHANGE, QUEUE_SHARE, RELIEF, SHORTEST_WINDOW, TOLERANCE,
};
use super::record::Phase;
use super::traffic::{Allowance, Traffic};
use super::window::{Window, is_new};
use super::{Input, Record, Vitals};
use crate::decide::Settings;
use crate::policy::{Sample, Seconds, Signal, UnixTime};
use harm::Readout;
use objectives::ObjectiveWindows;
use pool::PoolHistory;
use routes::RouteHistory;
use stuck::StuckHistory;

/// The samples that evidence is drawn from. Losing them costs a few seconds' delay.
#[derive(Clone, Debug, Default)]
pub struct Detector {
    pub window: Window,
    pub objectives: ObjectiveWindows,
    pools: PoolHistory,
    routes: RouteHistory,
    stuck: StuckHistory,
    /// The limit when the last sample came. The next one's span began under it.
    last_limit: Option<Allowance>,
    judged_at: Option<UnixTime>,
    spell: Option<Spell>,
    /// Work items finished a second, averaged so that a short scrape interval adds no noise.
    completed: Option<Sample>,
}

/// A run of readings in which callers were harmed, or were not.
#[derive(Clone, Copy, Debug)]
struct Spell {
    is_harmed: bool,
    /// The span of its first reading.
    from: UnixTime,
    at: UnixTime,
    worst: Seconds,
    /// Latency climbed as it does behind a queue. It stops climbing once callers give up.
    has_climbed: bool,
}

impl Detector {
    pub fn examine(
        &mut self,
        (settings, input): (&Settings, &Input),
        record: &mut Record,
        limit: Option<Allowance>,
        usual_rate: Option<f64>,
        now: UnixTime,
    ) -> Evidence {
        let interval = input.readings.interval;
        let tightest = Allowance::tighter(limit, self.last_limit);
        let latest = Traffic::read((settings, input), tightest, record, now);
        let has_new_traffic = latest.is_some_and(|latest| self.window.push(latest, interval));
        if let Some(latest) = latest.filter(|_| has_new_traffic) {
            self.last_limit = limit;
            self.routes.note(input, &latest, now);
            self.objectives.note(settings, input, &latest, now);
        }
        let was_late = record.phase.is_rescue() && self.spell.is_some_and(|spell| spell.is_harmed);
        let judgement = self.objectives.judge(settings, &self.window, was_late);
        let settings = &self.steered_by(settings, input, record, now);
        let traffic = latest.and_then(|latest| self.recent(latest));
        let usual_rate = usual_rate.or_else(|| self.rate_before(settings));
        let long_wait = (settings.queue_objective)
            .or(settings.latency_objective.map(|it| it * QUEUE_SHARE / 2.0))
            .unwrap_or(f64::INFINITY);
        let findings = (self.pools).examine(input, long_wait, &mut record.unscraped_pods, now);
        let routes = self.routes.loads(record.usual.as_ref());
        let stuck = self.stuck.assess(
            (settings, input),
            &findings,
            (traffic, &routes),
            record,
            now,
        );
        let pools = Pools::of(&findings, &stuck.pods, input, now);
        let wait = harm::queue_wait(input, now);
        let vitals = vitals(input, traffic, wait, &pools, now);

        let is_pressed = traffic.is_some_and(|traffic| {
            growth::is_surge(&traffic, usual_rate) || overfills_slots(&traffic, record)
        });
        let is_queue_growing = traffic.is_some_and(|traffic| {
            let has_room = pools.free_at.is_some_and(|at| at >= middle(&traffic));
            let is_saturated = pools.widespread || (is_pressed && !has_room);
            is_saturated
                && self.is_queue_growing((settings, input), record, &traffic, (&vitals, &pools))
        });
        let health = Readout {
            settings,
            input,
            vitals: &vitals,
            pools: &pools,
            wait,
            is_queue_growing,
            is_late: judgement.is_missed,
            was_harmed: record.phase.is_rescue() || self.spell.is_some_and(|spell| spell.is_harmed),
        }
        .health();

        let by_traffic = traffic.filter(|_| settings.latency_objective.is_some());
        let span = by_traffic.map(|it| (it.from, it.at));
        // Harm that only the API server shows is counted once a scrape interval.
        let (from, at) =
            (span.or(wait.map(|it| (it.from, it.at)))).unwrap_or((now - interval, now));
        let is_blind = matches!(health, Health::Blind(_));
        let is_fresh = !is_blind
            && match by_traffic {
                Some(_) => has_new_traffic,
                None => (self.judged_at).is_none_or(|last| is_new(at, last, interval)),
            };
        if is_fresh {
            self.judged_at = Some(at);
        }

        let is_harmed = matches!(health, Health::Over(_));
        let level = (by_traffic.and_then(|it| it.latency)).or(wait.map(|wait| wait.value));
        let spell = self.extend_spell(is_harmed, (from, at), level);
        self.spell.take_if(|_| is_blind);
        let seen_since = spell.from + (spell.at - spell.from) / 2.0;
        let has_room = pools.free_at.is_some_and(|at| at >= seen_since);
        let is_outrun = is_harmed
            && !has_room
            && (is_pressed || spell.has_climbed)
            && !growth::is_level(&self.window);
        // A sudden overload silences pods a moment before it shows in latency.
        let is_well = !is_harmed && !stuck.is_suspected && record.stuck_pods.is_empty();
        if is_fresh && is_well && at - spell.at >= RELIEF && self.is_steady() {
            record.unscraped_pods = pool::unscraped(input, now);
        }
        Evidence {
            health,
            is_lasting: at - spell.at >= SHORTEST_WINDOW,
            is_fresh,
            from,
            traffic,
            usual_rate,
            completed: self.average_completed(input.of_fleet(Signal::Completed, now)),
            is_easing: level.is_some_and(|level| level * TOLERANCE < spell.worst),
            pools,
            stuck,
            routes,
            judgement,
            is_outrun,
            has_room,
            vitals,
        }
    }

    /// The law steers the mean of all requests, so routes' own objectives become one for that.
    pub fn steered_by(
        &self,
        settings: &Settings,
        input: &Input,
        record: &Record,
        now: UnixTime,
    ) -> Settings {
        let overall = self.objectives.overall(input, (record, &self.routes), now);
        Settings {
            latency_objective: overall.or(settings.latency_objective),
            ..settings.clone()
        }
    }

    /// Until a usual rate has been learned, that of the first sample within the objective.
    fn rate_before(&self, settings: &Settings) -> Option<f64> {
        let earlier = self.window.newest_first().skip(1);
        let calm =
            earlier.filter(|it| it.latency.is_some() && it.latency <= settings.latency_objective);
        calm.last()?.admitted
    }

    /// A short sample in which no request ended takes its latency from those just before it.
    fn recent(&self, latest: Traffic) -> Option<Traffic> {
        let recent = self.window.recent()?;
        let lately = self.window.newest_first();
        let mut lately = lately.take_while(|it| latest.at - it.at < LONGEST_WINDOW / 4.0);
        let is_pause = latest.admitted == Some(0.0) && lately.any(|it| it.latency.is_some());
        Some(match latest.latency.is_some() || is_pause {
            // Callers who give up together end in waves, further apart than a window is long.
            true if recent.latency.is_none() => {
                (self.window.growing().find(|it| it.latency.is_some())).unwrap_or(recent)
            }
            true => recent,
            false => Traffic {
                limit: recent.limit,
                ..latest
            },
        })
    }

    /// More requests wait than chance puts in a queue, and latency is on its way to the objective:
    /// it rises, or the pods hold work that will wait that long.
    fn is_queue_growing(
        &self,
        (settings, input): (&Settings, &Input),
        record: &Record,
        traffic: &Traffic,
        (vitals, pools): (&Vitals, &Pools),
    ) -> bool {
        let Some(usual) = record.usual.as_ref().filter(|_| !traffic.is_shedding()) else {
            return false;
        };
        let hold = record.overload.and_then(|overload| overload.hold);
        let mut hold = hold.unwrap_or(usual.seconds * traffic.weight);
        if matches!(record.phase, Phase::Recovery { .. }) {
            // Requests may still be slow for the cause that the added pods made up for.
            hold = hold.max(growth::least_latency(&self.window).unwrap_or(0.0));
        }
        let marks = Marks::new(settings, input.fleet.probe_timeout, hold);
        // A limit takes a moment to show, and meanwhile the queue is still there.
        let has_just_grown =
            (self.spell).is_some_and(|it| it.is_harmed && traffic.at - it.at < SHORTEST_WINDOW);
        if pools.are_unresponsive() && (has_just_grown || growth::has_shot_up(&self.window, marks))
        {
            return true;
        }
        let waiting = (traffic.admitted.zip(traffic.latency))
            .map(|(rate, latency)| rate * (latency - hold))
            .into_iter()
            .chain(vitals.queue)
            .fold(0.0, f64::max);
        let will_be_late = (vitals.queue_wait).is_some_and(|wait| wait > marks.objective);
        let Some(projected) = growth::projected_latency(&self.window) else {
            return false;
        };
        // The nearer it seems to the objective, the less latency has to have risen yet.
        let share_of_room = match projected > marks.objective {
            _ if will_be_late => 0.0,
            true => QUEUE_SHARE / 2.0,
            false => QUEUE_SHARE,
        };
        let mark = (hold + share_of_room * (marks.objective - hold)).max(hold * TOLERANCE);
        let least_waiting = if pools.are_unresponsive() {
            BURST
        } else {
            2.0 * BURST
        };
        waiting >= least_waiting && self.window.exceeds(mark)
    }

    fn extend_spell(
        &mut self,
        is_harmed: bool,
        (from, at): (UnixTime, UnixTime),
        level: Option<Seconds>,
    ) -> Spell {
        self.spell.take_if(|spell| spell.is_harmed != is_harmed);
        let spell = self.spell.get_or_insert(Spell {
            is_harmed,
            from,
            at,
            worst: 0.0,
            has_climbed: false,
        });
        spell.worst = spell.worst.max(level.unwrap_or(0.0));
        spell.has_climbed = is_harmed && (spell.has_climbed || growth::is_climbing(&self.window));
        *spell
    }

    fn average_completed(&mut self, latest: Option<Sample>) -> Option<f64> {
        let mut latest = latest?;
        if let Some(old) = self.completed {
            let share = ((latest.at - old.at) / RELIEF).clamp(0.0, 1.0);
            latest.value = old.value + share * (latest.value - old.value);
        }
        Some(self.completed.insert(latest).value)
    }

    fn is_steady(&self) -> bool {
        let mut stretches = self.window.stretches(SHORTEST_WINDOW, 0.0);
        (stretches.next().zip(stretches.nth(1))).is_none_or(|(new, old)| new.is_as_quick_as(&old))
    }
}

/// More is in flight than the pods were measured to have slots for.
fn overfills_slots(traffic: &Traffic, record: &Record) -> bool {
    let slots = record.slots.filter(|slots| slots.measured);
    (slots.zip(traffic.admitted.zip(traffic.latency))).is_some_and(|(slots, (rate, latency))| {
        rate * latency > NOTABLE_CHANGE * slots.per_pod * f64::from(traffic.ready_pods)
    })
}

fn middle(traffic: &Traffic) -> UnixTime {
    traffic.from + traffic.span() / 2.0
}

fn vitals(
    input: &Input,
    traffic: Option<Traffic>,
    wait: Option<Sample>,
    pools: &Pools,
    now: UnixTime,
) -> Vitals {
    let of_fleet = |signal| input.of_fleet(signal, now).map(|sample| sample.value);
    let whole = |signal| Some(input.readings.whole(signal, now)?.value);
    let unlimited = traffic.filter(|traffic| !traffic.is_shedding());
    Vitals {
        latency: traffic.and_then(|traffic| traffic.latency),
        queue_wait: wait.map(|wait| wait.value).filter(|wait| wait.is_finite()),
        offered: whole(Signal::Offered).or(unlimited.and_then(|traffic| traffic.admitted)),
        served: whole(Signal::Served),
        rejected: whole(Signal::Rejected).or(traffic.and_then(|traffic| traffic.rejected)),
        queue: of_fleet(Signal::Queue),
        // The two counts differ, so one never stands in for a gap in the other.
        threads: of_fleet(
            match input.readings.signals.contains_key(&Signal::Threads) {
                true => Signal::Threads,
                false => Signal::ContainerThreads,
            },
        ),
        in_flight: of_fleet(Signal::InFlight),
        outbound_calls: of_fleet(Signal::OutboundCalls),
        busy: of_fleet(Signal::Busy),
        cpu: pools.cpu,
        memory: pools.memory,
        ready_pods: input.fleet.ready(),
        silent_pods: pools.showing(Sign::Silent),
    }
}
