//! A route gets a reference only in a form that every Traefik which serves the route can resolve.

use super::*;

/// An operator that reads only this Traefik, and so sees none of the other tests' 404s.
async fn operator_for(ns: &Namespace, traefik: &Traefik, options: Value) -> Operator {
    let source = json!({"url": prometheus_url(), "matchers": {"instance": traefik.instance()}});
    let config = json!({"sources": {"default": source}, "providers": {"traefik": options}});
    Operator::start_with_config(ns, &config.to_string()).await
}

async fn operator_beside_pods(ns: &Namespace) -> Operator {
    let traefik = json!({"pods": {"namespace": ns.name()}});
    let config = json!({"sources": {"default": {"url": prometheus_url()}}, "providers": {"traefik": traefik}});
    Operator::start_with_config(ns, &config.to_string()).await
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_traefik_that_cannot_be_seen_gets_the_reference_that_every_version_takes() {
    let ns = namespace("older").await;
    let traefik = Traefik::start_version(&ns, "3.6.12").await;
    let route = ingress(&ns, "orders", &format!("{ns}.lab"));
    attach_and_detach(&ns, &traefik, "Service", &route).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn traefiks_pods_say_where_the_reference_goes_and_no_request_is_lost() {
    let on = async |version, place: &str| {
        let ns = namespace("pods").await;
        let traefik = TraefikPods::new()
            .version(version)
            .watching(&ns)
            .deploy(&ns)
            .await;
        let load = under_load(
            &ns,
            &traefik,
            &ingress(&ns, "orders", &format!("{ns}.lab")),
            10,
        )
        .await;
        let _operator = operator_beside_pods(&ns).await;
        ns.apply(&policy("Traefik", "Service", &["orders"], fixed_rate(4)))
            .await;
        wait_for_rejections(&load).await;
        assert!(
            as_written(&ns, place, "orders")
                .await
                .to_string()
                .contains("unstarve-")
        );
        delete_policy(&ns, "Middleware").await;
        assert_eq!(load.record().count(NOT_FOUND), 0, "{version}");
    };
    tokio::join!(on("3.7.1", "Service"), on("3.6.12", "Ingress"));
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_traefik_that_would_not_see_the_middleware_is_named_and_loses_no_request() {
    let ns = namespace("filtered").await;
    let pods = TraefikPods::new()
        .watching(&ns)
        .arg("--providers.kubernetescrd.labelSelector=!app.kubernetes.io/managed-by");
    let traefik = pods.deploy(&ns).await;
    let load = under_load(
        &ns,
        &traefik,
        &ingress(&ns, "orders", &format!("{ns}.lab")),
        10,
    )
    .await;
    let _operator = operator_beside_pods(&ns).await;
    ns.apply(&policy("Traefik", "Ingress", &["orders"], fixed_rate(4)))
        .await;
    assert!(
        wait_for_problem(&ns, "RouteUnsuitable")
            .await
            .contains("labelSelector")
    );
    next_seconds(&load, 6).await;
    assert_eq!(load.record().count(NOT_FOUND), 0);
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_second_traefik_with_a_label_selector_keeps_its_route_while_the_first_limits() {
    let ns = namespace("second").await;
    let inner = Namespace::new("second-inner").await;
    let public = TraefikPods::new().watching(&ns);
    let internal = (public.clone())
        .arg("--providers.kubernetescrd.labelSelector=traefik=internal")
        .arg("--providers.kubernetesingress.labelSelector=traefik=internal");
    let (public, internal) = tokio::join!(public.deploy(&ns), internal.deploy(&inner));
    let host = format!("{ns}.lab");
    let load = under_load(&ns, &public, &ingress(&ns, "orders", &host), 10).await;
    let label = json!({"metadata": {"labels": {"traefik": "internal"}}});
    ns.apply(&ingress(&ns, "staff", &format!("staff.{host}")))
        .await;
    ns.patch("Ingress", "staff", label.clone()).await;
    ns.patch("Middleware", "kept", label).await;
    internal.wait_for_route(&format!("staff.{host}")).await;

    let _operator = operator_beside_pods(&ns).await;
    ns.apply(&policy("Traefik", "Service", &["orders"], fixed_rate(4)))
        .await;
    wait_for_rejections(&load).await;
    let message = wait_for_problem(&ns, "RouteUnsuitable").await;
    assert!(
        message.contains("Ingress staff") && message.contains(inner.name()),
        "{message}"
    );
    assert_eq!(internal.get(&format!("staff.{host}"), "/").await, Ok(200));
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn an_http_route_that_is_also_on_another_proxys_gateway_is_left_alone() {
    let ns = namespace("two-gateways").await;
    let route = format!(
        "{}---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {{name: other}}
spec: {{gatewayClassName: envoy, listeners: [{{name: web, port: 80, protocol: HTTP}}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{name: orders}}
spec:
  parentRefs: [{{name: edge}}, {{name: other}}]
  hostnames: [{ns}.lab]
  rules: [{{backendRefs: [{{name: orders, port: 80}}]}}]
",
        routes::gateway(&ns)
    );
    ns.apply(&routes::service(routes::pool(4).await)).await;
    ns.apply(&route).await;
    Traefik::shared().wait_for_route(&format!("{ns}.lab")).await;
    let _load = Load::to(&ns).phase(2, secs(240)).start();
    let _operator = Operator::start(&ns).await;
    ns.apply(&policy("Traefik", "HTTPRoute", &["orders"], fixed_rate(4)))
        .await;
    wait_for_policy(&ns, "the other Gateway is named", |policy| {
        let message = condition(policy, "Ready")["message"].to_string();
        message.contains(&format!("Gateway {ns}/other"))
    })
    .await;
    assert!(ns.list("Middleware").await.is_empty());
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_wrongly_spelt_reference_is_taken_back_with_the_reason() {
    let ns = namespace("misnamed").await;
    let (traefik, host) = (Traefik::start(&ns).await, format!("{ns}.lab"));
    let load = under_load(&ns, &traefik, &ingress(&ns, "orders", &host), 10).await;
    let before = as_written(&ns, "Ingress", "orders").await;
    let _operator = operator_for(&ns, &traefik, json!({"safeNaming": true})).await;
    ns.apply(&policy("Traefik", "Ingress", &["orders"], fixed_rate(4)))
        .await;

    let message = wait_for_problem(&ns, "LimitTakenBack").await;
    assert!(
        message.contains("404") && message.contains("safeNaming"),
        "{message}"
    );
    traefik.wait_for_route(&host).await;
    assert_eq!(as_written(&ns, "Ingress", "orders").await, before);
    println!(
        "the route was gone for {} s",
        load.record().count(NOT_FOUND) / 10
    );
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_pod_that_looks_like_traefik_and_has_no_rights_forbids_no_limit() {
    let ns = namespace("imitated").await;
    let tenant = Namespace::new("imitator").await;
    let imitation = format!(
            "
apiVersion: v1
kind: Pod
metadata: {{name: traefik, labels: {{app.kubernetes.io/name: traefik}}}}
spec:
  nodeSelector: {{unstarve.io/no-such-node: 'true'}}
  containers:
    - {{name: traefik, image: 'traefik:v3.7.1', args: ['--providers.kubernetesingress.namespaces={ns}']}}
"
        );
    // A pod is refused until its namespace has a ServiceAccount.
    eventually("the pod is created", secs(60), async || {
        tenant.try_apply_as("test", &imitation).await
    })
    .await;
    let route = ingress(&ns, "orders", &format!("{ns}.lab"));
    attach_and_detach(&ns, &Traefik::shared(), "Ingress", &route).await;
}
