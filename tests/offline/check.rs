//! `unstarve check` with no Prometheus.

#[path = "../data/policy_cases.rs"]
mod policy_cases;

use std::fs;

use serde_json::{Value, json};

use crate::support::{Outcome, unstarve, unstarve_reading};

const POLICY: &str = "\
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata:
  name: orders
spec:
  targetRef: {kind: Deployment, name: orders}
  queueObjective: 500ms
  runtime: DotNet
";

fn check(input: impl AsRef<[u8]>) -> Outcome {
    unstarve_reading(&["check", "-f", "-"], input)
}

fn report(input: impl AsRef<[u8]>) -> Value {
    let outcome = unstarve_reading(&["check", "-f", "-", "-o", "json"], input);
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(report["ok"], outcome.code == 0);
    report
}

#[track_caller]
fn assert_refused(input: impl AsRef<[u8]>, words: &str) {
    let outcome = check(input);
    assert_eq!(outcome.code, 1, "{}", outcome.stdout);
    assert!(outcome.stdout.contains(words), "{}", outcome.stdout);
}

#[test]
fn the_table_of_policies_is_judged_as_the_api_server_judges_it() {
    let cases = policy_cases::cases();
    let documents: Vec<_> = cases.iter().map(|case| case.policy().to_string()).collect();
    let report = report(documents.join("\n---\n"));
    let checked = report["policies"].as_array().unwrap();
    assert_eq!(checked.len(), cases.len());
    for (case, checked) in cases.iter().zip(checked) {
        let Some(field) = &case.field else {
            assert_eq!(checked["faults"], json!([]), "{}", case.name);
            continue;
        };
        let is_expected = |fault: &Value| {
            fault["field"].as_str().unwrap().starts_with(field)
                && fault["cause"].as_str().unwrap().contains(case.words(false))
        };
        let faults = checked["faults"].as_array().unwrap();
        assert!(faults.iter().any(is_expected), "{}: {faults:?}", case.name);
    }
}

#[test]
fn a_fault_is_given_with_its_file_policy_field_and_cause() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::write(path("good.yaml"), POLICY).unwrap();
    fs::write(path("slip.yml"), POLICY.replace("runtime", "runtme")).unwrap();
    fs::write(path("notes.txt"), "not: [a manifest").unwrap();
    let outcome = unstarve(&["check", "-n", "shop", "-f", folder.path().to_str().unwrap()]);
    assert_eq!(outcome.code, 1);
    let is_source = |line: &&str| line.starts_with("  From ") || line.starts_with("    ");
    let lines = outcome.stdout.split_inclusive('\n');
    assert_eq!(
        lines.filter(|line| !is_source(line)).collect::<String>(),
        format!(
            "{}: shop/orders is valid\n\
             {}: shop/orders is invalid\n  \
               spec.runtme: unknown field; did you mean runtime?\n\
             1 valid, 1 invalid\n",
            path("good.yaml").display(),
            path("slip.yml").display(),
        )
    );
}

#[test]
fn it_says_where_each_signal_would_come_from_and_what_that_needs() {
    let ingress = "{provider: Traefik, targetRefs: [{kind: Service, name: orders}]}";
    let routed = format!("{POLICY}  ingress: {ingress}\n");
    let sources = &report(&routed)["policies"][0]["sources"];
    for (index, source, signal, setting) in [
        (0, "Proxies", "latency", "providers.traefik.pods"),
        (1, "Probes", "queueWait", "/.well-known/unstarve"),
        (2, "Pods", "queue", "AddPrometheusExporter"),
        (3, "MetricsApi", "cpu", "helm install metrics-server"),
    ] {
        let entry = sources[index].to_string();
        assert_eq!(sources[index]["source"], source);
        assert!(entry.contains(signal) && entry.contains(setting), "{entry}");
    }

    let folder = tempfile::tempdir().unwrap();
    let [policy, config] = ["policy.yaml", "config.yaml"].map(|name| folder.path().join(name));
    fs::write(&policy, routed).unwrap();
    fs::write(&config, "providers: {traefik: {pods: {namespace: edge}}}").unwrap();
    let [policy, config] = [&policy, &config].map(|path| path.to_str().unwrap());
    let outcome = unstarve(&["check", "-f", policy, "--config", config]);
    assert_eq!(outcome.code, 0, "{}", outcome.stdout);
    assert!(
        outcome.stdout.contains("=traefik in edge"),
        "{}",
        outcome.stdout
    );
}

#[test]
fn files_as_people_save_them_read_the_same() {
    let as_json = serde_yaml::from_str::<Value>(POLICY).unwrap();
    let windows = format!("\u{feff}{}", POLICY.replace('\n', "\r\n"));
    let powershell: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        windows,
        format!("# Zürich\n---\n\n--- # empty\n{POLICY}  # the end\n---\n"),
        POLICY.trim_end().into(),
        format!("{POLICY}  suspend: no\n"),
        POLICY.replace("  runtime: DotNet", "  <<: {runtime: DotNet}"),
        format!("{POLICY}status: {{verdict: Healthy}}\n"),
        format!("{as_json:#}").replace("  ", "\t"),
        json!({"apiVersion": "v1", "kind": "List", "items": [as_json]}).to_string(),
    ];
    let clean = report(POLICY);
    assert_eq!(clean["ok"], true);
    for bytes in texts
        .map(String::into_bytes)
        .into_iter()
        .chain([powershell])
    {
        assert_eq!(report(&bytes), clean, "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn other_kinds_are_skipped() {
    let other = "apiVersion: v1\nkind: ConfigMap\ndata: {9000: shop/orders}\n";
    let report = report(format!("{other}---\n{POLICY}---\n{other}"));
    assert_eq!(
        (&report["ok"], &report["skipped"]),
        (&json!(true), &json!(2))
    );
    assert_refused(other, "found no StarvationPolicy; skipped 1 object");
    assert_refused("", "found no StarvationPolicy");
}

#[test]
fn a_slip_in_the_kind_or_the_version_is_not_mistaken_for_another_kind() {
    assert_refused(
        POLICY.replace("Policy", "Polcy"),
        "did you mean StarvationPolicy?",
    );
    assert_refused(POLICY.replace("v1alpha1", "v1"), "unstarve.io/v1alpha1");
    assert_refused(
        POLICY.replace("unstarve.io", "unstarve.com"),
        "unstarve.io/v1alpha1",
    );
}

#[test]
fn broken_yaml_is_located_without_quoting_its_neighbours() {
    assert_refused(POLICY.replace("  runtime", "\truntime"), "a tab at line");
    assert_refused(format!("{POLICY}  runtime: Node\n"), "duplicate");
    assert_refused("just some text", "document 1 is not a Kubernetes object");
    let outcome = check("kind: Secret\npassword: hunter2\n  stray: line\n");
    assert_eq!(outcome.code, 1);
    assert!(!outcome.stdout.contains("hunter2"), "{}", outcome.stdout);
}

#[test]
fn a_missing_file_does_not_stop_the_others() {
    let outcome = unstarve_reading(&["check", "-f", "missing.yaml", "-f", "-"], POLICY);
    assert_eq!(outcome.code, 1);
    assert!(outcome.stdout.contains("missing.yaml: cannot be opened"));
    assert!(outcome.stdout.contains("default/orders is valid"));
}

#[test]
fn a_remedy_that_is_named_but_empty_gets_a_warning() {
    let outcome = check(format!("{POLICY}  rateLimit:\n"));
    assert_eq!(outcome.code, 0);
    assert!(
        outcome
            .stdout
            .contains("traffic is never limited; write {}")
    );
}

#[test]
fn what_the_api_server_takes_and_cannot_work_is_refused() {
    let tomcat = POLICY.replace("DotNet", "Tomcat");
    assert_eq!(check(&tomcat).code, 0);
    let config = tempfile::NamedTempFile::new().unwrap();
    fs::write(&config, "direct: {probe: false}").unwrap();
    let config = config.path().to_str().unwrap();
    let check = |input| unstarve_reading(&["check", "-f", "-", "--config", config], input);
    let refused = check(tomcat.clone());
    let words = "spec.queueObjective: Tomcat exports no queue";
    assert!(
        refused.code == 1 && refused.stdout.contains(words),
        "{}",
        refused.stdout
    );
    let queried = format!("{tomcat}  metrics: {{queries: {{queue: vector(1)}}}}\n");
    assert!(!check(queried).stdout.contains("exports no queue"));
}

#[test]
fn a_mistyped_service_is_called_that_if_the_files_show_it() {
    let object = |kind, name| format!("---\n{{kind: {kind}, metadata: {{name: {name}}}}}\n");
    let (workload, service) = (object("Deployment", "orders"), object("Service", "catalog"));
    let judged = |name: &str, others: &[&str]| {
        let ingress =
            format!("{{provider: Traefik, targetRefs: [{{kind: Service, name: {name}}}]}}");
        let report = report(format!("{POLICY}  ingress: {ingress}\n{}", others.concat()));
        ["faults", "warnings"].map(|list| report["policies"][0][list][0]["cause"].clone())
    };
    let slip = json!("Service catalog-svc is not among the files; did you mean catalog?");
    assert_eq!(
        judged("catalog-svc", &[&workload, &service]),
        [slip.clone(), Value::Null]
    );
    // The Service may be in files that were not given.
    assert_eq!(judged("catalog-svc", &[&service]), [Value::Null, slip]);
    assert_eq!(
        judged("catalog-svc", &[&workload]),
        [Value::Null, Value::Null]
    );
    assert_eq!(
        judged("catalog", &[&workload, &service]),
        [Value::Null, Value::Null]
    );
}

#[test]
fn an_empty_mode_gets_a_warning() {
    let outcome = check(format!("{POLICY}  mode:\n"));
    assert_eq!(outcome.code, 0);
    assert!(
        outcome.stdout.contains("so the policy is enforced"),
        "{}",
        outcome.stdout
    );
}

#[test]
fn a_remedy_that_would_lose_requests_or_be_reverted_gets_a_warning() {
    let warnings = |remedy: &str, container: Value| {
        let template = json!({"spec": {"containers": [container]}});
        let workload = json!({"kind": "Deployment", "metadata": {"name": "orders"}, "spec": {"template": template}});
        let marks = json!({"argocd.argoproj.io/tracking-id": "shop"});
        let route = json!({"kind": "HTTPRoute", "metadata": {"name": "web", "annotations": marks}});
        let ingress = "ingress: {provider: Traefik, targetRefs: [{kind: HTTPRoute, name: web}]}";
        let files = format!("{POLICY}  {ingress}\n  {remedy}\n---\n{workload}\n---\n{route}\n");
        report(files)["policies"][0]["warnings"].to_string()
    };
    let scaling = "scaling: {maxReplicas: 4}";
    assert!(warnings(scaling, json!({})).contains("Deployment orders has no preStop pause"));
    assert_eq!(
        warnings(scaling, json!({"lifecycle": {"preStop": {}}})),
        "[]"
    );
    let limited = warnings("rateLimit: {}", json!({}));
    assert!(limited.contains("Argo CD manages HTTPRoute web") && !limited.contains("preStop"));
}
