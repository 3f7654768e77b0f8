//! The answers that a proxy gave itself, and which policy they can be put down to.
//!
//! Without metrics for each router, Traefik counts a rejection, and a request that found no ready
//! pod, only at its entry point. Such a count is a policy's if no other policy could have caused it.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::metrics::direct::page::Series;
use crate::metrics::ingress_preset::OwnAnswers;
use crate::policy::{PolicyKey, Seconds};

/// The time over which the usual rate is averaged.
const AVERAGING_WINDOW: Seconds = 30.0;

/// The answers a second that the proxies gave themselves, by status.
#[derive(Clone, Copy, Debug, Default)]
pub struct AnswerRates {
    pub not_found: f64,
    pub too_many: f64,
    pub unavailable: f64,
}

impl AnswerRates {
    pub fn add(&mut self, own: &OwnAnswers, series: &Series, rate: f64) {
        let sign = match series.name {
            name if name == own.all => 1.0,
            name if name == own.forwarded => -1.0,
            _ => return,
        };
        match series.label(&own.status) {
            "404" => self.not_found += sign * rate,
            // Traefik counts a rejected gRPC call under the gRPC status Unknown.
            "2" if series.label("protocol").starts_with("grpc") => self.too_many += sign * rate,
            "429" => self.too_many += sign * rate,
            "503" => self.unavailable += sign * rate,
            _ => {}
        }
    }
}

/// The rate of one status, and the policies that could be causing it.
#[derive(Default)]
pub struct Attribution {
    possible_causes: BTreeSet<Arc<PolicyKey>>,
    /// The rate while no policy could be the cause. Other people's limits and routes cause it.
    usual: f64,
    excess: f64,
}

impl Attribution {
    pub fn note(&mut self, rate: f64, span: Seconds) {
        let rate = rate.max(0.0);
        let noise = 2.0 * (self.usual / span).sqrt();
        self.excess = Some(rate - self.usual)
            .filter(|excess| *excess > noise)
            .unwrap_or(0.0);
        if self.possible_causes.is_empty() {
            self.usual += (rate - self.usual) * (span / AVERAGING_WINDOW).min(1.0);
        }
    }

    /// Records whether the policy could be a cause, and returns its part of the rate if that is
    /// known.
    pub fn part_of(&mut self, policy: &Arc<PolicyKey>, may_be_cause: bool) -> Option<f64> {
        match may_be_cause {
            true => self.possible_causes.insert(policy.clone()),
            false => self.possible_causes.remove(policy),
        };
        let is_alone = may_be_cause && self.possible_causes.len() == 1;
        (self.excess == 0.0 || is_alone).then_some(self.excess)
    }
}
