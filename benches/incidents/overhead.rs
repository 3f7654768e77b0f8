//! What the sidecar costs a pod: memory, and the latency of a request that does no work.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::support::{CHEAP_PATH, Connection, Front, Namespace, Operator, Orders, Scenario, secs};

const APPLICATION_PORT: u16 = 8080;
const SIDECAR_PORT: u16 = 15480;
/// Each port gets a request this often, and this many in all after as many to warm up.
const GAP: Duration = Duration::from_millis(4);
const REQUESTS: usize = 5000;

/// Calls one pod by turns directly and through its sidecar, while the operator reads that sidecar.
pub async fn run() -> Result<()> {
    let ns = Namespace::new("overhead").await;
    Orders::new()
        .replicas(1)
        .unscraped()
        .behind(Front::Sidecar)
        .apply(&ns)
        .await;
    ns.wait_until_ready("orders").await;
    let _operator = Operator::start(&ns).await;
    let scenario = Scenario::named("spike").context("the spike is a scenario")?;
    ns.apply(&scenario.policy_for_sidecar("Starving")).await;
    let pod = ns.list("Pod").await.remove(0);
    let ip = pod["status"]["podIP"]
        .as_str()
        .context("the pod has an address")?
        .parse()?;

    let mut callers = Vec::new();
    for port in [APPLICATION_PORT, SIDECAR_PORT] {
        let address = SocketAddr::new(ip, port);
        callers.push((address, Connection::open(address).await?, Vec::new()));
    }
    let mut ticks = tokio::time::interval(GAP / 2);
    for _ in 0..2 * REQUESTS {
        for (address, connection, times) in &mut callers {
            ticks.tick().await;
            let sent = Instant::now();
            // The sidecar makes its callers reconnect now and then, which is a part of its cost.
            if !connection.is_open() {
                *connection = Connection::open(*address).await?;
            }
            let status =
                tokio::time::timeout(secs(10), connection.get("orders", CHEAP_PATH)).await??;
            ensure!(status == 200, "the pod answered {status}");
            times.push(sent.elapsed().as_secs_f64() * 1e3);
        }
    }
    println!("| Milliseconds | Median | 99th percentile |\n|---|---|---|");
    for (name, (.., times)) in ["Direct", "Through the sidecar"].iter().zip(&mut callers) {
        let times = &mut times[REQUESTS..];
        times.sort_by(f64::total_cmp);
        println!(
            "| {name} | {:.2} | {:.2} |",
            times[REQUESTS / 2],
            times[REQUESTS * 99 / 100]
        );
    }
    let mebibytes = working_set(&ns, &pod).await? / f64::from(1 << 20);
    println!("\nThe sidecar's working set is {mebibytes:.1} MiB.");
    Ok(())
}

/// The bytes that the kubelet counts against the sidecar's memory limit.
async fn working_set(ns: &Namespace, pod: &Value) -> Result<f64> {
    let node = pod["spec"]["nodeName"]
        .as_str()
        .context("the pod has a node")?;
    let path = format!("/api/v1/nodes/{node}/proxy/stats/summary");
    let summary = ns.cluster().kubectl(&["get", "--raw", &path], "").await;
    let summary: Value = serde_json::from_str(&summary.map_err(anyhow::Error::msg)?)?;
    let pods = summary["pods"].as_array().into_iter().flatten();
    let own = pods.filter(|stats| stats["podRef"]["uid"] == pod["metadata"]["uid"]);
    let mut containers = own.flat_map(|stats| stats["containers"].as_array().into_iter().flatten());
    let sidecar = containers.find(|container| container["name"] == "unstarve-proxy");
    (sidecar.and_then(|sidecar| sidecar["memory"]["workingSetBytes"].as_f64()))
        .context("the kubelet reports the sidecar's memory")
}
