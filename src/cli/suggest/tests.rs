use serde_json::{Value, json};

use super::candidate::{self, Suggestion};
use super::document::{Document, string};
use super::inventory::Inventory;
use super::numbers::{Basis, Traffic, bounds};
use super::proxies::ProxySettings;
use crate::io::yaml::Yaml;
use crate::metrics::{TrafficHistory, survey::TrafficSummary};

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": "shop", "name": name});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec})
}

fn global(kind: &str, name: &str, spec: Value) -> Value {
    json!({"kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn deployment(name: &str, container: Value) -> Value {
    let template =
        json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
    object(
        "Deployment",
        name,
        json!({"replicas": 3, "template": template}),
    )
}

fn service(name: &str, app: &str) -> Value {
    object(
        "Service",
        name,
        json!({"selector": {"app": app}, "ports": [{"port": 80}]}),
    )
}

fn ingress(name: &str, class: Option<&str>, services: &[&str]) -> Value {
    let path = |name| json!({"pathType": "Prefix", "backend": {"service": {"name": name, "port": {"number": 80}}}});
    let paths: Vec<_> = services.iter().map(path).collect();
    object(
        "Ingress",
        name,
        json!({"ingressClassName": class, "rules": [{"http": {"paths": paths}}]}),
    )
}

/// What the first workload gets.
fn suggest(objects: Vec<Value>) -> Result<Suggestion, String> {
    let first = objects[0].clone();
    let mut inventory = Inventory::default();
    inventory.extend(objects);
    let (candidates, skipped) = candidate::find(&inventory, &ProxySettings::default(), true);
    match candidates.iter().find(|it| *it.workload.object == first) {
        Some(candidate) => candidate.suggest(&inventory),
        None => Err(skipped[0].1.clone()),
    }
}

/// The spec of `orders`, which has the Service `web`.
fn spec_with(others: &[Value]) -> Result<Value, String> {
    let own = [deployment("orders", json!({})), service("web", "orders")];
    Ok(suggest([&own, others].concat())?.object["spec"].take())
}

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
fn the_runtime_is_told_from_the_template_and_no_secret_is_quoted() {
    for (container, runtime) in [
        (
            json!({"image": "mcr.example/dotnet/aspnet:9.0"}),
            Some("DotNet"),
        ),
        (
            json!({"image": "mcr.example/dotnet/framework/aspnet:4.8"}),
            Some("DotNetFramework"),
        ),
        (
            json!({"env": [{"name": "SPRING_DATASOURCE_PASSWORD", "value": "hunter2"}]}),
            Some("Tomcat"),
        ),
        (
            json!({"command": ["sh", "-c", "exec /venv/bin/gunicorn --key hunter2 app"]}),
            Some("Gunicorn"),
        ),
        (json!({"image": "php:8.3-fpm-alpine"}), Some("PhpFpm")),
        (
            json!({"image": "node:22", "args": ["bundle", "exec", "puma"]}),
            Some("Puma"),
        ),
        (json!({"image": "library/node:22-slim"}), Some("Node")),
        (json!({"ports": [{"containerPort": 9253}]}), Some("PhpFpm")),
        (
            json!({"image": "tomcat.example/prometheus/node-exporter", "args": ["--path=/node"]}),
            None,
        ),
        (
            json!({"args": ["sidekiq"], "env": [{"name": "RAILS_MAX_THREADS"}]}),
            None,
        ),
    ] {
        let workload = deployment("orders", container.clone());
        let objects = vec![
            workload,
            service("web", "orders"),
            ingress("r", None, &["web"]),
        ];
        let suggestion = suggest(objects).unwrap();
        assert_eq!(
            suggestion.object["spec"]["runtime"].as_str(),
            runtime,
            "{container}"
        );
        assert!(!suggestion.yaml.contains("hunter2"));
    }
}

#[test]
fn a_worker_needs_a_queue_that_can_be_read() {
    let ports = json!([{"containerPort": 8000}, {"name": "http-metrics", "containerPort": 9102}]);
    let worker = |image: &str, ports: &Value| {
        suggest(vec![deployment(
            "w",
            json!({"image": image, "ports": ports}),
        )])
    };
    let spec = &worker("gunicorn", &ports).unwrap().object["spec"];
    assert_eq!(
        (&spec["queueObjective"], &spec["metrics"]["port"]),
        (&json!("500ms"), &json!(9102))
    );
    for (image, ports, why) in [
        ("gunicorn", &json!([]), "no metrics of its Gunicorn"),
        ("node", &ports, "no metrics of its Node"),
        ("redis", &ports, "no known runtime"),
    ] {
        let found = worker(image, ports).err().unwrap();
        assert!(
            found.starts_with("nothing measures it: no Service") && found.contains(why),
            "{found}"
        );
    }
}

#[test]
fn autoscalers_owners_and_other_policies_are_respected() {
    let route = ingress("r", None, &["web"]);
    let target = json!({"kind": "Deployment", "name": "orders"});
    let hpa = object(
        "HorizontalPodAutoscaler",
        "h",
        json!({"scaleTargetRef": target, "maxReplicas": 4}),
    );
    let keda = object(
        "ScaledObject",
        "k",
        json!({"scaleTargetRef": {"name": "orders"}, "maxReplicaCount": 9}),
    );
    let scaling = |others: &[Value]| spec_with(others).unwrap()["scaling"].take();
    assert_eq!(
        scaling(std::slice::from_ref(&route)),
        json!({"minReplicas": 3, "maxReplicas": 6})
    );
    assert_eq!(
        scaling(&[route.clone(), hpa.clone()]),
        json!({"maxReplicas": 4})
    );
    assert_eq!(
        scaling(&[route.clone(), hpa, keda]),
        json!({"maxReplicas": 9})
    );

    let policy = object("StarvationPolicy", "mine", json!({"targetRef": target}));
    assert_eq!(spec_with(&[policy]).unwrap_err(), "it has the policy mine");
    let rollout = object("Rollout", "roll", json!({"workloadRef": target}));
    assert_eq!(
        spec_with(&[rollout]).unwrap_err(),
        "Rollout roll runs its pods"
    );

    // Applying it must not overwrite the policy of another workload.
    let namesake = object(
        "StarvationPolicy",
        "orders",
        json!({"targetRef": {"kind": "Deployment", "name": "x"}}),
    );
    let mut owned = deployment("orders", json!({}));
    owned["metadata"]["ownerReferences"] =
        json!([{"controller": true, "kind": "Shop", "name": "s"}]);
    let policy = suggest(vec![owned, service("web", "orders"), route, namesake])
        .unwrap()
        .object;
    assert_eq!(policy["metadata"]["name"], "orders-deployment");
    assert!(policy["spec"]["scaling"].is_null());
}

#[test]
fn text_from_the_cluster_stays_text() {
    let hostile = "a\nmode: Enforce\r---\u{85}b: c\u{2028}d: e\u{1b}[0m\u{feff}";
    for name in [
        "123",
        "1e3",
        "no",
        "Y",
        "null",
        "0x1f",
        "2026-01-01",
        "a: b",
        "a#b",
        "orders.v2",
    ] {
        let mut document = Document::default();
        document.comment(0, hostile);
        document.line(0, format!("name: {}", string(name)));
        assert!(document.0.is_ascii() && !document.0.contains(['\r', '\u{1b}']));
        let read = Yaml::read(document.0.as_bytes())
            .unwrap()
            .manifests()
            .unwrap();
        assert_eq!(read, [json!({"name": name})]);
    }
}

fn stretch(requests: f64, latency: f64) -> TrafficSummary {
    let latency = Some(latency);
    TrafficSummary { requests, latency }
}

fn history(parts: &[(usize, f64, f64)]) -> Traffic {
    let stretches = parts
        .iter()
        .flat_map(|(count, requests, latency)| vec![stretch(*requests, *latency); *count]);
    let (step, stretches) = (100.0, stretches.collect());
    Traffic {
        history: Some(TrafficHistory { step, stretches }),
        live: None,
    }
}

#[test]
fn an_incident_does_not_set_the_objective() {
    let live = |before, look| Traffic {
        history: None,
        live: Some([before, look]),
    };
    for (traffic, basis, objective) in [
        (history(&[(100, 50.0, 0.1)]), Basis::History, 0.5),
        (history(&[(100, 50.0, 0.001)]), Basis::History, 0.25),
        (
            history(&[(90, 50.0, 0.1), (10, 50.0, 0.4)]),
            Basis::History,
            0.75,
        ),
        (
            history(&[(98, 50.0, 0.1), (2, 50.0, 30.0)]),
            Basis::History,
            0.5,
        ),
        (
            history(&[(70, 50.0, 0.1), (30, 50.0, 30.0)]),
            Basis::History,
            1.0,
        ),
        (history(&[(3, 2.0, 0.1)]), Basis::Guess, 2.0),
        (
            live(stretch(0.0, 0.0), stretch(50.0, 0.2)),
            Basis::Live,
            1.0,
        ),
        (
            live(stretch(900.0, 0.1), stretch(50.0, 9.0)),
            Basis::Live,
            0.5,
        ),
        (
            live(stretch(900.0, 0.1), stretch(3.0, 0.2)),
            Basis::Live,
            0.5,
        ),
        (
            live(stretch(5.0, 0.1), stretch(3.0, 0.2)),
            Basis::Guess,
            2.0,
        ),
    ] {
        let (found, reasoned) = traffic.objective();
        assert_eq!(
            (found, reasoned.value),
            (basis, objective),
            "{}",
            reasoned.reason
        );
        assert_eq!(
            reasoned.reason.starts_with("A guess"),
            basis == Basis::Guess
        );
    }
}

#[test]
fn the_bounds_leave_room_for_the_peaks_of_the_history() {
    let peaky = history(&[(90, 1000.0, 0.1), (10, 3000.0, 0.1)]);
    let found = bounds(3, None, Some((2, 5)), &peaky);
    assert_eq!((found.minimum.unwrap().value, found.maximum.value), (3, 15));
    assert!(
        found
            .maximum
            .reason
            .contains("peaked at 30/s against a usual 10/s")
    );
    for (now, most) in [(0, 2), (1, 3), (9000, 10_000)] {
        let found = bounds(now, None, None, &Traffic::default());
        let floor = found.minimum.map_or(0, |minimum| minimum.value);
        assert_eq!((floor, found.maximum.value), (now, most));
    }
}

/// What `workload` gets behind an Ingress and the Service `web`.
fn routed(workload: Value, others: &[Value]) -> Suggestion {
    let own = [
        workload,
        service("web", "orders"),
        ingress("r", None, &["web"]),
    ];
    suggest([&own, others].concat()).unwrap()
}

#[test]
fn a_workload_that_cannot_be_copied_gets_no_scaling_and_is_told_why() {
    let claims = [("one", "ReadWriteOnce"), ("many", "ReadWriteMany")].map(|(name, mode)| {
        object(
            "PersistentVolumeClaim",
            name,
            json!({"accessModes": [mode]}),
        )
    });
    let claim = |name| json!({"persistentVolumeClaim": {"claimName": name}});
    let (none, recreate) = (json!({}), json!({"type": "Recreate"}));
    let no_surge = json!({"rollingUpdate": {"maxSurge": 0}});
    for (kind, replicas, strategy, volume, why) in [
        (
            "Deployment",
            1,
            &none,
            claim("one"),
            Some("ReadWriteOnce claim one"),
        ),
        (
            "Deployment",
            1,
            &none,
            claim("unknown"),
            Some("could not be read"),
        ),
        (
            "Deployment",
            1,
            &none,
            json!({"iscsi": {}}),
            Some("iscsi volume"),
        ),
        ("Deployment", 1, &recreate, json!({}), Some("Recreate")),
        ("Deployment", 1, &no_surge, json!({}), Some("maxSurge 0")),
        ("StatefulSet", 3, &none, json!({}), Some("quorum")),
        ("Deployment", 1, &none, claim("many"), None),
        ("Deployment", 3, &recreate, json!({"emptyDir": {}}), None),
    ] {
        let mut workload = deployment("orders", json!({"lifecycle": {"preStop": {}}}));
        workload["kind"] = json!(kind);
        workload["spec"]["replicas"] = json!(replicas);
        workload["spec"]["strategy"] = strategy.clone();
        workload["spec"]["template"]["spec"]["volumes"] = json!([volume]);
        let suggestion = routed(workload, &claims);
        let note = suggestion.note.unwrap_or_default();
        assert_eq!(
            suggestion.object["spec"]["scaling"].is_null(),
            why.is_some(),
            "{note}"
        );
        assert!(
            why.map_or(note.is_empty(), |why| note.contains(why)),
            "{note}"
        );
    }
}

#[test]
fn a_missing_pause_is_flagged_also_if_a_sidecar_has_one() {
    let mut workload = deployment("orders", json!({}));
    workload["spec"]["template"]["spec"]["containers"] =
        json!([{"lifecycle": {"preStop": {}}}, {"ports": [{"containerPort": 80}]}]);
    let suggestion = routed(workload, &[]);
    assert!(
        suggestion.yaml.contains("preStop")
            && suggestion.note.unwrap().contains("no preStop pause")
    );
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
