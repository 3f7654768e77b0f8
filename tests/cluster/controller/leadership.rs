//! Two operators and one lease.

use std::time::Instant;

use super::{
    relay::{Fate, Relay},
    scene::*,
};
use crate::support::*;

async fn leads(operator: &Operator) -> bool {
    operator
        .get("/metrics")
        .await
        .1
        .contains("\nunstarve_leader 1")
}

async fn until_it_leads(operator: &Operator) {
    eventually("it leads", PATIENCE, async || {
        ensure(leads(operator).await, "standing by")
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_leader_that_is_cut_off_stops_before_its_successor_starts() {
    let scene = Scene::new("lease").await;
    let (cut, whole) = (Relay::start(&scene).await, Relay::start(&scene).await);
    let first = cut.operator(&scene, &["--leader-elect"]).await;
    until_it_leads(&first).await;
    let mut second = whole.operator(&scene, &["--leader-elect"]).await;
    scene.watch_over(scaling()).await;
    scene.starve();
    let replicas = scene.until_scaled_out("Deployment").await;
    assert_eq!(second.get("/readyz").await.0, 200);
    let reads = whole.take();
    assert!(
        reads.iter().all(|(line, _)| line.starts_with("GET")),
        "{reads:?}"
    );

    // The leader can still reach everything but the lease.
    cut.set(|request| {
        if request.contains("/leases") {
            Fate::Lose
        } else {
            Fate::Pass
        }
    });
    let cut_at = Instant::now();
    until_it_leads(&second).await;
    println!("taken over after {:.1?}", cut_at.elapsed());
    assert!(!leads(&first).await);
    // The takeover must wait for the lease's duration, less the renewal interval.
    assert!(cut_at.elapsed() > secs(12), "{:?}", cut_at.elapsed());
    cut.take();
    scene.stays_at(replicas, 4).await;
    scene.recover();
    scene.until_replicas("Deployment", 2).await;
    let reads = cut.take();
    assert!(
        reads.iter().all(|(line, _)| line.starts_with("GET")),
        "{reads:?}"
    );

    // A leader that is asked to stop frees the lease, and the first needs no restart to take it.
    assert!(second.terminate().await.success());
    assert!(scene.get("Lease", "unstarve").await["spec"]["holderIdentity"].is_null());
    cut.set(|_| Fate::Pass);
    scene.starve();
    scene.until_scaled_out("Deployment").await;
}
