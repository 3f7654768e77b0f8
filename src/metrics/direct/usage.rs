//! CPU and memory, from `metrics.k8s.io`.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use parking_lot::Mutex;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::{Instant, sleep, timeout};

use super::task::OwnedTask;
use crate::metrics::source::Measurements;
use crate::metrics::subject::Subject;
use crate::policy::{
    Reading, Sample, Seconds, Signal, SourceName, SourceStatus, UnixTime, quantity,
};

/// The time between two reads. metrics-server's values do not change more often than this.
pub const PERIOD: Duration = Duration::from_secs(15);
/// How often metrics-server asks the kubelets, by default.
pub const SLOWEST_RESOLUTION: Seconds = 60.0;
/// The pause between any two requests. With many namespaces, it makes the period longer.
pub const GAP: Duration = Duration::from_millis(100);
const DEADLINE: Duration = Duration::from_secs(5);
/// How long to wait before asking again, after the API proved to be missing or forbidden.
pub const ABSENT_FOR: Duration = Duration::from_secs(120);

pub const NOT_INSTALLED: &str = "the cluster has no metrics.k8s.io: helm install metrics-server \
    metrics-server --repo https://kubernetes-sigs.github.io/metrics-server -n kube-system";
const FORBIDDEN: &str =
    "the operator may not list pods of metrics.k8s.io: upgrade its chart, or grant it that right";
const UNAVAILABLE: &str = "metrics.k8s.io does not answer: check metrics-server's pod";

#[derive(Deserialize)]
struct PodMetricsList {
    items: Vec<PodMetrics>,
}

#[derive(Deserialize)]
struct PodMetrics {
    metadata: Name,
    timestamp: Time,
    window: kube::core::Duration,
    containers: Vec<ContainerMetrics>,
}

impl PodMetrics {
    /// The application's use of CPU and of memory, each as a share of its limit if it has one.
    fn shares(&self, pod: &str, subject: &Subject) -> Option<(Option<Sample>, Option<Sample>)> {
        let usage_of = |name: &str| {
            let container = self
                .containers
                .iter()
                .find(|container| container.name == name)?;
            Some(&container.usage)
        };
        let application = subject.application(pod, |name| Some(usage_of(name)?.cpu))?;
        let used = usage_of(&application.name)?;
        let cores_in_pod = self
            .containers
            .iter()
            .map(|container| container.usage.cpu)
            .sum();
        let cpu = subject.cpu_share(pod, application.cpu_limit, used.cpu, cores_in_pod);
        let memory = application.memory_limit.map(|limit| used.memory / limit);
        let at = UnixTime::from(&self.timestamp);
        let sample = |value, from| Sample { value, from, at };
        let window = Duration::from(self.window).as_secs_f64();
        Some((
            cpu.map(|share| sample(share, at - window)),
            memory.map(|share| sample(share, at)),
        ))
    }
}

#[derive(Deserialize)]
struct Name {
    name: String,
}

#[derive(Deserialize)]
struct ContainerMetrics {
    name: String,
    usage: Amounts,
}

#[derive(Deserialize)]
pub struct Amounts {
    #[serde(deserialize_with = "amount")]
    pub cpu: f64,
    #[serde(deserialize_with = "amount")]
    memory: f64,
}

fn amount<'de, D: serde::Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    let text = String::deserialize(from)?;
    quantity(&text).ok_or_else(|| serde::de::Error::custom("not a quantity"))
}

/// One namespace's pods, by name.
#[derive(Default)]
pub struct NamespaceUsage(Mutex<State>);

#[derive(Default)]
struct State {
    pods: HashMap<String, PodMetrics>,
    asked_at: Option<Instant>,
    /// Whether a policy in trouble has asked, which puts this namespace first.
    is_urgent: bool,
}

#[derive(Default)]
struct Shared {
    namespaces: HashMap<String, Weak<NamespaceUsage>>,
    obstacle: Option<&'static str>,
}

pub struct Usage {
    shared: Arc<Mutex<Shared>>,
    _task: OwnedTask,
}

impl Usage {
    pub fn start(client: kube::Client) -> Self {
        let shared = Arc::<Mutex<Shared>>::default();
        Self {
            _task: OwnedTask::spawn(poll(client, shared.clone())),
            shared,
        }
    }

    /// The namespace is polled until the last clone of the result is dropped.
    pub fn of(&self, namespace: &str) -> Arc<NamespaceUsage> {
        let mut shared = self.shared.lock();
        let known = shared.namespaces.entry(namespace.into()).or_default();
        known.upgrade().unwrap_or_else(|| {
            let usage = Arc::default();
            *known = Arc::downgrade(&usage);
            usage
        })
    }

    pub fn measure(
        &self,
        usage: &NamespaceUsage,
        subject: &Subject,
        is_urgent: bool,
        measured: &mut Measurements,
    ) {
        let obstacle = self.shared.lock().obstacle;
        let mut state = usage.0.lock();
        state.is_urgent |= is_urgent;
        let (mut cpu, mut memory, mut has_figures) = (BTreeMap::new(), BTreeMap::new(), false);
        for (name, pod) in (subject.pods.iter()).filter_map(|name| state.pods.get_key_value(name)) {
            has_figures = true;
            let (cpu_share, memory_share) = pod.shares(name, subject).unwrap_or_default();
            cpu.extend(cpu_share.map(|sample| (name.clone(), sample)));
            memory.extend(memory_share.map(|sample| (name.clone(), sample)));
        }

        let (mut signals, mut message) = (Vec::new(), None);
        for (signal, pods, unlimited) in [
            (
                Signal::Cpu,
                cpu,
                "the container has no resources.limits.cpu",
            ),
            (
                Signal::Memory,
                memory,
                "the container has no resources.limits.memory",
            ),
        ] {
            if pods.is_empty() {
                let unknown = obstacle.unwrap_or("metrics.k8s.io has no figures for the pods yet");
                let why = if has_figures { unlimited } else { unknown };
                measured.lacks(signal, why);
                message.get_or_insert(why.to_owned());
            } else {
                (measured.readings.signals).insert(signal, Reading::PerPod(pods));
                (measured.readings.intervals).insert(signal, SLOWEST_RESOLUTION);
                signals.push(signal);
            }
        }
        let period = (!signals.is_empty()).then_some(PERIOD.as_secs_f64());
        let status = SourceStatus::new(SourceName::MetricsApi, signals, period, message);
        measured.sources.push(status);
    }
}

async fn poll(client: kube::Client, shared: Arc<Mutex<Shared>>) {
    loop {
        sleep(GAP).await;
        let Some((namespace, usage)) = most_due(&shared) else {
            sleep(4 * GAP).await;
            continue;
        };
        let result = list(&client, &namespace).await;
        shared.lock().obstacle = result.as_ref().err().copied();
        let is_absent = matches!(result, Err(NOT_INSTALLED));
        {
            let mut state = usage.0.lock();
            (state.asked_at, state.is_urgent) = (Some(Instant::now()), false);
            // After a failure the last samples are kept, with their old timestamps.
            if let Ok(pods) = result {
                let named = |mut pod: PodMetrics| (std::mem::take(&mut pod.metadata.name), pod);
                state.pods = pods.into_iter().map(named).collect();
            }
        }
        if is_absent {
            sleep(ABSENT_FOR).await;
        }
    }
}

fn most_due(shared: &Mutex<Shared>) -> Option<(String, Arc<NamespaceUsage>)> {
    let mut shared = shared.lock();
    shared
        .namespaces
        .retain(|_, usage| usage.strong_count() > 0);
    let due = shared.namespaces.iter().filter_map(|(name, usage)| {
        let usage = usage.upgrade()?;
        let order = {
            let state = usage.0.lock();
            (!state.is_urgent, state.asked_at)
        };
        (order.1.is_none_or(|at| at.elapsed() >= PERIOD)).then_some((order, name, usage))
    });
    let (_, name, usage) = due.min_by_key(|(order, ..)| *order)?;
    Some((name.clone(), usage))
}

async fn list(client: &kube::Client, namespace: &str) -> Result<Vec<PodMetrics>, &'static str> {
    let path = format!("/apis/metrics.k8s.io/v1beta1/namespaces/{namespace}/pods");
    match get::<PodMetricsList>(client, path).await {
        Ok(list) => Ok(list.items),
        Err(Some(404)) => Err(NOT_INSTALLED),
        Err(Some(403)) => Err(FORBIDDEN),
        Err(_) => Err(UNAVAILABLE),
    }
}

/// The status with which the API server refused a request, or `None` for any other failure.
pub type Refusal = Option<u16>;

pub async fn get<T: DeserializeOwned>(client: &kube::Client, path: String) -> Result<T, Refusal> {
    let request = http::Request::get(path).body(Vec::new());
    match timeout(DEADLINE, client.request(request.map_err(|_| None)?)).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => Err(Some(status.code)),
        _ => Err(None),
    }
}
