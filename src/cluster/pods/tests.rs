use serde_json::{Value, json};

use super::PodSummary;
use crate::policy::PodState;

fn pod(metadata: Value, status: Value) -> PodSummary {
    let spec = json!({"containers": [
        {"name": "proxy"},
        {"name": "app", "resources": {"limits": {"cpu": "500m", "memory": "1Gi"}}},
    ]});
    let object = json!({"metadata": metadata, "spec": spec, "status": status});
    PodSummary::reduce(&serde_json::from_str(&object.to_string()).unwrap()).unwrap()
}

fn at(second: u32) -> String {
    format!("1970-01-01T00:00:{second:02}Z")
}

/// A running pod whose container started at second 10.
fn running(ready: &str, containers_ready: &str, changed: u32) -> Value {
    json!({
        "phase": "Running",
        "conditions": [
            {"type": "Ready", "status": ready, "lastTransitionTime": at(changed)},
            {"type": "ContainersReady", "status": containers_ready},
        ],
        "containerStatuses": [{"state": {"running": {"startedAt": at(10)}}}],
    })
}

#[test]
fn only_a_pod_that_was_ready_and_still_runs_is_unready() {
    let mut crashed = running("False", "False", 30);
    crashed["containerStatuses"][0]["state"] = json!({"waiting": {"reason": "CrashLoopBackOff"}});
    let mut restarted = running("False", "False", 8);
    restarted["containerStatuses"][0]["restartCount"] = json!(1);
    let mut broken = crashed.clone();
    broken["startTime"] = json!(at(28));
    let mut gated = running("False", "True", 30);
    gated["conditions"][0]["reason"] = json!("ReadinessGatesNotReady");
    for (case, status, state, since) in [
        (
            "unscheduled",
            json!({"phase": "Pending"}),
            PodState::Pending,
            5.0,
        ),
        (
            "never ready",
            running("False", "False", 6),
            PodState::Starting,
            10.0,
        ),
        ("behind a readiness gate", gated, PodState::Starting, 10.0),
        ("ready", running("True", "True", 20), PodState::Ready, 20.0),
        (
            "failing its probe",
            running("False", "False", 30),
            PodState::Unready,
            30.0,
        ),
        (
            "on a silent node",
            running("False", "True", 30),
            PodState::Gone,
            30.0,
        ),
        ("crashed", crashed, PodState::Restarting, 30.0),
        ("started again", restarted, PodState::Restarting, 8.0),
        ("crashed at its start", broken, PodState::Gone, 30.0),
    ] {
        let pod = pod(json!({"creationTimestamp": at(5)}), status);
        assert_eq!((pod.state, pod.since.as_secs()), (state, since), "{case}");
    }
    let deleted = json!({"deletionTimestamp": at(55), "deletionGracePeriodSeconds": 30});
    let pod = pod(deleted, running("True", "True", 20));
    assert_eq!((pod.state, pod.since.as_secs()), (PodState::Gone, 25.0));
}

#[test]
fn a_pod_keeps_its_workload_and_its_default_container_s_limits() {
    let metadata = json!({
        "annotations": {"kubectl.kubernetes.io/default-container": "app"},
        "labels": {"pod-template-hash": "5d8f"},
        "ownerReferences": [{"kind": "ReplicaSet", "name": "orders-canary-5d8f", "controller": true}],
    });
    let pod = pod(metadata, json!({"phase": "Failed"}));
    assert_eq!(pod.owner.as_deref(), Some("orders-canary"));
    assert!(pod.finished);
    let container = &pod.containers[0];
    assert_eq!(container.name, "app");
    assert_eq!(container.cpu_limit, Some(0.5));
    assert_eq!(container.memory_limit, Some(1_073_741_824.0));
}

#[test]
fn a_pod_belongs_to_its_own_workload_and_not_to_a_namesake() {
    let hash = json!({"pod-template-hash": "5d8f"});
    let of_rollout = json!({"rollouts-pod-template-hash": "5d8f"});
    let of_config = json!({"deploymentconfig": "web"});
    for (owner, labels, target, is_owned) in [
        (
            "ReplicaSet web-v2",
            &json!({}),
            "apps/v1 ReplicaSet web-v2 a",
            true,
        ),
        (
            "ReplicaSet web-v2",
            &json!({}),
            "apps/v1 Deployment web a",
            false,
        ),
        (
            "ReplicaSet web-5d8f",
            &hash,
            "apps/v1 Deployment web b",
            true,
        ),
        (
            "ReplicaSet web-5d8f",
            &hash,
            "apps/v1 StatefulSet web b",
            false,
        ),
        (
            "ReplicaSet web-5d8f",
            &of_rollout,
            "apps/v1 Deployment web b",
            false,
        ),
        (
            "ReplicaSet web-5d8f",
            &of_rollout,
            "argoproj.io/v1alpha1 Rollout web b",
            true,
        ),
        (
            "StatefulSet web",
            &json!({}),
            "apps/v1 StatefulSet web a",
            true,
        ),
        (
            "StatefulSet web",
            &json!({}),
            "apps/v1 StatefulSet web b",
            false,
        ),
        (
            "StatefulSet web",
            &json!({}),
            "example.com/v1 Shop web b",
            true,
        ),
        ("Job web", &json!({}), "apps/v1 Deployment web b", false),
        (
            "ReplicationController web-3",
            &of_config,
            "apps.openshift.io/v1 DeploymentConfig web b",
            true,
        ),
    ] {
        let (kind, name) = owner.split_once(' ').unwrap();
        let reference = json!({"kind": kind, "name": name, "uid": "a", "controller": true});
        let pod = pod(
            json!({"labels": labels, "ownerReferences": [reference]}),
            json!({}),
        );
        let words: Vec<_> = target.split(' ').collect();
        let target = crate::policy::TargetRef {
            api_version: words[0].into(),
            kind: words[1].into(),
            name: words[2].into(),
        };
        let found = pod.owner.as_ref() == Some(&target.name)
            && pod.owner_identity.unwrap().is_target(&target, words[3]);
        assert_eq!(found, is_owned, "{owner} and {words:?}");
    }
}
