//! A policy's numbers, as the control law needs them.

use crate::policy::{LimitBy, LimitWhen, PolicySpec, RouteSettings, Seconds};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub latency_objective: Option<Seconds>,
    /// The share of requests, 0 to 1, that must meet the latency objective. `None` judges the mean.
    pub latency_share: Option<f64>,
    pub queue_objective: Option<Seconds>,
    /// `None` allows no eviction.
    pub evictions_per_hour: Option<u32>,
    /// How long a pod must start no work to be stuck. `None` leaves that to the law.
    pub evict_after: Option<Seconds>,
    /// Stacks are taken when an episode opens, and an eviction waits for them.
    pub takes_stacks: bool,
    /// Read only by the simulator. In a cluster, the `ingress` module matches the policy's entries
    /// with the real routes.
    pub routes: Vec<RouteSettings>,
    pub scaling: Option<ScalingSettings>,
    pub limiting: Option<LimitSettings>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ScalingSettings {
    pub min_replicas: Option<u32>,
    pub max_replicas: u32,
    pub scale_in_after: Seconds,
    /// Share of measured capacity to aim for, 0 to 1.
    pub utilization: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LimitSettings {
    pub when: LimitWhen,
    pub by: LimitBy,
    pub min_rate: f64,
    pub max_rate: Option<f64>,
}

impl From<&PolicySpec> for Settings {
    fn from(spec: &PolicySpec) -> Self {
        let seconds = |duration| std::time::Duration::as_secs_f64(&Into::into(duration));
        Self {
            latency_objective: spec.latency_objective.map(seconds),
            latency_share: spec.latency_percentile.map(|percent| percent / 100.0),
            evictions_per_hour: spec.eviction.as_ref().map(|eviction| eviction.max_per_hour),
            evict_after: (spec.eviction.as_ref()).and_then(|eviction| eviction.after.map(seconds)),
            takes_stacks: spec.stacks.is_some() && spec.runtime.is_some(),
            queue_objective: spec.queue_objective.map(seconds),
            routes: spec
                .ingress
                .iter()
                .flat_map(|ingress| ingress.routes.clone())
                .collect(),
            scaling: spec.scaling.as_ref().map(|scaling| ScalingSettings {
                min_replicas: scaling.min_replicas,
                max_replicas: scaling.max_replicas,
                scale_in_after: seconds(scaling.scale_in_after),
                utilization: f64::from(scaling.target_utilization) / 100.0,
            }),
            limiting: spec.rate_limit.as_ref().map(|limit| LimitSettings {
                when: limit.when,
                by: limit.by,
                min_rate: limit.min_requests_per_second.into(),
                max_rate: limit.max_requests_per_second.map(f64::from),
            }),
        }
    }
}
