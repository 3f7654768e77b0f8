//! A chain of real servers: FastAPI behind Traefik, threaded gunicorn on a ClusterIP, and PostgreSQL.

use serde_json::{Value, json};

use crate::support::*;

async fn play_guarded(mut chain: Chain, incident: ChainIncident) -> (Chain, ChainReport) {
    chain.guard().await;
    let report = chain.play(incident).await;
    println!("{incident:?}\n{report}");
    (chain, report)
}

fn blames_inner(chain: &Chain, sample: &ChainSample) -> bool {
    let named = format!("{}/{INNER}", chain.ns);
    sample.outer.status["verdict"] == "DependencyBound"
        && sample.outer.status["blockedBy"] == json!({"name": INNER, "namespace": chain.ns.name()})
        && sample.inner.status["blockedBy"].is_null()
        && sample.inner.status["blockedCallers"] == 1
        && sample.outer.says(&named)
        && sample.inner.says(&named)
}

/// `suggest` finds the chain, and `check` tells that the outer policy alone would lack its dependency.
async fn assert_suggestions(ns: &Namespace) {
    let suggest = ["suggest", "-n", ns.name(), "--look", "0s", "-o", "json"];
    let list: Value = serde_json::from_str(&ns.unstarve(&suggest).await.unwrap()).unwrap();
    let [inner, outer] = &list["items"].as_array().unwrap()[..] else {
        panic!("not two policies: {list:#}");
    };
    assert_eq!(inner["spec"]["runtime"], "Gunicorn", "{inner}");
    assert_eq!(inner["spec"]["dependsOn"], Value::Null, "{inner}");
    assert_eq!(outer["spec"]["runtime"], "FastApi", "{outer}");
    assert_eq!(outer["spec"]["dependsOn"], json!([{"name": INNER}]));

    let file = lab_dir().join(format!("{ns}.json"));
    std::fs::write(&file, outer.to_string()).unwrap();
    let check = ["check", "--cluster", "-f", file.to_str().unwrap()];
    let printed = ns.unstarve(&check).await.unwrap();
    assert!(printed.contains("spec.dependsOn[0]"), "{printed}");
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn in_a_spike_the_inner_service_is_scaled_and_the_outer_one_is_limited() {
    let chain = Chain::deploy("chain-spike").await;
    chain.ns.cluster().install_policy_crd().await;
    assert_suggestions(&chain.ns).await;
    let (chain, report) = play_guarded(chain, ChainIncident::Spike).await;

    assert!(report.most(|sample| sample.inner.replicas) >= 4);
    assert_eq!(report.most(|sample| sample.outer.replicas), CHAIN_REPLICAS);
    assert!(report.ever(|sample| sample.outer.status["limit"].is_object()));
    assert!(report.ever(|sample| blames_inner(&chain, sample)));
    // The share of good requests depends on the machine's speed, and is left to the benchmark.
    let late = report.requests("/", 40);
    assert!(late.good + late.slow > 0, "{late}");
    let outer = chain.ns.policy(OUTER).await;
    assert!(outer["status"]["runtime"]["family"].is_string(), "{outer}");
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_locked_table_gets_no_more_sessions_and_pages_without_it_are_served() {
    let lock = ChainIncident::LockedTable;
    let ((chain, report), unguarded) = tokio::join!(
        async { play_guarded(Chain::deploy("chain-lock").await, lock).await },
        async { Chain::deploy("chain-unguarded").await.play(lock).await },
    );
    println!("with no operator\n{unguarded}");

    let most_pods = report.most(|sample| sample.inner.replicas.max(sample.outer.replicas));
    assert_eq!(most_pods, CHAIN_REPLICAS);
    let [with, without] =
        [&report, &unguarded].map(|report| report.most(|sample| sample.sessions_waiting));
    assert!((1..=without).contains(&with), "{with} against {without}");
    let [with, without] = [&report, &unguarded].map(|report| report.requests(CHEAP_PATH, 0));
    assert!(with.percent(with.good) > 90.0, "{with}");
    assert!(without.percent(without.good) < 90.0, "{without}");
    assert!(report.ever(|sample| {
        blames_inner(&chain, sample) && sample.inner.says("blocked on a dependency")
    }));
    let verdicts = |sample: &ChainSample| {
        [&sample.inner, &sample.outer].map(|service| service.status["verdict"].clone())
    };
    assert!(!report.ever(|sample| verdicts(sample).contains(&json!("StuckPod"))));
}

async fn assert_hung_pod_is_evicted(service: &'static str) {
    let chain = Chain::deploy("chain-hung").await;
    let (chain, report) = play_guarded(chain, ChainIncident::HungPod(service)).await;

    let hung = report.hung_pod.as_deref().unwrap();
    (chain
        .ns
        .wait_for("Pod", hung, "gone", secs(60), Value::is_null))
    .await;
    for name in [INNER, OUTER] {
        let policy = chain.ns.policy(name).await;
        let episodes = policy["status"]["episodes"]
            .as_array()
            .into_iter()
            .flatten();
        let stuck = episodes.filter_map(|episode| episode["stuckPods"].as_array());
        let expected = Vec::from_iter((name == service).then_some(hung));
        assert_eq!(Vec::from_iter(stuck.flatten()), expected, "{name}");
    }
    assert_eq!(report.most(|sample| sample.outer.replicas), CHAIN_REPLICAS);
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_hung_pod_of_the_inner_service_is_named_and_evicted() {
    assert_hung_pod_is_evicted(INNER).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_hung_pod_of_the_outer_service_is_named_and_evicted() {
    assert_hung_pod_is_evicted(OUTER).await;
}
