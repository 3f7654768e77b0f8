//! The ingress and the limit that are suggested.

use super::*;

#[test]
fn the_provider_is_found_through_each_kind_of_route() {
    let class = |name, controller| global("IngressClass", name, json!({"controller": controller}));
    let gateway = |controller: &str| {
        let rules = json!([{"backendRefs": [{"name": "web", "port": 80}]}]);
        vec![
            object(
                "HTTPRoute",
                "r",
                json!({"parentRefs": [{"name": "g"}], "rules": rules}),
            ),
            object("Gateway", "g", json!({"gatewayClassName": "c"})),
            global("GatewayClass", "c", json!({"controllerName": controller})),
        ]
    };
    let balanced = vec![
        object(
            "IngressRoute",
            "r",
            json!({"routes": [{"services": [{"kind": "TraefikService", "name": "b"}]}]}),
        ),
        object(
            "TraefikService",
            "b",
            json!({"weighted": {"services": [{"name": "web", "port": 80}]}}),
        ),
    ];
    let mut default = class("edge", "k8s.io/ingress-nginx");
    default["metadata"]["annotations"] =
        json!({"ingressclass.kubernetes.io/is-default-class": "true"});
    let mesh = json!({"kind": "Namespace", "metadata": {"name": "shop", "labels": {"istio-injection": "enabled"}}});
    let named = vec![
        ingress("r", Some("nginx"), &["web"]),
        class("nginx", "traefik.io/ingress-controller"),
    ];
    for (objects, provider, kind, name) in [
        (
            vec![ingress("r", None, &["web", "other"])],
            "Traefik",
            "Service",
            "web",
        ),
        (named, "Traefik", "Service", "web"),
        (
            vec![ingress("r", None, &["web"]), default],
            "IngressNginx",
            "Ingress",
            "r",
        ),
        (balanced, "Traefik", "IngressRoute", "r"),
        (
            gateway("traefik.io/gateway-controller"),
            "Traefik",
            "HTTPRoute",
            "r",
        ),
        (
            gateway("gateway.envoyproxy.io/gatewayclass-controller"),
            "EnvoyGateway",
            "HTTPRoute",
            "r",
        ),
        (vec![mesh], "Istio", "Service", "web"),
    ] {
        let spec = spec_with(&objects).unwrap();
        let wanted = json!({"provider": provider, "targetRefs": [{"kind": kind, "name": name}]});
        assert_eq!(
            (&spec["ingress"], &spec["mode"]),
            (&wanted, &json!("Observe"))
        );
        assert_eq!(spec["rateLimit"].is_object(), provider != "IngressNginx");
    }
    let mut grpc = gateway("gateway.envoyproxy.io/gatewayclass-controller");
    grpc[0]["kind"] = json!("GRPCRoute");
    assert_eq!(
        spec_with(&grpc).unwrap()["ingress"]["targetRefs"][0]["kind"],
        "GRPCRoute"
    );
    let foreign = spec_with(&gateway("example.com/other")).unwrap_err();
    assert!(foreign.contains("of the class c, whose proxy"), "{foreign}");
}

#[test]
fn a_limit_that_would_hit_another_workload_is_left_out() {
    let mut canary = deployment("canary", json!({}));
    canary["spec"]["template"]["metadata"]["labels"]["app"] = json!("orders");
    let route = json!({"routes": [{"services": [{"name": "web", "port": 80}, {"name": "cart", "port": 80}]}]});
    for others in [
        vec![ingress("r", None, &["web"]), canary],
        vec![object("IngressRoute", "r", route)],
    ] {
        let spec = spec_with(&others).unwrap();
        assert!(
            spec["ingress"].is_object() && spec["rateLimit"].is_null(),
            "{spec}"
        );
    }
}

#[test]
fn of_two_workloads_with_the_same_labels_only_the_one_with_the_port_gets_the_traffic() {
    let ports = |names: &[&str]| {
        let ports = names
            .iter()
            .map(|name| json!({"name": name, "containerPort": 1}));
        json!({"ports": Vec::from_iter(ports)})
    };
    let server = deployment("orders", ports(&["http", "admin"]));
    let mut web = service("web", "orders");
    web["spec"]["ports"] =
        json!([{"port": 80, "targetPort": "http"}, {"port": 81, "targetPort": "admin"}]);
    for declared in [&[][..], &["admin"]] {
        let mut worker = deployment("orders", ports(declared));
        worker["metadata"]["name"] = json!("worker");
        let mut objects = vec![
            server.clone(),
            worker,
            web.clone(),
            ingress("r", None, &["web"]),
        ];
        let spec = &suggest(objects.clone()).unwrap().object["spec"];
        assert!(spec["rateLimit"].is_object(), "{spec}");
        objects.swap(0, 1);
        assert!(
            suggest(objects)
                .err()
                .unwrap()
                .starts_with("nothing measures it")
        );
    }
}

#[test]
fn a_limit_that_a_gitops_tool_would_remove_is_left_out() {
    let mut route = object(
        "IngressRoute",
        "r",
        json!({"routes": [{"services": [{"name": "web", "port": 80}]}]}),
    );
    route["metadata"]["labels"] = json!({"kustomize.toolkit.fluxcd.io/name": "shop"});
    let spec = spec_with(&[route]).unwrap();
    assert!(
        spec["ingress"].is_object() && spec["rateLimit"].is_null(),
        "{spec}"
    );
}
