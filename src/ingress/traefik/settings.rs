//! The section `providers.traefik` of the configuration.

use serde::Deserialize;

use crate::metrics::ProxyPods;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Traefik {
    /// Traefik's own `providers.kubernetesCRD.safeNaming`. Unset, it is read from the pods. Setting it
    /// also says that every Traefik whose settings cannot be seen reads all Middlewares.
    pub(super) safe_naming: Option<bool>,
    /// Whether a Service can carry a Middleware, as it can from Traefik 3.7. Unset, it is read
    /// from the pods.
    pub(super) service_middlewares: Option<bool>,
    /// Traefik's own `providers.kubernetesCRD.allowCrossNamespace`. Unset, it is read from the pods.
    pub(super) allow_cross_namespace: Option<bool>,
    #[serde(skip)]
    pub(super) pods: Option<ProxyPods>,
    /// Where further Traefiks run. Unset, the whole cluster is searched for them.
    pub(super) other_namespaces: Option<Vec<String>>,
}
