//! Learning in an episode. Latency over the usual is a queue, or requests that have become slower.
//! The number of slots tells which, and where that is not known, so does a change of the load in
//! flight: behind a queue it moves latency, and with slots to spare it moves throughput.

use crate::decide::law::Record;
use crate::decide::law::math::{differs, margin};
use crate::decide::law::parameters::{
    EXHAUSTED, MOST_GROWTH, NOTABLE_CHANGE, SHORTEST_WINDOW, TOLERANCE,
};
use crate::decide::law::record::{OperatingPoint, Overload, Saturation, Slots};
use crate::decide::law::tick::Tick;
use crate::decide::law::traffic::Traffic;
use crate::policy::{LimitKind, Seconds, Signal};

/// Settled traffic in which callers were answered.
#[derive(Clone, Copy, Debug)]
pub struct Feedback {
    pub traffic: Traffic,
    pub point: OperatingPoint,
    /// More in flight would serve no more, so the throughput is the fleet's capacity.
    pub is_full: bool,
    /// The pods have reported threads to spare since it began.
    pub has_room: bool,
}

/// What followed a change of the load in flight.
enum Response {
    Throughput { hold: Seconds, most: f64 },
    Latency { least_in_flight: f64 },
}

pub fn learn(tick: &Tick, record: &mut Record, has_opened: bool) -> Option<Feedback> {
    let mut overload = record.overload?;
    note_pools(tick, record, &mut overload);
    if has_opened || (tick.evidence.is_fresh && overload.last_point.is_none()) {
        note_least_slots(tick, record, has_opened);
    }
    if has_opened {
        overload.hold = hold_at_onset(tick, record, &overload);
    }
    let stuck = &tick.evidence.stuck;
    overload.is_general |= !stuck.peers_have_room;
    overload.has_deadlocked |= stuck.is_everywhere && !stuck.pods.is_empty();
    // What a stuck pod lets time out is neither a queue nor a hold time.
    let feedback = (tick.settled_traffic())
        .filter(|traffic| !has_opened && traffic.is_answered() && !stuck.is_suspected)
        .and_then(|traffic| read_settled(tick, record, &mut overload, traffic));
    record.pool_size = (overload.threads.or(record.pool_size)).filter(|_| !overload.is_elastic);
    record.overload = Some(overload);
    feedback
}

fn note_pools(tick: &Tick, record: &Record, overload: &mut Overload) {
    let pools = &tick.evidence.pools;
    overload.is_elastic |= pools.are_growing();
    overload.has_spare_threads |= pools.are_out_of_cpu();
    // A pool starts its threads as it needs them, so a smaller count is no news.
    let exhausted = pools
        .threads
        .filter(|count| pools.widespread && *count >= 1.0);
    // Silent pods tell their threads only afterwards, and a successor has heard none before.
    overload.was_exhausted |= pools.widespread;
    let counts_pool = tick.input.readings.signals.contains_key(&Signal::Threads);
    let reported = (tick.evidence.vitals.threads)
        .filter(|_| overload.threads.is_some() || (overload.was_exhausted && counts_pool));
    let reported = reported.map(|total| total / f64::from(pools.running.max(1)));
    let counts = [exhausted, reported, overload.threads];
    let threads = counts.into_iter().flatten().reduce(f64::max);
    if let (Some(old), Some(new), Some(point)) = (overload.threads, threads, overload.last_point) {
        overload.is_elastic |= new > old && point.in_flight() >= old * f64::from(point.pods);
    }
    overload.threads = threads;
    // More was served than the threads that were last reported could.
    let chance = overload
        .last_point
        .map_or(NOTABLE_CHANGE, |it| margin(it.requests).max(TOLERANCE));
    let shown = record.slots.map(|slots| slots.per_pod / chance);
    overload.is_elastic |= overload.threads.is_some() && shown > overload.threads;
    overload.threads.take_if(|_| overload.has_spare_threads);
}

/// Whatever is served took a slot for at least the usual time, even while most callers give up.
fn note_least_slots(tick: &Tick, record: &mut Record, has_opened: bool) {
    let Some(traffic) = tick.evidence.traffic else {
        return;
    };
    let mut hold = tick.usual_hold(record, Some(&traffic));
    // The onset, in which the pools filled, may lie a few windows back.
    let count = if has_opened { 3 } else { 1 };
    let windows = || (tick.window.stretches(SHORTEST_WINDOW, 0.0).take(count)).chain([traffic]);
    if record.usual.is_none() && record.slots.is_none() {
        hold = windows().filter_map(|it| it.latency).fold(hold, f64::min);
    }
    let pods = f64::from(tick.evidence.pools.running.max(1));
    let in_use = windows().filter(|it| it.span() >= hold).filter_map(|it| {
        let held = (hold * it.weight / traffic.weight).min(it.latency?);
        Some(it.served? * held / pods.max(it.ready_pods.into()))
    });
    let mut per_pod = in_use.fold(0.0, f64::max);
    if per_pod == 0.0 && record.slots.is_none() {
        // With nothing served and nothing known, a part of what arrives is a start.
        per_pod = traffic.admitted.unwrap_or(0.0) * hold / pods / MOST_GROWTH;
    }
    if per_pod > 0.0 && (record.slots).is_none_or(|it| !it.measured && per_pod > it.per_pod) {
        record.slots = Some(Slots {
            per_pod,
            measured: false,
            assumed_hold: record.usual.is_none().then_some(hold),
            at: tick.now.floor(),
        });
    }
}

/// Full pools that finish less than they used to are held for longer.
fn hold_at_onset(tick: &Tick, record: &Record, overload: &Overload) -> Option<Seconds> {
    let traffic = tick.evidence.traffic.filter(|it| it.is_answered())?;
    let served = traffic.served.filter(|served| *served > 0.0)?;
    let slots = record.slots?.per_pod.max(overload.threads.unwrap_or(0.0));
    let hold = (slots * f64::from(traffic.ready_pods) / served).min(traffic.latency?);
    let has_fallen = served * traffic.weight * traffic.margin() < tick.evidence.usual_rate?;
    has_fallen.then_some(hold.max(tick.usual_hold(record, Some(&traffic))))
}

fn read_settled(
    tick: &Tick,
    record: &mut Record,
    overload: &mut Overload,
    traffic: Traffic,
) -> Option<Feedback> {
    let point = OperatingPoint {
        at: traffic.at,
        pods: Some(traffic.ready_pods).filter(|pods| *pods > 0)?,
        throughput: traffic.admitted.filter(|rate| *rate > 0.0)?,
        latency: traffic.latency.filter(|latency| *latency > 0.0)?,
        requests: traffic.requests(),
        limit: tick.input.limit_in_force().map(|limit| limit.per_counter),
        is_pressed: traffic.is_shedding() || tick.evidence.is_harmed(),
    };
    let (pods, in_flight) = (f64::from(point.pods), point.in_flight());
    let usual = tick.usual_hold(record, Some(&traffic));
    let response = compare(overload, point, &traffic);
    // Pods that add nothing would make requests look slower than they are.
    let counts_pods = !overload.is_in_doubt && overload.bottleneck.is_none();
    let mut slots = record.slots.map_or(0.0, |slots| slots.per_pod);
    let mut is_measured = record.slots.is_some_and(|slots| slots.measured);
    let mut hold = overload.hold.unwrap_or(usual);

    match response {
        Some(Response::Throughput { hold: tested, most }) => {
            if tested > NOTABLE_CHANGE * hold {
                // What was served before requests became slower cannot be compared with.
                (overload.before_step, overload.is_in_doubt) = (None, false);
            }
            is_measured &= most * tested <= TOLERANCE * slots * pods;
            (hold, slots) = (tested, slots.max(most * tested / pods));
            (overload.tested_hold, overload.saturation) = (Some(tested), None);
        }
        Some(Response::Latency { least_in_flight }) => {
            overload.saturation = Some(Saturation {
                pods: point.pods,
                in_flight: least_in_flight,
                throughput: point.throughput,
            });
            // A pool that only started its threads late has stopped at its size.
            overload.is_elastic &= overload.threads.is_none() || tick.evidence.pools.are_growing();
            let believed = overload.threads.unwrap_or(slots).max(slots);
            // Under a rate limit, one pod's backlog can hold latency up while the others idle.
            let is_capped = (traffic.limit).is_some_and(|it| it.kind == LimitKind::Concurrency);
            if counts_pods && is_capped && least_in_flight * NOTABLE_CHANGE < believed * pods {
                (overload.threads, overload.has_spare_threads) = (None, true);
                (slots, is_measured, overload.tested_hold) = (0.0, false, None);
            }
        }
        None => {}
    }

    let pools = &tick.evidence.pools;
    let has_room = pools.free_at.is_some_and(|at| at >= traffic.from);
    let is_as_usual = point.latency < tick.marks(usual).queueing();
    overload.saturation.take_if(|_| {
        is_as_usual
            && traffic
                .limit
                .is_none_or(|it| it.kind == LimitKind::Concurrency)
    });
    // Threads are the slots once they are all in use, unless more than they could serve was served.
    let threads = (overload.threads).filter(|threads| {
        let at_least = point.throughput * usual.min(point.latency) / NOTABLE_CHANGE;
        (at_least..=in_flight / EXHAUSTED).contains(&(threads * pods)) && !has_room
    });
    if let Some(threads) = threads {
        slots = threads;
    } else if pools.are_out_of_cpu() && point.is_pressed && pools.widespread {
        slots = 0.0;
    }
    if counts_pods {
        let least = if threads.is_some() { 0.0 } else { usual };
        hold = (slots * pods / point.throughput).max(least);
    }
    hold = hold.min(point.latency);
    is_measured &= point.throughput * hold <= NOTABLE_CHANGE * slots * pods;
    slots = slots.max(point.throughput * hold / pods);

    let is_past_saturation = (overload.saturation)
        .is_some_and(|it| it.pods == point.pods && in_flight * TOLERANCE >= it.in_flight);
    let has_queue = point.latency >= tick.marks(hold).queueing();
    let is_shown = pools.widespread || threads.is_some() || is_measured;
    let is_full = point.is_pressed
        && !pools.are_growing()
        && ((is_past_saturation && !overload.is_elastic)
            || (has_queue && (is_shown || is_past_saturation)));
    // Throughput no higher than in calm times shows the capacity, but not how it divides into slots
    // and hold time.
    let is_above_calm = (record.carried).is_none_or(|calm| slots > NOTABLE_CHANGE * calm.per_pod);
    is_measured |= is_full && counts_pods && !has_room && (threads.is_some() || is_above_calm);

    overload.hold = Some(hold);
    if tick.may_learn() || record.slots.is_none() {
        let is_assumed = record.usual.is_none() && threads.is_none();
        record.slots = Some(Slots {
            per_pod: slots,
            measured: is_measured && !overload.is_elastic && tick.may_learn(),
            assumed_hold: is_assumed.then_some(hold),
            at: tick.now.floor(),
        });
    }
    Some(Feedback {
        traffic,
        point,
        is_full,
        has_room,
    })
}

/// Holds `point` against the last one that had another load in flight.
fn compare(overload: &mut Overload, point: OperatingPoint, traffic: &Traffic) -> Option<Response> {
    let last = (overload.last_point).filter(|last| last.pods == point.pods);
    let Some(last) = last else {
        overload.last_point = Some(point);
        return None;
    };
    let chance = margin(last.requests.min(point.requests));
    let is_change = differs(point.in_flight(), last.in_flight(), chance.max(TOLERANCE));
    if !is_change || traffic.from < last.at {
        if last.limit == point.limit && point.requests >= last.requests && !is_change {
            overload.last_point = Some(point);
        }
        return None;
    }
    overload.last_point = Some(point);
    let (low, high) = match last.in_flight() < point.in_flight() {
        true => (last, point),
        false => (point, last),
    };
    // 1 if only latency moved, 0 if only throughput. Beyond those the service itself has changed.
    let share = (high.latency / low.latency).ln() / (high.in_flight() / low.in_flight()).ln();
    let slack = 1.0 / 3.0;
    // Under one limit that is full, the load in flight can change only by a fault of counting.
    let is_held =
        last.limit == point.limit && last.limit.is_some() && low.is_pressed && high.is_pressed;
    if share.abs() < slack && !is_held {
        Some(Response::Throughput {
            hold: low.latency.min(high.latency),
            most: high.throughput,
        })
    } else if (share - 1.0).abs() < slack && high.is_pressed && low.is_pressed {
        Some(Response::Latency {
            least_in_flight: low.in_flight(),
        })
    } else {
        None
    }
}
