//! Many workloads: `suggest` writes their policies, and `explain -A` finds the one in trouble.

use std::time::Instant;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::*;

const SHAPES: usize = 8;

/// Runs `unstarve suggest`, and returns its standard output and standard error.
async fn suggest(ns: &Namespace, flags: &[&str]) -> (String, String) {
    let mut command = tokio::process::Command::from(ns.cluster().command(unstarve()));
    let output = command.arg("suggest").args(flags).output().await.unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{err}");
    (out, err)
}

fn spec_of(yaml: &str, name: &str) -> Value {
    let documents = serde_yaml::Deserializer::from_str(yaml);
    let mut policies = documents.map(|document| Value::deserialize(document).unwrap());
    let policy = policies.find(|policy| policy["metadata"]["name"] == name);
    policy.unwrap_or_default()["spec"].take()
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A Deployment with no pods, so that no image is pulled.
fn deployment(name: &str, image: &str) -> Value {
    let ports = json!([{"name": "metrics", "containerPort": 9102}]);
    let template = json!({
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": [{"name": "app", "image": image, "ports": ports}]},
    });
    let selector = json!({"matchLabels": {"app": name}});
    let spec = json!({"replicas": 0, "selector": selector, "template": template});
    object("apps/v1", "Deployment", name, spec)
}

fn service(name: &str) -> Value {
    let spec = json!({"clusterIP": "None", "selector": {"app": name}, "ports": [{"port": 80}]});
    object("v1", "Service", name, spec)
}

/// An Ingress with a class. No proxy of the lab serves one, so other tests' limiters are not reset.
fn ingress(name: &str, class: &str) -> Value {
    let backend = json!({"service": {"name": name, "port": {"number": 80}}});
    let paths = json!([{"path": "/", "pathType": "Prefix", "backend": backend}]);
    let rules = json!([{"host": format!("{name}.fleet"), "http": {"paths": paths}}]);
    let spec = json!({"ingressClassName": class, "rules": rules});
    object("networking.k8s.io/v1", "Ingress", name, spec)
}

/// The objects of `app-INDEX`. The last shape has nothing that could be measured.
fn application(index: usize) -> Vec<Value> {
    let name = &format!("app-{index}");
    let backends = json!([{"name": name, "port": 80}]);
    let images = [
        "dotnet/aspnet",
        "tomcat",
        "php:fpm",
        "puma",
        "node",
        "jetty",
        "gunicorn",
        "redis",
    ];
    let mut workload = deployment(name, &format!("lab.local/{}", images[index % SHAPES]));
    let mut others = vec![service(name)];
    match index % SHAPES {
        0 => others.push(ingress(name, "traefik")),
        1 => {
            let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
            let spec = json!({"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 7});
            let hpa = object("autoscaling/v2", "HorizontalPodAutoscaler", name, spec);
            others.extend([hpa, ingress(name, "traefik")]);
        }
        2 => {
            workload["kind"] = json!("StatefulSet");
            others.push(ingress(name, "nginx"));
        }
        3 => {
            let rule = json!({"kind": "Rule", "match": "Host(`fleet`)", "services": backends});
            let mut route = object(
                "traefik.io/v1alpha1",
                "IngressRoute",
                name,
                json!({"routes": [rule]}),
            );
            route["metadata"]["annotations"] = json!({"kubernetes.io/ingress.class": "fleet"});
            others.push(route);
        }
        4 => {
            let spec =
                json!({"parentRefs": [{"name": "edge"}], "rules": [{"backendRefs": backends}]});
            others.push(object(
                "gateway.networking.k8s.io/v1",
                "HTTPRoute",
                name,
                spec,
            ));
        }
        5 => {
            workload["apiVersion"] = json!("argoproj.io/v1alpha1");
            workload["kind"] = json!("Rollout");
            workload["spec"]["template"]["metadata"]["labels"]["sidecar.istio.io/inject"] =
                json!("true");
        }
        _ => {}
    }
    [vec![workload], others].concat()
}

async fn populate(ns: &Namespace, size: usize) {
    let gateway_api = "gateway.networking.k8s.io/v1";
    let controller = json!({"controllerName": "gateway.envoyproxy.io/gatewayclass-controller"});
    let listeners = json!([{"name": "http", "port": 80, "protocol": "HTTP"}]);
    let gateway = json!({"gatewayClassName": ns.name(), "listeners": listeners});
    let mut objects = vec![
        object(gateway_api, "GatewayClass", ns.name(), controller),
        object(gateway_api, "Gateway", "edge", gateway),
        service("orders"),
        ingress("orders", "traefik"),
        // Unquoted, YAML would read these as a number and as false.
        deployment("1e3", "lab.local/gunicorn"),
        deployment("no", "lab.local/gunicorn"),
    ];
    objects.extend((0..size).flat_map(application));
    ns.apply(&idle_deployment("orders", 1)).await;
    ns.apply(&Vec::from_iter(objects.iter().map(Value::to_string)).join("\n---\n"))
        .await;
    ns.wait_until_ready("orders").await;
}

fn play_traffic(script: &Script, ns: &Namespace, service: &str, latency: f64) {
    let labels =
        format!(r#"{{service="{ns}-{service}-80@kubernetes",code="200",protocol="http"}}"#);
    for (total, rate) in [("count", 50.0), ("sum", 50.0 * latency)] {
        let series = format!("traefik_service_request_duration_seconds_{total}{labels}");
        script.set_series_rate(&series, rate);
    }
}

/// `FLEET_SIZE=200` plays it in full, with `suggest -A`, and must then run alone.
#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn suggested_policies_cover_a_fleet_and_the_one_that_starves_comes_first() {
    let full = std::env::var("FLEET_SIZE")
        .ok()
        .map(|size| size.parse().unwrap());
    let size = full.unwrap_or(SHAPES);
    let ns = Namespace::new("fleet").await;
    ns.cluster().install_policy_crd().await;
    let (script, ()) = tokio::join!(Script::start(&ns), populate(&ns, size));
    let pod = &ns.pod_names().await[0];
    let queue = format!(r#"dotnet_thread_pool_queue_length{{namespace="{ns}",pod="{pod}"}}"#);
    script.set_series(&queue, 0);
    script.set_series(
        &format!(r#"kube_deployment_spec_replicas{{namespace="{ns}",deployment="orders"}}"#),
        4,
    );
    play_traffic(&script, &ns, "orders", 0.1);
    for index in (0..size).filter(|index| index % SHAPES < 2) {
        play_traffic(&script, &ns, &format!("app-{index}"), 0.32);
    }
    let seen = format!(r#"min(count_over_time({queue}[1m])) >= 12"#);
    eventually("there is a history", secs(90), async || {
        ensure(promql(&seen).await.is_some(), "none")
    })
    .await;

    let url = prometheus_url();
    let scope = full.map_or(format!("--namespace={ns}"), |_| "-A".into());
    let started = Instant::now();
    let (yaml, said) = suggest(&ns, &[&scope, "--prometheus-url", &url]).await;
    println!("suggest took {:.1?}\n{said}", started.elapsed());
    let orders = spec_of(&yaml, "orders");
    assert_eq!(orders["latencyObjective"], "500ms", "{yaml}");
    assert_eq!(orders["runtime"], "DotNet");
    assert_eq!(orders["scaling"]["minReplicas"], 1);
    assert!(yaml.contains("It has had up to 4 replicas"), "{yaml}");
    assert_eq!(spec_of(&yaml, "app-1")["latencyObjective"], "1.5s");
    assert_eq!(
        spec_of(&yaml, "app-1")["scaling"],
        json!({"maxReplicas": 7})
    );
    let providers = [
        "Traefik",
        "Traefik",
        "IngressNginx",
        "Traefik",
        "EnvoyGateway",
        "Istio",
    ];
    for (index, provider) in providers.into_iter().enumerate() {
        assert_eq!(
            spec_of(&yaml, &format!("app-{index}"))["ingress"]["provider"],
            provider
        );
    }
    assert!(said.contains(&format!(
        "skipped Deployment {ns}/app-7: nothing measures it"
    )));
    assert!(said.contains("rbac.extraTargets"), "{said}");

    let mut check = ns.cluster().command(unstarve());
    output(check.args(["check", "--cluster", "-f", "-"]), &yaml)
        .await
        .unwrap();
    let started = Instant::now();
    ns.cluster()
        .kubectl(&["apply", "-f", "-"], &yaml)
        .await
        .unwrap();
    println!("kubectl apply took {:.1?}", started.elapsed());
    let covered = size - size / SHAPES + 3;
    assert_eq!(ns.list("StarvationPolicy").await.len(), covered);
    let (again, said) = suggest(&ns, &["-A", "--look", "0s"]).await;
    assert!(!again.contains(&format!("namespace: {ns}")), "{again}");
    assert!(
        said.contains(&format!("{ns}/orders: it has the policy orders")),
        "{said}"
    );

    let started = Instant::now();
    let _operator = Operator::start(&ns).await;
    let ranked = async || {
        let all = ns.unstarve(&["explain", "-A", "-o", "json"]).await.unwrap();
        let mut all: Vec<Value> =
            serde_json::from_value(serde_json::from_str::<Value>(&all).unwrap()["policies"].take())
                .unwrap();
        all.retain(|policy| policy["namespace"] == ns.name());
        all
    };
    ns.wait_for_verdict("orders", "Healthy", secs(120)).await;
    eventually("every policy has a status", secs(120), async || {
        let all = ranked().await;
        ensure(
            all.iter()
                .filter(|policy| policy["updatedAt"].is_string())
                .count()
                == covered,
            json!(all),
        )
    })
    .await;
    println!("the operator covered them in {:.1?}", started.elapsed());
    assert_ne!(ranked().await[0]["name"], "orders");

    let started = Instant::now();
    play_traffic(&script, &ns, "orders", 3.0);
    script.set_series(&queue, 200);
    ns.wait_for_verdict("orders", "Starving", secs(120)).await;
    let top = &ranked().await[0];
    println!("it was on top after {:.1?}", started.elapsed());
    assert_eq!(
        (&top["name"], &top["mode"]),
        (&json!("orders"), &json!("Observe"))
    );
    let text = ns.unstarve(&["explain", "-n", ns.name()]).await.unwrap();
    println!("{}", Vec::from_iter(text.lines().take(12)).join("\n"));
    assert_eq!(text.lines().count(), 1 + covered, "{text}");
    assert!(text.lines().nth(1).unwrap().contains(" orders "), "{text}");
    assert_eq!(ns.replicas("orders").await, 1);
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn with_no_prometheus_the_pages_are_read_through_the_api_server() {
    let ns = Namespace::new("look").await;
    let traefik = TraefikPods::new().watching(&ns).deploy(&ns).await;
    let orders = Orders::new().replicas(1).env("BLOCK_MS", 100);
    orders.deploy_behind(&ns, &traefik).await;
    let _load = Load::to(&ns).through(&traefik).phase(8, secs(120)).start();
    let config = tempfile::NamedTempFile::new().unwrap();
    let look = async |proxies: &str| {
        let settings =
            json!({"providers": {"traefik": {"enabled": false, "pods": {"namespace": proxies}}}});
        std::fs::write(&config, settings.to_string()).unwrap();
        let config = config.path().to_str().unwrap();
        suggest(&ns, &["-n", ns.name(), "--look", "3s", "--config", config]).await
    };

    let (yaml, said) = eventually("traffic is seen", secs(100), async || {
        let (yaml, said) = look(ns.name()).await;
        let is_seen = said.contains("1 guessed")
            && yaml.contains("# A guess: there is under an hour")
            && yaml.contains("Its pods export dotnet_");
        ensure(is_seen, format!("{yaml}{said}")).map(|()| (yaml, said))
    })
    .await;
    println!("{yaml}{said}");
    // The objective is four times a measured latency of at least 100 ms.
    assert_ne!(spec_of(&yaml, "orders")["latencyObjective"], "250ms");
    assert!(said.contains("traefik: it is a proxy of Traefik"), "{said}");
    assert!(said.contains("providers.traefik.enabled=true"), "{said}");

    // Pods with the proxy's labels count only where the admin says that proxies are.
    let (yaml, said) = look("default").await;
    assert!(
        yaml.contains("# A guess: too few of its requests"),
        "{yaml}"
    );
    assert!(said.contains("providers.traefik.pods.namespace="), "{said}");
}
