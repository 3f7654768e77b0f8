//! The chart's alert rules, by the real promtool.

use std::{fs, process::Command};

use serde_json::json;

use super::{Rendered, run};

#[test]
#[ignore = "needs helm and promtool: run make test"]
fn the_alerts_fire_when_they_should_and_link_to_their_runbooks() {
    run(Command::new("promtool").args(["test", "rules", "tests/data/alert-cases.yaml"])).unwrap();

    let rule = json!({"enabled": true, "runbookUrl": "https://wiki.example/on-call"});
    let rendered = Rendered::with(json!({"metrics": {"prometheusRule": rule}}));
    let rules = &rendered.all("PrometheusRule")[0]["spec"];
    for rule in rules["groups"][0]["rules"].as_array().unwrap() {
        let anchor = rule["alert"].as_str().unwrap().to_lowercase();
        let annotations = &rule["annotations"];
        assert_eq!(
            annotations["runbook_url"],
            format!("https://wiki.example/on-call#{anchor}")
        );
        let description = annotations["description"].as_str().unwrap();
        assert!(
            description.contains("unstarve explain") && description.contains("docs/on-call.md"),
            "{rule}"
        );
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, rules.to_string()).unwrap();
    run(Command::new("promtool")
        .args(["check", "rules"])
        .arg(file.path()))
    .unwrap();
}
