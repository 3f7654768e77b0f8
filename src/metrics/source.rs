//! What every source of metrics does, and what it answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::BoxFuture;

use super::{Subject, traffic::TrafficDetail};
use crate::policy::{
    PolicyKey, Problem, Reading, Readings, Signal, SourceStatus, StarvationPolicy, sidecar::Orders,
};

/// Keeps the signals of many policies up to date, in the background.
pub trait Source: Send + Sync {
    /// Returns the latest readings without waiting. The first call starts the polling that the policy needs.
    fn read(&self, policy: &StarvationPolicy, subject: &Subject) -> Measurements;

    /// While a policy is urgent, its pods are read and probed every second, starting at once.
    fn set_urgent(&self, _policy: &PolicyKey, _is_urgent: bool) {}

    /// Sets the orders of the operator's own sidecars, if the policy has any, and returns whether their limit
    /// has changed. Orders lapse unless they are repeated. `None` lifts the policy's limit.
    fn steer(&self, _policy: &PolicyKey, _orders: Option<Orders>) -> bool {
        false
    }

    /// Stops polling for a policy.
    fn forget(&self, policy: &PolicyKey);

    /// Waits for new readings, and names the policies that have them. It is cancel safe, and is
    /// meant for a single consumer.
    fn updated(&self) -> BoxFuture<'_, Vec<PolicyKey>>;
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measurements {
    pub readings: Readings,
    /// Set if an objective cannot be measured, or if one of the policy's own queries is broken.
    pub problem: Option<Problem>,
    /// Whether the first answer about an objective has yet to arrive, so that nothing can be reported.
    pub pending: bool,
    /// `None` without a `runtime`, and until every family has been looked for.
    pub runtime: Option<RuntimeMetrics>,
    /// The PromQL behind each signal. Only `inspect` spends the time to fill it in.
    pub queries: BTreeMap<Signal, Arc<str>>,
    /// Why a signal is empty or has failed.
    pub gaps: BTreeMap<Signal, Arc<str>>,
    /// Whether the queue probes measure the wait.
    pub is_probed: bool,
    /// Why the queue probes do not measure the wait.
    pub probe_gap: Option<String>,
    /// Where the signals come from.
    pub sources: Vec<SourceStatus>,
    pub detail: TrafficDetail,
    /// What is measured less well than the policy asks, and what would change that.
    pub notes: Vec<String>,
    /// `None` unless the operator's own sidecars are read.
    pub sidecars: Option<SidecarState>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SidecarState {
    /// The orders that the sidecars follow. `None` if none has answered.
    pub orders: Option<Orders>,
    /// Whether some sidecar keeps refusing the operator's orders.
    pub is_refused: bool,
}

impl Measurements {
    /// Records that a signal has no samples, and why.
    pub(super) fn lacks(&mut self, signal: Signal, why: &str) {
        self.readings.signals.insert(signal, Reading::Empty);
        self.gaps.insert(signal, why.into());
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuntimeMetrics {
    /// The name of the metric family. It is remembered while the pods are silent.
    Found(&'static str),
    /// What to turn on in the application.
    Missing(&'static str),
}

/// Whether each pod has a value of its own, as opposed to one value for the whole workload.
pub fn is_per_pod(signal: Signal) -> bool {
    use Signal::{Admitted, Latency, Offered, Proxies, Rejected, Served, Unrouted};
    !matches!(
        signal,
        Latency | Offered | Admitted | Rejected | Served | Proxies | Unrouted
    )
}
