//! Writes a candidate's policy as YAML, with a comment that explains each choice.

use serde_json::Value;

use super::candidate::Candidate;
use super::document::{Document, string};
use super::inventory::Inventory;
use super::numbers::{self, Basis, Bounds};
use super::workload::{KINDS, controller};
use super::{runtime, singleton};
use crate::cli::listing::{self, Fields};
use crate::cli::{hazards, sidecar};
use crate::io::yaml::Yaml;
use crate::policy::{self, ProviderName, Seconds};

pub struct Suggestion {
    pub yaml: String,
    pub object: Value,
    pub provider: Option<ProviderName>,
    pub basis: Basis,
    /// A warning for standard error, because the user may not read the comments in the YAML.
    pub note: Option<String>,
}

impl Candidate<'_> {
    /// Names the policy after the workload. The kind is appended if a policy already has that name,
    /// or if a workload of another kind would get it too.
    pub fn policy_name(&self, inventory: &Inventory) -> String {
        let (namespace, name) = (self.workload.namespace(), self.workload.name());
        let has = |kind, name: &str| inventory.get(kind, namespace, name).is_some();

        let mut earlier = KINDS
            .iter()
            .take_while(|kind| kind.kind != self.workload.kind());
        if !has(listing::POLICIES, name) && !earlier.any(|kind| has(*kind, name)) {
            return name.into();
        }
        let mut name = format!("{name}-{}", self.workload.kind().to_lowercase());
        while has(listing::POLICIES, &name) || KINDS.iter().any(|kind| has(*kind, &name)) {
            name += "-2";
        }
        name
    }

    /// Writes the workload's policy, or says why the workload gets none. `probes` says whether the
    /// operator sends queue probes.
    pub fn suggest(&self, inventory: &Inventory, probes: bool) -> Result<Suggestion, String> {
        if let Some(why) = self.why_unmeasured(probes) {
            return Err(why);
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
        self.write_dependencies(&mut yaml);
        let note = self.write_scaling(&mut yaml, inventory);
        self.write_ingress(&mut yaml);

        let object = Yaml::read(yaml.0.as_bytes()).and_then(|yaml| yaml.document::<Value>());
        let object = object
            .map_err(|error| error.to_string())?
            .unwrap_or_default();
        // An invalid policy is left out, because it would make `kubectl apply` fail.
        policy::admit(object.clone())
            .map_err(|faults| format!("its policy would be refused: {}", faults[0]))?;
        Ok(Suggestion {
            yaml: yaml.0,
            object,
            provider: self
                .ingress
                .as_ref()
                .ok()
                .map(|found| found.ingress.provider),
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
            format!("latencyObjective: {}", yaml_duration(objective.value)),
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
        if let Some(advice) = &crate::runtimes::preset(runtime).probe_advice {
            yaml.comment(1, advice);
        }
        yaml.line(1, format!("runtime: {runtime:?}"));
        if let Some(port) = runtime::metrics_port(&self.workload).filter(|port| port.must_be_named)
        {
            yaml.comment(
                1,
                "Of its ports, this one is named or numbered as an exporter's.",
            );
            yaml.line(1, format!("metrics: {{port: {}}}", port.number));
        }
    }

    fn write_dependencies(&self, yaml: &mut Document) {
        if self.depends_on.is_empty() {
            return;
        }
        yaml.comment(1, "Its settings name the Services of these policies. While one of them starves, this workload gets no more pods. Remove any that its requests do not wait for.");
        yaml.line(1, "dependsOn:");
        for reference in &self.depends_on {
            let name = string(&reference.name);
            let Some(namespace) = reference.namespace.as_deref().map(string) else {
                yaml.line(2, format!("- {{name: {name}}}"));
                continue;
            };
            let own = self.workload.namespace();
            yaml.comment(
                2,
                &format!("That policy must list {own} in its callerNamespaces."),
            );
            yaml.line(2, format!("- {{name: {name}, namespace: {namespace}}}"));
        }
    }

    /// Writes `scaling`, and returns any warning that the user should read before enforcing the
    /// policy.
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
        let Ok(found) = &self.ingress else {
            return self.offer_sidecar(yaml);
        };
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

    fn offer_sidecar(&self, yaml: &mut Document) {
        let (workload, services) = (&self.workload, self.workload.services());
        if services.is_empty() {
            return;
        }
        if let Err(why) = sidecar::check_possible(workload.template, &services) {
            return yaml.comment(1, &format!("It cannot get the sidecar as it is: {why}."));
        }
        let (kind, name) = match workload.object["spec"]["workloadRef"]["name"].as_str() {
            Some(deployment) => ("deployment".into(), deployment),
            None => (workload.kind().to_lowercase(), workload.name()),
        };
        yaml.comment(
            1,
            "To measure its latency and limit its traffic, add the sidecar, which replaces its pods:",
        );
        let (target, namespace) = (
            string(&format!("{kind}/{name}")),
            string(workload.namespace()),
        );
        yaml.line(
            1,
            format!("#   unstarve sidecar {target} -n {namespace} | kubectl apply -f -"),
        );
        let service = services
            .iter()
            .min_by_key(|service| service.name() != workload.name());
        let service = string(service.map_or("", |service| service.name()));
        yaml.comment(1, "Then add these two fields:");
        let targets = format!("[{{kind: Service, name: {service}}}]");
        yaml.line(
            1,
            format!("#   ingress: {{provider: PodProxy, targetRefs: {targets}}}"),
        );
        yaml.line(1, "#   rateLimit: {}");
    }
}

fn yaml_duration(seconds: Seconds) -> String {
    match seconds {
        ..1.0 => format!("{}ms", seconds * 1e3),
        _ => format!("{seconds}s"),
    }
}
