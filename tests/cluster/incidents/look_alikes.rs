//! What looks like starvation and is not: requests that are slow or stay open, and hold no thread.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::ops::Range;
use std::time::Instant;

use futures::future::join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, sleep_until, timeout};

use crate::support::*;

const SOCKET: &str = "/socket";
const REPLICAS: u32 = 2;
const ODD_SECONDS: f64 = 50.0;
/// The service whose pods are replaced by ones that are slow at first.
const COLD: &str = "cold-start";

/// A path, the requests a second to that path, and the seconds in which they are sent.
type Stream = (&'static str, f64, Range<f64>);

struct LookAlike {
    name: &'static str,
    metrics_status: Option<u16>,
    /// What it gets beside its usual quick requests.
    odd_traffic: Vec<Stream>,
}

fn look_alikes() -> Vec<LookAlike> {
    let steadily = |path, rate| (path, rate, 0.0..ODD_SECONDS - 15.0);
    let few_reports = ("/report", 1.0, 10.0..13.0);
    let all = [
        ("downloads", None, vec![steadily("/download", 0.5)]),
        ("reports", None, vec![steadily("/report", 0.4)]),
        ("long-polls", None, vec![steadily("/poll", 2.0)]),
        (
            "sockets",
            None,
            vec![steadily(SOCKET, 2.0), few_reports.clone()],
        ),
        ("events", None, vec![steadily("/events", 2.0), few_reports]),
        (COLD, None, vec![]),
        ("page-401", Some(401), vec![steadily("/report", 1.0)]),
        ("page-500", Some(500), vec![steadily("/report", 1.0)]),
    ];
    Vec::from(all.map(|(name, metrics_status, odd_traffic)| LookAlike {
        name,
        metrics_status,
        odd_traffic,
    }))
}

/// Gives the status, and keeps the connection until the server ends it or `end` has come.
async fn call(address: SocketAddr, service: &str, path: &str, end: Instant) -> Option<u16> {
    let connection = match path {
        SOCKET => {
            "Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
             Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA=="
        }
        _ => "close",
    };
    let request =
        format!("GET {path} HTTP/1.1\r\nHost: {service}.lab\r\nConnection: {connection}\r\n\r\n");
    let mut stream = TcpStream::connect(address).await.ok()?;
    stream.write_all(request.as_bytes()).await.ok()?;
    let mut start = [0; "HTTP/1.1 200".len()];
    timeout(secs(30), stream.read_exact(&mut start))
        .await
        .ok()?
        .ok()?;
    let status = str::from_utf8(&start["HTTP/1.1 ".len()..])
        .ok()?
        .parse()
        .ok();
    let _ = tokio::time::timeout_at(end.into(), stream.read_to_end(&mut Vec::new())).await;
    status
}

/// Sends evenly spaced requests. Gives the second at which each was sent, and its status.
async fn send(
    traefik: &Traefik,
    service: &str,
    (path, rate, period): &Stream,
    seconds: f64,
) -> Vec<(f64, Option<u16>)> {
    let start = Instant::now();
    let request = async |index: u32| {
        let due = period.start + f64::from(index) / rate;
        sleep_until((start + secs(due)).into()).await;
        (
            due,
            call(traefik.address(), service, path, start + secs(seconds)).await,
        )
    };
    join_all((0..((period.end - period.start) * rate) as u32).map(request)).await
}

fn is_served(status: Option<u16>) -> bool {
    matches!(status, Some(101 | 200))
}

impl LookAlike {
    async fn deploy(&self, ns: &Namespace) {
        let mut service = PlainService::new(self.name, "async-app").await;
        service.set_replicas(REPLICAS);
        if let Some(status) = self.metrics_status {
            // The second variable makes `suggest` name a runtime, so that the page is read.
            service.container()["env"] = json!([
                {"name": "METRICS_STATUS", "value": status.to_string()},
                {"name": "ASPNETCORE_ENVIRONMENT", "value": "Production"},
            ]);
        }
        service.apply(ns).await;
    }

    /// Gives what went wrong for its callers.
    async fn play(&self, traefik: &Traefik) -> Vec<String> {
        let streams = self.odd_traffic.iter();
        let calls = join_all(streams.map(|stream| send(traefik, self.name, stream, ODD_SECONDS)));
        let statuses = calls.await.into_iter().flatten().map(|(_, status)| status);
        let unserved = statuses.filter(|status| !is_served(*status));
        Vec::from_iter(unserved.map(|status| format!("{} answered {status:?}", self.name)))
    }
}

/// Applies what `suggest` writes, set to enforce every remedy.
async fn enforce_suggestions(ns: &Namespace, config: &Value) -> usize {
    let file = lab_dir().join(format!("suggest-{ns}.yaml"));
    std::fs::write(&file, config.to_string()).unwrap();
    let file = file.to_str().unwrap();
    let suggest = ["suggest", "-n", ns.name(), "--config", file, "-o", "json"];
    let mut list: Value = serde_json::from_str(&ns.unstarve(&suggest).await.unwrap()).unwrap();
    let policies = list["items"].as_array_mut().unwrap();
    for policy in &mut *policies {
        let spec = &mut policy["spec"];
        assert!(
            spec["scaling"].is_object() && spec["rateLimit"].is_object(),
            "{spec}"
        );
        (spec["mode"], spec["eviction"]) = (json!("Enforce"), json!({}));
        println!("{spec}");
        ns.apply(&policy.to_string()).await;
    }
    policies.len()
}

async fn wait_until_healthy(ns: &Namespace, name: &str) {
    let is_healthy = |policy: &Value| policy["status"]["verdict"] == "Healthy" && is_probed(policy);
    (ns.wait_for("StarvationPolicy", name, "healthy", secs(120), is_healthy)).await;
}

async fn lasting_pods(ns: &Namespace) -> BTreeSet<String> {
    let pods = ns.pod_names().await.into_iter();
    pods.filter(|name| !name.starts_with(COLD)).collect()
}

/// Gives the policies that were `Slow` at some time. Panics at the first remedy.
async fn watch_for_remedies(ns: &Namespace) -> BTreeSet<String> {
    let mut slow = BTreeSet::new();
    consistently(
        "no remedy is applied",
        secs(ODD_SECONDS + 5.0),
        async || {
            for policy in ns.list("StarvationPolicy").await {
                let (name, status) = (
                    policy["metadata"]["name"].as_str().unwrap(),
                    &policy["status"],
                );
                slow.extend((status["verdict"] == "Slow").then(|| name.to_owned()));
                let is_untouched = status["replicas"] == REPLICAS
                    && status["limit"].is_null()
                    && status["episodes"][0].is_null();
                ensure(is_untouched, format!("{name}: {status:#}"))?;
            }
            Ok(())
        },
    )
    .await;
    slow
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn healthy_services_that_look_starved_get_no_remedy() {
    let (ns, services) = (Namespace::new("look-alikes").await, look_alikes());
    join_all(services.iter().map(|service| service.deploy(&ns))).await;
    let traefik = TraefikPods::new().cpu_request("200m").watching(&ns);
    let traefik = traefik.deploy(&ns).await;
    let mut usual_traffic = Vec::new();
    for LookAlike { name, .. } in &services {
        ns.wait_until_ready(name).await;
        traefik.wait_for_route(&format!("{name}.lab")).await;
        let load = Load::to_host(traefik.address(), &format!("{name}.lab"));
        usual_traffic.push((name, load.phase(3, secs(600)).start()));
    }
    let config = json!({"providers": {"traefik": {"pods": {"namespace": ns.name()}}}});
    let _operator = Operator::start_with_config(&ns, &config.to_string()).await;
    assert_eq!(enforce_suggestions(&ns, &config).await, services.len());
    join_all(
        services
            .iter()
            .map(|service| wait_until_healthy(&ns, service.name)),
    )
    .await;
    sleep(secs(10)).await;

    let pods = lasting_pods(&ns).await;
    let cold = [
        "set",
        "env",
        &format!("deployment/{COLD}"),
        "COLD_SECONDS=25",
    ];
    ns.kubectl(&cold).await.unwrap();
    let calls = join_all(services.iter().map(|service| service.play(&traefik)));
    let (unserved, slow) = tokio::join!(calls, watch_for_remedies(&ns));

    assert_eq!(unserved.concat(), [""; 0]);
    assert_eq!(lasting_pods(&ns).await, pods);
    for (name, load) in usual_traffic {
        let tally = load.record().total();
        println!("{name}: {tally}");
        assert_eq!(ns.replicas(name).await, u64::from(REPLICAS), "{name}");
        assert!(
            tally.rejected == 0 && tally.percent(tally.failed) < 2.0,
            "{name}: {tally}"
        );
    }
    println!("slow: {slow:?}");
    assert!(slow.contains("reports"), "the latency was never missed");
    for status in ["401", "500"] {
        let policy = ns.policy(&format!("page-{status}")).await;
        let sources = policy["status"]["sources"].to_string();
        assert!(sources.contains(&format!("HTTP {status}")), "{sources}");
    }
}

/// The pool answers 5 requests a second. The sockets hold no thread, and fill any limit in time.
#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn sockets_do_not_use_up_the_limit_that_a_real_overload_brought() {
    const SPIKE: Range<f64> = 10.0..25.0;
    const RECOVERED: f64 = 50.0;
    const END: f64 = 80.0;
    let ns = Namespace::new("sockets").await;
    let mut service = PlainService::new("chat", "fastapi").await;
    service.annotate("unstarve.io/probe-path", "/ping");
    service.apply(&ns).await;
    let traefik = Traefik::stock(&ns);
    let page = format!("http://{}/metrics", traefik.instance());
    let config = json!({"providers": {"traefik": {"metricsUrls": [page]}}});
    let _operator = Operator::start_with_config(&ns, &config.to_string()).await;
    ns.wait_until_ready("chat").await;
    traefik.wait_for_route("chat.lab").await;
    ns.apply(
        "
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata: {name: chat}
spec:
  mode: Enforce
  targetRef: {kind: Deployment, name: chat}
  latencyObjective: 2s
  ingress: {provider: Traefik, targetRefs: [{kind: Service, name: chat}]}
  rateLimit: {}
",
    )
    .await;
    let calm = Load::to_host(traefik.address(), "chat.lab").phase(2, secs(120));
    let calm = calm.start();
    wait_until_healthy(&ns, "chat").await;
    drop(calm);

    let streams = [
        ("/", 2.0, 0.0..END),
        (SOCKET, 1.5, 0.0..END),
        ("/", 7.0, SPIKE),
    ];
    let calls = join_all(
        streams
            .iter()
            .map(|stream| send(&traefik, "chat", stream, END)),
    );
    let is_limited = |policy: &Value| policy["status"]["limit"].is_object();
    let limited = ns.wait_for(
        "StarvationPolicy",
        "chat",
        "limited",
        secs(RECOVERED),
        is_limited,
    );
    let (calls, _) = tokio::join!(calls, limited);
    assert_no_cause_but(&ns.policy("chat").await, Some("MoreTraffic"));
    for ((path, ..), calls) in streams.iter().zip(&calls).take(2) {
        let unserved = calls.iter().filter(|(_, status)| !is_served(*status));
        let seconds = Vec::from_iter(unserved.map(|(second, _)| second.round()));
        println!("{path} was not served at the seconds {seconds:?}");
        let late = seconds.iter().filter(|second| **second >= RECOVERED);
        assert!(
            late.count() <= 2,
            "{path}: {:#}",
            ns.policy("chat").await["status"]
        );
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn with_the_sidecar_too_they_get_no_remedy() {
    let ns = Namespace::new("look-alike-sidecar").await;
    let all = look_alikes()
        .into_iter()
        .flat_map(|service| service.odd_traffic);
    let service = LookAlike {
        name: "everything",
        metrics_status: None,
        odd_traffic: all.collect(),
    };
    let traefik = Traefik::stock(&ns);
    service.deploy(&ns).await;
    ns.add_sidecar(service.name).await;
    traefik.wait_for_route("everything.lab").await;
    let usual = Load::to_host(traefik.address(), "everything.lab")
        .phase(3, secs(600))
        .start();
    let config = json!({"providers": {"traefik": {"enabled": false}}});
    let _operator = Operator::start_with_config(&ns, &config.to_string()).await;
    assert_eq!(enforce_suggestions(&ns, &config).await, 1);
    assert_eq!(
        ns.policy(service.name).await["spec"]["ingress"]["provider"],
        "PodProxy"
    );
    wait_until_healthy(&ns, service.name).await;

    let (unserved, slow) = tokio::join!(service.play(&traefik), watch_for_remedies(&ns));
    assert_eq!(unserved, [""; 0]);
    assert_eq!(usual.record().total().rejected, 0);
    assert!(slow.contains(service.name), "the latency was never missed");
}
