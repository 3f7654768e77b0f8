//! Reads and steers the operator's own sidecars.

mod poller;
mod protocol;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use self::poller::{Shared, Sidecar, State};
use super::{address, context::Context};
use crate::metrics::sidecar_counts::{RouteCounts, SIDECAR_SIGNALS, SidecarTraffic};
use crate::metrics::source::{Measurements, SidecarState};
use crate::metrics::subject::Subject;
use crate::policy::sidecar::{CONTROL_PORT, Orders};
use crate::policy::{PolicyKey, PolicySpec, Seconds, SourceName, SourceStatus, UnixTime};

/// A sidecar's last rates stand for the present until it has missed this many rounds.
const MISSED_ROUNDS: f64 = 3.0;
/// A sidecar lifts a limit that is not renewed for this long.
const LIMIT_LIFETIME: Seconds = 55.0;
/// A sidecar may take this long to learn the address of a new pod of the operator.
const DNS_DELAY: Seconds = 45.0;

/// The sidecars of one policy's workload. Dropping this leaves a limit in force, so that the next leader
/// can carry on with that limit.
pub struct Sidecars {
    shared: Arc<Shared>,
    context: Arc<Context>,
}

impl Sidecars {
    pub fn start(context: &Arc<Context>, policy: Arc<PolicyKey>) -> Self {
        let shared = Arc::<Shared>::default();
        shared.state.lock().period = context.interval;
        tokio::spawn(poller::run(shared.clone(), context.clone(), policy));
        let context = context.clone();
        Self { shared, context }
    }

    pub fn set_urgent(&self, is_urgent: bool) {
        self.shared.state.lock().is_urgent = is_urgent;
        self.shared.wake.notify_one();
    }

    /// Confirms or changes the orders, and returns whether the limit has changed. With `None`, this policy's
    /// limit is lifted, and the sidecars are only read from then on.
    pub fn steer(&self, orders: Option<Orders>) -> bool {
        let mut state = self.shared.state.lock();
        let limited = |orders: Option<Orders>| orders.filter(|orders| orders.limit.is_some());
        let confirmed = orders.clone().map(|orders| (orders, Instant::now()));
        let earlier = std::mem::replace(&mut state.orders, confirmed);
        let earlier = limited(earlier.map(|(orders, _)| orders));
        if orders.is_some() {
            state.last_orders = None;
        } else if let Some(earlier) = &earlier {
            state.last_orders = Some(Orders {
                limit: None,
                queue_ms: earlier.queue_ms,
                spared: Default::default(),
            });
        }
        let has_changed = earlier != limited(orders);
        if has_changed {
            self.shared.wake.notify_one();
        }
        has_changed
    }

    /// Adds the traffic and the sidecars' state, and returns whether the first readings are still awaited.
    pub fn measure(
        &self,
        spec: &PolicySpec,
        subject: &Subject,
        measured: &mut Measurements,
    ) -> bool {
        let mut state = self.shared.state.lock();
        if state.spec.as_ref() != Some(spec) {
            state.spec = Some(spec.clone());
        }
        if self.follow_pods(&mut state, subject) {
            self.shared.wake.notify_one();
        }
        let (period, now) = (state.period.as_secs_f64(), UnixTime::now());
        let is_current = |sidecar: &Sidecar| {
            let is_recent = |at| sidecar.failure.is_none() || now - at <= MISSED_ROUNDS * period;
            (sidecar.rates.as_ref()).is_some_and(|rates| is_recent(rates.at))
        };
        let failure = failure(&state);
        let traffic = sum(state
            .sidecars
            .values()
            .filter(|sidecar| is_current(sidecar)));
        match &traffic {
            Some(traffic) => {
                traffic.add_to(&mut measured.readings, |route| {
                    judged_objective(spec, route)
                });
                measured.readings.interval = period;
                // A pod that takes traffic and is not read leaves a part of that traffic uncounted.
                let mut serving = subject.probe_targets.iter();
                measured.readings.partial |=
                    serving.any(|pod| !state.sidecars.get(&pod.pod).is_some_and(is_current));
            }
            None => {
                let why = failure
                    .as_deref()
                    .unwrap_or("no running pod has the sidecar");
                (SIDECAR_SIGNALS.into_iter()).for_each(|signal| measured.lacks(signal, why));
            }
        }
        let signals = SIDECAR_SIGNALS.into_iter().filter(|_| traffic.is_some());
        let interval = traffic.as_ref().map(|_| period);
        (measured.sources).push(SourceStatus::new(
            SourceName::Proxies,
            signals,
            interval,
            failure,
        ));
        measured.sidecars = Some(summarise(&state, now));
        let may_answer = |sidecar: &Sidecar| sidecar.failure.is_none();
        traffic.is_none() && state.sidecars.values().any(may_answer)
    }

    /// Keeps an entry for each running pod that has the sidecar. Returns whether a pod is new.
    ///
    /// A terminating pod gets traffic until every caller has noticed its deletion. It is therefore
    /// read until it first fails to answer, or else each scale-in would look like a fall in throughput.
    fn follow_pods(&self, state: &mut State, subject: &Subject) -> bool {
        let (mut known, mut has_new) = (std::mem::take(&mut state.sidecars), false);
        for (pod, endpoint) in &subject.endpoints {
            let url = address::of_tenant(endpoint, CONTROL_PORT, "/", None);
            let Some(url) = url.ok().filter(|_| endpoint.sidecar_port_name.is_some()) else {
                continue;
            };
            let sidecar = known.remove(pod).filter(|sidecar| sidecar.url == url);
            has_new |= sidecar.is_none();
            let mut sidecar = sidecar.unwrap_or_else(|| Sidecar::new(url, &self.context));
            sidecar.is_leaving = false;
            state.sidecars.insert(pod.clone(), sidecar);
        }
        for (pod, mut sidecar) in known {
            let is_address_reused = state
                .sidecars
                .values()
                .any(|other| other.url == sidecar.url);
            if subject.pods.contains(&pod) && sidecar.failure.is_none() && !is_address_reused {
                sidecar.is_leaving = true;
                state.sidecars.insert(pod, sidecar);
            }
        }
        has_new
    }
}

impl Drop for Sidecars {
    fn drop(&mut self) {
        self.shared.state.lock().is_forgotten = true;
        self.shared.wake.notify_one();
    }
}

fn sum<'a>(sidecars: impl Iterator<Item = &'a Sidecar> + Clone) -> Option<SidecarTraffic> {
    let all = sidecars.filter_map(|sidecar| sidecar.rates.as_ref());
    let newest = all
        .clone()
        .max_by(|one, other| one.at.total_cmp(&other.at))?;
    let mut routes = BTreeMap::<String, RouteCounts>::new();
    for (name, rates) in all.flat_map(|rates| &rates.routes) {
        let sum = routes.entry(name.clone()).or_default();
        *sum = sum.plus(*rates);
    }
    let (from, at) = (newest.from, newest.at);
    Some(SidecarTraffic { from, at, routes })
}

/// The objective of a route, or of the whole service, if the policy judges it by a percentile.
fn judged_objective(spec: &PolicySpec, route: Option<&str>) -> Option<Seconds> {
    spec.latency_percentile?;
    let mut listed = spec.ingress.iter().flat_map(|ingress| &ingress.routes);
    let own = listed.find(|listed| route.is_some() && listed.path.as_deref() == route);
    let objective = own
        .and_then(|own| own.latency_objective)
        .or(spec.latency_objective)?;
    Some(Duration::from(objective).as_secs_f64())
}

fn failure(state: &State) -> Option<String> {
    let sidecars = state.sidecars.values();
    let errors: Vec<_> = sidecars.filter_map(|sidecar| sidecar.failure).collect();
    Some(format!(
        "The sidecar in {} of {} pods {}. Check that no NetworkPolicy keeps the operator from port {CONTROL_PORT}",
        errors.len(),
        state.sidecars.len(),
        errors.first()?
    ))
}

/// The limit in force is that of the orders once a sidecar has it, and otherwise any that a sidecar has.
fn summarise(state: &State, now: UnixTime) -> SidecarState {
    let sidecars = || (state.sidecars.values()).filter(|sidecar| !sidecar.is_leaving);
    let reports = sidecars().filter_map(|sidecar| sidecar.report.as_ref());
    let held = reports
        .filter(|(at, _)| now - *at <= LIMIT_LIFETIME)
        .map(|(_, report)| Orders {
            limit: Some(report.limit).filter(|limit| *limit > 0),
            queue_ms: report.queue_ms,
            spared: report.spared.clone(),
        });
    let wanted = state.orders.as_ref().map(|(orders, _)| orders);
    let mut refusals = sidecars().filter_map(|sidecar| sidecar.refusing_since);
    SidecarState {
        orders: held.max_by_key(|orders| (Some(orders) == wanted, orders.limit.is_some())),
        is_refused: refusals.any(|since| now - since > DNS_DELAY),
    }
}
