//! Compares the operator's queue probes with the wait of real requests, on every server that the lab
//! has. The test prints the table of `docs/runtimes.md`.

use std::net::SocketAddr;
use std::time::Instant;

use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::{sleep, sleep_until};

use super::*;

/// As a share of what a pod can answer. The wait grows by a quarter of a second each second.
const OVERLOAD: f64 = 1.25;
const OVERLOAD_SECONDS: f64 = 16.0;

struct Server {
    label: &'static str,
    /// Of its Deployment, which has one pod.
    name: String,
    /// The requests that the pod can answer in a second.
    capacity: f64,
    /// How long a request holds its thread.
    work_seconds: f64,
    /// The probe waits for the same threads as the requests.
    shares_pool: bool,
}

/// In seconds. Each wait comes with the time at which its request was sent.
type Waits = Vec<(f64, f64)>;

async fn deploy(ns: &Namespace) -> Vec<Server> {
    let mut servers = Vec::new();
    for (label, example, work_seconds) in [
        ("Kestrel", DOTNET, 0.4),
        ("Tomcat", TOMCAT, 0.8),
        ("Puma", PUMA, 0.8),
        ("PHP-FPM behind nginx", PHP_FPM, 0.8),
        ("Node", NODE, 0.2),
        ("gunicorn, sync workers", GUNICORN, 0.8),
    ] {
        let policy = example.apply_workload(ns).await;
        servers.push(Server {
            label,
            name: policy["metadata"]["name"].as_str().unwrap().into(),
            capacity: example.capacity,
            work_seconds,
            shares_pool: true,
        });
    }
    let threaded = ["--bind=0.0.0.0:8080", "--workers=2", "--threads=4", "wsgi"];
    for (label, name, image, args, path, capacity) in [
        (
            "gunicorn, threads",
            "threaded",
            "gunicorn",
            &threaded[..],
            None,
            10.0,
        ),
        (
            "FastAPI, an empty def",
            "with-ping",
            "fastapi",
            &[],
            Some("/ping"),
            5.0,
        ),
        (
            "FastAPI, a missing path",
            "without-ping",
            "fastapi",
            &[],
            None,
            5.0,
        ),
    ] {
        let mut service = PlainService::new(name, image).await;
        service.container()["args"] = json!(args);
        if let Some(path) = path {
            service.annotate("unstarve.io/probe-path", path);
        }
        service.apply(ns).await;
        servers.push(Server {
            label,
            name: name.into(),
            capacity,
            work_seconds: 0.8,
            shares_pool: image != "fastapi" || path.is_some(),
        });
    }
    servers
}

impl Server {
    async fn pod(&self, ns: &Namespace) -> Traefik {
        ns.wait_until_ready(&self.name).await;
        let pods = ns.list("Pod").await;
        let mut own = pods
            .iter()
            .filter(|pod| pod["metadata"]["labels"]["app"] == *self.name);
        let ip = own.next().unwrap()["status"]["podIP"].as_str().unwrap();
        let pod = Traefik::at(SocketAddr::new(ip.parse().unwrap(), 8080));
        eventually("the pod answers", secs(60), async || {
            ensure(pod.get("pod", "/").await? == 200, "no 200")
        })
        .await;
        pod
    }

    /// The policy has neither `ingress` nor `runtime`.
    async fn watch(&self, ns: &Namespace) {
        let policy = json!({
            "apiVersion": "unstarve.io/v1alpha1",
            "kind": "StarvationPolicy",
            "metadata": {"name": self.name},
            "spec": {"targetRef": {"kind": "Deployment", "name": self.name}, "queueObjective": "500ms"},
        });
        ns.apply(&policy.to_string()).await;
        (ns.wait_for(
            "StarvationPolicy",
            &self.name,
            "probed",
            secs(120),
            is_probed,
        ))
        .await;
    }

    /// Sends evenly spaced requests, each on a new connection.
    async fn overload(&self, pod: &Traefik) -> Waits {
        let (start, rate) = (Instant::now(), OVERLOAD * self.capacity);
        let request = async |index: u32| {
            sleep_until((start + secs(f64::from(index) / rate)).into()).await;
            let sent = unix_time();
            // A request that is given up has waited at least as long as it took.
            let _ = pod.get("pod", "/").await;
            (sent, unix_time() - sent - self.work_seconds)
        };
        join_all((0..(rate * OVERLOAD_SECONDS) as u32).map(request)).await
    }

    fn probes(&self, operator: &Process) -> Waits {
        let log = operator.log();
        let lines = log
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let own = lines.filter(|line| line["policy"] == *self.name);
        own.filter_map(|line| Some((line["sent"].as_f64()?, line["wait"].as_f64()?)))
            .collect()
    }
}

/// Its log has a line for each answered probe.
async fn start_operator(ns: &Namespace) -> Process {
    ns.cluster().install_policy_crd().await;
    let mut command = ns.cluster().command(unstarve());
    command
        .args(["run", "--listen", "127.0.0.1:0", "--namespace", ns.name()])
        .env("RUST_LOG", "info,unstarve::metrics::direct::probe=debug");
    Process::spawn(&format!("operator-{ns}"), &mut command)
}

fn unix_time() -> f64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

/// NaN if nothing was sent in the period.
fn mean(waits: &Waits, period: std::ops::Range<f64>) -> f64 {
    let within = waits.iter().filter(|(sent, _)| period.contains(sent));
    within.clone().map(|(_, wait)| wait).sum::<f64>() / within.count() as f64
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn the_queue_probe_waits_as_long_as_real_requests() {
    let ns = Namespace::new("probed").await;
    let servers = deploy(&ns).await;
    let pods = join_all(servers.iter().map(|server| server.pod(&ns))).await;
    let operator = start_operator(&ns).await;
    join_all(servers.iter().map(|server| server.watch(&ns))).await;
    sleep(secs(5)).await;

    let start = unix_time();
    let loads = servers
        .iter()
        .zip(&pods)
        .map(|(server, pod)| server.overload(pod));
    let requests = join_all(loads).await;
    sleep(secs(2)).await;

    let (middle, end) = (start + OVERLOAD_SECONDS / 2.0, start + OVERLOAD_SECONDS);
    let mut wrong = Vec::new();
    for (server, requests) in servers.iter().zip(&requests) {
        let probes = server.probes(&operator);
        let halves = |waits| {
            format!(
                "{:.2}, {:.2}",
                mean(waits, start..middle),
                mean(waits, middle..end)
            )
        };
        let (label, calm) = (server.label, mean(&probes, start - 5.0..start));
        println!(
            "| {label} | {calm:.3} | {} | {} |",
            halves(requests),
            halves(&probes)
        );
        let share = mean(&probes, start..end) / mean(requests, start..end);
        // A server with a queue in each worker gives single probes that scatter widely.
        let expected = if server.shares_pool {
            0.3..3.0
        } else {
            0.0..0.3
        };
        wrong.extend((!expected.contains(&share)).then_some((label, share)));
    }
    assert_eq!(wrong, [], "the probes' wait as a share of the requests'");
    for Server { name, .. } in &servers {
        let is_ready = |policy: &Value| condition(policy, "Ready")["status"] == "True";
        (ns.wait_for("StarvationPolicy", name, "ready", secs(20), is_ready)).await;
        // The probes alone count no requests, so they cannot show what has changed.
        let policy = ns.policy(name).await;
        assert_eq!(assert_no_cause_but(&policy, None), 0, "{policy}");
    }
}
