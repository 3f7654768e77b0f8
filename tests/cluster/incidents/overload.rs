//! More traffic than the service can take.

use serde_json::{Value, json};

use super::*;
use crate::support::{ensure, eventually};

async fn wait_for_sources(stage: &Stage, used: &[&str], unused: &str) {
    let are_named = |policy: &Value| {
        let gives_signals = |name: &str| {
            let mut sources = policy["status"]["sources"].as_array().into_iter().flatten();
            sources.any(|source| source["source"] == name && source["signals"][0].is_string())
        };
        used.iter().all(|name| gives_signals(name)) && !gives_signals(unused)
    };
    let what = format!("reads {used:?}");
    let ns = &stage.ns;
    ns.wait_for("StarvationPolicy", "orders", &what, secs(60), are_named)
        .await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn on_a_stock_cluster_a_spike_is_survived_and_everything_is_given_back() {
    let stage = Stage::set(shortened(scenario("spike")), "spike", Setup::StockPods).await;
    // Beside the image, only what keeps it apart from the other tests' releases and proxies.
    let values = json!({
        "sources": null,
        "providers": {"traefik": {"pods": {"namespace": stage.ns.name()}}},
        "admissionPolicy": {"enabled": true},
    });
    let _release = Release::install(&stage.ns, &values.to_string()).await;
    let (tally, timeline, _calm) = play(&stage, Some("DotNet")).await;

    assert!(tally.percent(tally.good) >= 50.0, "{tally}");
    assert!(timeline.ever(|state| state.verdict.as_deref() == Some("Starving")));
    assert!(timeline.ever(|state| state.limit.is_some()));
    assert!(timeline.ever(|state| state.ready >= 6));
    let causes = assert_no_cause_but(&stage.ns.policy("orders").await, Some("MoreTraffic"));
    assert!(causes > 0, "a fivefold spike has no cause: {timeline}");
    wait_for_sources(&stage, &["Proxies", "Pods"], "Prometheus").await;
    eventually(
        "replicas and limit are given back",
        secs(AFTERMATH),
        async || ensure(is_at_rest(&timeline.now()), &timeline),
    )
    .await;
    for kind in ["Deployment", "Service", "Ingress"] {
        let is_untouched = |object: &Value| !object.to_string().contains("unstarve");
        stage
            .ns
            .wait_for(kind, "orders", "untouched", secs(30), is_untouched)
            .await;
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn on_prometheus_alone_the_limit_saves_a_service_at_its_ceiling() {
    let stage = Stage::set(shortened(scenario("ceiling")), "ceiling", Setup::Tuned).await;
    let _release = Release::install(&stage.ns, "direct: {enabled: false}").await;
    let (tally, timeline, _calm) = play(&stage, Some("DotNet")).await;

    assert!(tally.percent(tally.good) >= 20.0, "{tally}");
    assert!(!timeline.ever(|state| state.wanted > 3));
    assert!(timeline.ever(|state| state.scaling_limited.is_some()));
    assert_no_cause_but(&stage.ns.policy("orders").await, Some("MoreTraffic"));
    wait_for_sources(&stage, &["Prometheus"], "Proxies").await;
}
