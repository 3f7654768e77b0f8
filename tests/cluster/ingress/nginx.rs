use std::process::Command;

use super::*;

const INGRESS: &str = "
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: orders
  annotations: {nginx.ingress.kubernetes.io/limit-rps: '500', nginx.ingress.kubernetes.io/limit-burst-multiplier: '2'}
spec:
  ingressClassName: nginx
  defaultBackend: {service: {name: orders, port: {number: 80}}}
";

/// Plays the controller's metrics for one status. Only what reached a pod has a response duration.
fn play(
    script: &Script,
    ns: &Namespace,
    label: &str,
    status: u16,
    rate: f64,
    seconds: Option<f64>,
) {
    let labels = format!(r#"{label}="{ns}",ingress="orders",service="orders",status="{status}""#);
    let timed = seconds.into_iter().flat_map(|seconds| {
        [
            ("response_duration_seconds_count", rate),
            ("response_duration_seconds_sum", rate * seconds),
        ]
    });
    let all = [
        ("requests", rate),
        ("request_duration_seconds_count", rate),
        (
            "request_duration_seconds_sum",
            rate * seconds.unwrap_or(0.0),
        ),
    ];
    for (metric, growth) in timed.chain(all) {
        script.set_series_rate(
            &format!("nginx_ingress_controller_{metric}{{{labels}}}"),
            growth,
        );
    }
}

/// A real nginx with the directives that ingress-nginx makes of the Ingress's annotations.
async fn nginx(ns: &Namespace, backend: &Dependency) -> (SocketAddr, Process) {
    let annotations = &as_written(ns, "Ingress", "orders").await[0];
    let number = |key| {
        let text = annotations[format!("nginx.ingress.kubernetes.io/{key}")].as_str();
        text.map(|text| text.parse::<u32>().unwrap())
    };
    let rate = number("limit-rps").unwrap();
    let burst = rate * number("limit-burst-multiplier").unwrap();
    let connections = number("limit-connections").map(|n| format!("limit_conn connections {n};"));
    let (address, upstream) = (loopback(), backend.address());
    let name = format!("nginx-{}", address.port());
    let folder = lab_dir().join(&name);
    std::fs::create_dir(&folder).unwrap();
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let temporary = temporary
        .map(|kind| format!("{kind}_temp_path {kind};"))
        .concat();
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; error_log stderr crit; events {{}}
         http {{
           access_log off; {temporary}
           limit_req_zone $binary_remote_addr zone=rate:1m rate={rate}r/s;
           limit_conn_zone $binary_remote_addr zone=connections:1m;
           server {{
             listen {address};
             location / {{ limit_req zone=rate burst={burst} nodelay; {} proxy_pass http://{upstream}; }}
           }}
         }}",
        connections.unwrap_or_default()
    );
    std::fs::write(folder.join("nginx.conf"), config).unwrap();
    let mut command = Command::new("nginx");
    command
        .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
        .arg(folder);
    let process = Process::spawn(&name, &mut command);
    wait_for_port(address).await;
    (address, process)
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_rate_binds_each_client_and_the_status_says_when_that_is_no_use() {
    let ns = namespace("nginx-rate").await;
    ns.apply(INGRESS).await;
    let before = as_written(&ns, "Ingress", "orders").await;
    let script = Script::start(&ns).await;
    play(&script, &ns, "namespace", 200, 40.0, Some(0.2));
    let _operator = Operator::start(&ns).await;
    let mut rate_limit = fixed_rate(2);
    (rate_limit["perClient"], rate_limit["patchExisting"]) = (json!(true), json!(true));
    ns.apply(&policy("IngressNginx", "Ingress", &["orders"], rate_limit))
        .await;
    assert_eq!(wait_for_limit(&ns).await, 2);

    let (address, _nginx) = nginx(&ns, &Dependency::start(secs(0.05), None).await).await;
    assert_eq!(admitted_of_burst(address, "orders", 40, 1).await, 40);
    let from_one = admitted_of_burst(address, "orders", 1, 40).await;
    assert!((3..=10).contains(&from_one), "{from_one}");
    assert!(
        wait_for_problem(&ns, "LimitIneffective")
            .await
            .contains("each client")
    );

    delete_policy(&ns, "Ingress").await;
    assert_eq!(as_written(&ns, "Ingress", "orders").await, before);
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn beside_the_users_rate_connections_are_capped() {
    let ns = namespace("nginx-cap").await;
    ns.apply(INGRESS).await;
    let script = Script::start(&ns).await;
    // As a ServiceMonitor relabels them.
    play(&script, &ns, "exported_namespace", 200, 20.0, Some(0.2));
    play(&script, &ns, "exported_namespace", 503, 5.0, None);
    let operator = Operator::start(&ns).await;
    let rate_limit = json!({"perClient": true, "maxRequestsPerSecond": 40});
    script.set("queueWait", 0);
    ns.apply(&with_scripted_wait(policy(
        "IngressNginx",
        "Ingress",
        &["orders"],
        rate_limit,
    )))
    .await;
    let expected = [
        ("latency", 0.2),
        ("offered", 25.0),
        ("served", 20.0),
        ("rejected", 5.0),
    ];
    wait_for_signals(&operator, &expected).await;
    wait_for_baseline(&operator).await;

    play(&script, &ns, "exported_namespace", 200, 0.0, Some(0.0));
    play(&script, &ns, "exported_namespace", 499, 60.0, Some(5.0));
    script.set("queueWait", 5);
    let cap = wait_for_limit(&ns).await;
    let (address, _nginx) = nginx(&ns, &Dependency::start(secs(3), None).await).await;
    assert_eq!(
        admitted_of_burst(address, "orders", 1, 30).await as u64,
        cap
    );
}
