//! The incidents that the tests, the benchmark and the demo play on the sample service.

use std::ops::Range;

use super::Orders;

pub const MIN_REPLICAS: u32 = 2;
/// A path of the sample service that needs a thread only for an instant.
pub const CHEAP_PATH: &str = "/cheap";

/// A second path that blocks as the main one does.
pub const CHECKOUT_PATH: &str = "/checkout";

/// Times are in seconds from the start of the load, and rates in requests a second.
#[derive(Clone)]
pub struct Scenario {
    pub name: &'static str,
    pub summary: &'static str,
    pub service: Orders,
    pub backend: Option<Backend>,
    pub calm_rate: f64,
    pub peak_rate: f64,
    /// A steady rate to a second path, beside the others.
    pub beside: Option<(&'static str, f64)>,
    /// At the onset, one pod's calls stop returning.
    pub hangs: bool,
    /// The policy's `ingress.routes`, as YAML.
    pub routes: &'static str,
    /// Whether the proxy has router metrics, whatever the set-up.
    pub needs_router_metrics: bool,
    /// How many more times a caller tries after a failure.
    pub retries: u32,
    /// Whether the rate climbs over the whole incident, or steps at its start.
    pub gradual: bool,
    /// The incident is made of bursts: seconds at the peak rate, and then seconds at the calm one.
    pub bursts: Option<(u32, u32)>,
    /// Whether the rate wanders between the two throughout, with no incident.
    pub is_noisy: bool,
    pub incident: Range<u32>,
    /// The length of a round: calm, incident, calm.
    pub length: u32,
    pub rounds: u32,
    pub max_replicas: u32,
    pub slow_scrapes: bool,
    /// The requests a second that a pod serves in calm times. Only the tuned HPA is given this
    /// figure.
    pub pod_capacity: f64,
    /// CPU seconds that the service's own work takes for a request.
    pub request_cpu: f64,
}

/// A dependency that each request calls.
#[derive(Clone, Copy)]
pub struct Backend {
    pub calm_delay: f64,
    pub incident_delay: f64,
    pub connections: Option<usize>,
}

impl Scenario {
    pub fn named(name: &str) -> Option<Self> {
        Self::all().into_iter().find(|found| found.name == name)
    }

    pub fn all() -> Vec<Self> {
        let service = || Orders::new().replicas(MIN_REPLICAS).ready_after(20);
        let spike = |name, summary| Self {
            name,
            summary,
            service: service(),
            backend: None,
            calm_rate: 24.0,
            peak_rate: 120.0,
            beside: None,
            hangs: false,
            routes: "[]",
            needs_router_metrics: false,
            retries: 0,
            gradual: false,
            bursts: None,
            is_noisy: false,
            incident: 60..210,
            length: 300,
            rounds: 1,
            max_replicas: 12,
            slow_scrapes: false,
            pod_capacity: 20.0,
            request_cpu: 0.0,
        };
        let backend = |incident_delay, connections| {
            Some(Backend {
                calm_delay: 0.4,
                incident_delay,
                connections,
            })
        };
        vec![
            spike("spike", "24 → 120 requests a second"),
            Self {
                max_replicas: 3,
                ..spike("ceiling", "The spike, with at most 3 replicas")
            },
            Self {
                peak_rate: 24.0,
                backend: backend(1.2, None),
                ..spike(
                    "slowdep",
                    "24 a second; a dependency slows from 400 ms to 1.2 s",
                )
            },
            Self {
                peak_rate: 80.0,
                backend: backend(0.4, Some(18)),
                ..spike(
                    "fulldep",
                    "24 → 80 a second; a dependency carries 45 a second in all",
                )
            },
            Self {
                service: service().env("THREADS", 0).env("BLOCK_MS", 1000),
                calm_rate: 4.0,
                peak_rate: 100.0,
                ..spike(
                    "elastic",
                    ".NET's default pool, 1 s calls, 4 → 100 a second",
                )
            },
            Self {
                service: service().env("SPIN_MS", 24).cpu_limit("200m"),
                calm_rate: 6.0,
                peak_rate: 40.0,
                pod_capacity: 8.0,
                request_cpu: 0.024,
                ..spike(
                    "cpu",
                    "Requests burn 24 ms of CPU, limit 200m, 6 → 40 a second",
                )
            },
            Self {
                calm_rate: 12.0,
                peak_rate: 30.0,
                ..spike("healthy", "12 → 30 a second, within capacity")
            },
            Self {
                peak_rate: 64.0,
                gradual: true,
                incident: 60..300,
                ..spike("ramp", "24 → 64 a second, evenly over four minutes")
            },
            Self {
                incident: 60..150,
                length: 240,
                rounds: 2,
                ..spike(
                    "twice",
                    "Two spikes of 90 s, with 150 s of calm between them",
                )
            },
            Self {
                bursts: Some((10, 40)),
                ..spike(
                    "bursts",
                    "Three bursts of 10 s at 120 a second, with 40 s of calm after each",
                )
            },
            Self {
                slow_scrapes: true,
                ..spike("spike30", "The spike, scraped every 30 s")
            },
            Self {
                service: service().env("THREADS", 4).path(CHEAP_PATH),
                calm_rate: 12.0,
                peak_rate: 60.0,
                beside: Some((CHEAP_PATH, 40.0)),
                needs_router_metrics: true,
                max_replicas: 3,
                // This is 10 requests a second to `/`, plus the cheap requests that come with them
                // in calm times.
                pod_capacity: 43.0,
                ..spike(
                    "mixed",
                    "4 threads, 3 replicas at most; 12 → 60 a second, and 40 to /cheap",
                )
            },
            Self {
                service: service().env("THREADS", 4).path_apart(CHECKOUT_PATH),
                calm_rate: 4.0,
                peak_rate: 60.0,
                beside: Some((CHECKOUT_PATH, 12.0)),
                routes: "[{path: /checkout, priority: High}, {path: /, priority: Low}]",
                needs_router_metrics: true,
                max_replicas: 3,
                pod_capacity: 10.0,
                ..spike(
                    "priority",
                    "As mixed, with two slow routes: Low 4 → 60 a second, and High 12",
                )
            },
            Self {
                service: service().env("THREADS", 4).replicas(4),
                peak_rate: 24.0,
                hangs: true,
                pod_capacity: 10.0,
                ..spike(
                    "hung",
                    "4 pods of 4 threads, 24 a second; one pod's calls never return",
                )
            },
            Self {
                service: service()
                    .env("THREADS", 6)
                    .env("HTTP_CLIENT", 1)
                    .path(CHEAP_PATH),
                backend: Some(Backend {
                    calm_delay: 0.25,
                    incident_delay: 1.8,
                    connections: None,
                }),
                calm_rate: 10.0,
                peak_rate: 10.0,
                beside: Some((CHEAP_PATH, 70.0)),
                needs_router_metrics: true,
                incident: 45..230,
                max_replicas: 2,
                pod_capacity: 190.0,
                ..spike(
                    "deadlock",
                    "6 threads, 2 replicas; a dependency slows, and the pools deadlock",
                )
            },
            Self {
                service: service().env("THREADS", 4),
                calm_rate: 12.0,
                peak_rate: 60.0,
                retries: 2,
                max_replicas: 16,
                pod_capacity: 10.0,
                ..spike(
                    "retries",
                    "4 threads, 12 → 60 a second; callers try twice more",
                )
            },
            Self {
                service: service().http_probes(),
                ..spike(
                    "restarts",
                    "The spike, with HTTP readiness and liveness probes",
                )
            },
            Self {
                calm_rate: 2.0,
                peak_rate: 28.0,
                is_noisy: true,
                incident: 0..3600,
                length: 3600,
                ..spike(
                    "calm",
                    "An hour between 2 and 28 a second, with bursts of 1 s at 56",
                )
            },
        ]
    }

    pub fn duration(&self) -> u32 {
        self.length * self.rounds
    }

    /// The policy that guards the service, as a user would write it but for `scaleInAfter`.
    pub fn policy(&self, when: &str, runtime: Option<&str>) -> String {
        let scaling = self.policy_without_limit(runtime);
        format!("{scaling}  rateLimit: {{when: {when}}}\n")
    }

    /// The policy of a service that has the sidecar and exports no metrics.
    pub fn policy_for_sidecar(&self, when: &str) -> String {
        self.policy(when, None).replace("Traefik", "PodProxy")
    }

    /// The policy of a service that has no ingress and exports no metrics.
    pub fn policy_for_probe_alone(&self) -> String {
        let max = self.max_replicas;
        format!(
            "
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata: {{name: orders}}
spec:
  targetRef: {{kind: Deployment, name: orders}}
  queueObjective: 500ms
  eviction: {{}}
  scaling: {{maxReplicas: {max}, scaleInAfter: 60s}}
"
        )
    }

    pub fn policy_without_limit(&self, runtime: Option<&str>) -> String {
        let (max, routes) = (self.max_replicas, self.routes);
        let runtime = runtime.map_or(String::new(), |name| format!("runtime: {name}"));
        format!(
            "
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata: {{name: orders}}
spec:
  targetRef: {{kind: Deployment, name: orders}}
  latencyObjective: 2s
  ingress: {{provider: Traefik, targetRefs: [{{kind: Service, name: orders}}], routes: {routes}}}
  eviction: {{}}
  scaling: {{maxReplicas: {max}, scaleInAfter: 60s}}
  {runtime}
"
        )
    }
}
