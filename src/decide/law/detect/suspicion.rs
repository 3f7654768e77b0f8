//! Says when the pods are worth probing each second. This leads only to more probes, never to a remedy.

use crate::decide::law::measure::Facts;
use crate::decide::law::statistics::smoothed;
use crate::policy::{Seconds, UnixTime};

/// The pods are probed each second for this long after the last sign of trouble.
const URGENT_FOR: Seconds = 5.0;
/// The usual variation of the latency is averaged over this long.
const VARIATION_SPAN: Seconds = 30.0;
/// A rise of the latency counts if it is this many times the usual variation.
const UNUSUAL_RISE: f64 = 4.0;
/// It is a sign of trouble when no request has ended in the time in which this many usually end.
const MISSING_REQUESTS: f64 = 10.0;

#[derive(Clone, Debug, Default)]
pub struct Suspicion {
    variation: Option<Seconds>,
    missing_requests: f64,
    until: UnixTime,
}

impl Suspicion {
    /// Gives whether the pods should be probed each second. `is_troubled` is true while something is known to be wrong.
    pub fn update(&mut self, facts: &Facts, is_troubled: bool) -> bool {
        let has_wait = facts.pods.iter().any(|pod| pod.wait > facts.targets.noise);
        let has_changed = facts.has_new_traffic && self.has_traffic_changed(facts) == Some(true);
        if is_troubled || has_wait || has_changed {
            self.until = facts.now + URGENT_FOR;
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
        let notable = (UNUSUAL_RISE * self.variation.unwrap_or(0.0)).min(facts.targets.starved);
        self.variation = Some(smoothed(
            self.variation,
            rise.abs(),
            newest.span / VARIATION_SPAN,
        ));
        let has_surged = (newest.admitted().zip(whole.usual_rate))
            .is_some_and(|(rate, usual)| rate > usual * newest.margin().powi(2));
        Some(rise > notable.max(facts.targets.noise) || (has_surged && rise > notable))
    }
}
