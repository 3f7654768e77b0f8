//! The replica bounds that are suggested, and the workloads that must not be scaled.

use super::*;

/// The suggestion for `workload` behind an Ingress and the Service `web`.
fn routed(workload: Value, others: &[Value]) -> Suggestion {
    let own = [
        workload,
        service("web", "orders"),
        ingress("r", None, &["web"]),
    ];
    suggest([&own, others].concat()).unwrap()
}

#[test]
fn autoscalers_owners_and_other_policies_are_respected() {
    let route = ingress("r", None, &["web"]);
    let target = json!({"kind": "Deployment", "name": "orders"});
    let hpa = object(
        "HorizontalPodAutoscaler",
        "h",
        json!({"scaleTargetRef": target, "maxReplicas": 4}),
    );
    let keda = object(
        "ScaledObject",
        "k",
        json!({"scaleTargetRef": {"name": "orders"}, "maxReplicaCount": 9}),
    );
    let scaling = |others: &[Value]| spec_with(others).unwrap()["scaling"].take();
    assert_eq!(
        scaling(std::slice::from_ref(&route)),
        json!({"minReplicas": 3, "maxReplicas": 6})
    );
    assert_eq!(
        scaling(&[route.clone(), hpa.clone()]),
        json!({"maxReplicas": 4})
    );
    assert_eq!(
        scaling(&[route.clone(), hpa, keda]),
        json!({"maxReplicas": 9})
    );

    let policy = object("StarvationPolicy", "mine", json!({"targetRef": target}));
    assert_eq!(spec_with(&[policy]).unwrap_err(), "it has the policy mine");
    let rollout = object("Rollout", "roll", json!({"workloadRef": target}));
    assert_eq!(
        spec_with(&[rollout]).unwrap_err(),
        "Rollout roll runs its pods"
    );

    // Applying it must not overwrite the policy of another workload.
    let namesake = object(
        "StarvationPolicy",
        "orders",
        json!({"targetRef": {"kind": "Deployment", "name": "x"}}),
    );
    let mut owned = deployment("orders", json!({}));
    owned["metadata"]["ownerReferences"] =
        json!([{"controller": true, "kind": "Shop", "name": "s"}]);
    let policy = suggest(vec![owned, service("web", "orders"), route, namesake])
        .unwrap()
        .object;
    assert_eq!(policy["metadata"]["name"], "orders-deployment");
    assert!(policy["spec"]["scaling"].is_null());
}

#[test]
fn a_workload_that_cannot_be_copied_gets_no_scaling_and_is_told_why() {
    let claims = [("one", "ReadWriteOnce"), ("many", "ReadWriteMany")].map(|(name, mode)| {
        object(
            "PersistentVolumeClaim",
            name,
            json!({"accessModes": [mode]}),
        )
    });
    let claim = |name| json!({"persistentVolumeClaim": {"claimName": name}});
    let (none, recreate) = (json!({}), json!({"type": "Recreate"}));
    let no_surge = json!({"rollingUpdate": {"maxSurge": 0}});
    for (kind, replicas, strategy, volume, why) in [
        (
            "Deployment",
            1,
            &none,
            claim("one"),
            Some("ReadWriteOnce claim one"),
        ),
        (
            "Deployment",
            1,
            &none,
            claim("unknown"),
            Some("could not be read"),
        ),
        (
            "Deployment",
            1,
            &none,
            json!({"iscsi": {}}),
            Some("iscsi volume"),
        ),
        ("Deployment", 1, &recreate, json!({}), Some("Recreate")),
        ("Deployment", 1, &no_surge, json!({}), Some("maxSurge 0")),
        ("StatefulSet", 3, &none, json!({}), Some("quorum")),
        ("Deployment", 1, &none, claim("many"), None),
        ("Deployment", 3, &recreate, json!({"emptyDir": {}}), None),
    ] {
        let mut workload = deployment("orders", json!({"lifecycle": {"preStop": {}}}));
        workload["kind"] = json!(kind);
        workload["spec"]["replicas"] = json!(replicas);
        workload["spec"]["strategy"] = strategy.clone();
        workload["spec"]["template"]["spec"]["volumes"] = json!([volume]);
        let suggestion = routed(workload, &claims);
        let note = suggestion.note.unwrap_or_default();
        assert_eq!(
            suggestion.object["spec"]["scaling"].is_null(),
            why.is_some(),
            "{note}"
        );
        assert!(
            why.map_or(note.is_empty(), |why| note.contains(why)),
            "{note}"
        );
    }
}

#[test]
fn a_missing_pause_is_flagged_also_if_a_sidecar_has_one() {
    let mut workload = deployment("orders", json!({}));
    workload["spec"]["template"]["spec"]["containers"] =
        json!([{"lifecycle": {"preStop": {}}}, {"ports": [{"containerPort": 80}]}]);
    let suggestion = routed(workload, &[]);
    assert!(
        suggestion.yaml.contains("preStop")
            && suggestion.note.unwrap().contains("no preStop pause")
    );
}
