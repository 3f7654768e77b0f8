//! Where the operator looks for each provider's proxies, and whether it may.

use std::collections::BTreeMap;
use std::path::Path;

use kube::core::{SelectorExt, params::ListParams};
use serde::Deserialize;
use serde_json::Value;

use super::inventory::summarise_pod;
use crate::cli::listing::{self, Fields};
use crate::cluster::selector;
use crate::ingress::{self, config_key, discovery};
use crate::io::yaml::Yaml;
use crate::metrics::{DirectConfig, ProxyPage, ProxyPods, survey::PodPage};
use crate::policy::{Port, ProviderName};

/// In the order in which `suggest` prefers them.
pub const PROVIDERS: [ProviderName; ProviderName::ALL.len()] = ProviderName::ALL;

pub fn system_namespaces() -> impl Iterator<Item = &'static str> {
    (PROVIDERS.into_iter()).filter_map(|provider| discovery(provider).system_namespace)
}

/// The `providers` and `direct` sections of the operator's configuration.
#[derive(Default, Deserialize)]
pub struct ProxySettings {
    #[serde(default)]
    providers: BTreeMap<String, Section>,
    #[serde(default)]
    pub direct: DirectConfig,
    /// Whether the settings were read from a file or a ConfigMap. Otherwise the chart's defaults
    /// are assumed.
    #[serde(skip)]
    is_known: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Section {
    enabled: Option<bool>,
    pods: Option<ProxyPods>,
    metrics_urls: Option<Vec<String>>,
}

impl ProxySettings {
    /// Reads the settings from `file`, or else from the chart's ConfigMap if there is just one.
    pub async fn read(client: &kube::Client, file: Option<&Path>) -> anyhow::Result<Self> {
        let read: Option<Self> = match file {
            Some(file) => Yaml::open(file)?.document()?,
            None => {
                let ours = ListParams::default().labels("app.kubernetes.io/name=unstarve");
                let text = |map: Value| map["data"]["config.yaml"].as_str().map(String::from);
                let maps = listing::CONFIG_MAPS
                    .list_with(client, None, ours, text)
                    .await;
                match &Vec::from_iter(maps.into_iter().flatten().flatten())[..] {
                    [only] => Yaml::read(only.as_bytes())
                        .and_then(|yaml| yaml.document())
                        .ok()
                        .flatten(),
                    _ => None,
                }
            }
        };
        let is_known = read.is_some();
        Ok(Self {
            is_known,
            ..read.unwrap_or_default()
        })
    }

    fn section(&self, provider: ProviderName) -> Option<&Section> {
        self.providers.get(&config_key(provider))
    }

    fn pods(&self, provider: ProviderName) -> Option<&ProxyPods> {
        self.section(provider)?.pods.as_ref()
    }

    pub fn is_enabled(&self, provider: ProviderName) -> bool {
        let stated = self.section(provider).and_then(|section| section.enabled);
        stated.unwrap_or(self.is_known || discovery(provider).is_enabled_by_default)
    }

    fn selector(&self, provider: ProviderName) -> Option<&str> {
        let stated = self.pods(provider).and_then(ProxyPods::selector);
        stated.or(page(provider).map(|page| page.selector.as_str()))
    }

    /// The provider whose proxies have these labels.
    pub fn provider_of(&self, labels: &Value) -> Option<ProviderName> {
        let labels = BTreeMap::<String, String>::deserialize(labels).ok()?;
        let selector = |provider| selector::parse(self.selector(provider)?);
        (PROVIDERS.into_iter())
            .find(|provider| selector(*provider).is_some_and(|parsed| parsed.matches(&labels)))
    }

    /// The pages of the provider's own pods, or why there are none. Pods with the proxy's labels
    /// count only in the configured namespace, or else in the usual ones.
    pub async fn pages(
        &self,
        client: &kube::Client,
        provider: ProviderName,
    ) -> Result<Vec<PodPage>, String> {
        let (key, pods) = (config_key(provider), self.pods(provider));
        let urls = self
            .section(provider)
            .and_then(|section| section.metrics_urls.as_ref());
        let page = page(provider).filter(|_| urls.is_none_or(Vec::is_empty));
        let page = page.ok_or("its proxies are outside the cluster")?;
        let namespaces = match pods.and_then(ProxyPods::namespace) {
            Some(named) => vec![named],
            None => page.namespaces.iter().map(String::as_str).collect(),
        };
        let selector = self.selector(provider).unwrap_or_default();
        let list = |namespace| {
            let running = ListParams::default().fields("status.phase=Running");
            listing::PODS.list_with(client, namespace, running.labels(selector), summarise_pod)
        };
        let (mut found, mut refusal) = (Vec::new(), None);
        for namespace in &namespaces {
            match list(Some(namespace)).await {
                Ok(pods) => found.extend(pods),
                Err(error) => refusal = Some(error.to_string()),
            }
        }
        if found.is_empty() {
            let elsewhere = list(None).await.unwrap_or_default();
            let hint = match elsewhere.first() {
                Some(pod) => format!(
                    "if those in {0} are the proxies, set the chart's providers.{key}.pods.namespace={0}",
                    pod.namespace()
                ),
                None => format!("set the chart's providers.{key}.pods to say where they are"),
            };
            let namespaces = namespaces.join(" or ");
            let absent = format!("no pod with the labels {selector} runs in {namespaces}: {hint}");
            return Err(refusal.unwrap_or(absent));
        }
        let port = pods
            .and_then(|pods| pods.port.as_ref())
            .unwrap_or(&page.port);
        let pages: Vec<_> = found
            .iter()
            .filter_map(|pod| page_of(pod, port, page))
            .collect();
        match pages.is_empty() {
            true => Err(format!(
                "its pods declare no port {port}: turn its metrics on"
            )),
            false => Ok(pages),
        }
    }
}

pub fn page(provider: ProviderName) -> Option<&'static ProxyPage> {
    ingress::series(provider)?.page.as_ref()
}

pub fn page_of(pod: &Value, port: &Port, page: &ProxyPage) -> Option<PodPage> {
    let port = match port {
        Port::Number(number) => *number,
        Port::Name(name) => name.parse().ok().or_else(|| {
            let containers = pod["spec"]["containers"].items();
            let mut ports = containers.flat_map(|container| container["ports"].items());
            u16::deserialize(&ports.find(|declared| declared["name"] == **name)?["containerPort"])
                .ok()
        })?,
    };
    Some(PodPage {
        namespace: pod.namespace().into(),
        pod: pod.name().into(),
        port,
        path: page.path.clone(),
        query: page.query.clone(),
    })
}
