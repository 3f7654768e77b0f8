//! What the chart does to keep Traefik's routes safe, as far as that needs an API server.

use super::*;

/// Renders one template against the lab's cluster, for a release named after `ns`.
async fn render(ns: &Namespace, template: &str, values: &str) -> String {
    let mut helm = ns.cluster().command("helm");
    helm.args([
        "template",
        "--dry-run=server",
        "--namespace",
        ns.name(),
        ns.name(),
    ]);
    helm.arg(repository().join("charts/unstarve"));
    helm.arg("--set=crds.install=false");
    helm.arg(format!("--show-only=templates/{template}.yaml"));
    output(helm.arg("--values=-"), values).await.unwrap()
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn traefik_is_trusted_where_the_release_that_owns_its_ingress_class_runs() {
    let ns = Namespace::new("class").await;
    ns.apply(&format!(
        "
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {ns}
  labels: {{app.kubernetes.io/name: rke2-traefik}}
  annotations: {{meta.helm.sh/release-namespace: {ns}}}
spec: {{controller: traefik.io/ingress-controller}}
"
    ))
    .await;
    let pods = async |values| {
        let map: Value = serde_yaml::from_str(&render(&ns, "configmap", values).await).unwrap();
        let config: Value =
            serde_yaml::from_str(map["data"]["config.yaml"].as_str().unwrap()).unwrap();
        config["providers"]["traefik"]["pods"].clone()
    };
    let found = pods("{}").await;
    let named = pods("providers: {traefik: {pods: {namespace: edge}}}").await;
    ns.delete("IngressClass", ns.name()).await;
    let selector = "app.kubernetes.io/name=rke2-traefik";
    assert_eq!(found, json!({"namespace": ns.name(), "selector": selector}));
    assert_eq!(named, json!({"namespace": "edge"}));
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_confined_releases_middleware_goes_only_without_its_limit_or_with_its_namespace() {
    let ns = Namespace::new("guarded").await;
    let providers = json!({"traefik": {"pods": {"namespace": ns.name()}}});
    let values = format!("{{namespaces: [{ns}], providers: {providers}}}");
    ns.apply(&render(&ns, "admissionpolicy", &values).await)
        .await;
    let (limiting, standing_by) = ("unstarve-orders-0123abcd", "unstarve-cart-0123abcd");
    for (name, annotations) in [
        (limiting, "{unstarve.io/limit: 5 in flight}"),
        (standing_by, "{}"),
    ] {
        ns.apply(&format!(
            "{{apiVersion: traefik.io/v1alpha1, kind: Middleware,
              metadata: {{name: {name}, annotations: {annotations}}}, spec: {{inFlightReq: {{amount: 5}}}}}}"
        ))
        .await;
    }
    let delete = async |name| {
        ns.kubectl(&["delete", "middleware", name, "--dry-run=server"])
            .await
    };
    eventually("the deletion is refused", secs(60), async || {
        let refusal = delete(limiting).await.err().unwrap_or_default();
        ensure(
            refusal.contains("a route refers to this Middleware"),
            refusal,
        )
    })
    .await;
    delete(standing_by).await.unwrap();
    ns.delete("Namespace", ns.name()).await;
    ns.wait_for("Middleware", limiting, "gone", secs(120), Value::is_null)
        .await;
}
