//! One route, or one pod, is at fault.

use serde_json::Value;

use super::*;
use crate::support::CHEAP_PATH;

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
