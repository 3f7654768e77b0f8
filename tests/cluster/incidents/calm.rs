//! Traffic that the service copes with.

use super::*;

async fn is_left_alone(scenario: Scenario, prefix: &str) {
    let stage = Stage::set(shortened(scenario), prefix, Setup::Tuned).await;
    let _release = Release::install(&stage.ns, "").await;
    let (tally, timeline, _) = play(&stage, Some("DotNet")).await;
    assert!(!timeline.ever(|state| !is_at_rest(state)), "it stepped in");
    assert_eq!(timeline.now().verdict.as_deref(), Some("Healthy"));
    assert_eq!(tally.rejected, 0);
    assert!(tally.percent(tally.good) >= 99.0, "{tally}");
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_healthy_service_is_never_touched() {
    is_left_alone(scenario("healthy"), "healthy").await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn the_async_service_takes_the_spike_on_two_replicas_with_no_episode() {
    let mut spike = scenario("spike");
    spike.service = spike.service.env("ASYNC", 1);
    is_left_alone(spike, "async").await;
}
