//! All objects of a kind, a page at a time.

use std::time::Duration;

use kube::core::{Request, params::ListParams};
use serde_json::Value;

const PAGE_SIZE: u32 = 500;
const PAGE_DEADLINE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Listed {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

pub const fn listed(api_version: &'static str, kind: &'static str, plural: &'static str) -> Listed {
    Listed {
        api_version,
        kind,
        plural,
    }
}

const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";
const NETWORKING: &str = "networking.k8s.io/v1";

pub const CONFIG_MAPS: Listed = listed("v1", "ConfigMap", "configmaps");
pub const DEPLOYMENTS: Listed = listed("apps/v1", "Deployment", "deployments");
pub const GATEWAYS: Listed = listed(GATEWAY_API, "Gateway", "gateways");
pub const GATEWAY_CLASSES: Listed = listed(GATEWAY_API, "GatewayClass", "gatewayclasses");
pub const GRPC_ROUTES: Listed = listed(GATEWAY_API, "GRPCRoute", "grpcroutes");
pub const HPAS: Listed = listed(
    "autoscaling/v2",
    "HorizontalPodAutoscaler",
    "horizontalpodautoscalers",
);
pub const HTTP_ROUTES: Listed = listed(GATEWAY_API, "HTTPRoute", "httproutes");
pub const INGRESSES: Listed = listed(NETWORKING, "Ingress", "ingresses");
pub const INGRESS_CLASSES: Listed = listed(NETWORKING, "IngressClass", "ingressclasses");
pub const NAMESPACES: Listed = listed("v1", "Namespace", "namespaces");
pub const PODS: Listed = listed("v1", "Pod", "pods");
pub const POLICIES: Listed = listed(
    "unstarve.io/v1alpha1",
    "StarvationPolicy",
    "starvationpolicies",
);
pub const ROLLOUTS: Listed = listed("argoproj.io/v1alpha1", "Rollout", "rollouts");
pub const SCALED_OBJECTS: Listed = listed("keda.sh/v1alpha1", "ScaledObject", "scaledobjects");
pub const SERVICES: Listed = listed("v1", "Service", "services");
pub const STATEFUL_SETS: Listed = listed("apps/v1", "StatefulSet", "statefulsets");
pub const VOLUME_CLAIMS: Listed = listed("v1", "PersistentVolumeClaim", "persistentvolumeclaims");

#[derive(Debug, thiserror::Error)]
pub enum ListError {
    #[error("this cluster has no {0} resource")]
    NotServed(&'static str),
    #[error("you may not list {0} {1}")]
    Forbidden(&'static str, String),
    #[error("cannot list {0}: {1}")]
    Failed(&'static str, String),
}

impl Listed {
    /// Those of one namespace, or of all.
    pub async fn list(
        self,
        client: &kube::Client,
        namespace: Option<&str>,
    ) -> Result<Vec<Value>, ListError> {
        (self.list_with(client, namespace, ListParams::default(), |object| object)).await
    }

    /// `keep` makes of each object what is worth its memory.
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
        let within = namespace.map_or(String::new(), |it| format!("/namespaces/{it}"));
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
                    let place = namespace.map(|it| format!("in the namespace {it}"));
                    ListError::Forbidden(self.plural, place.unwrap_or("across the cluster".into()))
                }
                error => failed(format!("{:#}", anyhow::Error::from(error))),
            })?;
            let items = page.get_mut("items").and_then(Value::as_array_mut);
            for mut object in items.into_iter().flat_map(|items| items.drain(..)) {
                if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
                    metadata.remove("managedFields");
                    // The items of a built-in kind's list come without these.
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

/// Reads an object whose kind has no type here. What is absent is empty.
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
