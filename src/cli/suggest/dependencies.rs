//! Finds the services that a workload calls, by the host names in its settings. Settings may hold
//! credentials, so nothing of them leaves this file, and Secrets are never read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use regex::Regex;
use serde_json::Value;

use super::candidate::Candidate;
use super::inventory::Inventory;
use super::workload::Workload;
use crate::cli::listing::{self, Fields};
use crate::policy::{MOST_DEPENDENCIES, PolicyRef};
use crate::publish::units::count;

const READS_AT_ONCE: usize = 16;
const READ_DEADLINE: Duration = Duration::from_secs(10);
/// The ends of the names of settings whose whole value may be a host name.
const HOST_SETTINGS: [&str; 6] = ["host", "hostname", "addr", "address", "endpoint", "url"];

/// The data of the ConfigMaps that workloads refer to, by namespace and name.
#[derive(Default)]
pub struct ConfigMaps(pub BTreeMap<(String, String), BTreeMap<String, String>>);

impl ConfigMaps {
    /// Also gives a note if some of them could not be read.
    pub async fn read(
        client: &kube::Client,
        candidates: &[Candidate<'_>],
    ) -> (Self, Option<String>) {
        let mut wanted = BTreeSet::new();
        for Candidate { workload, .. } in candidates {
            let names = config_map_references(workload).map(|(name, _)| name.to_owned());
            wanted.extend(names.map(|name| (workload.namespace().to_owned(), name)));
        }
        let reads = stream::iter(wanted).map(async |(namespace, name): (String, String)| {
            let api = kube::Api::<ConfigMap>::namespaced(client.clone(), &namespace);
            let found = tokio::time::timeout(READ_DEADLINE, api.get_opt(&name)).await;
            let data = found.ok()?.ok()?.and_then(|found| found.data);
            Some(((namespace, name), data.unwrap_or_default()))
        });
        let reads: Vec<_> = reads.buffer_unordered(READS_AT_ONCE).collect().await;
        let unread = reads.iter().filter(|read| read.is_none()).count();
        let note = (unread > 0).then(|| {
            let unread = count(unread, "ConfigMap");
            format!("{unread} could not be read, so dependsOn may lack the services named there")
        });
        (Self(reads.into_iter().flatten().collect()), note)
    }
}

/// The names of the ConfigMaps that the pods use, each with its key if only one key is used.
fn config_map_references<'a>(
    workload: &Workload<'a>,
) -> impl Iterator<Item = (&'a str, Option<&'a str>)> + use<'a> {
    let of_containers = workload.containers().flat_map(|container| {
        let keys =
            (container["env"].items()).map(|variable| &variable["valueFrom"]["configMapKeyRef"]);
        keys.chain(
            container["envFrom"]
                .items()
                .map(|source| &source["configMapRef"]),
        )
    });
    let volumes = workload.template["spec"]["volumes"].items();
    let sources = volumes.flat_map(|volume| volume["projected"]["sources"].items().chain([volume]));
    let references = of_containers.chain(sources.map(|source| &source["configMap"]));
    references.filter_map(|reference: &'a Value| {
        Some((reference["name"].as_str()?, reference["key"].as_str()))
    })
}

/// The name and the value of each setting. An argument has no name.
fn settings<'a>(workload: &Workload<'a>, config_maps: &'a ConfigMaps) -> Vec<(&'a str, &'a str)> {
    let mut settings = Vec::new();
    for container in workload.containers() {
        let arguments = container["command"]
            .items()
            .chain(container["args"].items());
        settings.extend(arguments.map(|argument| {
            argument
                .text()
                .split_once('=')
                .filter(|(flag, _)| flag.starts_with('-'))
                .unwrap_or(("", argument.text()))
        }));
        let variables = container["env"].items();
        settings
            .extend(variables.map(|variable| (variable["name"].text(), variable["value"].text())));
    }
    for (name, only_key) in config_map_references(workload) {
        let data = (config_maps.0).get(&(workload.namespace().to_owned(), name.to_owned()));
        let entries = data.into_iter().flatten();
        let entries = entries.map(|(key, value)| (key.as_str(), value.as_str()));
        settings.extend(entries.filter(|(key, _)| only_key.is_none_or(|only| only == *key)));
    }
    settings
}

/// The Services that one setting names. A bare word counts only where it is written as a host: in a
/// URL, before one of the Service's ports, or as the value of a setting such as `STOCK_HOST`. The same
/// word is often the name of a database or of a queue as well.
fn named_services<'a>(
    (setting, value): (&str, &str),
    own_namespace: &str,
    inventory: &'a Inventory,
) -> Vec<&'a Value> {
    static HOST: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(//(?:[^/@\s]*@)?)?([\w.-]+)(?::([0-9]+))?").expect("a valid pattern")
    });
    let setting = setting.to_lowercase();
    let is_host_setting = HOST_SETTINGS.iter().any(|end| setting.ends_with(end));
    let services = HOST.captures_iter(value).filter_map(|found| {
        let labels: Vec<_> = found[2].trim_end_matches('.').split('.').collect();
        let (name, namespace) = match labels[..] {
            [name] => (name, own_namespace),
            [name, namespace] | [name, namespace, "svc", ..] => (name, namespace),
            _ => return None,
        };
        let service = inventory.get(listing::SERVICES, namespace, name)?;
        let port = found
            .get(3)
            .and_then(|port| port.as_str().parse::<u64>().ok());
        let mut ports = service["spec"]["ports"].items();
        let is_host = found.get(1).is_some()
            || labels.len() > 2
            || port.is_some_and(|port| ports.any(|own| own["port"] == port))
            || (is_host_setting && found[0] == *value.trim());
        is_host.then_some(service)
    });
    services.collect()
}

/// Sets each candidate's dependencies: the policies, existing or suggested, of the Services that its
/// settings name. `probes` says whether the operator sends queue probes.
pub fn find(
    candidates: &mut [Candidate],
    inventory: &Inventory,
    config_maps: &ConfigMaps,
    probes: bool,
) {
    let suggested = candidates
        .iter()
        .filter(|candidate| candidate.why_unmeasured(probes).is_none());
    let suggested =
        suggested.map(|candidate| (candidate.workload, candidate.policy_name(inventory)));
    let existing = Workload::all(inventory).into_iter();
    let existing = existing.filter_map(|workload| Some((workload, workload.policy()?.to_owned())));
    let mut policies_of_service = BTreeMap::<(String, String), Vec<String>>::new();
    for (workload, policy) in suggested.chain(existing) {
        for service in workload.services() {
            let key = (service.namespace().into(), service.name().into());
            policies_of_service
                .entry(key)
                .or_default()
                .push(policy.clone());
        }
    }

    for candidate in candidates {
        let (workload, mut called) = (&candidate.workload, BTreeSet::new());
        let own_namespace = workload.namespace();
        for setting in settings(workload, config_maps) {
            for service in named_services(setting, own_namespace, inventory) {
                let (namespace, name) = (service.namespace(), service.name());
                // A workload often names its own Service, and may share that Service with a canary.
                if namespace == own_namespace && workload.receives(service, None) {
                    continue;
                }
                let policies = policies_of_service.get(&(namespace.into(), name.into()));
                called.extend(
                    policies
                        .into_iter()
                        .flatten()
                        .map(|policy| (namespace, policy)),
                );
            }
        }
        let references = called.into_iter().map(|(namespace, policy)| PolicyRef {
            name: policy.clone(),
            namespace: (namespace != own_namespace).then(|| namespace.into()),
        });
        candidate.depends_on = references.take(MOST_DEPENDENCIES).collect();
    }
}
