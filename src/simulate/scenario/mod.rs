//! The numbers of a simulated incident.

mod schedule;
mod validation;

pub use schedule::{Period, START, Schedule, has_just_passed};

use serde::{Deserialize, Serialize};

use crate::decide::{LimitSettings, ScalingSettings, Settings};
use crate::policy::{LimitBy, LimitWhen, Seconds, UnixTime};

/// The requests of `slow_share` take this many times as long as the others.
pub const SLOW_CALL_FACTOR: f64 = 4.0;
/// The path that a scenario's own `load` and `call` describe. It is the first of its `paths`.
const MAIN_PATH: &str = "/";

/// A service, the load on it, and the cluster around it. Times are in seconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Scenario {
    pub name: String,
    pub about: String,
    pub duration: Seconds,
    pub seed: u64,
    /// Requests a second.
    pub load: Schedule,
    /// The service time: how long a request occupies a thread.
    pub call: Schedule,
    /// The share of requests that take four times as long.
    pub slow_share: f64,
    /// The standard deviation of a call's length, as a share of its mean.
    pub call_spread: f64,
    /// How the main path's requests spend their `call`.
    pub requests: RequestKind,
    /// Further paths. They share the pods' threads with the main path, but not its dependency.
    pub other_paths: Vec<Path>,

    /// Threads in each pod. An elastic pool starts with this many.
    pub threads: u32,
    /// Threads that a pool adds each second while it is starved. 0 is a bounded pool.
    pub thread_growth: f64,
    /// Calls that the dependency takes at once, from all pods together.
    pub dependency_connections: Option<u32>,
    /// The share of its CPU limit that a pod uses with every thread busy.
    pub cpu_when_full: f64,
    /// The share of its CPU limit that a pod can get from its node.
    pub node_cpu: Schedule,
    /// All pods share the CPU that `nodeCpu` leaves the first ones, and the node's use is measured.
    pub shared_node: bool,
    /// For this long after a new pod turns ready, its calls take `coldSlowdown` times as long.
    pub cold_for: Seconds,
    pub cold_slowdown: f64,
    /// In this period the first pod's calls do not return, unless it is restarted.
    pub stuck_pod: Option<Period>,
    /// A pod stops for good once as many of the main path's requests wait as it has threads.
    pub deadlocks: bool,
    /// Whether the default policy has `eviction`.
    pub eviction: bool,

    pub replicas: u32,
    /// The default policy's `maxReplicas`, and the HPA's.
    pub max_replicas: u32,
    /// From asking for a pod to its being ready.
    pub start_up: Seconds,
    /// Without this probe, readiness is probed by TCP.
    pub readiness_probe: Option<HttpProbe>,
    pub liveness_probe: Option<HttpProbe>,
    /// When new revisions are rolled out.
    pub rollouts: Vec<Seconds>,
    /// The most pods that the namespace may have.
    pub pod_quota: Option<u32>,
    pub hpa: Option<Hpa>,

    /// The default policy's `latencyObjective`. A request answered within it is good.
    pub objective: Seconds,
    pub caller_timeout: Seconds,
    /// How many more times every caller tries after a failure.
    pub retries: u32,
    /// The share of failures that callers send again when they have no `retries` left.
    pub retry_share: f64,
    pub retry_after: Seconds,

    pub work_from: WorkSource,
    pub proxies: u32,
    /// Separate limit counters in each proxy that the operator is not told of.
    pub routes: u32,
    /// Each path has a limit counter, as when the limit is on an Ingress and not on its Service.
    pub limit_by_path: bool,
    /// With `limitByPath`, each path also has a limit of its own, as the routes of an IngressRoute
    /// do.
    pub number_by_path: bool,

    /// Whether the operator reads proxies and pods itself, each second. By default it does unless
    /// `scrapeInterval` is given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub direct_reading: Option<bool>,
    /// The scrape interval of Prometheus, for pods that the operator cannot reach. By default 5 s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scrape_interval: Option<Seconds>,
    /// Whether the queue probe gets its answer without a thread of the pool.
    pub probe_bypasses_pool: bool,
    /// The most that the network and a busy node add to a queue probe.
    pub probe_noise: Seconds,
    /// In these periods a pod's metrics page answers 500.
    pub page_failures: Vec<Period>,
    /// In these periods a pod's metrics page takes longer than any scrape waits.
    pub page_stalls: Vec<Period>,
    /// Whether pods export their pool's metrics.
    pub pool_metrics: bool,
    /// Whether the pool's metrics include the share of it in use, as Puma's do and .NET's do not.
    pub busy_metric: bool,
    /// Whether the proxy counts rejections, and tells paths apart.
    pub router_metrics: bool,
    /// The share of scrapes whose samples never arrive.
    pub lost_scrapes: f64,
    /// In these periods every query fails.
    pub metrics_outages: Vec<Period>,
    /// When the operator dies, and leaves its successor only what it has stored.
    pub failovers: Vec<Seconds>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Path {
    pub path: String,
    pub load: Schedule,
    pub call: Schedule,
    #[serde(default)]
    pub requests: RequestKind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum RequestKind {
    /// The request occupies a thread throughout.
    #[default]
    Blocking,
    /// The request needs a thread for an instant and then waits without one, as a long poll or a
    /// download does. Its caller waits for the whole `call`. It is good if it got its thread within
    /// the objective.
    Waiting,
    /// Like `Waiting`, but the proxy's metrics leave the request out, as they do a WebSocket or an
    /// event stream.
    Stream,
}

/// A probe that needs a thread of the pool. The names and defaults are Kubernetes' own.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct HttpProbe {
    pub period_seconds: u32,
    pub timeout_seconds: u32,
    pub failure_threshold: u32,
}

/// A HorizontalPodAutoscaler, between the scenario's `replicas` and `maxReplicas`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Hpa {
    pub metric: HpaMetric,
    /// The metric's target value for each pod.
    pub target: f64,
    #[serde(default = "five_minutes")]
    pub scale_in_after: Seconds,
}

fn five_minutes() -> Seconds {
    300.0
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum HpaMetric {
    /// The share of the CPU limit in use.
    Cpu,
    /// Requests a second at the ingress.
    Requests,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum WorkSource {
    Ingress,
    /// Callers reach the pods through their Service, with no proxy.
    Service,
    /// Callers reach the pods through their Service, and each pod has the operator's own sidecar.
    Sidecar,
    /// A broker hands jobs to the pods at once, and they wait in each pod's pool.
    Push,
    /// Jobs wait at a broker, which reports their number, until a pod has a thread free.
    Pull,
}

impl Default for HttpProbe {
    fn default() -> Self {
        Self {
            period_seconds: 10,
            timeout_seconds: 1,
            failure_threshold: 3,
        }
    }
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            name: "custom".into(),
            about: String::new(),
            duration: 300.0,
            seed: 1,
            load: Schedule(vec![
                (60.0, 24.0),
                (60.0, 120.0),
                (210.0, 120.0),
                (210.0, 24.0),
            ]),
            call: Schedule::constant(0.4),
            slow_share: 0.0,
            call_spread: 0.0,
            requests: RequestKind::Blocking,
            other_paths: Vec::new(),
            threads: 8,
            thread_growth: 0.0,
            dependency_connections: None,
            cpu_when_full: 0.05,
            node_cpu: Schedule::constant(1.0),
            shared_node: false,
            cold_for: 0.0,
            cold_slowdown: 1.0,
            stuck_pod: None,
            deadlocks: false,
            eviction: false,
            replicas: 2,
            max_replicas: 12,
            start_up: 22.0,
            readiness_probe: None,
            liveness_probe: None,
            rollouts: Vec::new(),
            pod_quota: None,
            hpa: None,
            objective: 2.0,
            caller_timeout: 5.0,
            retries: 0,
            retry_share: 0.0,
            retry_after: 1.0,
            work_from: WorkSource::Ingress,
            proxies: 1,
            routes: 1,
            limit_by_path: false,
            number_by_path: false,
            direct_reading: None,
            scrape_interval: None,
            probe_bypasses_pool: false,
            probe_noise: 0.01,
            page_failures: Vec::new(),
            page_stalls: Vec::new(),
            pool_metrics: true,
            busy_metric: false,
            router_metrics: true,
            lost_scrapes: 0.0,
            metrics_outages: Vec::new(),
            failovers: Vec::new(),
        }
    }
}

impl Scenario {
    pub fn built_in() -> Vec<Self> {
        crate::io::yaml::built_in(include_str!("built_in.yaml"))
    }

    /// The main path, and then the others.
    pub fn paths(&self) -> Vec<Path> {
        let main = Path {
            path: MAIN_PATH.into(),
            load: self.load.clone(),
            call: self.call.clone(),
            requests: self.requests,
        };
        [vec![main], self.other_paths.clone()].concat()
    }

    /// The time between two readings of a proxy or a pod.
    pub fn interval(&self) -> Seconds {
        match self.is_read_directly() {
            true => 1.0,
            false => self.scrape_interval.unwrap_or(5.0),
        }
    }

    pub fn is_read_directly(&self) -> bool {
        self.has_sidecar() || (self.direct_reading).unwrap_or(self.scrape_interval.is_none())
    }

    /// Whether the pods get queue probes. A worker that takes jobs from a broker has no port to
    /// probe.
    pub fn is_probed(&self) -> bool {
        self.is_read_directly()
            && matches!(
                self.work_from,
                WorkSource::Ingress | WorkSource::Service | WorkSource::Sidecar
            )
    }

    pub fn has_ingress(&self) -> bool {
        self.work_from == WorkSource::Ingress || self.has_sidecar()
    }

    pub fn has_sidecar(&self) -> bool {
        self.work_from == WorkSource::Sidecar
    }

    /// The limit counters in each proxy that the operator knows of.
    pub fn known_counters(&self) -> u32 {
        1 + u32::from(self.limit_by_path) * self.other_paths.len() as u32
    }

    /// All limit counters of all proxies.
    pub fn counters(&self) -> u32 {
        self.proxies * self.routes * self.known_counters()
    }

    pub fn has_metrics_outage(&self, moment: UnixTime) -> bool {
        (self.metrics_outages.iter()).any(|outage| outage.contains(moment))
    }

    /// The policy that is used when the user gives none. A worker may spend half of its objective
    /// waiting.
    pub fn default_settings(&self) -> Settings {
        Settings {
            latency_objective: self.has_ingress().then_some(self.objective),
            evictions_per_hour: self.eviction.then_some(3),
            queue_objective: (!self.has_ingress()).then_some(self.objective / 2.0),
            scaling: Some(ScalingSettings {
                min_replicas: None,
                max_replicas: self.max_replicas,
                scale_in_after: 60.0,
                utilization: 0.8,
            }),
            limiting: self.has_ingress().then_some(LimitSettings {
                when: LimitWhen::Starving,
                by: LimitBy::Auto,
                min_rate: 1.0,
                max_rate: None,
            }),
            ..Settings::default()
        }
    }
}
