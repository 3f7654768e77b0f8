//! The name and meaning of each metric that a policy has.

use prometheus_client::metrics::MetricType;

use super::{
    policy_series::{ACTIONS, PolicySeries},
    vitals,
};

/// For each sample, the value of the family's own label (empty if it has none) and the number.
type Samples = Vec<(String, f64)>;

pub struct MetricFamily {
    pub name: &'static str,
    pub help: &'static str,
    pub kind: MetricType,
    pub label: Option<&'static str>,
    pub samples: fn(&PolicySeries) -> Samples,
}

pub const FAMILIES: &[MetricFamily] = &[
    MetricFamily {
        name: "unstarve_policy_verdict",
        help: "1 for the current verdict",
        kind: MetricType::Gauge,
        label: Some("verdict"),
        samples: |series| labelled(series.verdict.map(|verdict| (verdict, 1))),
    },
    MetricFamily {
        name: "unstarve_policy_mode",
        help: "1 for the mode in effect",
        kind: MetricType::Gauge,
        label: Some("mode"),
        samples: |series| labelled(series.mode.map(|mode| (format!("{mode:?}"), 1))),
    },
    MetricFamily {
        name: "unstarve_policy_verdict_duration_seconds",
        help: "For how long this process has seen the current verdict",
        kind: MetricType::Gauge,
        label: Some("verdict"),
        samples: |series| {
            labelled(
                series
                    .verdict
                    .map(|verdict| (verdict, series.verdict_duration)),
            )
        },
    },
    MetricFamily {
        name: "unstarve_policy_episode_open",
        help: "1 while an episode is open",
        kind: MetricType::Gauge,
        label: None,
        samples: |series| unlabelled(series.vitals.map(|_| series.is_episode_open)),
    },
    MetricFamily {
        name: "unstarve_policy_rejected_ratio",
        help: "The share of requests rejected in about the last 10 seconds",
        kind: MetricType::Gauge,
        label: None,
        samples: |series| unlabelled(series.traffic.and_then(|traffic| traffic.rejected_share())),
    },
    MetricFamily {
        name: "unstarve_policy_stuck_pods",
        help: "The target's pods that are stuck",
        kind: MetricType::Gauge,
        label: None,
        samples: |series| unlabelled(series.vitals.map(|_| series.stuck_pods)),
    },
    MetricFamily {
        name: "unstarve_policy_replicas",
        help: "The replicas that the target is set to",
        kind: MetricType::Gauge,
        label: None,
        samples: |series| unlabelled(series.replicas),
    },
    MetricFamily {
        name: "unstarve_policy_ready",
        help: "Whether the policy can do its job, with the Ready condition's reason",
        kind: MetricType::Gauge,
        label: Some("reason"),
        samples: |series| labelled(series.ready.clone()),
    },
    MetricFamily {
        name: "unstarve_policy_signal",
        help: "What was measured, in seconds, requests a second, counts or shares of 1",
        kind: MetricType::Gauge,
        label: Some("signal"),
        samples: |series| labelled(series.vitals.iter().flat_map(vitals::named)),
    },
    MetricFamily {
        name: "unstarve_policy_capacity_per_pod",
        help: "Requests a second that one pod has been seen to serve",
        kind: MetricType::Gauge,
        label: None,
        samples: |series| unlabelled(series.capacity),
    },
    MetricFamily {
        name: "unstarve_policy_desired_replicas",
        help: "The replicas that the target should have",
        kind: MetricType::Gauge,
        label: None,
        samples: |series| unlabelled(series.desired_replicas),
    },
    MetricFamily {
        name: "unstarve_policy_ready_replicas",
        help: "The target's pods that are ready",
        kind: MetricType::Gauge,
        label: None,
        samples: |series| unlabelled(series.vitals.map(|vitals| vitals.ready_pods)),
    },
    MetricFamily {
        name: "unstarve_policy_max_replicas",
        help: "The policy's scaling.maxReplicas",
        kind: MetricType::Gauge,
        label: None,
        samples: |series| unlabelled(series.max_replicas),
    },
    MetricFamily {
        name: "unstarve_policy_scaling_limited",
        help: "1 while the target has fewer replicas than it needs",
        kind: MetricType::Gauge,
        label: None,
        samples: |series| unlabelled(Some(series.scaling_limited)),
    },
    MetricFamily {
        name: "unstarve_policy_limit",
        help: "The limit in force for the whole service, in requests in flight or a second",
        kind: MetricType::Gauge,
        label: Some("kind"),
        samples: |series| {
            labelled(
                series
                    .limit
                    .map(|(kind, total)| (format!("{kind:?}"), total)),
            )
        },
    },
    MetricFamily {
        name: "unstarve_policy_actions",
        help: "Changes made to replicas, to an autoscaler's minimum and at the ingress, and evictions",
        kind: MetricType::Counter,
        label: Some("action"),
        samples: |series| labelled(ACTIONS.into_iter().zip(series.actions)),
    },
    MetricFamily {
        name: "unstarve_policy_episodes",
        help: "Episodes that have opened",
        kind: MetricType::Counter,
        label: None,
        samples: |series| unlabelled(Some(series.counters.episodes)),
    },
    MetricFamily {
        name: "unstarve_policy_rejected_requests",
        help: "Requests that the policy's limit was seen to reject",
        kind: MetricType::Counter,
        label: None,
        samples: |series| unlabelled(Some(series.counters.rejected_requests)),
    },
    MetricFamily {
        name: "unstarve_policy_uncounted_limit_seconds",
        help: "Time under a limit whose rejections could not be counted",
        kind: MetricType::Counter,
        label: None,
        samples: |series| unlabelled(Some(series.counters.uncounted_seconds)),
    },
    MetricFamily {
        name: "unstarve_policy_added_replica_seconds",
        help: "Added replicas, times the seconds for which they were held",
        kind: MetricType::Counter,
        label: None,
        samples: |series| unlabelled(Some(series.counters.added_replica_seconds)),
    },
    MetricFamily {
        name: "unstarve_policy_errors",
        help: "Passes that met a problem, by its reason",
        kind: MetricType::Counter,
        label: Some("reason"),
        samples: |series| labelled(series.errors.clone()),
    },
];

fn unlabelled(value: Option<impl Into<f64>>) -> Samples {
    labelled(value.map(|value| ("", value)))
}

fn labelled(samples: impl IntoIterator<Item = (impl ToString, impl Into<f64>)>) -> Samples {
    let samples = samples.into_iter();
    samples
        .map(|(label, value)| (label.to_string(), value.into()))
        .collect()
}
