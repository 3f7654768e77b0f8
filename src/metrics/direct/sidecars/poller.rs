//! The task that exchanges orders and reports with the sidecars of one workload.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};
use url::Url;

use super::protocol::{self, Report};
use crate::metrics::direct::client::{FetchError, Owner};
use crate::metrics::direct::context::Context;
use crate::metrics::sidecar_counts::RouteCounts;
use crate::policy::{PolicyKey, PolicySpec, UnixTime, sidecar::Orders};

/// A sidecar needs no thread of the application, so it answers at once or not at all.
const DEADLINE: Duration = Duration::from_secs(1);
/// Orders that no pass has confirmed for this long are no longer sent, so the limit lifts itself.
const ORDERS_LIFETIME: Duration = Duration::from_secs(45);
/// The sidecars of calm services share 200 exchanges a second.
const CALM_SHARE: Duration = Duration::from_millis(5);
/// A longer name is not that of a route in the policy, nor of one that a sidecar finds by itself.
const LONGEST_NAME: usize = 1024;

#[derive(Default)]
pub struct Shared {
    pub state: Mutex<State>,
    /// Starts the next round at once.
    pub wake: Notify,
}

#[derive(Default)]
pub struct State {
    pub spec: Option<PolicySpec>,
    pub sidecars: BTreeMap<String, Sidecar>,
    /// The orders, and when a pass last confirmed them.
    pub orders: Option<(Orders, Instant)>,
    /// The orders that lift this policy's last limit. They are sent once.
    pub last_orders: Option<Orders>,
    pub is_urgent: bool,
    pub is_forgotten: bool,
    pub period: Duration,
}

pub struct Sidecar {
    pub url: Url,
    /// The last report, which outlasts a failed exchange as the sidecar's limit does.
    pub report: Option<(UnixTime, Report)>,
    /// Why the last exchange failed.
    pub failure: Option<FetchError>,
    pub refusing_since: Option<UnixTime>,
    /// The pod is terminating. Its sidecar gets no orders, because another pod may soon have its address.
    pub is_leaving: bool,
    /// The counts from which the next rates are taken.
    baseline: Option<(UnixTime, BTreeMap<String, RouteCounts>)>,
    pub rates: Option<Rates>,
    /// A clone of [`Context::sidecars`].
    _counted: Arc<()>,
}

pub struct Rates {
    pub from: UnixTime,
    pub at: UnixTime,
    pub routes: BTreeMap<String, RouteCounts>,
}

impl Sidecar {
    pub fn new(url: Url, context: &Context) -> Self {
        Self {
            url,
            report: None,
            failure: None,
            refusing_since: None,
            is_leaving: false,
            baseline: None,
            rates: None,
            _counted: context.sidecars.clone(),
        }
    }

    /// Takes rates from a report. A report that only acknowledges new orders may follow the last one too
    /// closely for that, and its requests are then counted with the next report.
    fn take_rates(&mut self, report: &Report, at: UnixTime, shortest_span: Duration) {
        if let Some((from, earlier)) = &self.baseline {
            let span = at - *from;
            if (0.0..shortest_span.as_secs_f64()).contains(&span) {
                return;
            }
            let routes = report.routes.iter().map(|(name, counts)| {
                let earlier = earlier.get(name).copied().unwrap_or_default();
                (name.clone(), counts.rates_since(earlier, span))
            });
            let (from, routes) = (*from, routes.collect());
            self.rates = (span > 0.0).then_some(Rates { from, at, routes });
        }
        self.baseline = Some((at, report.routes.clone()));
    }
}

/// Runs until the policy is forgotten and its limit is lifted.
pub async fn run(shared: Arc<Shared>, context: Arc<Context>, policy: Arc<PolicyKey>) {
    let owner = Owner::Tenant {
        namespace: policy.namespace.as_str().into(),
    };
    let mut last_full_round = Instant::now();
    loop {
        let period = {
            let mut state = shared.state.lock();
            let calm = CALM_SHARE * Arc::strong_count(&context.sidecars) as u32;
            state.period = match state.is_urgent {
                true => context.interval,
                false => calm.clamp(context.interval, context.calm_period),
            };
            state.period
        };
        let _ = timeout_at(last_full_round + period, shared.wake.notified()).await;
        let is_full_round = last_full_round.elapsed() >= context.interval.mul_f64(0.9);
        if is_full_round {
            last_full_round = Instant::now();
        }
        let (body, pods) = {
            let mut state = shared.state.lock();
            if state.is_forgotten && state.last_orders.is_none() {
                return;
            }
            let confirmed = (state.orders.clone()).filter(|(_, at)| at.elapsed() < ORDERS_LIFETIME);
            let orders = state
                .last_orders
                .take()
                .or(confirmed.map(|(orders, _)| orders));
            let Some(spec) = &state.spec else { continue };
            let pods = state.sidecars.iter();
            let pods: Vec<_> = pods
                .map(|(pod, sidecar)| (pod.clone(), sidecar.url.clone(), sidecar.is_leaving))
                .collect();
            (protocol::request(spec, orders.as_ref()), pods)
        };
        let exchanges = pods.iter().map(|(_, url, is_leaving)| {
            exchange(&context, &owner, url, (!is_leaving).then_some(&body))
        });
        let answers = join_all(exchanges).await;
        let shortest_span = match is_full_round {
            true => context.interval / 2,
            false => Duration::MAX,
        };
        let mut state = shared.state.lock();
        for ((pod, ..), (answer, at)) in pods.iter().zip(answers) {
            if let Some(sidecar) = state.sidecars.get_mut(pod) {
                sidecar.failure = answer.as_ref().err().copied();
                if let Ok(report) = answer {
                    sidecar.take_rates(&report, at, shortest_span);
                    sidecar.refusing_since =
                        report.refused.then(|| sidecar.refusing_since.unwrap_or(at));
                    sidecar.report = Some((at, report));
                }
            }
        }
        if !pods.is_empty() && !state.is_forgotten {
            context.updates.announce(&policy);
        }
    }
}

async fn exchange(
    context: &Context,
    owner: &Owner,
    url: &Url,
    body: Option<&str>,
) -> (Result<Report, FetchError>, UnixTime) {
    context.client.turn(owner).await;
    let answer = timeout(DEADLINE, context.client.exchange(url, body)).await;
    let report = answer
        .unwrap_or(Err(FetchError::Unreachable))
        .and_then(|text| {
            let mut report: Report =
                serde_json::from_slice(&text).map_err(|_| FetchError::Broken)?;
            report.routes.retain(|name, _| name.len() <= LONGEST_NAME);
            Ok(report)
        });
    (report, UnixTime::now())
}
