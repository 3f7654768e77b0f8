//! Lists all objects of a kind as JSON, one page at a time.

use std::time::Duration;

use kube::core::{Request, params::ListParams};
use serde_json::Value;

const PAGE_SIZE: u32 = 500;
const PAGE_DEADLINE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct ListableKind {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

pub const fn listed(
    api_version: &'static str,
    kind: &'static str,
    plural: &'static str,
) -> ListableKind {
    ListableKind {
        api_version,
        kind,
        plural,
    }
}

const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";
const NETWORKING: &str = "networking.k8s.io/v1";

pub const CONFIG_MAPS: ListableKind = listed("v1", "ConfigMap", "configmaps");
pub const DEPLOYMENTS: ListableKind = listed("apps/v1", "Deployment", "deployments");
pub const GATEWAYS: ListableKind = listed(GATEWAY_API, "Gateway", "gateways");
pub const GATEWAY_CLASSES: ListableKind = listed(GATEWAY_API, "GatewayClass", "gatewayclasses");
pub const GRPC_ROUTES: ListableKind = listed(GATEWAY_API, "GRPCRoute", "grpcroutes");
pub const HPAS: ListableKind = listed(
    "autoscaling/v2",
    "HorizontalPodAutoscaler",
    "horizontalpodautoscalers",
);
pub const HTTP_ROUTES: ListableKind = listed(GATEWAY_API, "HTTPRoute", "httproutes");
pub const INGRESSES: ListableKind = listed(NETWORKING, "Ingress", "ingresses");
pub const INGRESS_CLASSES: ListableKind = listed(NETWORKING, "IngressClass", "ingressclasses");
pub const NAMESPACES: ListableKind = listed("v1", "Namespace", "namespaces");
pub const PODS: ListableKind = listed("v1", "Pod", "pods");
pub const POLICIES: ListableKind = listed(
    "unstarve.io/v1alpha1",
    "StarvationPolicy",
    "starvationpolicies",
);
pub const ROLLOUTS: ListableKind = listed("argoproj.io/v1alpha1", "Rollout", "rollouts");
pub const SCALED_OBJECTS: ListableKind =
    listed("keda.sh/v1alpha1", "ScaledObject", "scaledobjects");
pub const SERVICES: ListableKind = listed("v1", "Service", "services");
pub const STATEFUL_SETS: ListableKind = listed("apps/v1", "StatefulSet", "statefulsets");
pub const VOLUME_CLAIMS: ListableKind =
    listed("v1", "PersistentVolumeClaim", "persistentvolumeclaims");

#[derive(Debug, thiserror::Error)]
pub enum ListError {
    #[error("this cluster has no {0} resource")]
    NotServed(&'static str),
    #[error("you may not list {0} {1}")]
    Forbidden(&'static str, String),
    #[error("cannot list {0}: {1}")]
    Failed(&'static str, String),
}

impl ListableKind {
    /// Lists the objects in one namespace, or in all namespaces.
    pub async fn list(
        self,
        client: &kube::Client,
        namespace: Option<&str>,
    ) -> Result<Vec<Value>, ListError> {
        (self.list_with(client, namespace, ListParams::default(), |object| object)).await
    }

    /// Lists the objects, and reduces each with `keep` as its page arrives, to save memory.
    pub async fn list_with<T>(
        self,
        client: &kube::Client,
        namespace: Option<&str>,
        params: ListParams,
        keep: impl Fn(Value) -> T,
    ) -> Result<Vec<T>, ListError> {
        let root = if self.api_version == "v1" {
            "api"
        } else {
            "apis"
        };
        let within = namespace.map_or(String::new(), |namespace| {
            format!("/namespaces/{namespace}")
        });
        let path = format!("/{root}/{}{within}/{}", self.api_version, self.plural);
        let failed = |cause: String| ListError::Failed(self.plural, cause);
        let (mut all, mut params) = (Vec::new(), params.limit(PAGE_SIZE));
        loop {
            let request = Request::new(&path).list(&params);
            let request = request.map_err(|error| failed(error.to_string()))?;
            let page = tokio::time::timeout(PAGE_DEADLINE, client.request::<Value>(request)).await;
            let page = page.map_err(|_| failed(format!("no answer within {PAGE_DEADLINE:?}")))?;
            let mut page = page.map_err(|error| match error {
                kube::Error::Api(status) if status.code == 404 => ListError::NotServed(self.kind),
                kube::Error::Api(status) if status.code == 403 => {
                    let place = namespace.map(|namespace| format!("in the namespace {namespace}"));
                    ListError::Forbidden(self.plural, place.unwrap_or("across the cluster".into()))
                }
                error => failed(format!("{:#}", anyhow::Error::from(error))),
            })?;
            let items = page.get_mut("items").and_then(Value::as_array_mut);
            for mut object in items.into_iter().flat_map(|items| items.drain(..)) {
                if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
                    metadata.remove("managedFields");
                    // The API server leaves `apiVersion` and `kind` out of the items of a built-in
                    // kind.
                    object["apiVersion"] = self.api_version.into();
                    object["kind"] = self.kind.into();
                    all.push(keep(object));
                }
            }
            match page["metadata"]["continue"].as_str() {
                None | Some("") => return Ok(all),
                Some(token) => params = params.continue_token(token),
            }
        }
    }
}

/// Reads the fields of an object in JSON. A missing field reads as empty.
pub trait Fields {
    fn text(&self) -> &str;
    fn items(&self) -> std::slice::Iter<'_, Value>;
    fn name(&self) -> &str;
    fn namespace(&self) -> &str;
}

impl Fields for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> std::slice::Iter<'_, Value> {
        self.as_array().map(|all| all.iter()).unwrap_or_default()
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn namespace(&self) -> &str {
        self["metadata"]["namespace"].text()
    }
}
