//! The workload that the command names, with the objects around it.

use std::{collections::BTreeMap, fmt};

use anyhow::{Context, bail};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{
    Request, Selector, SelectorExt,
    params::{GetParams, ListParams},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cli::listing::{self, Fields, ListError, ListableKind, listed};

const NETWORK_POLICIES: ListableKind =
    listed("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies");
/// The label that Argo Rollouts adds to the selectors of a Rollout's Services, and to its pods.
const ROLLOUT_HASH: &str = "rollouts-pod-template-hash";

#[derive(Clone)]
pub struct Reference {
    kind: ListableKind,
    name: String,
}

impl Reference {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        const EXPECTED: &str = "expected deployment/NAME, statefulset/NAME or rollout/NAME";
        let (kind, name) = text.split_once('/').ok_or(EXPECTED)?;
        let kind = match kind.to_lowercase().split('.').next() {
            Some("deployment" | "deployments" | "deploy") => listing::DEPLOYMENTS,
            Some("statefulset" | "statefulsets" | "sts") => listing::STATEFUL_SETS,
            Some("rollout" | "rollouts" | "ro") => listing::ROLLOUTS,
            _ => return Err(EXPECTED),
        };
        let name = is_dns_name(name).then(|| name.into());
        let name = name.ok_or("a workload's name has only lower-case letters, digits, - and .")?;
        Ok(Self { kind, name })
    }
}

pub fn is_dns_name(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    (text.split('.')).all(|label| !label.is_empty() && label.chars().all(is_allowed))
}

pub struct Target {
    pub workload: Value,
    /// The Services that select the workload's pods.
    pub services: Vec<Value>,
    /// The namespace's pods that have not ended and are not being deleted.
    pub pods: Vec<Value>,
    pub network_policies: Result<Vec<Value>, ListError>,
    /// The minor version of the cluster's Kubernetes 1.
    pub minor_version: u32,
}

impl Target {
    pub async fn read(client: &kube::Client, reference: &Reference) -> anyhow::Result<Self> {
        let namespace = client.default_namespace();
        let workload = read_workload(client, reference).await?;
        let live = ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed");
        let (services, pods, network_policies, version) = futures::join!(
            read_services(client),
            listing::PODS.list_with(client, Some(namespace), live, summarise_pod),
            NETWORK_POLICIES.list(client, Some(namespace)),
            client.apiserver_version(),
        );
        let mut services = services.context("cannot list the Services")?;
        services.retain(|service| selects(service, &workload["spec"]["template"]));
        let version = version.context("cannot read the cluster's version")?;
        // Some clouds report a minor version such as `33+`.
        let minor_version = version.minor.trim_end_matches('+').parse();
        Ok(Self {
            workload,
            services,
            pods: pods?.into_iter().flatten().collect(),
            network_policies,
            minor_version: minor_version.context("cannot read the cluster's version")?,
        })
    }

    pub fn template(&self) -> &Value {
        &self.workload["spec"]["template"]
    }

    pub fn owns(&self, pod: &Value) -> bool {
        matches(&self.workload["spec"]["selector"], pod)
    }

    pub fn pods_behind<'a>(&'a self, service: &'a Value) -> impl Iterator<Item = &'a Value> {
        self.pods.iter().filter(|pod| selects(service, pod))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, workload) = (self.workload["kind"].text(), &self.workload);
        write!(f, "{kind} {}/{}", workload.namespace(), workload.name())
    }
}

async fn read_workload(client: &kube::Client, reference: &Reference) -> anyhow::Result<Value> {
    let (Reference { kind, name }, namespace) = (reference, client.default_namespace());
    let title = format!("{} {namespace}/{name}", kind.kind);
    let path = format!(
        "/apis/{}/namespaces/{namespace}/{}",
        kind.api_version, kind.plural
    );
    let request = Request::new(path).get(name, &GetParams::default())?;
    let workload = match client.request::<Value>(request).await {
        Err(kube::Error::Api(status)) if status.code == 404 => bail!("there is no {title}"),
        answer => answer.with_context(|| format!("cannot read {title}"))?,
    };
    if let Some(other) = workload["spec"]["workloadRef"]["name"].as_str() {
        bail!("{title} takes its pod template from a Deployment: name deployment/{other}");
    }
    Ok(workload)
}

/// Unlike `listing`, this keeps each Service's `managedFields`.
async fn read_services(client: &kube::Client) -> anyhow::Result<Vec<Value>> {
    let path = format!("/api/v1/namespaces/{}/services", client.default_namespace());
    let request = Request::new(path).list(&ListParams::default())?;
    let list = client.request::<Value>(request).await?;
    let typed = list["items"].items().cloned().map(|mut service| {
        service["apiVersion"] = "v1".into();
        service["kind"] = "Service".into();
        service
    });
    Ok(typed.collect())
}

/// Keeps a pod's labels, and the names and ports of its containers.
fn summarise_pod(pod: Value) -> Option<Value> {
    let containers = containers(&pod)
        .map(|container| json!({"name": container["name"], "ports": container["ports"]}));
    let metadata = json!({"name": pod.name(), "labels": pod["metadata"]["labels"]});
    let summary = json!({"metadata": metadata, "spec": {"containers": Vec::from_iter(containers)}});
    (pod["metadata"]["deletionTimestamp"].is_null()).then_some(summary)
}

/// Whether the Service selects a pod, or the pods of a template.
fn selects(service: &Value, pod: &Value) -> bool {
    let selector = service["spec"]["selector"].as_object().into_iter();
    let mut selector = (selector.flatten().filter(|(key, _)| *key != ROLLOUT_HASH)).peekable();
    selector.peek().is_some()
        && selector.all(|(key, value)| pod["metadata"]["labels"][key] == *value)
}

/// Whether a label selector matches a pod, or the pods of a template.
pub fn matches(selector: &Value, pod: &Value) -> bool {
    let labels = BTreeMap::<String, String>::deserialize(&pod["metadata"]["labels"]);
    let selector = LabelSelector::deserialize(selector).ok();
    let selector = selector.and_then(|selector| Selector::try_from(selector).ok());
    selector.is_some_and(|selector| selector.matches(&labels.unwrap_or_default()))
}

pub fn is_headless(service: &Value) -> bool {
    service["spec"]["clusterIP"] == "None"
}

/// The containers of a pod or a template, with the sidecars that are declared as init containers.
pub fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    let sidecars = pod["spec"]["initContainers"].items();
    (pod["spec"]["containers"].items())
        .chain(sidecars.filter(|container| container["restartPolicy"] == "Always"))
}

pub fn ports(pod: &Value) -> impl Iterator<Item = &Value> {
    containers(pod).flat_map(|container| container["ports"].items())
}

/// The number of the port that `reference`, a name or a number, means in a pod or a template.
pub fn port_number(pod: &Value, reference: &Value) -> Option<u64> {
    match reference {
        Value::String(_) => {
            ports(pod).find(|port| port["name"] == *reference)?["containerPort"].as_u64()
        }
        number => number.as_u64(),
    }
}

pub fn is_tcp(port: &Value) -> bool {
    port["protocol"].as_str().is_none_or(|name| name == "TCP")
}
