use super::support::*;
use crate::observe::pods::{Batch, Extras, Selection};
use crate::observe::{Source, presets, promql};
use crate::policy::Runtime;

#[test]
fn selectors_are_found_among_functions_keywords_labels_and_strings() {
    let query = r#"sum by (le, pod) (rate(a_total{path="}[1h]"}[5m] offset 1m)) # b
        / ignoring (c) group_left job:d:rate > bool 1e3 or label_replace({e="f"}, "g", "$1", "h", "i")"#;
    let reads = promql::reads(query);
    assert_eq!(
        reads.selectors,
        [r#"a_total{path="}[1h]"}"#, "job:d:rate", r#"{e="f"}"#]
    );
    assert_eq!(reads.longest_range, 300.0);
}

#[test]
fn only_known_variables_are_replaced_and_only_once() {
    let variables = [("a", "$b"), ("b", "2")];
    assert_eq!(
        promql::substitute("$a ${b}x $b_ $bb $1 $", &variables),
        "$b 2x 2_ $bb $1 $"
    );
}

#[test]
fn a_thousand_policies_share_a_few_short_queries() {
    let selection = |index: usize| Selection {
        namespace: format!("team-{:03}", index / 10),
        prefix: format!("service-{index}-"),
        pods: 5,
    };
    let selections: Vec<_> = (0..1000).map(selection).collect();
    let selections: Vec<_> = selections.iter().collect();
    let source = source("http://localhost", "");
    let dotnet = &presets::runtime(Runtime::DotNet).families;
    for family in dotnet
        .iter()
        .chain([&*presets::CONTAINER, &*presets::SCRAPE])
    {
        let extras = Extras {
            spacing: true,
            limits: false,
        };
        let batches = Batch::cover(&source, family, &selections, extras);
        assert_eq!(batches.len(), 4, "{}", family.name);
        assert!(
            batches
                .iter()
                .flat_map(|batch| &batch.selections)
                .eq(&selections)
        );
    }
}

#[test]
fn no_two_queries_fetch_the_same_pods_however_crowded_a_namespace_is() {
    let source = source("http://localhost", "");
    for neighbours in [7, 130, 400, 1000] {
        let selection = |index: usize| Selection {
            namespace: format!("team-{:03}", index / neighbours),
            prefix: format!("a-rather-long-name-{index}-"),
            pods: 5,
        };
        let selections: Vec<_> = (0..1000).map(selection).collect();
        let selections: Vec<_> = selections.iter().collect();
        let batches = Batch::cover(&source, &presets::CONTAINER, &selections, Extras::default());
        let covered = batches.iter().flat_map(|batch| &batch.selections);
        assert!(covered.eq(&selections));
        for batch in batches.iter().filter(|b| !b.query.contains("pod=~")) {
            let asked = |one: &&&Selection| batch.query.contains(&one.namespace);
            let fetched = selections.iter().filter(asked);
            assert!(fetched.eq(&batch.selections), "{neighbours}");
        }
    }
}

#[test]
fn bad_settings_are_refused_with_the_cause_and_without_the_secret() {
    let url = "https://me:hunter2@localhost";
    for (url, settings, cause) in [
        ("localhost:9090", "", "starts with http"),
        ("http://localhost?key=hunter2", "", "under params"),
        ("http://localhost/api/v1/query", "", "stop before"),
        (
            url,
            r#"headers: {Authorization: "hunter2\n"}"#,
            "not a valid HTTP header",
        ),
        (url, "matchers: {'a=\"b\",c': d}", "not a label name"),
        (url, "labels: {pod: ''}", "not a label name"),
        (url, "basicAuth: {passwordFile: p}", "one of username"),
        (
            url,
            "bearerTokenFile: t, basicAuth: {username: u, passwordFile: p}",
            "not both",
        ),
        (url, "tls: {certFile: c}", "go together"),
        (url, "timeout: 0s", "longer than zero"),
    ] {
        let config = config(url, settings);
        assert!(!format!("{config:?}").contains("hunter2"));
        let message = Source::new("main", config).err().unwrap().message;
        assert!(
            message.starts_with("source main") && message.contains(cause),
            "{message}"
        );
        assert!(!message.contains("hunter2"));
    }
}
