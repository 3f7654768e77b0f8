//! Says when the pods are worth probing each second. Suspicion leads to measuring, never to a remedy.

use crate::decide::law::measure::Facts;
use crate::decide::law::statistics::smoothed;
use crate::policy::{Seconds, UnixTime};

/// Suspicion outlasts its cause by this long.
const LASTS: Seconds = 5.0;
/// The usual movement of the latency is averaged over this long.
const MOVEMENT_SPAN: Seconds = 30.0;
/// A rise of the latency counts if it is this many times the usual movement.
const UNUSUAL_RISE: f64 = 4.0;
/// It is suspicious when no request has ended in the time in which so many usually do.
const MISSING_REQUESTS: f64 = 10.0;

#[derive(Clone, Debug, Default)]
pub struct Suspicion {
    movement: Option<Seconds>,
    missing_requests: f64,
    until: UnixTime,
}

impl Suspicion {
    /// `is_troubled` is true while something is known to be wrong.
    pub fn update(&mut self, facts: &Facts, is_troubled: bool) -> bool {
        let has_wait = facts.pods.iter().any(|pod| pod.wait > facts.targets.noise);
        let has_changed = facts.has_new_traffic && self.has_traffic_changed(facts) == Some(true);
        if is_troubled || has_wait || has_changed {
            self.until = facts.now + LASTS;
        }
        facts.now < self.until
    }

    fn has_traffic_changed(&mut self, facts: &Facts) -> Option<bool> {
        let (newest, whole) = (facts.traffic.newest(None)?, facts.estimates.whole?);
        let Some(latency) = newest.latency() else {
            let was_few = self.missing_requests < MISSING_REQUESTS;
            self.missing_requests += whole.usual_rate? * newest.span;
            return Some(was_few && self.missing_requests >= MISSING_REQUESTS);
        };
        self.missing_requests = 0.0;
        let rise = latency - whole.service_time;
        let notable = (UNUSUAL_RISE * self.movement.unwrap_or(0.0)).min(facts.targets.starved);
        self.movement = Some(smoothed(
            self.movement,
            rise.abs(),
            newest.span / MOVEMENT_SPAN,
        ));
        let has_surged = (newest.admitted().zip(whole.usual_rate))
            .is_some_and(|(rate, usual)| rate > usual * newest.margin().powi(2));
        Some(rise > notable.max(facts.targets.noise) || (has_surged && rise > notable))
    }
}
