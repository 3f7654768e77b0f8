//! One route, or one pod, is at fault.

use serde_json::Value;

use super::*;
use crate::support::{CHEAP_PATH, CHECKOUT_PATH, Front, ensure, eventually};

async fn first_episode(stage: &Stage) -> Value {
    let policy = stage.ns.get("StarvationPolicy", "orders").await;
    policy["status"]["episodes"][0].clone()
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn the_slow_route_is_limited_and_named_and_the_cheap_one_is_served() {
    let stage = Stage::set(shortened(scenario("mixed")), "mixed", Setup::Tuned).await;
    let _release = Release::install(&stage.ns, "").await;
    let (_, _, running) = play(&stage, Some("DotNet")).await;

    // By then the backlog from before the limit is gone.
    let incident = &stage.scenario.incident;
    let settled = secs(incident.end - 20)..secs(incident.end);
    let [slow, cheap] =
        ["/", CHEAP_PATH].map(|path| running.record().of_path(path).during(settled.clone()));
    assert!(slow.percent(slow.rejected) >= 30.0, "{slow}");
    assert!(cheap.percent(cheap.good) >= 70.0, "{cheap}");
    let episode = first_episode(&stage).await;
    assert_eq!(episode["cause"], "MoreTraffic", "{episode}");
    assert_eq!(episode["routes"][0]["name"], "/", "{episode}");
    assert_ne!(episode["routes"][0]["threads"], 0.0, "{episode}");
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_hung_pod_is_evicted_by_the_charts_own_account() {
    let mut hung = shortened(scenario("hung"));
    // Three pods have room for it, however busy the machine is.
    (hung.calm_rate, hung.peak_rate) = (12.0, 12.0);
    let stage = Stage::set(hung, "hung", Setup::Tuned).await;
    let _release = Release::install(&stage.ns, "eviction: {enabled: true}").await;
    let (_, timeline, running) = play(&stage, Some("DotNet")).await;

    assert!(!timeline.ever(|state| state.wanted != 4 || state.limit.is_some()));
    let last = running.record().during(secs(stage.scenario.length - 10)..);
    assert!(last.good > 0 && last.failed == 0, "{last}");
    let episode = first_episode(&stage).await;
    assert_eq!(episode["verdict"], "StuckPod", "{episode}");
    assert_no_cause_but(&stage.ns.policy("orders").await, None);
    assert!(episode["end"].is_string(), "{episode}");
    assert_eq!(episode["stuckPods"].as_array().map(Vec::len), Some(1));
}

/// Sends orders to a pod's sidecar from outside the operator, and gives the sidecar's report.
async fn order_no_limit(stage: &Stage) -> Value {
    let url = format!("http://{}/", stage.address_of_a_pod(15481).await);
    let mut curl = stage.ns.cluster().command("curl");
    curl.args([
        "--silent",
        "--max-time",
        "10",
        "--noproxy",
        "*",
        "--request",
        "PUT",
        "--data-binary",
        "0 500 2000\n",
        &url,
    ]);
    serde_json::from_str(&crate::support::output(&mut curl, "").await.unwrap()).unwrap()
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn the_sidecar_serves_the_important_route_and_obeys_only_the_charts_operator() {
    let mut priority = scenario("priority");
    priority.service = priority.service.ready_after(0).behind(Front::NamedPort);
    (priority.peak_rate, priority.beside) = (36.0, Some((CHECKOUT_PATH, 5.0)));
    (priority.incident, priority.max_replicas) = (20..90, MIN_REPLICAS);
    let stage = Stage::set(priority, "sidecar", Setup::Stock).await;
    let _release = Release::install(
        &stage.ns,
        "{sources: null, providers: {traefik: {enabled: false}}}",
    )
    .await;
    stage.ns.add_sidecar_with("orders", &[]).await;
    stage
        .guard_with(&stage.scenario.policy_for_sidecar("Starving"))
        .await;
    let (running, timeline) = stage.play(stage.load(1)).await;
    running.settle(secs(60)).await;

    let [low, high] =
        ["/", CHECKOUT_PATH].map(|path| running.record().of_path(path).during(secs(40)..secs(60)));
    println!("low: {low}\nhigh: {high}\n{timeline}");
    assert!(
        low.percent(low.rejected) >= 30.0 && low.percent(low.good) >= 15.0,
        "{low}"
    );
    assert!(high.percent(high.good) >= 80.0, "{high}");
    let episode = first_episode(&stage).await;
    assert_eq!(episode["routes"][0]["name"], "/", "{episode}");
    let report = order_no_limit(&stage).await;
    assert!(
        report["refused"] == true && report["limit"] != 0,
        "{report}"
    );

    // This is far sooner than a limit lifts by itself.
    stage.ns.delete("StarvationPolicy", "orders").await;
    eventually("the limit is lifted", secs(20), async || {
        let report = order_no_limit(&stage).await;
        ensure(report["limit"] == 0, report)
    })
    .await;
}
