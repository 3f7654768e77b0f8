//! The check that more threads helped. If they only made requests slower, a dependency is full.

use serde::{Deserialize, Serialize};

use super::DependencyBound;
use super::detect::{Diagnosis, has_lasted};
use super::measure::{Facts, Scope, Traffic, WARM_UP};
use super::statistics::NOTABLE_CHANGE;
use crate::policy::{PodState, Seconds, UnixTime};

/// Added threads must bring this share of the throughput that they are expected to bring. If they
/// bring less, the bottleneck is not the threads.
const USEFUL_GAIN: f64 = 0.4;
/// More pods are tried again after this long.
const RETRY_AFTER: Seconds = 600.0;

/// The figures of the service with full pools, which are compared with the figures after a scale-out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Baseline {
    pub pods: u32,
    pub served: f64,
    pub service_time: Seconds,
    /// The threads of one pod, as the runtime reported them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threads: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Dependency {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Baseline>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound: Option<DependencyBound>,
    /// Since when the throughput has been notably lower than in `bound`, without a break.
    #[serde(skip)]
    fallen_since: Option<UnixTime>,
}

/// A dependency that can serve no more, as the limit needs to know it.
#[derive(Clone, Copy, Debug)]
pub struct FullDependency {
    /// The requests a second that it lets this service complete.
    pub served: f64,
    /// The service time without the wait in the dependency.
    pub service_time: Seconds,
    /// The dependency's own policy has measured its queue.
    pub has_policy: bool,
}

impl Dependency {
    pub fn full(&self) -> Option<FullDependency> {
        Some(FullDependency {
            served: self.bound?.served,
            service_time: self.baseline?.service_time,
            has_policy: false,
        })
    }

    /// Gives the finding that a dependency is full, if there is one. `scope` is the traffic that
    /// causes the overload.
    pub fn check(
        &mut self,
        facts: &Facts,
        diagnosis: &Diagnosis,
        scope: Scope,
    ) -> Option<DependencyBound> {
        let has_expired = self
            .bound
            .is_some_and(|bound| facts.now - bound.since > RETRY_AFTER);
        if diagnosis.overloaded_since.is_none() || has_expired {
            *self = Self::default();
        } else if facts.has_new_traffic && !facts.input.readings.partial {
            self.compare(facts, diagnosis, scope);
        }
        self.bound
    }

    /// Whether pods have been added that are not yet known to raise the throughput.
    pub fn has_unproven_pods(&self, facts: &Facts) -> bool {
        (self.baseline)
            .is_some_and(|before| facts.ready() > NOTABLE_CHANGE * f64::from(before.pods))
    }

    /// Compares the settled traffic with the baseline, and updates the baseline or the finding.
    fn compare(&mut self, facts: &Facts, diagnosis: &Diagnosis, scope: Scope) -> Option<()> {
        let latency = facts.traffic.recent(scope, 0.0)?.latency()?;
        let pods = facts.input.fleet.pods.iter();
        let ready = pods
            .filter(|pod| pod.state == PodState::Ready)
            .map(|pod| pod.since);
        let changes = ready
            .chain(diagnosis.overloaded_since)
            .chain(self.bound.map(|bound| bound.since));
        let settled_at = changes.reduce(UnixTime::max)? + latency;
        let traffic = facts.traffic.settled(scope, settled_at, 2.0 * latency)?;
        let waits = facts.waits_during(&traffic)?;
        let now = Baseline {
            pods: facts.input.fleet.ready(),
            threads: facts.estimates.reported_threads,
            served: traffic.served().filter(|served| *served > 0.0)?,
            service_time: (traffic.latency()? - facts.shared_wait(&traffic, waits.mean)).max(0.0),
        };
        let are_all_full = facts.pods.iter().all(|pod| pod.wait > facts.targets.noise)
            && waits.is_full(facts.targets.wait)
            && !traffic.has_failures()
            && !meets_demand(facts, &traffic);
        if let Some((bound, before)) = self.bound.as_mut().zip(self.baseline) {
            let has_widened = now.served > bound.served * NOTABLE_CHANGE * traffic.margin();
            // The finding was wrong if throughput fell when the limit and the replicas were cut. The fall
            // must last, because a node that starts or stops pods slows its other pods for a while.
            let has_fallen = diagnosis.is_shedding
                && now.served * NOTABLE_CHANGE * traffic.margin() < bound.served
                && now.service_time > NOTABLE_CHANGE * before.service_time;
            let was_mistaken =
                has_lasted(&mut self.fallen_since, has_fallen, facts.now) > Some(WARM_UP);
            // The finding may rest on a moment in which the new pods were still cold.
            bound.replicas =
                (bound.replicas).max(before.pods_for(now.served).min(bound.tried_replicas));
            if has_widened || was_mistaken {
                *self = Self::default();
            }
        } else if let Some(before) = self
            .baseline
            .filter(|before| did_not_help(before, &now, &traffic, waits.error, are_all_full))
        {
            self.bound = Some(DependencyBound {
                since: facts.now.floor(),
                served: now.served.max(before.served),
                tried_replicas: now.pods,
                replicas: before.pods_for(now.served).min(now.pods),
            });
        } else if waits.is_full(facts.targets.wait)
            && !traffic.has_failures()
            && traffic.is_steady()
        {
            let is_superseded = self.baseline.is_none_or(|before| {
                now.growth(&before) <= 1.0 || now.served > NOTABLE_CHANGE * before.served
            });
            // A few probes measure the wait roughly, so the longer of two figures is taken.
            let service_time = facts.service_time(scope)?.max(now.service_time);
            self.baseline = Some(Baseline {
                service_time,
                ..now
            })
            .filter(|_| is_superseded)
            .or(self.baseline);
        }
        Some(())
    }
}

impl Baseline {
    /// The pods that it takes to serve this many requests a second, and at least the baseline's own.
    fn pods_for(&self, served: f64) -> u32 {
        (f64::from(self.pods) * (served / self.served).max(1.0)).ceil() as u32
    }

    /// The factor by which the threads of all pods have grown since `before`.
    fn growth(&self, before: &Self) -> f64 {
        let pools = self.threads.zip(before.threads);
        f64::from(self.pods) / f64::from(before.pods)
            * pools.map_or(1.0, |(now, before)| now / before)
    }
}

/// Whether a limit is in force and rejects little. A burst can fill all pools for a few seconds even
/// then, but the pods cannot serve much more, because callers send no more.
fn meets_demand(facts: &Facts, traffic: &Traffic) -> bool {
    let rates = traffic.rejected().zip(traffic.admitted());
    facts.input.limit_in_force().is_some()
        && rates.is_some_and(|(rejected, admitted)| rejected < (NOTABLE_CHANGE - 1.0) * admitted)
}

/// Whether more threads are busy while hardly any more requests are served. Unless the pools are all
/// full, the busy threads follow from the service time, which may be wrong by `error`.
fn did_not_help(
    before: &Baseline,
    now: &Baseline,
    traffic: &Traffic,
    error: Seconds,
    are_all_full: bool,
) -> bool {
    let (gain, growth) = (now.served / before.served, now.growth(before));
    let slowdown = match are_all_full {
        true => f64::from(now.pods) / f64::from(before.pods) / gain,
        false => 0.0,
    };
    let slowdown = slowdown.max((now.service_time - error) / before.service_time);
    let busy = (gain * slowdown).min(growth);
    busy > NOTABLE_CHANGE
        && slowdown > NOTABLE_CHANGE.max(traffic.margin())
        && gain - 1.0 < USEFUL_GAIN * (busy - 1.0)
}
