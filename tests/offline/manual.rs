//! The README, the docs and the examples say only what the product accepts.

#[path = "../data/manual.rs"]
mod pages;

use std::{
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;
use serde_json::Value;

use crate::support::{repository, unstarve, unstarve_reading};

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

fn markdown_files() -> Vec<PathBuf> {
    let mut files = pages::files();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "md"));
    files
}

#[test]
fn every_policy_is_valid() {
    let policies = pages::policies();
    assert!(
        policies
            .iter()
            .any(|policy| policy.place.contains("README.md"))
    );
    let documents: Vec<_> = policies
        .iter()
        .map(|policy| policy.value.to_string())
        .collect();
    let outcome = unstarve_reading(
        &["check", "-f", "-", "-o", "json"],
        documents.join("\n---\n"),
    );
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    for (index, policy) in policies.iter().enumerate() {
        let checked = &report["policies"][index];
        assert_eq!(
            checked["valid"], true,
            "{}: {}",
            policy.place, checked["faults"]
        );
    }
}

#[test]
fn every_runtime_and_provider_has_an_example() {
    let crd: Value = serde_json::from_str(&unstarve(&["crd", "-o", "json"]).stdout).unwrap();
    let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let mut policies = pages::policies();
    policies.retain(|policy| policy.place.ends_with(".yaml:1"));
    for field in ["/spec/runtime", "/spec/ingress/provider"] {
        let values = &schema.pointer(&field.replace('/', "/properties/")).unwrap()["enum"];
        for value in values
            .as_array()
            .unwrap()
            .iter()
            .filter(|value| value.is_string())
        {
            let shows_it = |policy: &pages::Example| policy.value.pointer(field) == Some(value);
            assert!(policies.iter().any(shows_it), "no example of {value}");
        }
    }
}

#[test]
fn every_command_and_flag_that_is_shown_exists() {
    let shown = Regex::new(r"(?m)(?:^|`|\$ |\| )unstarve ([a-z]+)((?: [^`|#\n]*)?)").unwrap();
    let code = Regex::new(r"(?s)```.*?```|`[^`]*`").unwrap();
    let flag = Regex::new(r" (--[a-z-]+)").unwrap();
    let mut count = 0;
    for file in markdown_files() {
        let page = read(&file);
        let spans = code.find_iter(&page).map(|span| span.as_str());
        for found in spans.flat_map(|span| shown.captures_iter(span)) {
            let help = unstarve(&[&found[1], "--help"]);
            assert_eq!(help.code, 0, "{}: {}", file.display(), &found[0]);
            for flag in flag.captures_iter(&found[2]) {
                assert!(
                    help.stdout.contains(&flag[1]),
                    "{}: {}",
                    file.display(),
                    &found[0]
                );
            }
            count += 1;
        }
    }
    assert!(count > 0);
}

#[test]
fn every_helm_value_is_documented() {
    let page = read("docs/set-up.md");
    let values: Value = serde_yaml::from_str(&read("charts/unstarve/values.yaml")).unwrap();
    for name in values.as_object().unwrap().keys() {
        assert!(
            page.contains(&format!("`{name}`")),
            "docs/set-up.md lacks {name}"
        );
    }
}

#[test]
fn every_alert_has_a_runbook() {
    let page = read("docs/on-call.md");
    let rules: Value = serde_yaml::from_str(&read("charts/unstarve/files/alerts.yaml")).unwrap();
    for rule in rules["groups"][0]["rules"].as_array().unwrap() {
        let heading = format!("### {}\n", rule["alert"].as_str().unwrap());
        assert!(page.contains(&heading), "docs/on-call.md lacks {heading}");
    }
}

/// A policy with no `mode` is enforced, which a reader who copies one would not expect.
#[test]
fn every_policy_names_its_mode() {
    let block = Regex::new(r"(?s)```yaml\n(.*?)```").unwrap();
    let mut count = 0;
    for file in markdown_files() {
        for found in block.captures_iter(&read(&file)) {
            let shown: Value = serde_yaml::from_str(&found[1]).unwrap();
            if shown["spec"].is_object() {
                assert!(shown["spec"]["mode"].is_string(), "{}", &found[0]);
                count += 1;
            }
        }
    }
    assert!(count > 0);
}

#[test]
fn every_reason_and_verdict_is_explained() {
    let page = read("docs/on-call.md");
    let variant = Regex::new(r"(?m)^    ([A-Z]\w+),$").unwrap();
    for (file, name) in [("reason", "Reason"), ("terms", "Verdict")] {
        let source = read(format!("src/policy/{file}.rs"));
        let (_, rest) = source.split_once(&format!("pub enum {name} {{")).unwrap();
        let variants = Vec::from_iter(variant.captures_iter(rest.split_once("\n}").unwrap().0));
        assert!(!variants.is_empty(), "{name}");
        for found in variants {
            let quoted = format!("`{}`", &found[1]);
            assert!(page.contains(&quoted), "docs/on-call.md lacks {quoted}");
        }
    }
}

/// Whether the file exists and, if there is an anchor, has a heading for which GitHub makes that
/// anchor.
fn leads_somewhere(file: &Path, anchor: Option<&str>) -> bool {
    let has_heading = |anchor: &str| {
        let page = read(file);
        let mut parts = page.split("```").step_by(2).flat_map(str::lines);
        parts.any(|line| {
            let title = line.trim_start_matches('#').trim().to_lowercase();
            let kept = title.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
            line.starts_with('#') && kept.replace(' ', "-") == anchor
        })
    };
    file.exists() && anchor.is_none_or(has_heading)
}

#[test]
fn every_link_leads_somewhere() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let mut count = 0;
    for file in markdown_files() {
        for found in link.captures_iter(&read(&file)) {
            let target = match &found[1] {
                "" => file.clone(),
                path => file.with_file_name(path),
            };
            let anchor = found.get(2).map(|anchor| anchor.as_str());
            let place = file.display();
            assert!(leads_somewhere(&target, anchor), "{place}: {}", &found[0]);
            count += 1;
        }
    }
    assert!(count > 0);
}
