//! What the observer is asked, and what it answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;

use crate::decide::Readings;
use crate::policy::{Problem, Signal, StarvationPolicy};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PolicyKey {
    pub namespace: String,
    pub name: String,
}

impl PolicyKey {
    pub fn of(policy: &StarvationPolicy) -> Self {
        Self {
            namespace: policy.namespace().unwrap_or_else(|| "default".into()),
            name: policy.name_any(),
        }
    }
}

/// What the API server knows about a policy's target.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subject {
    /// The names of the pods that exist.
    pub pods: Vec<String>,
    pub census: Option<Census>,
    /// The container whose CPU and memory count.
    pub container: Option<String>,
    /// In cores.
    pub cpu_limit: Option<f64>,
    /// In bytes.
    pub memory_limit: Option<f64>,
    /// The Services behind `ingress.targetRefs`. When empty they are guessed from names.
    pub backends: Vec<Backend>,
}

/// How many pods there are around the target, its own included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Census {
    pub in_namespace: usize,
    pub in_cluster: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Backend {
    pub service: String,
    /// A number or a name, as a route refers to it.
    pub port: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observed {
    pub readings: Readings,
    /// The objective cannot be measured, or a query of the policy's own is broken.
    pub problem: Option<Problem>,
    /// The first answer about the objective has yet to arrive: too early to report anything.
    pub pending: bool,
    /// `None` without a `runtime`, and until every family has been looked for.
    pub runtime: Option<RuntimeMetrics>,
    /// The PromQL behind each signal. Only `inspect` spends the time to fill it in.
    pub queries: BTreeMap<Signal, Arc<str>>,
    /// Why a signal is empty or has failed.
    pub gaps: BTreeMap<Signal, Arc<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuntimeMetrics {
    /// The name of the metric family. It stays while the pods are silent.
    Found(&'static str),
    /// What to turn on in the application.
    Missing(&'static str),
}
