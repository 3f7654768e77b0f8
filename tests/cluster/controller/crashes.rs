//! The operator dies on both sides of every write.

use std::{collections::HashMap, time::Instant};

use super::{
    relay::{Fate, Relay, is_action},
    scene::*,
};
use crate::support::*;

/// The points at which the operator is killed. A change may take several requests to one path, so
/// each point has the number of the request and what the relay does with it.
const CRASHES: [(usize, Fate); 4] = [
    (1, Fate::Lose),
    (1, Fate::LoseAnswer),
    (2, Fate::LoseAnswer),
    (3, Fate::LoseAnswer),
];

/// Restarts the operator until `is_done`. It is killed during each kind of action: first with the
/// undo record stored and the write lost, then with each write made and its answer lost. Returns
/// those actions.
async fn crash_until(scene: &Scene, relay: &Relay, is_done: impl AsyncFn() -> bool) -> String {
    let (mut crashes, mut sent) = (
        HashMap::<String, usize>::new(),
        HashMap::<String, usize>::new(),
    );
    relay.set(move |request| {
        let crashed = crashes.entry(request.to_owned()).or_default();
        let count = *sent
            .entry(request.to_owned())
            .and_modify(|n| *n += 1)
            .or_insert(1);
        match CRASHES.get(*crashed) {
            Some(&(number, fate)) if is_action(request) && number == count => {
                *crashed += 1;
                sent.clear();
                fate
            }
            _ => Fate::Pass,
        }
    });
    let (mut started, mut fatal) = (Instant::now(), String::new());
    let mut operator = relay.operator(scene, &[]).await;
    loop {
        let finished = is_done().await;
        let requests = relay.take();
        if let Some((request, _)) = requests.iter().find(|(_, fate)| *fate != Fate::Pass) {
            fatal += &format!("{request}\n");
            operator.kill();
            operator = relay.operator(scene, &[]).await;
            started = Instant::now();
        } else if finished {
            return fatal;
        }
        assert!(started.elapsed() < PATIENCE, "no end after:\n{fatal}");
        tokio::time::sleep(secs(0.25)).await;
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_crash_at_any_step_breaks_no_route_doubles_no_step_and_orphans_nothing() {
    let scene = Scene::routed("crashes").await;
    let (traefik, host) = (Traefik::shared(), format!("{}.lab", scene.name()));
    traefik.wait_for_route(&host).await;
    let relay = Relay::start(&scene).await;
    let replicas = async || scene.replicas("orders").await;
    let status = async || scene.policy("orders").await["status"].clone();

    let episode = async {
        scene.starve();
        scene.apply(&policy("orders", both_remedies())).await;
        let fatal = crash_until(&scene, &relay, async || {
            let status = status().await;
            let raised = &status["undo"]["replicas"];
            status["limit"].is_object() && raised.is_object() && raised["replacing"].is_null()
        })
        .await;
        assert_mentions(
            &fatal,
            &["POST", "/middlewares", "/ingresses/orders", "/scale"],
        );
        assert_eq!(status().await["undo"]["replicas"]["original"], 2);

        // A second step, from the first one's count, would go beyond four.
        let operator = Operator::start(&scene).await;
        consistently("there is a single step", secs(6), async || {
            let raised = replicas().await;
            ensure((3..=4).contains(&raised), raised)
        })
        .await;
        drop(operator);

        scene.recover();
        let fatal = crash_until(&scene, &relay, async || {
            replicas().await == 2 && status().await["limit"].is_null()
        })
        .await;
        assert_mentions(&fatal, &["/ingresses/orders", "/scale"]);
        assert_eq!(status().await["episodes"].as_array().unwrap().len(), 1);

        scene.delete(POLICY, "orders").await;
        let is_gone = async || scene.list("Middleware").await.is_empty();
        assert_mentions(&crash_until(&scene, &relay, is_gone).await, &["DELETE"]);
        let _operator = Operator::start(&scene).await;
        scene.until_untouched("Deployment").await;
        scene.until_untouched("Ingress").await;
    };
    let probe = async {
        loop {
            assert_eq!(traefik.get(&host, "/").await, Ok(200));
            tokio::time::sleep(secs(0.1)).await;
        }
    };
    tokio::select! {
        () = episode => scene.until_ingress_is_clean().await,
        () = probe => {}
    }
}
