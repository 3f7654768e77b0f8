//! The share of each node's CPU that is in use, from `metrics.k8s.io`. A node is read only while a
//! service with a pod on that node is in trouble.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::task::OwnedTask;
use super::usage::{ABSENT_FOR, Amounts, GAP, PERIOD, Refusal, SLOWEST_RESOLUTION, get};
use crate::metrics::source::Measurements;
use crate::metrics::subject::Subject;
use crate::policy::{Reading, Sample, Signal, UnixTime};

/// A node that nobody has asked about for this long is forgotten.
const KEPT_FOR: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct NodeMetrics {
    timestamp: Time,
    window: kube::core::Duration,
    usage: Amounts,
}

#[derive(Deserialize)]
struct Node {
    status: NodeStatus,
}

#[derive(Deserialize)]
struct NodeStatus {
    allocatable: Amounts,
}

struct WatchedNode {
    /// When a policy last asked for the node.
    wanted_at: Instant,
    /// When the API server was last asked for the node.
    asked_at: Option<Instant>,
    /// The node's allocatable CPU, in cores.
    allocatable: Option<f64>,
    share: Option<Sample>,
}

#[derive(Default)]
struct Shared {
    nodes: Mutex<HashMap<Arc<str>, WatchedNode>>,
    wanted: Notify,
}

pub struct Nodes {
    shared: Arc<Shared>,
    _task: OwnedTask,
}

impl Nodes {
    pub fn start(client: kube::Client) -> Self {
        let shared = Arc::<Shared>::default();
        Self {
            _task: OwnedTask::spawn(poll(client, shared.clone())),
            shared,
        }
    }

    /// Adds `nodeCpu` for the pods whose nodes have been read, and asks for the others.
    pub fn measure(&self, subject: &Subject, measured: &mut Measurements) {
        let (mut nodes, now) = (self.shared.nodes.lock(), Instant::now());
        let mut shares = BTreeMap::new();
        for (pod, node) in &subject.nodes {
            let known = nodes.entry(node.clone()).or_insert(WatchedNode {
                wanted_at: now,
                asked_at: None,
                allocatable: None,
                share: None,
            });
            known.wanted_at = now;
            shares.extend(known.share.map(|share| (pod.clone(), share)));
        }
        self.shared.wanted.notify_one();
        if !shares.is_empty() {
            let readings = &mut measured.readings;
            (readings.signals).insert(Signal::NodeCpu, Reading::PerPod(shares));
            (readings.intervals).insert(Signal::NodeCpu, SLOWEST_RESOLUTION);
        }
    }
}

async fn poll(client: kube::Client, shared: Arc<Shared>) {
    loop {
        let Some((name, allocatable)) = most_due(&shared) else {
            // The deadline lets nodes be forgotten while nobody asks.
            let _ = timeout(PERIOD, shared.wanted.notified()).await;
            continue;
        };
        let result = read(&client, &name, allocatable).await;
        if let Some(known) = shared.nodes.lock().get_mut(&name) {
            known.asked_at = Some(Instant::now());
            // After a failure the last sample is kept, with its old timestamp.
            if let Ok((allocatable, share)) = result {
                (known.allocatable, known.share) = (Some(allocatable), Some(share));
            }
        }
        let is_forbidden = matches!(result, Err(Some(403)));
        sleep(if is_forbidden { ABSENT_FOR } else { GAP }).await;
    }
}

fn most_due(shared: &Shared) -> Option<(Arc<str>, Option<f64>)> {
    let mut nodes = shared.nodes.lock();
    nodes.retain(|_, node| node.wanted_at.elapsed() < KEPT_FOR);
    let due = nodes.iter().filter(|(_, node)| {
        (node.asked_at).is_none_or(|asked_at| node.wanted_at >= asked_at + PERIOD)
    });
    let (name, node) = due.min_by_key(|(_, node)| node.asked_at)?;
    Some((name.clone(), node.allocatable))
}

async fn read(
    client: &kube::Client,
    name: &str,
    allocatable: Option<f64>,
) -> Result<(f64, Sample), Refusal> {
    let path = format!("/apis/metrics.k8s.io/v1beta1/nodes/{name}");
    let metrics: NodeMetrics = get(client, path).await?;
    let allocatable = match allocatable {
        Some(cores) => cores,
        None => {
            let node: Node = get(client, format!("/api/v1/nodes/{name}")).await?;
            node.status.allocatable.cpu
        }
    };
    if allocatable <= 0.0 {
        return Err(None);
    }
    let at = UnixTime::from(&metrics.timestamp);
    let share = Sample {
        value: (metrics.usage.cpu / allocatable).min(1.0),
        from: at - Duration::from(metrics.window).as_secs_f64(),
        at,
    };
    Ok((allocatable, share))
}
