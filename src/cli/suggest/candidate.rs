//! A workload with no policy, what has been found out about it, and the policy that follows.

use serde_json::Value;

use super::document::{Document, string};
use super::inventory::Inventory;
use super::numbers::{self, Basis, Bounds, Traffic};
use super::proxies::{self, ProxySettings};
use super::routes::{FoundIngress, Routes};
use super::workload::{Workload, controller};
use super::{runtime, singleton};
use crate::cli::hazards;
use crate::cli::listing::{self, Fields};
use crate::io::yaml::Yaml;
use crate::metrics::survey::Exporter;
use crate::policy::{self, ProviderName, Runtime, Seconds};
use crate::runtimes;

/// With or without a suffix after a dash.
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
    /// The error says why there is none.
    pub ingress: Result<FoundIngress, String>,
    pub guessed_runtime: Option<(Runtime, String)>,
    pub exporter: Option<Exporter>,
    pub traffic: Traffic,
    /// The fewest and the most.
    pub past_replicas: Option<(u32, u32)>,
}

pub struct Suggestion {
    pub yaml: String,
    pub object: Value,
    pub provider: Option<ProviderName>,
    pub basis: Basis,
    /// For standard error, since a reader may not look at the comments.
    pub note: Option<String>,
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
    running.retain(|it| it.borrower().is_none());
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
        last.and_then(|it| it.split([':', '@']).next()) == Some("unstarve")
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
        format!("Rollout {} runs its pods", workload.borrower()?)
    })
}

impl Candidate<'_> {
    fn runtime(&self) -> Option<Runtime> {
        let guessed = self.guessed_runtime.as_ref().map(|it| it.0);
        self.exporter.map(|it| it.runtime).or(guessed)
    }

    /// Why its pods cannot stand in for an ingress.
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

    /// The workload's name, unless a policy has that or another workload would get it too.
    fn policy_name(&self, inventory: &Inventory) -> String {
        let (namespace, name) = (self.workload.namespace(), self.workload.name());
        let has = |kind, name: &str| inventory.get(kind, namespace, name).is_some();
        let kinds = [
            listing::DEPLOYMENTS,
            listing::STATEFUL_SETS,
            listing::ROLLOUTS,
        ];
        let mut earlier = kinds
            .iter()
            .take_while(|it| it.kind != self.workload.kind());
        if !has(listing::POLICIES, name) && !earlier.any(|it| has(*it, name)) {
            return name.into();
        }
        let mut name = format!("{name}-{}", self.workload.kind().to_lowercase());
        while has(listing::POLICIES, &name) || kinds.iter().any(|it| has(*it, &name)) {
            name += "-2";
        }
        name
    }

    /// The error says why it gets none.
    pub fn suggest(&self, inventory: &Inventory) -> Result<Suggestion, String> {
        if let (Err(no_ingress), Some(no_queue)) = (&self.ingress, self.why_no_queue()) {
            return Err(format!("nothing measures it: {no_ingress}, and {no_queue}"));
        }
        let (workload, mut yaml) = (&self.workload, Document::default());
        yaml.line(0, "apiVersion: unstarve.io/v1alpha1");
        yaml.line(0, "kind: StarvationPolicy");
        yaml.line(0, "metadata:");
        yaml.line(1, format!("name: {}", string(&self.policy_name(inventory))));
        yaml.line(1, format!("namespace: {}", string(workload.namespace())));
        yaml.line(0, "spec:");
        yaml.comment(1, "It only reports. Enforce applies the remedies below.");
        yaml.line(1, "mode: Observe");
        let version = match workload.object["apiVersion"].text() {
            "apps/v1" => String::new(),
            other => format!("apiVersion: {}, ", string(other)),
        };
        let (kind, name) = (workload.kind(), string(workload.name()));
        yaml.line(
            1,
            format!("targetRef: {{{version}kind: {kind}, name: {name}}}"),
        );
        let basis = self.write_objective(&mut yaml);
        self.write_runtime(&mut yaml);
        let note = self.write_scaling(&mut yaml, inventory);
        self.write_ingress(&mut yaml);

        let object = Yaml::read(yaml.0.as_bytes()).and_then(|it| it.document::<Value>());
        let object = object.map_err(|it| it.to_string())?.unwrap_or_default();
        // One refusal would fail the whole of `kubectl apply`.
        policy::admit(object.clone())
            .map_err(|faults| format!("its policy would be refused: {}", faults[0]))?;
        Ok(Suggestion {
            yaml: yaml.0,
            object,
            provider: self.ingress.as_ref().ok().map(|it| it.ingress.provider),
            basis,
            note: note.map(|note| format!("in {}, {note}", workload.namespace())),
        })
    }

    fn write_objective(&self, yaml: &mut Document) -> Basis {
        if let Err(why) = &self.ingress {
            let reason = format!(
                "A guess: in a healthy pool work hardly waits. Latency cannot be measured, as {why}."
            );
            yaml.comment(1, &reason);
            yaml.line(1, "queueObjective: 500ms");
            return Basis::Guess;
        }
        let (basis, objective) = self.traffic.objective();
        yaml.comment(1, &objective.reason);
        yaml.line(
            1,
            format!("latencyObjective: {}", duration(objective.value)),
        );
        basis
    }

    fn write_runtime(&self, yaml: &mut Document) {
        let reason = match (&self.exporter, &self.guessed_runtime) {
            (Some(exporter), _) => format!("Its pods export {}.", exporter.metric()),
            (None, Some((_, evidence))) => format!(
                "A guess: {evidence}. None of the runtime's metrics were seen; `unstarve check` says \
                 how to turn them on."
            ),
            (None, None) => {
                "No known runtime shows in it, so the queue probe alone measures the wait.".into()
            }
        };
        yaml.comment(1, &reason);
        let Some(runtime) = self.runtime() else {
            return;
        };
        yaml.line(1, format!("runtime: {runtime:?}"));
        if let Some(port) = runtime::metrics_port(&self.workload).filter(|it| it.must_be_named) {
            yaml.comment(
                1,
                "Of its ports, this one is named or numbered as an exporter's.",
            );
            yaml.line(1, format!("metrics: {{port: {}}}", port.number));
        }
    }

    /// Gives what the reader must know before enforcing the policy.
    fn write_scaling(&self, yaml: &mut Document, inventory: &Inventory) -> Option<String> {
        let workload = &self.workload;
        let reverted = controller(workload.object).map(|owner| {
            let (kind, name) = (owner["kind"].text(), owner["name"].text());
            format!("{kind} {name} would put the replicas back")
        });
        if let Some(why) = reverted.or_else(|| singleton::why_not_scalable(workload, inventory)) {
            yaml.comment(1, &format!("No scaling: {why}."));
            let (kind, name) = (workload.kind(), workload.name());
            return Some(format!("{kind} {name} gets no scaling: {why}"));
        }
        let Bounds { minimum, maximum } = numbers::bounds(
            workload.replicas(),
            workload.autoscaler(),
            self.past_replicas,
            &self.traffic,
        );
        yaml.line(1, "scaling:");
        for (field, bound) in [("minReplicas", minimum), ("maxReplicas", Some(maximum))] {
            if let Some(bound) = bound {
                yaml.comment(2, &bound.reason);
                yaml.line(2, format!("{field}: {}", bound.value));
            }
        }
        let gets_requests = !workload.services().is_empty();
        let warning = hazards::abrupt_shutdown(workload.object, workload.template);
        let warning = warning.filter(|_| gets_requests)?;
        yaml.comment(2, &warning);
        Some(warning)
    }

    fn write_ingress(&self, yaml: &mut Document) {
        let Ok(found) = &self.ingress else { return };
        let provider = found.ingress.provider;
        yaml.comment(1, &found.reason);
        yaml.line(1, "ingress:");
        yaml.line(2, format!("provider: {provider:?}"));
        yaml.line(2, "targetRefs:");
        for target in &found.ingress.target_refs {
            yaml.line(
                3,
                format!(
                    "- {{kind: {}, name: {}}}",
                    target.kind,
                    string(&target.name)
                ),
            );
        }
        match &found.why_no_rate_limit {
            Some(why) => yaml.comment(1, &format!("No rateLimit: {why}")),
            None => yaml.line(1, "rateLimit: {}"),
        }
    }
}

fn duration(seconds: Seconds) -> String {
    match seconds {
        ..1.0 => format!("{}ms", seconds * 1e3),
        _ => format!("{seconds}s"),
    }
}
