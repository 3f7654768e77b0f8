//! The rights that the chart grants, and the admission policy that narrows them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Rendered, confined, helm, only_providers};

#[test]
#[ignore = "needs helm: run make test"]
fn each_provider_brings_only_its_own_rights() {
    let base = Rendered::with(only_providers(&[])).rights();
    let mut all = base.clone();
    for (provider, changed) in [
        (
            "traefik",
            "grpcroutes httproutes ingresses ingressroutes middlewares services",
        ),
        ("envoyGateway", "backendtrafficpolicies"),
        ("istio", "sidecars"),
        ("ingressNginx", "ingresses"),
    ] {
        let rights = Rendered::with(only_providers(&[provider])).rights();
        let patched = rights
            .difference(&base)
            .filter_map(|right| right.strip_prefix("patch "));
        assert_eq!(patched.collect::<Vec<_>>().join(" "), changed);
        let verbs =
            |kind| Vec::from_iter(rights.iter().filter_map(|entry| entry.strip_suffix(kind)));
        assert_eq!(verbs("grpcroutes"), verbs("httproutes"));
        all.extend(rights);
    }
    for forbidden in ["secrets", "configmaps", "*", "/proxy", "/exec", "/eviction"] {
        assert!(
            !all.iter().any(|right| right.contains(forbidden)),
            "{all:?}"
        );
    }
}

#[test]
#[ignore = "needs helm: run make test"]
fn a_confined_release_has_nothing_of_cluster_scope() {
    let mut values = only_providers(&["traefik", "envoyGateway", "istio", "ingressNginx"]);
    values["namespaces"] = json!(["shop", "123"]);
    values["crds"]["install"] = json!(false);
    values["admissionPolicy"]["enabled"] = json!(false);
    values["sources"]["default"]["url"] = json!("http://prometheus");
    values["rbac"]["gatewayNamespaces"] = json!(["edge"]);
    values["providers"]["traefik"]["pods"] = json!({"namespace": "proxy"});
    let rendered = Rendered::with(values);
    for object in &rendered.0 {
        assert!(object["metadata"]["namespace"].is_string(), "{object}");
    }
    let wanted = ["123", "edge", "istio-system", "ops", "proxy", "shop"];
    assert_eq!(rendered.role_namespaces(), wanted.into());
}

#[test]
#[ignore = "needs helm: run make test"]
fn rights_to_write_come_with_the_admission_policy_unless_the_admin_declines_it() {
    let mut without_crd = confined();
    without_crd["crds"]["install"] = json!(false);
    let shared_account = json!({"serviceAccount": {"create": false, "name": "default"}});
    let (old, new) = ("--kube-version=1.29.4", "--kube-version=1.30.0-eks-1");
    for (version, values) in [(old, json!({})), (new, shared_account)] {
        let error = helm(&["template", version], &values).unwrap_err();
        assert!(error.contains("admissionPolicy.enabled=false"), "{error}");
    }
    for (version, values, is_installed) in [
        (new, json!({}), true),
        (new, without_crd, true),
        (new, json!({"rbac": {"create": false}}), false),
        (old, json!({"admissionPolicy": {"enabled": false}}), false),
        (old, json!({"readOnly": true}), false),
    ] {
        let rendered = Rendered::by(&["template", version], values.clone());
        let seen = [
            !rendered.all("ValidatingAdmissionPolicy").is_empty(),
            !rendered.all("ValidatingAdmissionPolicyBinding").is_empty(),
            rendered.rights().contains("patch deployments"),
        ];
        assert_eq!(seen, [is_installed; 3], "{version} {values}");
    }
}

#[test]
#[ignore = "needs helm: run make test"]
fn the_admission_policy_covers_everything_that_may_be_patched() {
    let mut values = only_providers(&["traefik", "envoyGateway", "istio", "ingressNginx"]);
    values["rbac"]["extraTargets"] = json!([{"apiGroup": "argoproj.io", "resource": "rollouts"}]);
    let rendered = Rendered::with(values);
    let policy = rendered.all("ValidatingAdmissionPolicy")[0];
    assert_eq!(policy["metadata"]["name"], "unstarve.ops");
    let rules = policy["spec"]["matchConstraints"]["resourceRules"].as_array();
    let covered: BTreeSet<_> = (rules.unwrap().iter())
        .flat_map(|rule| rule["resources"].as_array().unwrap())
        .filter_map(Value::as_str)
        .collect();
    let rights = rendered.rights();
    let patched = rights.iter().filter_map(|r| r.strip_prefix("patch "));
    let but_subresources: BTreeSet<_> = patched.filter(|r| !r.contains('/')).collect();
    assert_eq!(covered, but_subresources);
}

#[test]
#[ignore = "needs helm: run make test"]
fn direct_reading_brings_its_rights_and_only_where_proxies_are_named() {
    let mut values = only_providers(&["traefik", "envoyGateway", "ingressNginx"]);
    values["namespaces"] = json!(["shop"]);
    values["sources"]["default"]["url"] = json!("http://prometheus");
    values["providers"]["traefik"]["pods"]["namespace"] = json!("edge");
    values["providers"]["envoyGateway"]["pods"]["namespace"] = json!("envoy");
    values["providers"]["istio"]["pods"]["namespace"] = json!("disabled");
    let reads_cpu = |rendered: &Rendered| {
        json!(rendered.0)
            .to_string()
            .contains(r#"["metrics.k8s.io"]"#)
    };

    let on = Rendered::with(values.clone());
    assert_eq!(
        on.role_namespaces(),
        ["edge", "envoy", "ops", "shop"].into()
    );
    assert!(reads_cpu(&on) && reads_cpu(&Rendered::with(json!({}))));

    values["direct"]["enabled"] = json!(false);
    let off = Rendered::with(values);
    assert_eq!(off.role_namespaces(), ["edge", "ops", "shop"].into());
    assert!(!reads_cpu(&off));
}

#[test]
#[ignore = "needs helm: run make test"]
fn eviction_brings_one_right_and_only_where_policies_are_served() {
    for (namespaces, holders) in [
        (json!([]), json!([null])),
        (json!(["shop"]), json!(["shop"])),
    ] {
        let mut values = confined();
        values["namespaces"] = namespaces;
        let without = Rendered::with(values.clone());
        values["eviction"]["enabled"] = json!(true);
        let with = Rendered::with(values);
        let added = &with.rights() - &without.rights();
        assert_eq!(Vec::from_iter(added), ["create pods/eviction"]);
        let roles =
            (with.0.iter()).filter(|entry| entry["rules"].to_string().contains("pods/eviction"));
        let places = roles.map(|role| role["metadata"]["namespace"].clone());
        assert_eq!(Value::from_iter(places), holders);
    }
}

#[test]
#[ignore = "needs helm: run make test"]
fn a_read_only_release_writes_only_what_it_reports_with() {
    let mut values = only_providers(&["traefik", "envoyGateway", "istio", "ingressNginx"]);
    values["readOnly"] = json!(true);
    values["eviction"]["enabled"] = json!(true);
    let rendered = Rendered::with(values);
    let mut writes = rendered.rights();
    writes.retain(|right| {
        !["get ", "list ", "watch "]
            .iter()
            .any(|verb| right.starts_with(verb))
    });
    let wanted = [
        "create events",
        "create leases",
        "patch starvationpolicies/status",
        "update leases",
    ];
    assert_eq!(Vec::from_iter(writes), wanted);
    assert_eq!(rendered.config()["enforce"], false);
    assert!(rendered.all("Job").is_empty() && rendered.all("CronJob").is_empty());
}

#[test]
#[ignore = "needs helm: run make test"]
fn a_namespaces_viewers_read_its_policies_and_its_editors_write_them_but_not_their_status() {
    let rendered = Rendered::with(json!({}));
    for (role, verb) in [("view", "get"), ("edit", "create")] {
        let label = format!("rbac.authorization.k8s.io/aggregate-to-{role}");
        let mut roles = rendered.all("ClusterRole").into_iter();
        let role = roles.find(|role| role["metadata"]["labels"][&label] == "true");
        let rule = &role.unwrap()["rules"][0];
        assert_eq!(rule["resources"], json!(["starvationpolicies"]));
        assert_eq!(rule["verbs"][0], verb);
    }
}
