use super::support::*;
use crate::metrics::Server;
use crate::metrics::promql;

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
        (url, "headerFiles: {'a b': f}", "not a valid HTTP header"),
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
        let message = Server::new("main", config).err().unwrap().message;
        assert!(
            message.starts_with("source main") && message.contains(cause),
            "{message}"
        );
        assert!(!message.contains("hunter2"));
    }
}
