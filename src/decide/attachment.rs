//! Finds out whether attaching a limit has broken a route, and takes it back if so.
//!
//! A proxy may report a reference that it cannot resolve only in its log, so the traffic has to
//! show the fault. The signs are ambiguous: a proxy also drops a route that has no ready pod,
//! callers may have stopped, and other hosts cause 404s too.

use super::{Fleet, Observation, ServiceState};
use crate::policy::{
    LimitUndo, PodState, Reading, Readings, Seconds, Signal, UnixTime,
    limit_undo::{AttachmentCheck, Role, Symptom, Withdrawal},
};

/// Without a rise in 404s, a route counts as broken once it has had no traffic for this long.
const LONG_SILENCE: Seconds = 30.0;
/// The 404s a second have risen if they exceed their earlier rate times this factor, plus the
/// margin.
const NOT_FOUND_FACTOR: f64 = 1.5;
const NOT_FOUND_MARGIN: f64 = 0.2;

/// How long a limit that broke the route stays off. The short delay applies while another kind of
/// attachment is left to try.
const SHORT_RETRY_DELAY: Seconds = 3.0;
const LONG_RETRY_DELAY: Seconds = 600.0;

pub fn judge(
    undo: &mut LimitUndo,
    seen: &Observation,
    service: &ServiceState,
    readings: &Readings,
) {
    let Some(ingress) = service.inspected_ingress() else {
        return;
    };
    if let Some(cause) = ingress.refusal.clone() {
        withdraw(undo, seen).cause = cause;
        return;
    }
    let attached = undo.in_place_since(|role| role == Role::Attached);
    let (Some(check), Some(attached), Some(lag)) =
        (&mut undo.check, attached, ingress.attachment_lag)
    else {
        return;
    };
    let attached = attached.max((&check.since).into());
    if was_routed(readings, attached + lag.longest) {
        undo.check = None;
    } else if let Some(symptom) = symptom(check, &service.fleet, readings, attached, lag.usual) {
        let (attachment, is_last) = (check.attachment, check.is_last);
        let withdrawal = withdraw(undo, seen);
        withdrawal.breakage = Some((symptom, attachment));
        if symptom == Symptom::Silence {
            return;
        }
        // The next kind of attachment is tried soon. Once all have failed, all may be tried again.
        if is_last || withdrawal.failed.contains(&attachment) {
            withdrawal.failed.clear();
        } else {
            withdrawal.failed.push(attachment);
            withdrawal.retry_at = (seen.now + SHORT_RETRY_DELAY).into();
        }
    } else {
        // Record the 404s of other hosts. Those of a time when the route was silent may be the
        // route's own.
        let others = readings.since(Signal::Unrouted, UnixTime::EPOCH);
        let others = others.filter(|sample| !is_silent(readings) && sample.at <= attached);
        check.unrouted_before = check.unrouted_before.or(others.map(|sample| sample.value));
        check.has_passed |= was_routed(readings, attached + lag.usual);
    }
}

fn withdraw<'a>(undo: &'a mut LimitUndo, seen: &Observation) -> &'a mut Withdrawal {
    undo.check = None;
    let failed = undo.withdrawal.take().map(|last| last.failed);
    undo.withdrawal.insert(Withdrawal {
        cause: String::new(),
        breakage: None,
        at: seen.now.into(),
        retry_at: (seen.now + LONG_RETRY_DELAY).into(),
        generation: seen.policy.generation,
        failed: failed.unwrap_or_default(),
    })
}

fn symptom(
    check: &AttachmentCheck,
    fleet: &Fleet,
    readings: &Readings,
    attached: UnixTime,
    lag: Seconds,
) -> Option<Symptom> {
    let pods = fleet.pods.iter();
    let ready = pods.filter(|pod| pod.state == PodState::Ready);
    let ready = ready.map(|pod| pod.since).reduce(UnixTime::min)?;
    // The series of a route that has just come back need a scrape to show.
    let reachable = attached.max(ready + readings.interval) + lag;
    if readings.partial || !is_silent(readings) {
        return None;
    }
    let unrouted = readings.since(Signal::Unrouted, reachable);
    let threshold = NOT_FOUND_FACTOR * check.unrouted_before.unwrap_or_default() + NOT_FOUND_MARGIN;
    if let Some(sample) = unrouted.filter(|sample| sample.value >= threshold) {
        let per_second = sample.value;
        return Some(Symptom::NotFound { per_second });
    }
    let (latest, symptom) = match readings.since(Signal::Admitted, reachable) {
        Some(_) if check.has_passed => return None,
        Some(still) => (still, Symptom::Silence),
        None if readings.signals.get(&Signal::Admitted) != Some(&Reading::Empty) => {
            return None;
        }
        None => (unrouted?, Symptom::Dropped),
    };
    (latest.at >= reachable + LONG_SILENCE).then_some(symptom)
}

/// Whether a request that began after `moment` has passed through the route. Older requests may
/// still be ending, but their latency exceeds the time since `moment`.
fn was_routed(readings: &Readings, moment: UnixTime) -> bool {
    let latency = readings.since(Signal::Latency, moment);
    readings
        .since(Signal::Rejected, moment)
        .is_some_and(|rejected| rejected.value > 0.0)
        || latency.is_some_and(|mean| mean.value > 0.0 && mean.value < mean.from - moment)
}

/// Whether every signal of the route shows no traffic. A failed query does not show that.
fn is_silent(readings: &Readings) -> bool {
    let signals = [Signal::Offered, Signal::Admitted, Signal::Latency];
    let mut readings = signals.iter().filter_map(|s| readings.signals.get(s));
    readings.all(|reading| match reading {
        Reading::Empty => true,
        Reading::Whole(sample) => sample.value == 0.0 || sample.value.is_nan(),
        Reading::PerPod(_) | Reading::Failed => false,
    })
}
