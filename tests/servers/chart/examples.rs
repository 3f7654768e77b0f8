//! The policy in the chart's notes, and the values in the manual, work as printed.

#[path = "../../data/manual.rs"]
mod pages;

use std::{fs, process::Command};

use serde_json::json;

use super::{helm, only_providers, run};

#[test]
#[ignore = "needs helm: run make test"]
fn the_policy_in_the_notes_is_valid() {
    for providers in [
        &[][..],
        &["traefik"],
        &["envoyGateway"],
        &["istio"],
        &["ingressNginx"],
    ] {
        let mut values = only_providers(providers);
        values["namespaces"] = json!(["2026"]);
        values["providers"]["traefik"]["pods"]["namespace"] = json!("traefik");
        if providers != ["traefik"] {
            values["sources"] = json!({"1": {"url": "http://prometheus:9090"}});
        }
        let notes = helm(&["install", "--dry-run=client"], &values).unwrap();
        let policy = tempfile::NamedTempFile::new().unwrap();
        let (_, rest) = notes.split_once("<<'POLICY'\n").unwrap();
        let (text, _) = rest.split_once("\nPOLICY").unwrap();
        assert!(
            providers != ["traefik"] || text.lines().count() == 10,
            "{text}"
        );
        fs::write(&policy, text).unwrap();
        let mut check = Command::new(env!("CARGO_BIN_EXE_unstarve"));
        run(check.args(["check", "-f"]).arg(policy.path())).unwrap();
    }
}

#[test]
#[ignore = "needs helm: run make test"]
fn the_values_in_the_manual_render() {
    let examples = pages::helm_values();
    assert!(
        examples
            .iter()
            .any(|example| example.place.contains("set-up.md"))
    );
    for example in examples {
        if let Err(error) = helm(&["template"], &example.value) {
            panic!("{}: {error}", example.place);
        }
    }
}
