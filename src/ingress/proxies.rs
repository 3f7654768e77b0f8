//! Finds a provider's proxies, for direct reading.

use serde::Deserialize;

use super::provider::Provider;
use crate::{
    cluster::Cluster,
    metrics::{MetricsUrl, Proxies, ProxyPage, ProxyPods},
    policy::Reason,
};

/// Where the admin says that the proxies are. Every provider's section has these keys.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProxyLocation {
    pub pods: Option<ProxyPods>,
    metrics_urls: Option<Vec<MetricsUrl>>,
}

impl ProxyLocation {
    fn urls(&self) -> Option<&Vec<MetricsUrl>> {
        self.metrics_urls.as_ref().filter(|urls| !urls.is_empty())
    }

    /// The namespaces and the label selector of the proxies' pods. No namespace means that the
    /// proxies are sidecars.
    fn pods<'a>(&'a self, page: &'a ProxyPage) -> (Vec<&'a str>, &'a str) {
        let pods = self.pods.as_ref();
        let namespaces = match pods.and_then(ProxyPods::namespace) {
            Some(named) => vec![named],
            None => page.namespaces.iter().map(String::as_str).collect(),
        };
        (
            namespaces,
            pods.and_then(ProxyPods::selector).unwrap_or(&page.selector),
        )
    }

    /// Says where the proxies are looked for. `key` is the provider's key in the configuration.
    pub fn describe(&self, key: &str, page: &ProxyPage) -> String {
        match (self.urls(), self.pods(page)) {
            (Some(_), _) => format!("The pages in providers.{key}.metricsUrls"),
            (None, (namespaces, _)) if namespaces.is_empty() => "The pods' own sidecars".into(),
            (None, (namespaces, selector)) => format!(
                "The pods with the labels {selector} in {}, unless providers.{key}.pods names others",
                namespaces.join(" or ")
            ),
        }
    }

    pub fn find(
        &self,
        key: &str,
        page: &ProxyPage,
        provider: &dyn Provider,
        cluster: &Cluster,
    ) -> Proxies {
        if let Some(urls) = self.urls() {
            return Proxies::Urls(urls.clone());
        }
        let (namespaces, selector) = self.pods(page);
        if namespaces.is_empty() {
            return Proxies::Sidecars;
        }
        let (mut endpoints, mut refusal) = (Vec::new(), None);
        let is_named = self.pods.as_ref().and_then(ProxyPods::namespace).is_some();
        for namespace in &namespaces {
            let pods = cluster.workloads.selected_pods(namespace, selector);
            let trusted_pods = pods.and_then(|pods| {
                if !is_named && !pods.is_empty() {
                    provider.check_usual_namespace(&cluster.caches, namespace)?;
                }
                Ok(pods)
            });
            match trusted_pods {
                Ok(pods) => endpoints.extend(pods.iter().filter_map(|pod| pod.endpoint.clone())),
                Err(problem) if problem.reason == Reason::CacheNotSynced => {
                    return Proxies::Awaited;
                }
                Err(problem) => refusal = Some(problem),
            }
        }
        if endpoints.is_empty() {
            let cause = refusal.map_or(String::new(), |problem| format!(" ({problem})"));
            let message = format!(
                "no running pod with the labels {selector} is seen in {}{cause}: set the chart's \
                 providers.{key}.pods to {{namespace: NAME, selector: LABELS}}, or its metricsUrls",
                namespaces.join(" or ")
            );
            return Proxies::Missing(message.into());
        }
        let port = self.pods.as_ref().and_then(|pods| pods.port.clone());
        Proxies::Pods { endpoints, port }
    }
}
