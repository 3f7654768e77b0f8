//! Values reach the manifests as they were meant, or are refused by name.

use serde_json::{Value, json};

use super::{Rendered, helm, only_providers};

/// As after `helm upgrade --reuse-values` from a chart that did not have them.
#[test]
#[ignore = "needs helm: run make test"]
fn absent_values_mean_their_defaults() {
    let default = json!({"networkPolicy": {"enabled": true}});
    let absent = json!({
        "admissionPolicy": null,
        "watchdog": null,
        "enforce": null,
        "readOnly": null,
        "rbac": {"aggregate": null},
        "eviction": null,
        "metricLabels": null,
        "networkPolicy": {"enabled": true, "targets": null},
    });
    let [absent, default] = [absent, default].map(Rendered::with);
    assert_eq!(absent.0, default.0);
}

#[test]
#[ignore = "needs helm: run make test"]
fn the_watchdog_is_not_taken_for_the_operator_and_evicts_nobody() {
    let rendered = Rendered::with(json!({
        "fullnameOverride": "n".repeat(53),
        "priorityClass": {"create": true},
    }));
    let cron_job = rendered.all("CronJob")[0];
    assert_eq!(cron_job["metadata"]["name"].as_str().unwrap().len(), 52);
    let pod = &cron_job["spec"]["jobTemplate"]["spec"]["template"];
    let selector = rendered.all("Service")[0]["spec"]["selector"].as_object();
    let mut selector = selector.unwrap().iter();
    assert!(selector.any(|(key, value)| pod["metadata"]["labels"][key] != *value));
    assert!(pod["spec"]["priorityClassName"].is_null() && pod["spec"]["volumes"].is_null());

    let disabled = Rendered::with(json!({"watchdog": {"enabled": false}}));
    assert!(disabled.all("CronJob").is_empty());
}

#[test]
#[ignore = "needs helm: run make test"]
fn every_credential_is_a_file_that_the_pod_mounts() {
    let key = |key| json!({"secretName": "reader", "key": key});
    let rendered = Rendered::with(json!({"sources": {
        "default": {
            "url": "https://thanos:9090",
            "bearerToken": key("token"),
            "headers": {"X-Api-Key": key("api"), "X-Scope-OrgID": "shop"},
            "tls": {"ca": key("ca.crt"), "cert": key("tls.crt"), "key": key("tls.key")},
        },
        "mimir": {"url": "http://mimir", "basicAuth": {"username": key("user"), "password": key("pass")}},
    }}));
    let config = rendered.config();
    assert_eq!(
        config["sources"]["default"]["headers"],
        json!({"X-Scope-OrgID": "shop"})
    );
    let folder = rendered.pod()["containers"][0]["volumeMounts"][1]["mountPath"]
        .as_str()
        .unwrap();
    let projections = rendered.pod()["volumes"][1]["projected"]["sources"]
        .as_array()
        .unwrap();
    for (setting, key) in [
        ("/default/bearerTokenFile", "token"),
        ("/default/headerFiles/X-Api-Key", "api"),
        ("/default/tls/caFile", "ca.crt"),
        ("/default/tls/certFile", "tls.crt"),
        ("/default/tls/keyFile", "tls.key"),
        ("/mimir/basicAuth/usernameFile", "user"),
        ("/mimir/basicAuth/passwordFile", "pass"),
    ] {
        let mut items = projections
            .iter()
            .map(|projection| &projection["secret"]["items"][0]);
        let item = items.find(|item| item["key"] == key).unwrap();
        let mounted = format!("{folder}/{}", item["path"].as_str().unwrap());
        assert_eq!(config["sources"].pointer(setting).unwrap(), &mounted);
    }
}

#[test]
#[ignore = "needs helm: run make test"]
fn the_settings_of_direct_reading_reach_the_operator() {
    let default = Rendered::with(json!({})).config();
    assert_eq!(default["sources"], json!({}));
    let direct = json!({"enabled": true, "interval": "1s", "probe": true});
    assert_eq!(default["direct"], direct);
    let absent = Rendered::with(json!({"direct": null})).config();
    assert_eq!(absent["direct"], Value::Null);

    let mut values = only_providers(&["traefik", "envoyGateway", "istio", "ingressNginx"]);
    values["direct"] = json!({"enabled": true, "interval": "2s", "probe": false});
    for (_, provider) in values["providers"].as_object_mut().unwrap() {
        provider["pods"] = json!({"namespace": "edge", "selector": "a=b", "port": 9100});
        provider["metricsUrls"] = json!(["http://192.0.2.7/metrics"]);
    }
    values["providers"]["istio"]["rootNamespace"] = json!("mesh");
    let config = Rendered::with(values.clone()).config();
    assert_eq!(config["direct"], values["direct"]);
    assert_eq!(config["providers"], values["providers"]);
}

#[test]
#[ignore = "needs helm: run make test"]
fn the_settings_of_the_fleet_reach_the_operator_and_replace_its_pods() {
    let pods = |it: &Rendered| it.all("Deployment")[0]["spec"]["template"].clone();
    let default = Rendered::with(json!({}));
    for (key, value) in [
        ("enforce", json!(false)),
        ("maxAddedReplicas", json!(0)),
        ("maxAddedReplicas", json!(1_000_000)),
        ("metricLabels", json!(["team", "example.com/tier"])),
    ] {
        assert_eq!(default.config().get(key), None);
        let changed = Rendered::with(json!({key: value}));
        assert_eq!(changed.config()[key], value);
        assert_ne!(pods(&changed), pods(&default));
    }
}

#[test]
#[ignore = "needs helm: run make test"]
fn a_tag_of_digits_keeps_them() {
    let image = |rendered: Rendered| rendered.pod()["containers"][0]["image"].clone();
    for tag in [0_u64, 7, 20261226, 20261226093000] {
        let wanted = format!("unstarve:{tag}");
        let from_file = Rendered::with(json!({"image": {"tag": tag}}));
        assert_eq!(image(from_file), wanted);
        for flag in ["--set", "--set-json", "--set-string"] {
            let arguments = ["template", flag, &format!("image.tag={tag}")];
            assert_eq!(image(Rendered::by(&arguments, json!({}))), wanted, "{flag}");
        }
    }
    let unset = Rendered::with(json!({"image": {"tag": null}}));
    assert_eq!(
        image(unset),
        concat!("unstarve:", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
#[ignore = "needs helm: run make test"]
fn large_integers_stay_integers_and_names_stay_text() {
    let rendered = Rendered::with(json!({
        "replicaCount": 1_000_000,
        "releaseOnUninstall": {"timeoutSeconds": 31_536_000},
        "podSecurityContext": {"runAsUser": 1_000_680_000},
        "priorityClass": {"create": true, "value": 1_000_000_000},
        "priorityClassName": "1000",
        "serviceAccount": {"name": "1e3"},
        "fullnameOverride": "null",
    }));
    let spec = |kind| &rendered.all(kind)[0]["spec"];
    assert_eq!(spec("Deployment")["replicas"], 1_000_000);
    assert_eq!(spec("Job")["activeDeadlineSeconds"], 31_536_000);
    assert_eq!(rendered.all("PriorityClass")[0]["value"], 1_000_000_000);
    let pod = rendered.pod();
    assert_eq!(pod["securityContext"]["runAsUser"], 1_000_680_000);
    assert_eq!(pod["priorityClassName"], "1000");
    assert_eq!(pod["serviceAccountName"], "1e3");
    assert_eq!(pod["volumes"][0]["configMap"]["name"], "null");
    for object in &rendered.0 {
        assert!(object["metadata"]["name"].is_string(), "{object}");
    }
    for binding in rendered.all("RoleBinding") {
        assert_eq!(binding["subjects"][0]["name"], "1e3");
    }
}

#[test]
#[ignore = "needs helm: run make test"]
fn bad_values_are_refused_by_name() {
    let source = |source| json!({"sources": {"default": source}});
    let traefik = |settings| json!({"providers": {"traefik": settings}});
    for (values, words) in [
        (json!({"direct": {"enabled": false}}), "sources.default.url"),
        (json!({"direct": {"interval": 1}}), "interval"),
        (json!({"direct": {"interval": "100ms"}}), "interval"),
        (traefik(json!({"pods": {"port": 65536}})), "port"),
        (traefik(json!({"pods": {"port": "9100"}})), "port"),
        (
            traefik(json!({"metricsUrls": ["traefik:9100"]})),
            "metricsUrls",
        ),
        (source(json!({"url": "prometheus:9090"})), "url"),
        (
            source(json!({"url": "http://user:password@prometheus"})),
            "url",
        ),
        (
            source(json!({"url": "http://prometheus", "bearerToken": "plain"})),
            "bearerToken",
        ),
        (
            source(json!({"url": "http://prometheus", "headers": {"authorization": "Bearer x"}})),
            "{secretName, key}",
        ),
        (
            json!({"namespaces": ["shop"]}),
            "providers.traefik.pods.namespace",
        ),
        (json!({"namespace": ["shop"]}), "namespace"),
        (json!({"enforce": "false"}), "enforce"),
        (json!({"maxAddedReplicas": -1}), "maxAddedReplicas"),
        (json!({"metricLabels": ["my team"]}), "metricLabels"),
        (json!({"eviction": true}), "eviction"),
        (json!({"image": {"tag": 1.10}}), "tag"),
        (
            json!({"image": {"tag": 20261226093000123_u64}}),
            "put it in quotes",
        ),
        (
            json!({"extraEnv": [{"name": "BUILD", "value": 20261226}]}),
            "extraEnv",
        ),
        (json!({"providers": {"nginx": {"enabled": true}}}), "nginx"),
        (
            json!({"rbac": {"extraTargets": [{"apiGroup": "*", "resource": "*"}]}}),
            "extraTargets",
        ),
    ] {
        let error = helm(&["template"], &values).unwrap_err();
        assert!(error.contains(words), "{values}: {error}");
    }
}

#[test]
#[ignore = "needs helm: run make test"]
fn the_defaults_suit_ipv6_openshift_and_a_removal_without_hooks() {
    let rendered = Rendered::with(json!({}));
    let context = &rendered.pod()["securityContext"];
    assert!(context["runAsUser"].is_null() && context["runAsGroup"].is_null());
    let arguments = rendered.pod()["containers"][0]["args"].as_array().unwrap();
    for wanted in ["--listen=[::]:8080", "--release-if-deleted=ops/unstarve"] {
        assert!(arguments.contains(&json!(wanted)), "{arguments:?}");
    }
}
