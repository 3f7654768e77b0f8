//! Thread stacks go from the pods to the episode. A web server in each pod stands in for
//! dotnet-monitor, which no registry of the lab has.

use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

/// Real pods that serve `/stacks` on their port `diag`, and log each request.
pub async fn run_pods_with_stacks(scene: &Scene, replicas: u32) {
    let answer = include_str!("../../../src/runtimes/dotnet/stacks.json");
    let page = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "stacks"}, "data": {"stacks": answer}});
    scene.apply(&page.to_string()).await;
    let mut deployment: Value = serde_yaml::from_str(&idle_deployment("orders", replicas)).unwrap();
    let pod = &mut deployment["spec"]["template"]["spec"];
    pod["volumes"] = json!([{"name": "www", "configMap": {"name": "stacks"}}]);
    let app = &mut pod["containers"][0];
    app["command"] = json!([
        "/busybox", "httpd", "-f", "-vv", "-p", "52323", "-h", "/www"
    ]);
    app["ports"] = json!([{"name": "diag", "containerPort": 52323}]);
    app["readinessProbe"] =
        json!({"tcpSocket": {"port": "diag"}, "periodSeconds": 1, "failureThreshold": 60});
    app["volumeMounts"] = json!([{"name": "www", "mountPath": "/www"}]);
    scene.apply(&deployment.to_string()).await;
    scene.wait_until_ready("orders").await;
}

pub async fn until_blocked_in(scene: &Scene) -> Value {
    let episode = |policy: &Value| policy["status"]["episodes"][0].clone();
    let has_frames = |policy: &Value| episode(policy)["blockedIn"].is_array();
    episode(&scene.until(POLICY, "blockedIn", has_frames).await)
}

async fn requests(scene: &Scene) -> usize {
    let logs = ["logs", "--selector=app=orders", "--tail=-1"];
    let logs = scene.kubectl(&logs).await.unwrap();
    logs.matches("url:/stacks").count()
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn one_pod_is_asked_once_an_episode_also_in_observe_mode_and_across_a_restart() {
    let scene = Scene::empty("stacks").await;
    run_pods_with_stacks(&scene, 3).await;
    let mut operator = Operator::start(&scene).await;
    let spec = json!({"mode": "Observe", "runtime": "DotNet", "stacks": {"port": "diag"}});
    scene.watch_over(spec).await;
    assert_eq!(requests(&scene).await, 0);

    scene.starve();
    let episode = until_blocked_in(&scene).await;
    let commonest = json!({"frame": "QuoteClient.Fetch", "under": "Task.Result", "count": 3});
    assert_eq!(episode["blockedIn"][0], commonest);
    let (origin, pods) = (episode["stacks"].as_str().unwrap(), scene.pod_names().await);
    assert_eq!(pods.iter().filter(|pod| origin.contains(*pod)).count(), 1);

    operator.kill();
    let _operator = Operator::start(&scene).await;
    scene.edit(json!({"latencyObjective": "1100ms"})).await;
    let is_seen = |policy: &Value| policy["status"]["observedGeneration"] == 2;
    scene.until(POLICY, "seen by the successor", is_seen).await;
    consistently("no pod is asked again", secs(3), async || {
        let requests = requests(&scene).await;
        ensure(requests == 1, requests)
    })
    .await;
    assert_eq!(
        until_blocked_in(&scene).await["blockedIn"],
        episode["blockedIn"]
    );
}
