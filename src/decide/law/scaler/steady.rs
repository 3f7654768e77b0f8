//! Replicas while callers are fine: ahead of measured slots running out, and slowly back down.

use super::sizing::Load;
use crate::decide::ScalingSettings;
use crate::decide::law::Record;
use crate::decide::law::detector::Health;
use crate::decide::law::limiter::Ceiling;
use crate::decide::law::math::margin;
use crate::decide::law::parameters::{
    LONGEST_WINDOW, MOST_GROWTH, NOTABLE_CHANGE, RELIEF, RETRY_AFTER, TOLERANCE,
};
use crate::decide::law::record::{LoadUnit, Need, Phase};
use crate::decide::law::tick::Tick;
use crate::decide::law::traffic::Traffic;
use crate::policy::{LimitKind, PodState, Seconds, UnixTime, Verdict};

/// The time between scale-ins with no data, in which failing probes can stop the next.
const BLIND_STEP_GAP: Seconds = 300.0;

#[derive(Clone, Debug, Default)]
pub struct SteadyScaler {
    /// Since when every reading has allowed a scale-in.
    pub quiet_since: Option<UnixTime>,
    /// Since when the readings have said nothing either way.
    paused_at: Option<UnixTime>,
    has_begun_again: bool,
}

impl SteadyScaler {
    /// Takes up the wait that another process began, but first watches for a window of its own.
    pub fn resume(&mut self, stored: Option<UnixTime>, tick: &Tick, record: &Record) {
        let earliest = tick.now - (tick.patience(record) - LONGEST_WINDOW).max(0.0);
        self.quiet_since = self.quiet_since.or(stored.map(|since| since.max(earliest)));
    }

    pub fn needed(
        &mut self,
        tick: &Tick,
        record: &mut Record,
        settings: &ScalingSettings,
        ceiling: Option<Ceiling>,
    ) -> Option<u32> {
        let (evidence, held) = (tick.evidence, tick.replicas_held());
        let ahead = pods_ahead(tick, record, settings);
        // While the limit is on, unmet demand may be its doing even if it does not look full.
        let is_unmet = (evidence.vitals.served.zip(evidence.vitals.offered))
            .is_some_and(|(served, offered)| served * NOTABLE_CHANGE < offered)
            && matches!(record.phase, Phase::Recovery { .. });
        let is_held_back = (evidence.is_shedding() || is_unmet) && ceiling.is_none();
        let is_coping = (evidence.is_fine() || evidence.is_slow_with_room()) && !is_held_back;
        let is_blind = matches!(evidence.health, Health::Blind(_));
        if ahead.is_some() || !(is_coping || is_blind) {
            self.quiet_since = None;
            record.needs.clear();
            return ahead;
        }
        if is_blind || !tick.may_give_back() {
            self.paused_at.get_or_insert(tick.now);
            return pods_without_data(tick, record);
        }
        self.end_pause(tick, record);

        let wait = tick.patience(record);
        let quiet_since = *self.quiet_since.get_or_insert(tick.now);
        let lowered_at = record.scale_in.map_or(UnixTime::EPOCH, |it| it.at);
        let unchanged_for = tick.now - quiet_since.max(lowered_at);
        let calculated = pods_to_keep(tick, record, settings);
        record.needs.retain(|it| it.replicas <= held);
        let peak = note_need(
            &mut record.needs,
            calculated.unwrap_or(0).min(held),
            wait,
            tick.now,
        );
        record
            .needs
            .retain(|it| it.replicas > tick.fewest_replicas());
        // Where the slots are not measured, only a trial shows that fewer pods would do.
        let is_measured = calculated.is_some() && record.slots.is_some_and(|it| it.measured);
        // What was enough before a relapse is returned to as usual, and passed only after a longer wait.
        let enough = record
            .enough_replicas
            .filter(|enough| *enough < held)
            .unwrap_or(0);
        let is_past_relapse = record.relapses > 0 && enough == 0;
        let trial_after = match calculated {
            None => wait,
            Some(_) if is_past_relapse => RETRY_AFTER.max(wait),
            Some(_) => 2.0 * wait,
        };
        if !is_measured && unchanged_for >= trial_after {
            let step = if is_past_relapse { 1 } else { held.div_ceil(4) };
            let tried = held
                .saturating_sub(step)
                .max(pods_by_threads(tick, record, settings).unwrap_or(0));
            let fewer = tried.min(held).min(calculated.map_or(held, |_| peak));
            return Some(fewer.max(enough));
        }
        calculated
            .map(|_| peak.max(enough))
            .filter(|_| tick.now - quiet_since >= wait)
    }

    fn end_pause(&mut self, tick: &Tick, record: &mut Record) {
        let Some(paused_for) = self.paused_at.take().map(|at| tick.now - at) else {
            return;
        };
        // An outage begins the wait again, but only once: one that recurs would hold the pods for good.
        if paused_for > tick.input.readings.max_age() && !self.has_begun_again {
            self.has_begun_again = self.quiet_since.take().is_some();
        }
        let needs = record.needs.iter_mut().filter_map(|it| it.until.as_mut());
        (needs.chain(&mut self.quiet_since)).for_each(|at| *at = (*at + paused_for).min(tick.now));
    }
}

/// Enters the present need, and gives the largest of the last `wait` seconds.
fn note_need(needs: &mut Vec<Need>, replicas: u32, wait: Seconds, now: UnixTime) -> u32 {
    needs.retain(|it| it.replicas > replicas && it.until.is_none_or(|until| now - until < wait));
    for need in needs.iter_mut() {
        need.until.get_or_insert(now.floor());
    }
    needs.push(Need {
        replicas,
        until: None,
    });
    needs[0].replicas
}

/// Past the deadline a quarter goes at a time, while most pods that have started pass their probes.
fn pods_without_data(tick: &Tick, record: &Record) -> Option<u32> {
    let (fleet, held) = (&tick.input.fleet, tick.replicas_held());
    let started = (fleet.pods.iter()).filter(|pod| pod.state != PodState::Pending);
    let is_coping = 2 * fleet.ready() as usize > started.count();
    let is_due = tick.deadlines.replicas_have_expired(tick.now)
        && (record.scale_in).is_none_or(|it| tick.now - it.at >= BLIND_STEP_GAP);
    (is_due && is_coping).then(|| held - held.div_ceil(4))
}

/// More pods, if demand at the usual hold time is about to use up slots that were measured.
fn pods_ahead(tick: &Tick, record: &Record, settings: &ScalingSettings) -> Option<u32> {
    let fleet = &tick.input.fleet;
    let were_no_help =
        (record.episodes.last()).is_some_and(|it| it.verdict == Verdict::DependencyBound);
    if fleet.autoscaler.is_some() || !tick.evidence.is_fine() || were_no_help {
        return None;
    }
    let load = usual_load(tick, record, settings)?;
    let most = (f64::from(fleet.wanted) * MOST_GROWTH) as u32;
    (load.fewest_pods() > fleet.wanted).then(|| load.pods().min(most))
}

/// The lesser of two windows counts, so that one odd sample adds no pod.
fn usual_load(tick: &Tick, record: &Record, settings: &ScalingSettings) -> Option<Load> {
    let slots = record.slots.filter(|slots| slots.measured)?;
    let mut in_use = tick.window.stretches(RELIEF, 0.0).map(|traffic| {
        let hold = tick.usual_hold(record, Some(&traffic));
        Some(traffic.admitted? * hold.min(traffic.latency?) / traffic.margin())
    });
    let in_use = in_use.next()??.min(in_use.next()??);
    Some(Load::new(in_use / slots.per_pod, true, settings))
}

/// No trial goes under this, since a pod has no more slots than threads.
fn pods_by_threads(tick: &Tick, record: &Record, settings: &ScalingSettings) -> Option<u32> {
    let in_flight = tick
        .window
        .at_present_demand()?
        .use_of(LimitKind::Concurrency)?;
    Some(Load::new(in_flight / record.pool_size?, true, settings).fewest_pods())
}

/// The pods that the slots in use need, and that keep CPU under its target. `None` if nothing says.
fn pods_to_keep(tick: &Tick, record: &Record, settings: &ScalingSettings) -> Option<u32> {
    let (evidence, pods) = (tick.evidence, f64::from(tick.input.fleet.ready()));
    let traffic = evidence.traffic.and(tick.window.at_present_demand());
    let in_flight = |it: Traffic| Some(it.admitted? * it.latency.unwrap_or(0.0));
    let by_slots = traffic.zip(record.slots).and_then(|(traffic, slots)| {
        Some(
            Load::new(
                in_flight(traffic)? / slots.per_pod,
                slots.measured,
                settings,
            )
            .fewest_pods(),
        )
    });
    let by_share = |share: f64| Load::new(share * pods, true, settings).fewest_pods();
    let by_busy = (evidence.vitals.busy).map(|busy| by_share(busy).max(tick.replicas_held() / 2));
    let was_cpu_bound = (record.episodes.last()).is_some_and(|it| it.verdict == Verdict::CpuBound);
    let by_cpu = evidence.pools.cpu.filter(|_| was_cpu_bound).map(by_share);
    let by_carried = record.carried.and_then(|carried| {
        let load = match carried.unit {
            LoadUnit::InFlight => in_flight(traffic?)? / traffic?.margin(),
            LoadUnit::Completed => {
                let rate = evidence.completed?;
                // Slower jobs finish at the same rate, so after a relapse only a fall proves anything.
                let then = record.scale_in.and_then(|it| it.demand);
                let is_unchanged = then.is_some_and(|then| rate * NOTABLE_CHANGE > then);
                if let Some(enough) = record.enough_replicas.filter(|_| is_unchanged) {
                    return Some(enough);
                }
                rate / margin(2.0 * RELIEF * rate)
            }
        };
        Some((load / carried.per_pod / TOLERANCE).ceil() as u32)
    });
    let by_load = by_slots.or(by_busy).into_iter().chain(by_carried).min()?;
    let ahead = usual_load(tick, record, settings).map(Load::fewest_pods);
    Some(by_load.max(by_cpu.unwrap_or(0)).max(ahead.unwrap_or(0)))
}
