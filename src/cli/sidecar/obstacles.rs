//! What keeps a workload from having the sidecar, and what can make its rollout lose requests.

use anyhow::{bail, ensure};
use serde_json::Value;

use super::{
    target::{Target, containers, is_headless, ports},
    template::named,
};
use crate::{
    cli::listing::Fields,
    ingress::{
        discovery,
        pod_proxy::sidecar::{
            APPLICATION_PORT_NAME, CONTAINER, CONTROL_PORT, CONTROL_PORT_NAME, TRAFFIC_PORT,
        },
    },
    policy::ProviderName,
};

/// Before Kubernetes 1.33, a Service does not find the named port of a native sidecar.
const OLDEST_MINOR_VERSION: u32 = 33;
/// The labels and annotations by which other tools mark the objects that they manage.
const MANAGERS: [(&str, &str); 4] = [
    ("argocd.argoproj.io/tracking-id", "Argo CD"),
    ("argocd.argoproj.io/instance", "Argo CD"),
    ("kustomize.toolkit.fluxcd.io/name", "Flux"),
    ("meta.helm.sh/release-name", "Helm"),
];

/// `template` is the workload's, without the sidecar.
pub fn check(target: &Target, template: &Value) -> anyhow::Result<()> {
    ensure!(
        target.minor_version >= OLDEST_MINOR_VERSION,
        "a Service finds a sidecar's port only from Kubernetes 1.{OLDEST_MINOR_VERSION} on, and \
         this cluster has 1.{}. Upgrade it; until then, a policy can scale the service",
        target.minor_version
    );
    check_pod(template)?;
    let mut pods = target.pods.iter().filter(|pod| target.owns(pod));
    pods.try_for_each(check_no_mesh)
}

pub fn check_pod(template: &Value) -> anyhow::Result<()> {
    let spec = &template["spec"];
    ensure!(
        !is_windows(spec),
        "its pods run on Windows, for which there is no HAProxy. Put a supported ingress in front \
         of it, and limit it there"
    );
    ensure!(
        spec["hostNetwork"] != true,
        "its pods use the node's network, where the sidecar's ports would be the node's. Turn \
         hostNetwork off, or limit the service at its ingress"
    );
    check_no_mesh(template)?;
    for port in ports(template) {
        let (name, number) = (port["name"].text(), &port["containerPort"]);
        ensure!(
            *number != TRAFFIC_PORT && *number != CONTROL_PORT,
            "the sidecar needs port {number}, which its pods use. Give their port another number"
        );
        ensure!(
            ![APPLICATION_PORT_NAME, CONTROL_PORT_NAME].contains(&name),
            "the sidecar needs the port name {name}, which its pods use. Rename their port"
        );
    }
    for list in ["initContainers", "containers", "volumes"] {
        ensure!(
            named(&spec[list], CONTAINER).is_null(),
            "the sidecar needs the name {CONTAINER}, which one of its {list} has. Rename that one"
        );
    }
    Ok(())
}

fn is_windows(spec: &Value) -> bool {
    const OS_LABEL: &str = "kubernetes.io/os";
    let required =
        &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let terms = required["nodeSelectorTerms"].items();
    let mut expressions = terms.flat_map(|term| term["matchExpressions"].items());
    spec["os"]["name"] == "windows"
        || spec["nodeSelector"][OS_LABEL] == "windows"
        || expressions.any(|expression| {
            expression["key"] == OS_LABEL
                && expression["operator"] == "In"
                && expression["values"].items().any(|os| os == "windows")
        })
}

/// A mesh redirects the pod's connections, and has its own rules for each port.
fn check_no_mesh(pod: &Value) -> anyhow::Result<()> {
    let has = |name: &str| containers(pod).any(|container| container["name"] == name);
    for provider in ProviderName::ALL {
        if let Some(sidecar) = &discovery(provider).sidecar
            && sidecar.container != CONTAINER
            && (has(sidecar.container) || (sidecar.is_injected)(&Value::Null, pod))
        {
            bail!("its pods have {provider:?}'s sidecar. Limit them with `provider: {provider:?}`");
        }
    }
    ensure!(
        !has("linkerd-proxy") && pod["metadata"]["annotations"]["linkerd.io/inject"] != "enabled",
        "its pods have Linkerd's sidecar, whose rules name the application's port. Limit the \
         service at its ingress; a policy can scale it in any case"
    );
    Ok(())
}

/// Warns of what loses requests in any rollout of the workload. `index` is the application's container.
pub fn rollout_warnings(target: &Target, index: usize) -> Vec<String> {
    let (spec, mut warnings) = (&target.workload["spec"], Vec::new());
    let application = &target.template()["spec"]["containers"][index];
    let is_stateful = target.workload["kind"] == "StatefulSet";
    if spec["strategy"]["type"] == "Recreate" || (is_stateful && spec["replicas"] == 1) {
        warnings
            .push("this rollout stops every pod before it starts one, so requests fail meanwhile.");
    }
    if spec["updateStrategy"]["type"] == "OnDelete" || spec["paused"] == true {
        warnings.push(
            "the workload does not replace its pods by itself now, so they stay as they are.",
        );
    }
    if application["lifecycle"]["preStop"].is_null() {
        warnings.push(
            "the present pods have no preStop pause, so they can lose requests as they stop. Pods \
             with the sidecar get a pause if their terminationGracePeriodSeconds is 10 or more.",
        );
    }
    if application["readinessProbe"].is_null() && application["startupProbe"].is_null() {
        warnings.push(
            "the application has no readiness probe, so a new pod gets requests before it listens.",
        );
    }
    warnings.into_iter().map(String::from).collect()
}

/// Warns of whatever would undo the change, or go round the sidecar.
pub fn later_warnings(target: &Target, port: u64) -> Vec<String> {
    let metadata = &target.workload["metadata"];
    let has =
        |key: &str| metadata["labels"][key].is_string() || metadata["annotations"][key].is_string();
    let tool = MANAGERS.into_iter().find(|(key, _)| has(key));
    let owner = metadata["ownerReferences"][0]["kind"].as_str();
    let managed = tool.map(|(_, tool)| tool).or(owner).map(|manager| {
        format!(
            "{manager} manages this workload, and will undo or refuse this change. To keep the \
             sidecar, add it to the workload's source, as examples/sidecar shows."
        )
    });
    let headless = target
        .services
        .iter()
        .filter(|service| is_headless(service));
    let headless = headless.map(|service| {
        format!(
            "Service {} is headless, so its callers dial port {port} and go round the limit. \
             Point them to port {TRAFFIC_PORT}.",
            service.name()
        )
    });
    managed.into_iter().chain(headless).collect()
}
