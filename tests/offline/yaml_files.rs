//! Every kind of YAML file has the same limits, except for a kubeconfig, which kube reads.

use std::fs;

use serde_json::Value;

use crate::support::{Outcome, unstarve};

const POLICY: &str = "examples/worker.yaml";
const MANIFEST: &[&str] = &["check", "-o", "json", "-f"];
const SCENARIO: &[&str] = &["simulate", "--print"];
const CONFIG: &[&str] = &["check", "-f", POLICY, "--config"];
const KUBECONFIG: &[&str] = &["explain", "orders", "--kubeconfig"];

fn given(arguments: &[&str], content: impl AsRef<[u8]>) -> Outcome {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    unstarve(&[arguments, &[file.path().to_str().unwrap()]].concat())
}

#[track_caller]
fn assert_refused(arguments: &[&str], content: impl AsRef<[u8]>, words: &str) {
    let outcome = given(arguments, content);
    let said = outcome.stdout + &outcome.stderr;
    assert_eq!(outcome.code, 1, "{arguments:?}: {said}");
    assert!(said.contains(words), "{arguments:?}: {said}");
    assert!(!said.contains("hunter2"), "{arguments:?}: {said}");
}

fn skipped(manifest: String) -> Value {
    let report: Value = serde_json::from_str(&given(MANIFEST, manifest).stdout).unwrap();
    assert_eq!(report["unreadable"], Value::Array(Vec::new()));
    report["skipped"].clone()
}

#[test]
fn a_file_that_is_too_large_too_deep_or_not_text_is_refused_by_that_name() {
    let large = "# padding\n".repeat(3_400_000);
    for kind in [MANIFEST, SCENARIO, CONFIG] {
        assert_refused(kind, &large, "larger than the limit of 32 MiB");
        assert_refused(kind, b"name: Z\xfcrich\n", "save it as UTF-8");
        assert_refused(kind, "[".repeat(200_000), "limit of 64 levels");
    }
    assert_refused(MANIFEST, "{a: ".repeat(100_000), "limit of 64 levels");
    assert_refused(MANIFEST, "- ".repeat(100_000), "limit of 64 levels");
}

#[test]
fn aliases_cannot_blow_a_small_file_up() {
    let doubling = |levels| {
        let level = |n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1);
        format!(
            "a0: &a0 [x]\n{}",
            (1..levels).map(level).collect::<String>()
        )
    };
    assert_refused(MANIFEST, doubling(40), "its aliases repeat more than");
    let text = "x".repeat(1 << 20);
    let headers: String = (0..1000).map(|n| format!("h{n}: *text, ")).collect();
    let copies = format!("sources: {{a: {{url: &text {text}, headers: {{{headers}}}}}}}");
    for kind in [MANIFEST, SCENARIO, CONFIG] {
        assert_refused(kind, &copies, "beyond the limit of 64 MiB");
    }
}

#[test]
fn long_lists_many_documents_and_many_uses_of_an_anchor_are_read() {
    let item = "- {kind: ConfigMap, data: {a: b, c: d}}\n";
    let list = format!("kind: List\nitems:\n{}", item.repeat(40_000));
    assert_eq!(skipped(list), 40_000);
    assert_eq!(skipped("kind: ConfigMap\n---\n".repeat(2000)), 2000);
    let uses = "- {<<: *first}\n".repeat(12_000);
    let list = format!("kind: List\nitems:\n- &first {{kind: ConfigMap}}\n{uses}");
    assert_eq!(skipped(list), 12_001);
}

#[test]
fn scenarios_and_configurations_as_people_save_them_read_the_same() {
    let config = "sources:\n  default:\n    url: http://127.0.0.1:1\n";
    for (kind, clean, words) in [
        (SCENARIO, "name: mine\nthreads: 17\n", "threads: 17"),
        (CONFIG, config, "source default (http://127.0.0.1:1"),
    ] {
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let powershell = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let comments = "# Zürich\n".repeat(100);
        let padded = format!(
            "{comments}---\n---\n{}---\n",
            clean.replace(":\n", &format!(":\n{comments}"))
        );
        for content in [windows.into_bytes(), powershell, padded.into_bytes()] {
            let outcome = given(kind, content);
            assert!(
                outcome.stdout.contains(words),
                "{}{}",
                outcome.stdout,
                outcome.stderr
            );
        }
        assert_refused(kind, format!("{clean}---\n{clean}"), "2 YAML documents");
    }
}

#[test]
fn a_configuration_keeps_text_that_looks_like_a_number_or_a_boolean() {
    let matchers = "{country: no, cell: 007, build: 1.10}";
    let config =
        format!("sources: {{default: {{url: 'http://127.0.0.1:1', matchers: {matchers}}}}}");
    let report = given(CONFIG, config).stdout;
    for matcher in [r#"country="no""#, r#"cell="007""#, r#"build="1.10""#] {
        assert!(report.contains(matcher), "{report}");
    }
}

#[test]
fn the_flag_supplies_an_address_that_the_configuration_leaves_out() {
    let flags = [
        "check",
        "-f",
        POLICY,
        "--prometheus-url=http://127.0.0.1:1",
        "--config",
    ];
    let partial = "sources: {default: {timeout: 1s}}";
    for config in ["", "sources:", "sources: {default: }", partial] {
        let outcome = given(&flags, config);
        assert!(
            outcome.stdout.contains("(http://127.0.0.1:1"),
            "{config}: {}",
            outcome.stderr
        );
    }
    assert_refused(CONFIG, partial, "sources.default: missing field `url`");
}

#[test]
fn a_misplaced_secret_is_located_and_not_quoted() {
    for field in [
        "basicAuth",
        "headers",
        "allowCustomQueries",
        "allowedNamespaces",
        "timeout",
    ] {
        let config = format!("sources: {{a: {{url: 'http://a', {field}: hunter2}}}}");
        assert_refused(CONFIG, config, &format!("sources.a.{field}"));
    }
    for user in [
        "hunter2",
        "{as-groups: hunter2}",
        "{token: hunter2, exec: 1}",
    ] {
        let config = format!("users:\n- {{name: a, user: {user}}}");
        assert_refused(KUBECONFIG, config, "line 2");
    }
    assert_refused(KUBECONFIG, "users:\n- name: hunter2\n stray: [", "line 3");
}
