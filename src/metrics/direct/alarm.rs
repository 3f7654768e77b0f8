//! Decides when a service's pods are worth reading at once: latency rises, or completions collapse.

use crate::policy::{PolicySpec, Reading, Readings, Sample, Seconds, Signal, UnixTime};

/// How long it goes on after its last cause.
const LASTS: Seconds = 5.0;
/// What is usual is averaged over this long.
const MEMORY: Seconds = 30.0;
/// A rise counts if it is this many times latency's usual movement, and this share of the objective.
const UNUSUAL: f64 = 5.0;
const NOTABLE: f64 = 0.05;
/// Completions have collapsed when this many were expected, and under a third came.
const EXPECTED_COMPLETIONS: f64 = 10.0;

#[derive(Default)]
pub struct Alarm {
    latency: Option<f64>,
    latency_movement: f64,
    rate: Option<f64>,
    /// Requests that should have ended since completions fell.
    expected: f64,
    last_sample: UnixTime,
    until: UnixTime,
}

impl Alarm {
    pub fn is_raised(&self, now: UnixTime) -> bool {
        (0.0..=LASTS).contains(&(self.until - now))
    }

    pub fn heed(&mut self, spec: &PolicySpec, readings: &Readings, now: UnixTime) {
        let seconds = |objective| std::time::Duration::from(objective).as_secs_f64();
        let whole = |signal| readings.since(signal, UnixTime::EPOCH);
        let (latency, admitted) = (whole(Signal::Latency), whole(Signal::Admitted));
        let objective = spec.latency_objective.map(seconds);
        let mut has_cause = (spec.queue_objective.map(seconds))
            .is_some_and(|objective| is_queueing(readings, objective))
            || (latency.zip(objective)).is_some_and(|(it, objective)| it.value > objective);
        if let Some(sample) = admitted.or(latency).filter(|it| it.at != self.last_sample) {
            self.last_sample = sample.at;
            let share = ((sample.at - sample.from).max(readings.interval) / MEMORY).min(1.0);
            if let Some((latency, objective)) = latency.zip(objective) {
                has_cause |= self.has_risen(latency.value, objective, share);
            }
            has_cause |= admitted.is_some_and(|it| self.has_collapsed(it, share));
        }
        if has_cause {
            self.until = now + LASTS;
        }
    }

    fn has_risen(&mut self, latency: Seconds, objective: Seconds, share: f64) -> bool {
        let usual = self.latency.get_or_insert(latency);
        let rise = latency - *usual;
        let has_risen = rise > (UNUSUAL * self.latency_movement).max(NOTABLE * objective);
        *usual += share * rise;
        self.latency_movement += share * (rise.abs() - self.latency_movement);
        has_risen
    }

    fn has_collapsed(&mut self, admitted: Sample, share: f64) -> bool {
        let usual = self.rate.get_or_insert(admitted.value);
        self.expected = match admitted.value < *usual / 3.0 {
            true => self.expected + *usual * (admitted.at - admitted.from),
            false => 0.0,
        };
        *usual += share * (admitted.value - *usual);
        // Traffic that has simply ended is no collapse once little is expected any more.
        self.expected >= EXPECTED_COMPLETIONS && *usual * LASTS >= EXPECTED_COMPLETIONS / 2.0
    }
}

/// Work waits for a notable part of the objective, or a pod has stopped answering.
fn is_queueing(readings: &Readings, objective: Seconds) -> bool {
    let values = |signal| match readings.signals.get(&signal) {
        Some(Reading::Whole(sample)) => vec![sample.value],
        Some(Reading::PerPod(pods)) => pods.values().map(|sample| sample.value).collect(),
        _ => Vec::new(),
    };
    let total = |signal| values(signal).into_iter().sum::<f64>();
    let notable = objective / 4.0;
    values(Signal::QueueWait).iter().any(|wait| *wait > notable)
        || total(Signal::Queue) > notable * total(Signal::Completed)
        || values(Signal::Up).contains(&0.0)
}
