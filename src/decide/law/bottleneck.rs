//! The check that added pods helped. It is made only on throughput that the limit did not hold
//! down, and in doubt the pods stay.

use super::Record;
use super::estimator::Feedback;
use super::parameters::{NOTABLE_CHANGE, RETRY_AFTER, TOLERANCE, USEFUL_GAIN, WARM_UP};
use super::record::{DependencyBound, Overload, Throughput};
use super::tick::Tick;
use super::traffic::Traffic;
use crate::policy::UnixTime;

pub fn check(tick: &Tick, record: &mut Record, feedback: Option<Feedback>) {
    let expected = expected_throughput(tick, record);
    let (Some(overload), Some(episode)) = (&mut record.overload, record.episodes.last()) else {
        return;
    };
    if (overload.bottleneck).is_some_and(|bound| tick.now - bound.since > RETRY_AFTER) {
        start_afresh(overload);
    }
    note_least_throughput(tick, overload, episode.start, expected);
    let Some(feedback) = feedback.filter(|_| tick.may_give_back()) else {
        return;
    };
    let Some(latest) = throughput(&feedback.traffic) else {
        return;
    };
    if !feedback.is_full {
        // Even held down, it may show that the pods brought enough.
        overload.is_in_doubt &= (overload.before_step).is_some_and(|it| !has_helped(it, latest));
        return;
    }
    let chance = feedback.traffic.margin().max(TOLERANCE);
    if let Some(bound) = overload.bottleneck {
        let has_widened = latest.served > bound.served * NOTABLE_CHANGE;
        // The pods that were given back are missed, so they did help.
        let is_missed = latest.served * chance * TOLERANCE < bound.served;
        if has_widened || (is_missed && latest.pods < bound.tried_replicas) {
            start_afresh(overload);
            overload.before_step = Some(latest);
        }
        return;
    }
    let Some(before) = overload.before_step.filter(|it| it.pods < latest.pods) else {
        (overload.before_step, overload.is_in_doubt) = (Some(latest), false);
        return;
    };
    // A small step cannot be told from chance, so the next is compared with the same fleet.
    if growth(before, latest) * USEFUL_GAIN < chance - 1.0 {
        return;
    }
    if has_helped(before, latest) {
        (overload.before_step, overload.is_in_doubt) = (Some(latest), false);
        return;
    }
    let was_in_doubt = std::mem::replace(&mut overload.is_in_doubt, true);
    // Cold pods may yet do their share, unless the queue is in none of the pods.
    let pools = &tick.evidence.pools;
    let have_room = pools.free_at.is_some() && pools.exhausted.is_empty();
    let arrived_at = overload.step.and_then(|step| step.arrived_at);
    let are_warm = arrived_at.map_or(!tick.has_cold_pods(), |at| tick.now - at >= WARM_UP);
    if was_in_doubt && (are_warm || have_room) && tick.pods_on_their_way() == 0 {
        let useful = (f64::from(before.pods) * latest.served / before.served).ceil() as u32;
        overload.is_in_doubt = false;
        overload.bottleneck = Some(DependencyBound {
            since: tick.now.floor(),
            served: latest.served,
            tried_replicas: latest.pods,
            replicas: useful.clamp(before.pods, latest.pods),
        });
    }
}

/// A backlog can hide the capacity of the first pods until more arrive. What they served since the
/// episode began then stands in. Earlier traffic had another mix of routes, unless it served less.
fn note_least_throughput(tick: &Tick, overload: &mut Overload, start: UnixTime, expected: f64) {
    let evidence = tick.evidence;
    let traffic = evidence.traffic.filter(|it| {
        let has_risen = (it.served.zip(evidence.usual_rate))
            .is_some_and(|(served, usual)| served > usual * it.margin());
        evidence.is_fresh && (it.from >= start || has_risen) && it.from >= tick.changes.ready_at
    });
    let is_first_fleet = overload.step.is_none_or(|step| step.arrived_at.is_none())
        && overload.last_point.is_none()
        && overload.bottleneck.is_none();
    let latest = traffic.as_ref().and_then(throughput);
    if let Some(latest) = latest.map(|it| Throughput {
        served: it.served.max(expected),
        ..it
    }) && is_first_fleet
        && (overload.before_step)
            .is_none_or(|it| it.pods == latest.pods && it.served < latest.served)
    {
        overload.before_step = Some(latest);
    }
}

/// What the threads of a pool that traffic alone has filled would serve, had they no backlog of
/// callers who have left.
fn expected_throughput(tick: &Tick, record: &Record) -> f64 {
    let evidence = tick.evidence;
    let has_surged = (tick.demand().zip(evidence.usual_rate))
        .is_some_and(|(demand, usual)| demand > NOTABLE_CHANGE * NOTABLE_CHANGE * usual);
    let overload = record
        .overload
        .filter(|it| has_surged && !it.is_elastic && it.hold.is_none());
    let threads = overload
        .and_then(|it| it.threads)
        .zip(record.usual.as_ref());
    threads.map_or(0.0, |(threads, usual)| {
        threads * f64::from(tick.input.fleet.ready()) / usual.seconds
    })
}

/// In requests of the usual mix, so that a change of mix is not taken for one of capacity.
fn throughput(traffic: &Traffic) -> Option<Throughput> {
    let served = traffic.served.filter(|served| *served > 0.0)?;
    (traffic.ready_pods > 0).then_some(Throughput {
        pods: traffic.ready_pods,
        served: served * traffic.weight,
    })
}

fn growth(fewer: Throughput, more: Throughput) -> f64 {
    f64::from(more.pods) / f64::from(fewer.pods) - 1.0
}

fn has_helped(fewer: Throughput, more: Throughput) -> bool {
    more.served / fewer.served - 1.0 >= USEFUL_GAIN * growth(fewer, more)
}

fn start_afresh(overload: &mut Overload) {
    (overload.bottleneck, overload.before_step) = (None, None);
    overload.is_in_doubt = false;
}
