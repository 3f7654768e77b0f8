//! What the chart's admission policy lets the operator's service account change.

use std::fs;

use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::*;

const DENIAL: &str = "ValidatingAdmissionPolicy 'unstarve.shop'";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cases {
    objects: Vec<Value>,
    allowed: Vec<Request>,
    denied: Vec<Request>,
}

/// A request to the API server. With neither `create` nor a patch, it is a deletion.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    /// `KIND/NAME`.
    on: String,
    create: Option<Value>,
    merge: Option<Value>,
    apply: Option<Value>,
    subresource: Option<String>,
}

impl Request {
    /// A dry run, which passes through admission and leaves the objects for the next case.
    async fn send(&self, ns: &Namespace, client: &Client) -> Result<(), String> {
        let (kind, name) = self.on.split_once('/').unwrap();
        let resource = ns.resource(kind).await;
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), ns.name(), &resource);
        let whole = |mut object: Value| {
            object["apiVersion"] = json!(resource.api_version);
            object["kind"] = json!(kind);
            object["metadata"]["name"] = json!(name);
            object
        };
        let merging = PatchParams::default().dry_run();
        let result = if let Some(object) = self.create.clone() {
            let params = PostParams {
                dry_run: true,
                ..PostParams::default()
            };
            let object = serde_json::from_value(whole(object)).unwrap();
            api.create(&params, &object).await.map(drop)
        } else if let Some(object) = self.apply.clone() {
            let params = PatchParams::apply("test").force().dry_run();
            let patch = Patch::Apply(whole(object));
            api.patch(name, &params, &patch).await.map(drop)
        } else if let Some(patch) = self.merge.as_ref().map(Patch::Merge) {
            match &self.subresource {
                Some(sub) => api.patch_subresource(sub, name, &merging, &patch).await,
                None => api.patch(name, &merging, &patch).await,
            }
            .map(drop)
        } else {
            let params = DeleteParams::default().dry_run();
            api.delete(name, &params).await.map(drop)
        };
        result.map_err(|error| match error {
            kube::Error::Api(status) => format!("{} {}", status.code, status.message),
            error => error.to_string(),
        })
    }
}

async fn client_as(ns: &Namespace, account: &str) -> Client {
    let file = Kubeconfig::read_from(ns.kubeconfig_as(account)).unwrap();
    let config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
    config.unwrap().try_into().unwrap()
}

async fn install_chart_and_crds(ns: &Namespace) {
    let crds = repository().join("tests/lab/crds");
    let mut create = ns.cluster().command("kubectl");
    create
        .args(["create", "--validate=false"])
        .current_dir(crds);
    create.args([
        "--filename=traefik/traefik.io_middlewares.yaml",
        "--filename=traefik/traefik.io_ingressroutes.yaml",
        "--filename=gateway-api/gateway.networking.k8s.io_httproutes.yaml",
        "--filename=gateway-api/gateway.networking.k8s.io_grpcroutes.yaml",
        "--filename=envoy-gateway/gateway.envoyproxy.io_backendtrafficpolicies.yaml",
        "--filename=keda/keda.sh_scaledobjects.yaml",
    ]);
    output(&mut create, "").await.unwrap();

    let mut helm = ns.cluster().command("helm");
    helm.args([
        "install",
        "unstarve",
        "--values=-",
        "--namespace",
        ns.name(),
    ]);
    helm.arg(repository().join("charts/unstarve"));
    let values = "
sources: {default: {url: 'http://prometheus:9090'}}
providers: {envoyGateway: {enabled: true}, istio: {enabled: true}, ingressNginx: {enabled: true}}
rbac: {extraTargets: [{apiGroup: '', resource: replicationcontrollers}]}
";
    output(&mut helm, values).await.unwrap();
}

/// A route list is compared whole, and the API server refuses an expression that costs too much.
async fn limit_on_many_routes(ns: &Namespace) -> Request {
    let routes = |middlewares: Value| -> Vec<_> {
        let route = |n| {
            let (rule, services) = (format!("Path(`/{n}`)"), [json!({"name": "orders"})]);
            json!({"kind": "Rule", "match": rule, "services": services, "middlewares": middlewares})
        };
        (0..500).map(route).collect()
    };
    let route = json!({
        "apiVersion": "traefik.io/v1alpha1",
        "kind": "IngressRoute",
        "metadata": {"name": "large"},
        "spec": {"routes": routes(json!([{"name": "auth"}]))},
    });
    ns.apply(&route.to_string()).await;
    let limited = routes(json!([{"name": "auth"}, {"name": "unstarve-orders-0123abcd"}]));
    let request = json!({"on": "IngressRoute/large", "merge": {"spec": {"routes": limited}}});
    Request::deserialize(request).unwrap()
}

/// On an API server of its own, so that the chart's defaults and every provider's CRD can be installed.
#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn the_account_may_add_a_limit_but_not_change_an_image_a_selector_or_a_backend() {
    let server = ApiServer::start().await;
    let ns = Namespace::named(server.cluster(), "shop").await;
    install_chart_and_crds(&ns).await;
    let cases = fs::read_to_string(repository().join("tests/data/account-cases.yaml")).unwrap();
    let mut cases: Cases = serde_yaml::from_str(&cases).unwrap();
    for object in &cases.objects {
        ns.resource(object["kind"].as_str().unwrap()).await;
        ns.apply(&object.to_string()).await;
    }
    cases.allowed.push(limit_on_many_routes(&ns).await);
    let operator = client_as(&ns, "unstarve").await;
    let neighbour = client_as(&ns, "neighbour").await;

    let is_denied = |result: &Result<(), String>| {
        let denied = |error: &String| error.starts_with("403") && error.contains(DENIAL);
        // An expression that cannot be evaluated also denies the request, and would deny allowed
        // requests too.
        result.as_ref().is_err_and(|error| {
            denied(error) && !error.contains("resulted in error") && !error.contains("cost")
        })
    };
    eventually("the policy is in force", secs(60), async || {
        let result = cases.denied[0].send(&ns, &operator).await;
        ensure(is_denied(&result), format!("{result:?}"))
    })
    .await;

    let mut faults = Vec::new();
    for request in &cases.allowed {
        if let Err(error) = request.send(&ns, &operator).await {
            faults.push(format!("{}: should be allowed: {error}", request.on));
        }
    }
    for request in &cases.denied {
        let result = request.send(&ns, &operator).await;
        if !is_denied(&result) {
            faults.push(format!("{request:?}: should be denied: {result:?}"));
        }
        // Another account may make the request, which shows that it is valid and that only the
        // admission policy stops it.
        if let Err(error) = request.send(&ns, &neighbour).await {
            faults.push(format!("{request:?}: denied to another account: {error}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
