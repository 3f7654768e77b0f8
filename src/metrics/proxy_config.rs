//! Where the admin says that a provider's proxies are.

use serde::Deserialize;
use url::Url;

use crate::policy::Port;

/// The pods of a provider's proxies. Only the admin names them, because anybody can put a proxy's
/// labels on a pod.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProxyPods {
    namespace: Option<String>,
    selector: Option<String>,
    pub port: Option<Port>,
}

impl ProxyPods {
    pub fn namespace(&self) -> Option<&str> {
        self.namespace
            .as_deref()
            .filter(|namespace| !namespace.is_empty())
    }

    pub fn selector(&self) -> Option<&str> {
        self.selector
            .as_deref()
            .filter(|selector| !selector.is_empty())
    }
}

/// The page of a proxy outside the cluster.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct MetricsUrl(pub(super) Url);

impl TryFrom<String> for MetricsUrl {
    /// The error quotes nothing of the address, which may hold a password.
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::parse(&text).ok();
        let url = url.filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or("each of metricsUrls must be like http://192.0.2.7:9100/metrics")?;
        match url.username().is_empty() && url.password().is_none() {
            true => Ok(Self(url)),
            false => Err("metricsUrls cannot hold credentials: direct reading sends none"),
        }
    }
}
