//! The CRD in the real API server.

#[path = "../data/policy_cases.rs"]
mod policy_cases;

use serde_json::json;

use crate::support::*;

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn the_table_of_policies_is_judged_as_check_judges_it() {
    let ns = Namespace::new("admission").await;
    ns.cluster().install_policy_crd().await;
    let client = ns.client();
    let path = format!(
        "/apis/unstarve.io/v1alpha1/namespaces/{ns}/starvationpolicies\
         ?dryRun=All&fieldValidation=Strict"
    );
    for case in policy_cases::cases() {
        let request = axum::http::Request::post(&path).header("content-type", "application/json");
        let request = request
            .body(case.policy().to_string().into_bytes())
            .unwrap();
        match (client.request_text(request).await, &case.field) {
            (Ok(_), None) => {}
            (Err(kube::Error::Api(refusal)), Some(field)) => assert!(
                refusal.message.contains(field) && refusal.message.contains(case.words(true)),
                "{}: {}",
                case.name,
                refusal.message
            ),
            (outcome, _) => panic!("{}: {outcome:?}", case.name),
        }
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn kubectl_applies_the_examples_and_shows_defaults_columns_and_descriptions() {
    let ns = Namespace::new("examples").await;
    ns.cluster().install_policy_crd().await;
    let examples = repository().join("examples");
    let examples = examples.to_str().unwrap();
    ns.kubectl(&["apply", "--dry-run=server", "-f", examples])
        .await
        .unwrap();

    let policy = include_str!("../../examples/observe.yaml");
    ns.apply(&policy.replace("mode: Observe", "")).await;
    let spec = &ns.policy("orders").await["spec"];
    assert_eq!(spec["mode"], "Enforce");
    assert_eq!(
        spec["scaling"],
        json!({"maxReplicas": 12, "scaleInAfter": "5m", "targetUtilization": 80})
    );
    assert_eq!(spec["rateLimit"]["when"], "Starving");

    let limit = json!({"kind": "Rate", "total": 450, "perCounter": 450, "summary": "450/s"});
    let status = json!({"status": {"verdict": "Starving", "replicas": 7, "mode": "Enforce", "limit": limit}});
    let patch = [
        "patch",
        "starve",
        "orders",
        "--subresource=status",
        "--type=merge",
        "-p",
        &status.to_string(),
    ];
    ns.kubectl(&patch).await.unwrap();
    let table = ns.kubectl(&["get", "starve"]).await.unwrap();
    let words = table.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        words.starts_with("NAME TARGET VERDICT REPLICAS LIMIT MODE READY PROPOSED UPDATED AGE orders orders Starving 7 450/s Enforce"),
        "{table}"
    );

    let explained = ns
        .kubectl(&["explain", "starve.spec.rateLimit.when"])
        .await
        .unwrap();
    assert!(explained.contains("armed"), "{explained}");
}
