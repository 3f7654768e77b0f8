//! What the command refuses, warns of and leaves out. tests/cluster/sidecar applies its manifests.

use serde_json::{Value, json};

use super::{
    operator,
    plan::{self, Plan, Request},
    target::Target,
};
use crate::cluster::managed_fields::LAST_APPLIED;

fn target() -> Target {
    let container = json!({
        "name": "app",
        "env": [{"name": "PASSWORD", "value": "hunter2"}],
        "ports": [{"name": "web", "containerPort": 8080}],
        "readinessProbe": {"tcpSocket": {"port": "web"}},
        "lifecycle": {"preStop": {"sleep": {"seconds": 3}}},
    });
    let metadata = json!({"name": "app", "namespace": "shop"});
    let template =
        json!({"metadata": {"labels": {"app": "app"}}, "spec": {"containers": [container]}});
    let spec =
        json!({"replicas": 7, "selector": {"matchLabels": {"app": "app"}}, "template": template});
    let service = json!({"selector": {"app": "app"}, "ports": [{"port": 80, "targetPort": "web"}]});
    Target {
        workload: json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}),
        services: vec![
            json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service}),
        ],
        pods: Vec::new(),
        network_policies: Ok(Vec::new()),
        minor_version: 33,
    }
}

fn pod_spec(target: &mut Target) -> &mut Value {
    &mut target.workload["spec"]["template"]["spec"]
}

/// A target whose pod declares `declared`, and whose Service has `entries`.
fn with_ports(declared: Value, entries: Value) -> Target {
    let mut target = target();
    pod_spec(&mut target)["containers"][0]["ports"] = declared;
    target.services[0]["spec"]["ports"] = entries;
    target
}

fn add(target: &Target, port: Option<&str>) -> Result<Plan, String> {
    let request = Request {
        image: "haproxy".into(),
        port: port.map(String::from),
        operator: "10.0.0.1".into(),
        ignores_network_policies: false,
    };
    plan::add(target, &request).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_refused(target: &Target, port: Option<&str>, words: &str) {
    let refusal = add(target, port).err().expect(words);
    assert!(refusal.contains(words), "{refusal}");
}

#[track_caller]
fn assert_warned(target: &Target, words: &str) {
    let notes = add(target, None).unwrap().notes;
    assert!(notes.iter().any(|note| note.contains(words)), "{notes:?}");
}

#[test]
fn a_manifest_has_the_replicas_and_other_fields_only_if_kubectl_would_delete_them() {
    let mut target = target();
    let plan = add(&target, None).unwrap();
    assert_eq!(plan.notes, [""; 0]);
    assert!(plan.manifests[1]["spec"]["replicas"].is_null());
    assert!(!json!(plan.manifests).to_string().contains("hunter2"));

    let applied = json!({"spec": {"replicas": 2}}).to_string();
    target.workload["metadata"]["annotations"][LAST_APPLIED] = applied.into();
    assert_eq!(
        add(&target, None).unwrap().manifests[1]["spec"]["replicas"],
        7
    );
}

#[test]
fn pods_that_cannot_run_the_sidecar_are_refused() {
    let sidecar = |name: &str, port: Value| json!([{"name": name, "restartPolicy": "Always", "ports": [port]}]);
    for (field, value, words) in [
        ("os", json!({"name": "windows"}), "Windows"),
        (
            "nodeSelector",
            json!({"kubernetes.io/os": "windows"}),
            "Windows",
        ),
        ("hostNetwork", json!(true), "hostNetwork"),
        (
            "initContainers",
            sidecar("istio-proxy", json!({})),
            "provider: Istio",
        ),
        (
            "initContainers",
            sidecar("linkerd-proxy", json!({})),
            "Linkerd",
        ),
        (
            "initContainers",
            sidecar("other", json!({"containerPort": 15481})),
            "port 15481",
        ),
        (
            "initContainers",
            sidecar("other", json!({"name": "unstarve-app"})),
            "port name",
        ),
        (
            "volumes",
            json!([{"name": "unstarve-proxy"}]),
            "one of its volumes",
        ),
    ] {
        let mut target = target();
        pod_spec(&mut target)[field] = value;
        assert_refused(&target, None, words);
    }
    let old = Target {
        minor_version: 32,
        ..target()
    };
    assert_refused(&old, None, "Kubernetes 1.33");
    let injected = json!({"metadata": {"labels": {"app": "app"}}, "spec": {"containers": [{"name": "istio-proxy"}]}});
    assert_refused(
        &Target {
            pods: vec![injected],
            ..target()
        },
        None,
        "Istio",
    );
}

#[test]
fn only_a_port_that_is_known_to_speak_plain_http_is_chosen() {
    let one = |name: &str, number: u16, mut entry: Value| {
        entry["targetPort"] = name.into();
        with_ports(
            json!([{"name": name, "containerPort": number}]),
            json!([entry]),
        )
    };
    for (target, words) in [
        (one("https", 8443, json!({"port": 80})), "TLS"),
        (one("web", 8443, json!({"port": 443})), "TLS"),
        (
            one("web", 8080, json!({"port": 80, "appProtocol": "https"})),
            "TLS",
        ),
        (
            one("tcp-redis", 7000, json!({"port": 7000})),
            "speaks redis",
        ),
        (
            one("web", 8080, json!({"port": 80, "protocol": "UDP"})),
            "no Service",
        ),
    ] {
        assert_refused(&target, None, words);
        assert_refused(
            &target,
            target.services[0]["spec"]["ports"][0]["targetPort"].as_str(),
            words,
        );
    }
    assert_refused(
        &one("db", 5432, json!({"port": 5432})),
        None,
        "speaks postgres",
    );
    let unknown = one("api", 7000, json!({"port": 7000}));
    assert_refused(&unknown, None, "pass --port 7000");
    assert!(add(&unknown, Some("7000")).is_ok());
    // The load balancer ends TLS.
    assert!(
        add(
            &one("http", 8080, json!({"name": "https", "port": 443})),
            None
        )
        .is_ok()
    );

    let mut probed = target();
    pod_spec(&mut probed)["containers"][0]["readinessProbe"] =
        json!({"httpGet": {"port": 8080, "scheme": "HTTPS"}});
    assert_refused(&probed, None, "TLS");
}

#[test]
fn the_user_chooses_among_several_ports() {
    let target = with_ports(
        json!([{"name": "http", "containerPort": 8080}, {"name": "grpc", "containerPort": 9000}]),
        json!([{"port": 80, "targetPort": "http"}, {"port": 9000, "targetPort": "grpc"}]),
    );
    assert_refused(&target, None, "8080 and 9000");
    assert_refused(&target, Some("admin"), "no port named admin");
    let pod = &add(&target, Some("grpc")).unwrap().manifests[1]["spec"]["template"]["spec"];
    assert_eq!(pod["initContainers"][0]["ports"][0]["name"], "grpc");
    assert_eq!(
        pod["containers"][0]["ports"],
        json!([{"name": "unstarve-app", "containerPort": 9000}])
    );
}

#[test]
fn a_service_gets_a_named_target_only_when_all_its_pods_have_the_name() {
    let mut target = target();
    target.services[0]["spec"]["ports"][0]["targetPort"] = json!(8080);
    let pod = |port: Value| json!({"metadata": {"labels": {"app": "app"}}, "spec": {"containers": [{"ports": [port]}]}});
    target.pods = vec![pod(json!({"name": "web", "containerPort": 8080}))];
    assert_eq!(
        add(&target, None).unwrap().manifests[1]["spec"]["ports"][0]["targetPort"],
        "web"
    );
    target.pods.push(pod(json!({"containerPort": 8080})));
    assert_refused(&target, None, "Wait until the rollout has finished");
    target.workload["spec"]["selector"]["matchLabels"]["track"] = json!("stable");
    assert_refused(&target, None, "another workload's");
}

#[test]
fn network_policies_that_miss_the_sidecars_ports_are_named() {
    let with_rules = |app: &str, rules: Value| {
        let spec = json!({"podSelector": {"matchLabels": {"app": app}}, "policyTypes": ["Ingress"], "ingress": rules});
        let policy = json!({"metadata": {"name": "callers"}, "spec": spec});
        Target {
            network_policies: Ok(vec![policy]),
            ..target()
        }
    };
    let by_number = json!([{"ports": [{"port": 8080}]}]);
    assert_refused(
        &with_rules("app", by_number.clone()),
        None,
        "Add port 15480 to that rule",
    );
    assert_warned(
        &with_rules("app", json!([{"ports": [{"port": "web"}]}])),
        "by name",
    );
    let no_operator = json!([{"ports": [{"port": 8080}, {"port": 15480}]}]);
    assert_warned(&with_rules("app", no_operator), "ports 15481 and 8080");
    for harmless in [
        with_rules("other", by_number),
        with_rules("app", json!([{"from": [{"podSelector": {}}]}])),
        with_rules(
            "app",
            json!([{"ports": [{"port": 8000, "endPort": 16000}]}]),
        ),
    ] {
        assert_eq!(add(&harmless, None).unwrap().notes, [""; 0]);
    }
}

#[test]
fn what_loses_requests_or_goes_round_the_sidecar_is_warned_of() {
    let mut target = target();
    let mut headless = target.services[0].clone();
    headless["spec"]["clusterIP"] = json!("None");
    target.services.push(headless);
    target.workload["spec"]["strategy"]["type"] = json!("Recreate");
    target.workload["metadata"]["annotations"]["meta.helm.sh/release-name"] = json!("shop");
    pod_spec(&mut target)["containers"][0]["lifecycle"].take();
    for words in [
        "headless",
        "stops every pod",
        "Helm manages",
        "no preStop pause",
    ] {
        assert_warned(&target, words);
    }
}

#[test]
fn the_sidecar_listens_on_ipv6_for_a_service_of_that_family() {
    let mut target = target();
    target.services[0]["spec"]["ipFamilies"] = json!(["IPv4", "IPv6"]);
    let pod = &add(&target, None).unwrap().manifests[1]["spec"]["template"]["spec"];
    assert_eq!(
        pod["initContainers"][0]["env"][3],
        json!({"name": "LISTEN", "value": "::"})
    );
}

#[test]
fn the_operator_is_one_address_or_one_full_name() {
    for good in [
        "10.0.0.1",
        "fd00::1",
        "a.b.svc.cluster.local",
        "a.b.svc.cluster.local.",
    ] {
        assert!(operator::parse(good).is_ok(), "{good}");
    }
    for bad in ["", "unstarve", "a.b.svc", "a.b:80", "a.b\"\nglobal", "a..b"] {
        assert!(operator::parse(bad).is_err(), "{bad}");
    }
    let service = |name: &str| json!({"metadata": {"name": name, "namespace": "ops"}});
    let refusal = operator::serving(&[service("a"), service("b")], "shop").unwrap_err();
    assert!(refusal.to_string().contains("a.ops, b.ops"), "{refusal}");
}

#[test]
fn a_service_with_the_sidecars_port_number_allows_an_update_and_no_removal() {
    let mut target = target();
    let manifest = add(&target, None).unwrap().manifests.remove(1);
    let added = &manifest["spec"]["template"]["spec"];
    pod_spec(&mut target)["initContainers"] = added["initContainers"].clone();
    pod_spec(&mut target)["volumes"] = added["volumes"].clone();
    pod_spec(&mut target)["containers"][0]["ports"][0]["name"] = json!("unstarve-app");
    target.workload["metadata"]["annotations"][LAST_APPLIED] = manifest.to_string().into();
    target.services[0]["spec"]["ports"][0]["targetPort"] = json!(15480);
    assert_eq!(add(&target, None).unwrap().manifests[1], manifest);
    let refusal = plan::remove(&target).err().unwrap().to_string();
    assert!(refusal.contains("targetPort 15480"), "{refusal}");
}
