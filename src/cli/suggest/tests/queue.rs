//! The runtime that is suggested, and the workloads that have no ingress.

use super::*;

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
        (
            json!({"args": ["python3", "-m", "uvicorn", "main:app"]}),
            Some("FastApi"),
        ),
        (
            json!({"args": ["gunicorn", "-k", "uvicorn.workers.UvicornWorker"]}),
            Some("FastApi"),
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

fn http_server() -> Value {
    json!({"ports": [{"name": "http", "containerPort": 80}]})
}

#[test]
fn a_port_for_the_queue_probe_is_enough_for_a_policy() {
    let mut named = service("web", "api");
    named["spec"]["ports"][0]["appProtocol"] = json!("http");
    let readiness = json!({"readinessProbe": {"httpGet": {"port": 8080}}});
    let mut annotated = deployment("api", json!({}));
    annotated["spec"]["template"]["metadata"]["annotations"] =
        json!({"unstarve.io/probe-port": "9000"});
    for objects in [
        vec![deployment("api", http_server())],
        vec![deployment("api", json!({})), named],
        vec![deployment("api", readiness)],
        vec![annotated],
    ] {
        assert_eq!(
            suggest(objects).unwrap().object["spec"],
            json!({
                "mode": "Observe",
                "targetRef": {"kind": "Deployment", "name": "api"},
                "queueObjective": "500ms",
                "scaling": {"minReplicas": 3, "maxReplicas": 6},
            })
        );
    }
}

#[test]
fn a_probed_workload_that_cannot_be_copied_gets_no_scaling() {
    let mut store = deployment("store", http_server());
    store["kind"] = json!("StatefulSet");
    let spec = &suggest(vec![store]).unwrap().object["spec"];
    assert!(
        spec["queueObjective"].is_string() && spec["scaling"].is_null(),
        "{spec}"
    );
}

#[test]
fn a_workload_that_would_not_be_probed_is_skipped_with_the_reason() {
    let with_port = |name| {
        deployment(
            "api",
            json!({"ports": [{"name": name, "containerPort": 80}]}),
        )
    };
    let mut opted_out = with_port("http");
    opted_out["spec"]["template"]["metadata"]["annotations"] =
        json!({"unstarve.io/probe": "false"});
    for (workload, probes, reason) in [
        (with_port("redis"), true, "unstarve.io/probe-port"),
        (with_port("https"), true, "unstarve.io/probe-port"),
        (with_port("http-metrics"), true, "unstarve.io/probe-port"),
        (opted_out, true, "unstarve.io/probe: \"false\""),
        (with_port("http"), false, "turns queue probes off"),
    ] {
        let why = suggest_with_probes(vec![workload], probes).err().unwrap();
        assert!(
            why.starts_with("nothing measures it") && why.contains(reason),
            "{why}"
        );
    }
}

#[test]
fn a_service_with_no_ingress_is_offered_the_sidecar() {
    let container = json!({"ports": [{"name": "http", "containerPort": 80}]});
    let mut objects = vec![deployment("orders", container), service("web", "orders")];
    let yaml = suggest(objects.clone()).unwrap().yaml;
    let command = "  #   unstarve sidecar deployment/orders -n shop | kubectl apply -f -\n";
    assert!(yaml.contains(command), "{yaml}");
    let accepted = yaml.replace(command, "").replace("#   ", "");
    let policy = crate::policy::admit(serde_yaml::from_str(&accepted).unwrap());
    assert!(
        policy.is_ok() && accepted.contains("\n  rateLimit"),
        "{accepted}"
    );

    objects[0]["spec"]["template"]["spec"]["os"]["name"] = json!("windows");
    let yaml = suggest(objects).unwrap().yaml;
    assert!(
        yaml.contains("Windows") && !yaml.contains(command),
        "{yaml}"
    );
}

#[test]
fn a_service_with_the_sidecar_is_limited_there_whatever_else_is_in_front() {
    let mut workload = deployment("orders", json!({}));
    workload["spec"]["template"]["spec"]["initContainers"] = json!([{
        "name": "unstarve-proxy",
        "restartPolicy": "Always",
        "ports": [{"name": "http", "containerPort": 15480}],
    }]);
    let mut web = service("web", "orders");
    web["spec"]["ports"][0]["targetPort"] = json!("http");
    let mut canary = workload.clone();
    canary["metadata"]["name"] = json!("orders-canary");
    for others in [vec![], vec![ingress("r", None, &["web"])], vec![canary]] {
        let objects = [vec![workload.clone(), web.clone()], others].concat();
        let spec = &suggest(objects).unwrap().object["spec"];
        let targets = json!([{"kind": "Service", "name": "web"}]);
        assert_eq!(
            spec["ingress"],
            json!({"provider": "PodProxy", "targetRefs": targets})
        );
        assert_eq!(spec["rateLimit"], json!({}));
    }
}
