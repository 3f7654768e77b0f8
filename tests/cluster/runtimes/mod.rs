//! Real servers, deployed from the examples and starved by real load.

mod example;
mod probe;

use std::net::SocketAddr;
use std::time::Instant;

use serde_json::{Value, json};

use self::example::{Deployed, Example, Source};
use crate::support::*;

const DOTNET: Example = Example {
    runtime: "dotnet",
    images: &["orders"],
    family: "dotnet_thread_pool",
    capacity: 20.0,
};

const GUNICORN: Example = Example {
    runtime: "gunicorn",
    images: &["statsd-exporter", "gunicorn"],
    family: "gunicorn_worker_busy",
    capacity: 5.0,
};

const NODE: Example = Example {
    runtime: "node",
    images: &["node-app"],
    family: "prom-client",
    capacity: 5.0,
};

const PHP_FPM: Example = Example {
    runtime: "php-fpm",
    images: &["php-fpm", "nginx"],
    family: "phpfpm_",
    capacity: 10.0,
};

const PUMA: Example = Example {
    runtime: "puma",
    images: &["puma"],
    family: "yabeda",
    capacity: 7.5,
};

const TOMCAT: Example = Example {
    runtime: "tomcat",
    images: &["tomcat"],
    family: "tomcat_threads_busy_threads",
    capacity: 5.0,
};

/// Shares of what one pod can answer.
const CALM: f64 = 0.3;
/// Too much for two pods and easy for three, so that no count leaves the mean just within the objective.
const OVERLOAD: f64 = 2.2;

/// Longer than any wait for which a load runs.
const LOAD_SECONDS: u32 = 400;

impl Example {
    fn send(&self, app: &Deployed, share: f64) -> Running {
        let load = app.load().phase(share * self.capacity, secs(LOAD_SECONDS));
        load.start()
    }

    async fn is_found_healthy(&self, app: &Deployed) {
        app.apply_policy().await;
        app.wait_for_status("healthy, with its pool found", |status| {
            let vitals = &status["vitals"];
            status["verdict"] == "Healthy"
                && status.to_string().contains(self.family)
                && (vitals["latency"].is_number() || app.policy["spec"]["ingress"].is_null())
        })
        .await;
    }

    /// Gives the one pod more than it can take, until callers are served again.
    async fn is_rescued(&self, app: &Deployed, overload: f64) {
        let (ns, name) = (&app.ns, &app.name);
        app.wait_for_route().await;
        let calm = self.send(app, CALM);
        self.is_found_healthy(app).await;
        let spec = json!({"mode": "Enforce", "scaling": {"maxReplicas": 4}});
        app.change_policy(spec).await;
        assert_eq!(ns.replicas(name).await, 1);

        let load = self.send(app, overload);
        drop(calm);
        let is_starving =
            |status: &Value| status["verdict"] == "Starving" || status["verdict"] == "Shedding";
        let starving = app.wait_for_status("starving", is_starving).await;
        let detected = load.elapsed();
        println!("{ns} at {detected:.0?}: {}", starving["message"]);
        eventually("callers are served", secs(210), async || {
            // Callers wait up to 5 s, so the fate of later requests is still open.
            let end = load.elapsed().saturating_sub(secs(6));
            let start = end.saturating_sub(secs(15));
            let lately = load.record().during(start..end);
            let is_served = start > detected && lately.percent(lately.good) >= 90.0;
            ensure(is_served, lately)
        })
        .await;
        let replicas = ns.replicas(name).await;
        println!("{ns} at {:.0?}: served by {replicas} pods", load.elapsed());
        assert!(replicas as f64 >= 0.9 * overload);
        assert_no_cause_but(&ns.policy(name).await, Some("MoreTraffic"));
    }

    /// Holds every thread for good.
    async fn shows_a_stall(&self, app: &Deployed) {
        let load = app.load().phase(0.1, secs(LOAD_SECONDS));
        let _load = load.beside("/hang", 2.0).start();
        app.apply_policy().await;
        let stalled = app.wait_for_status("a full pool", |status| {
            let verdict = &status["verdict"];
            status["vitals"]["busy"] == 1.0 && (verdict == "Starving" || verdict == "StuckPod")
        });
        println!("{} stalled: {}", app.ns, stalled.await["message"]);
    }

    async fn is_rescued_from_either_source(&self) {
        let play = async |source| {
            let app = self.deploy(source).await;
            self.is_rescued(&app, OVERLOAD).await;
            scales_in_gracefully(&app).await;
            self.shows_a_stall(&app).await;
        };
        tokio::join!(play(Source::Direct), play(Source::Prometheus));
    }
}

/// A pod that is given back goes on answering while the ingress takes it out, and then stops by itself.
async fn scales_in_gracefully(app: &Deployed) {
    app.ns.wait_until_ready(&app.name).await;
    let asked = Instant::now();
    app.ns.delete("StarvationPolicy", &app.name).await;
    let address = eventually("a pod is leaving", secs(120), async || {
        let pods = app.ns.list("Pod").await;
        let leaving = pods
            .iter()
            .find(|pod| pod["metadata"]["deletionTimestamp"].is_string());
        let ip = leaving.and_then(|pod| pod["status"]["podIP"].as_str());
        Ok(SocketAddr::new(ip.ok_or("none")?.parse().unwrap(), 8080))
    })
    .await;
    let pod = Traefik::at(address);
    eventually("it stops before it is killed", secs(35), async || {
        ensure(pod.get("pod", "/").await != Ok(200), "it answers")
    })
    .await;
    assert!(asked.elapsed() >= secs(5), "{:?}", asked.elapsed());
    eventually("one pod is left", secs(120), async || {
        let pods = app.ns.list("Pod").await.len();
        ensure(pods == 1, pods)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn gunicorn_is_rescued() {
    GUNICORN.is_rescued_from_either_source().await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn puma_is_rescued() {
    PUMA.is_rescued_from_either_source().await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn tomcat_is_rescued() {
    TOMCAT.is_rescued_from_either_source().await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn php_fpm_is_rescued() {
    let app = PHP_FPM.deploy(Source::Prometheus).await;
    PHP_FPM.is_rescued(&app, OVERLOAD).await;
    scales_in_gracefully(&app).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn node_is_rescued() {
    let app = NODE.deploy(Source::Prometheus).await;
    NODE.is_rescued(&app, OVERLOAD).await;
    scales_in_gracefully(&app).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_worker_is_scaled_by_its_queue_alone() {
    let mut app = PHP_FPM.deploy(Source::Direct).await;
    let spec = app.policy["spec"].as_object_mut().unwrap();
    spec.retain(|field, _| !["latencyObjective", "ingress", "rateLimit"].contains(&&**field));
    spec.insert("queueObjective".into(), json!("500ms"));
    // Nothing limits it, so the first pod has a backlog to work off.
    PHP_FPM.is_rescued(&app, 1.4).await;
}

/// `incidents` starves it.
#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn dotnet_is_watched() {
    let app = DOTNET.deploy(Source::Direct).await;
    let load = app.load().phase(0.1, secs(LOAD_SECONDS));
    let _load = load.beside("/api", CALM * DOTNET.capacity).start();
    DOTNET.is_found_healthy(&app).await;

    let sidecars = repository().join("examples/dotnet-monitor/patch.yaml");
    let sidecars = format!("--patch-file={}", sidecars.display());
    let patch = [
        "patch",
        "deployment",
        "orders",
        "--dry-run=server",
        &sidecars,
    ];
    app.ns.kubectl(&patch).await.unwrap();
}
