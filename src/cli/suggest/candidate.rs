//! Finds the workloads that could get a policy, and holds what has been found out about each.

use serde_json::Value;

use super::inventory::Inventory;
use super::numbers::Traffic;
use super::proxies::{self, ProxySettings};
use super::routes::{FoundIngress, Routes};
use super::runtime;
use super::workload::Workload;
use crate::cli::listing::Fields;
use crate::metrics::survey::Exporter;
use crate::observe::probe_port_of_template;
use crate::policy::{PolicyRef, Runtime};
use crate::runtimes;

/// The namespaces of the system. A name also matches with a dash and a suffix, as `kube` matches
/// `kube-system`.
const SYSTEM_NAMESPACES: [&str; 9] = [
    "calico-system",
    "cattle",
    "cert-manager",
    "gke-managed",
    "gmp-system",
    "kube",
    "local-path-storage",
    "openshift",
    "tigera-operator",
];

pub struct Candidate<'a> {
    pub workload: Workload<'a>,
    /// The ingress in front of the workload, or why none was found.
    pub ingress: Result<FoundIngress, String>,
    pub guessed_runtime: Option<(Runtime, String)>,
    pub exporter: Option<Exporter>,
    pub traffic: Traffic,
    /// The fewest and the most replicas in the history.
    pub past_replicas: Option<(u32, u32)>,
    pub depends_on: Vec<PolicyRef>,
}

/// A workload, and why it gets no policy.
pub type Skipped<'a> = (Workload<'a>, String);

pub fn find<'a>(
    inventory: &'a Inventory,
    proxies: &ProxySettings,
    skips_system: bool,
) -> (Vec<Candidate<'a>>, Vec<Skipped<'a>>) {
    let (routes, workloads) = (Routes::new(inventory), Workload::all(inventory));
    let mut running = workloads.clone();
    running.retain(|workload| workload.running_rollout().is_none());
    let (mut candidates, mut skipped) = (Vec::new(), Vec::new());
    for workload in workloads {
        match why_skipped(&workload, proxies, skips_system) {
            Some(why) => skipped.push((workload, why)),
            None => candidates.push(Candidate {
                ingress: routes.find(&workload, &running),
                guessed_runtime: runtime::guess(&workload),
                exporter: None,
                traffic: Traffic::default(),
                past_replicas: None,
                depends_on: Vec::new(),
                workload,
            }),
        }
    }
    (candidates, skipped)
}

fn why_skipped(workload: &Workload, proxies: &ProxySettings, skips_system: bool) -> Option<String> {
    let is_system = SYSTEM_NAMESPACES
        .into_iter()
        .chain(proxies::system_namespaces())
        .any(|system| {
            let rest = workload.namespace().strip_prefix(system);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
        });
    let is_ours = |container: &Value| {
        let last = container["image"].text().rsplit('/').next();
        last.and_then(|name| name.split([':', '@']).next()) == Some("unstarve")
    };
    Some(if let Some(policy) = workload.policy() {
        format!("it has the policy {policy}")
    } else if workload.labels()["app.kubernetes.io/name"] == "unstarve"
        || workload.containers().any(is_ours)
    {
        "it is unstarve".into()
    } else if let Some(provider) = proxies.provider_of(workload.labels()) {
        format!("it is a proxy of {provider:?}")
    } else if is_system && skips_system {
        "it is in a system namespace; name that with -n to include it".into()
    } else if !workload.object["metadata"]["deletionTimestamp"].is_null() {
        "it is being deleted".into()
    } else {
        format!("Rollout {} runs its pods", workload.running_rollout()?)
    })
}

impl Candidate<'_> {
    pub fn runtime(&self) -> Option<Runtime> {
        let guessed = self.guessed_runtime.as_ref().map(|(runtime, _)| *runtime);
        self.exporter.map(|exporter| exporter.runtime).or(guessed)
    }

    /// Why neither an ingress, nor the runtime, nor the queue probe can measure the workload.
    /// `probes` says whether the operator sends queue probes.
    pub fn why_unmeasured(&self, probes: bool) -> Option<String> {
        let (no_ingress, no_queue) = (self.ingress.as_ref().err()?, self.why_no_queue()?);
        let no_probe = match probes {
            true => {
                probe_port_of_template(self.workload.template, &self.workload.services()).err()?
            }
            false => "the configuration turns queue probes off".into(),
        };
        Some(format!(
            "nothing measures it: {no_ingress}, and {no_queue}. It cannot be probed either: {no_probe}"
        ))
    }

    /// Why the runtime's metrics cannot show the queue, if they cannot.
    fn why_no_queue(&self) -> Option<String> {
        let Some(runtime) = self.runtime() else {
            return Some("no known runtime shows in it".into());
        };
        let preset = runtimes::preset(runtime);
        match self.exporter {
            Some(exporter) if exporter.shows_queue() => None,
            None if preset.may_show_queue() => {
                let port = preset
                    .readable_path()
                    .and(runtime::metrics_port(&self.workload));
                port.is_none()
                    .then(|| format!("no metrics of its {runtime:?} were found"))
            }
            _ => Some(format!("its {runtime:?} exports no queue")),
        }
    }
}
