//! `unstarve simulate`, as a newcomer runs it.

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::support::{Outcome, unstarve, unstarve_reading};

fn json(outcome: Outcome) -> Value {
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
    serde_json::from_str(&outcome.stdout).unwrap()
}

fn simulate_file(text: impl AsRef<[u8]>, flags: &[&str]) -> Outcome {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    unstarve(&[&["simulate", file.path().to_str().unwrap()], flags].concat())
}

fn policy(name: &str, remedies: &str) -> String {
    format!(
        "---
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata: {{name: {name}}}
spec:
  targetRef: {{kind: Deployment, name: orders}}
  latencyObjective: 1500ms
  runtime: DotNet
  ingress: {{provider: Traefik, targetRefs: [{{kind: Service, name: orders}}]}}
  {remedies}
"
    )
}

fn most_replicas(report: &Value) -> u64 {
    let points = report["points"].as_array().unwrap().iter();
    let replicas = points.filter_map(|point| point["replicas"].as_u64());
    replicas.max().unwrap()
}

#[test]
fn with_no_arguments_it_shows_a_rescue_in_plain_text_of_80_columns() {
    let outcome = unstarve(&["simulate"]);
    assert_eq!((outcome.code, &*outcome.stderr), (0, ""));
    let text = outcome.stdout;
    for expected in [
        "Doing nothing",
        "With unstarve",
        "Starving",
        "Blocking left",
    ] {
        assert!(text.contains(expected), "no {expected} in\n{text}");
    }
    assert!(!text.contains('\u{1b}'), "colour went into a pipe");
    assert!(
        text.lines().all(|line| line.chars().count() <= 80),
        "{text}"
    );
}

#[test]
fn a_breaking_point_is_named_once_it_has_been_measured() {
    let text = unstarve(&["simulate", "ceiling"]).stdout;
    assert!(text.contains("breaks at"), "{text}");
}

#[test]
fn its_json_sets_the_result_beside_doing_nothing() {
    let report = json(unstarve(&["simulate", "spike", "-o", "json"]));
    let share = |side: &str| report[side]["goodShare"].as_f64().unwrap();
    assert!(share("doingNothing") < 0.15 && share("result") > 0.65);
    assert_eq!(report["doingNothing"]["replicaSeconds"], 600.0);
    let episode = &report["episodes"][0];
    assert_eq!(episode["verdict"], "Starving");
    assert!((60.0..80.0).contains(&episode["start"].as_f64().unwrap()));
    assert!(most_replicas(&report) >= 6);
}

#[test]
fn a_printed_scenario_reads_back_however_it_is_saved() {
    let built_in = json(unstarve(&["simulate", "slowdep", "-o", "json"]));
    let printed = unstarve(&["simulate", "slowdep", "--print"]).stdout;
    let from_windows = format!("\u{feff}# mine\n---\n{printed}").replace('\n', "\r\n");
    for text in [printed, from_windows] {
        assert_eq!(json(simulate_file(text, &["-o", "json"])), built_in);
    }
}

#[test]
fn a_users_own_numbers_are_simulated() {
    let roomy = "threads: 100\nreplicas: 3\nduration: 120";
    let report = json(simulate_file(roomy, &["-o", "json"]));
    assert_eq!(report["episodes"], serde_json::json!([]));
    assert_eq!(report["result"]["replicaSeconds"], 360.0);
}

#[test]
fn a_bad_scenario_is_refused_with_its_cause() {
    let manifest = policy("orders", "");
    let cases = [
        ("thread: 8", "unknown field `thread`"),
        ("threads: many", "threads: invalid type"),
        ("duration: 1e9", "duration is 1000000000"),
        ("load: []", "load needs"),
        ("load: [[0, 1]", "line 1"),
        ("", "--print"),
        (&manifest, "a policy goes after -f"),
    ];
    for (text, cause) in cases {
        let outcome = simulate_file(text, &[]);
        assert_eq!((outcome.code, &*outcome.stdout), (1, ""), "{text}");
        assert!(outcome.stderr.contains(cause), "{}", outcome.stderr);
    }
}

#[test]
fn the_built_in_scenarios_are_listed_on_request_and_after_a_slip() {
    let list = unstarve(&["simulate", "--list"]).stdout;
    let slip = unstarve(&["simulate", "spyke"]);
    assert_eq!(slip.code, 1);
    for name in ["spike", "ceiling", "fulldep", "elastic", "healthy"] {
        assert!(list.contains(name) && slip.stderr.contains(name), "{name}");
    }
}

#[test]
fn a_users_policy_takes_the_place_of_the_default() {
    let policies = policy("small", "scaling: {maxReplicas: 4}") + &policy("watch", "");
    let simulate = |flags: &[&str]| {
        let arguments = [&["simulate", "-f", "-", "-o", "json"], flags].concat();
        unstarve_reading(&arguments, &policies)
    };
    let small = json(simulate(&["--policy", "small"]));
    assert_eq!(most_replicas(&small), 4);
    assert_eq!(small["result"]["rejected"], 0.0);
    assert_eq!(small["scenario"]["objective"], 1.5);

    let watch = json(simulate(&["--policy", "watch"]));
    assert_eq!(watch["result"], watch["doingNothing"]);

    let neither = simulate(&[]);
    assert_eq!(neither.code, 1);
    assert!(neither.stderr.contains("--policy: small, watch"));
}

#[test]
fn the_page_stands_alone_and_keeps_a_users_text_as_text() {
    let page = NamedTempFile::new().unwrap();
    let flags = ["--html", page.path().to_str().unwrap()];
    let outcome = simulate_file("name: <script>alert(1)</script>", &flags);
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
    let page = std::fs::read_to_string(page).unwrap();
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
    assert_eq!(page.matches("<svg").count(), 7);
    for reference in ["src=", "href=", "url(", "@import"] {
        assert!(!page.contains(reference), "{reference}");
    }
}

#[test]
fn a_page_that_cannot_be_written_is_an_error_that_loses_nothing() {
    let outcome = unstarve(&["simulate", "healthy", "--html", "no/such/folder.html"]);
    assert_eq!(outcome.code, 1);
    assert!(outcome.stderr.contains("cannot write no/such/folder.html"));
    assert!(outcome.stdout.contains("With unstarve"));
}

#[test]
fn the_route_and_the_pod_that_were_to_blame_are_named() {
    let text = unstarve(&["simulate", "bulkhead"]).stdout;
    for expected in ["of those to /cheap", "Traffic rose; ", "The route "] {
        assert!(text.contains(expected), "no {expected} in\n{text}");
    }
    let hung = json(unstarve(&["simulate", "hung", "-o", "json"]));
    let pod = hung["episodes"][0]["stuckPods"][0].as_str().unwrap();
    let evicted = format!("Evicted the stuck pod {pod}");
    assert!(
        hung["actions"].to_string().contains(&evicted),
        "{}",
        hung["actions"]
    );
    assert_eq!(hung["advice"][0]["topic"], "StuckPod");
}
