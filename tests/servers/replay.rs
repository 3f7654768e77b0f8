//! `unstarve replay`, over recorded incidents in a real Prometheus.
//!
//! Each file of `traces` holds every sample of one five-minute run of the sample service, with no
//! autoscaler, in the namespace `NAME-fixed`. The incident lasts from 60 s to 210 s.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::TcpListener,
    process::{Child, Command, Output, Stdio},
    sync::mpsc,
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;

/// 2026-01-01T00:00:00Z
const START: i64 = 1_767_225_600;
const ONSET: i64 = 60;
const APART: i64 = 9000;

struct Prometheus {
    server: Child,
    url: String,
    folder: TempDir,
}

impl Prometheus {
    /// Holds a copy of the trace for each number of seconds in `shifts`.
    fn with(trace: &str, shifts: &[i64]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let run = |program: &str, arguments: &[&str]| {
            let mut command = Command::new(program);
            let output = command.args(arguments).current_dir(&folder).output();
            let output = output.expect("needs gzip and promtool: run make test");
            assert!(output.status.success(), "{output:?}");
            String::from_utf8(output.stdout).unwrap()
        };
        let traces = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers/traces");
        let samples = run("gzip", &["-dc", &format!("{traces}/{trace}.om.gz")]);
        for shift in shifts {
            let shifted = samples.lines().map(|line| match line.rsplit_once(' ') {
                Some((sample, at)) if !line.starts_with('#') => {
                    format!(
                        "{sample} {:.3}\n",
                        at.parse::<f64>().unwrap() + *shift as f64
                    )
                }
                _ => format!("{line}\n"),
            });
            fs::write(folder.path().join("om"), shifted.collect::<String>()).unwrap();
            run(
                "promtool",
                &["tsdb", "create-blocks-from", "openmetrics", "om"],
            );
        }

        fs::write(folder.path().join("prometheus.yml"), "").unwrap();
        let address = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        let mut server = Command::new("prometheus")
            .arg(format!("--web.listen-address={address}"))
            .arg("--storage.tsdb.retention.time=100y")
            .current_dir(&folder)
            .stderr(Stdio::piped())
            .spawn()
            .expect("needs prometheus: run make test");
        let log = BufReader::new(server.stderr.take().unwrap()).lines();
        let (ready, is_ready) = mpsc::channel();
        std::thread::spawn(move || {
            let lines = log.map_while(Result::ok);
            (lines.filter(|line| line.contains("Server is ready")))
                .for_each(|_| _ = ready.send(()));
        });
        let url = format!("http://{address}");
        let prometheus = Self {
            server,
            url,
            folder,
        };
        is_ready.recv_timeout(Duration::from_secs(120)).unwrap();
        prometheus
    }

    fn replay(&self, namespace: &str, runtime: &str, span: [i64; 2], flags: &[&str]) -> Output {
        fs::write(
            self.folder.path().join("policy.yaml"),
            policy(namespace, runtime),
        )
        .unwrap();
        self.replay_files("policy.yaml", span, flags)
    }

    fn replay_files(&self, path: &str, span: [i64; 2], flags: &[&str]) -> Output {
        let [from, to] = span.map(|at| Timestamp::from_second(START + at).unwrap().to_string());
        Command::new(env!("CARGO_BIN_EXE_unstarve"))
            .args(["replay", "-f", path, "--prometheus-url", &self.url])
            .args(["--from", &from, "--to", &to])
            .args(flags)
            .current_dir(&self.folder)
            .env("KUBECONFIG", "no-such-kubeconfig")
            .output()
            .unwrap()
    }

    fn report(&self, trace: &str, runtime: &str, span: [i64; 2]) -> Value {
        let output = self.replay(&format!("{trace}-fixed"), runtime, span, &["-o", "json"]);
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        serde_json::from_slice(&output.stdout).unwrap()
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        _ = self.server.kill();
        _ = self.server.wait();
    }
}

const DOTNET: &str = "runtime: DotNet";

fn policy(namespace: &str, runtime: &str) -> String {
    format!(
        "
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata: {{name: orders, namespace: {namespace}}}
spec:
  targetRef: {{kind: Deployment, name: orders}}
  latencyObjective: 2s
  ingress: {{provider: Traefik, targetRefs: [{{kind: Service, name: orders}}]}}
  scaling: {{maxReplicas: 12}}
  rateLimit: {{}}
  {runtime}
"
    )
}

fn second(time: &Value) -> i64 {
    let time: Timestamp = time.as_str().unwrap().parse().unwrap();
    time.as_second() - START
}

/// Without the runtime's metrics nothing shows a wait, so only a shortage of CPU opens an episode.
fn assert_one_episode(trace: &str, verdict: &str, within: i64) {
    let prometheus = Prometheus::with(trace, &[0]);
    let report = prometheus.report(trace, DOTNET, [0, 300]);
    let changes = &report["changes"];
    let [episode] = &report["episodes"].as_array().unwrap()[..] else {
        panic!("expected one episode in {changes:#}");
    };
    let delay = second(&episode["start"]) - ONSET;
    assert!((0..=within).contains(&delay), "{delay} s in {changes:#}");
    assert!(second(&episode["end"]) >= 210, "{changes:#}");
    assert_eq!(episode["verdict"], verdict, "{changes:#}");

    let without_runtime = prometheus.report(trace, "", [0, 300]);
    let episodes = without_runtime["episodes"].as_array().unwrap();
    assert_eq!(episodes.len(), usize::from(verdict == "CpuBound"));
}

#[test]
#[ignore = "needs Prometheus: run make test"]
fn a_spike_opens_within_20_seconds() {
    assert_one_episode("spike", "Starving", 20);
}

#[test]
#[ignore = "needs Prometheus: run make test"]
fn a_slow_dependency_opens_within_20_seconds() {
    assert_one_episode("slowdep", "Starving", 20);
}

#[test]
#[ignore = "needs Prometheus: run make test"]
fn an_elastic_pool_opens_within_20_seconds() {
    assert_one_episode("elastic", "Starving", 20);
}

#[test]
#[ignore = "needs Prometheus: run make test"]
fn burning_cpu_is_not_called_starvation() {
    assert_one_episode("cpu", "CpuBound", 45);
}

#[test]
#[ignore = "needs Prometheus: run make test"]
fn a_healthy_service_has_no_episode_and_gets_no_advice() {
    let report = Prometheus::with("healthy", &[0]).report("healthy", DOTNET, [0, 300]);
    assert_eq!(report["episodes"], json!([]));
    assert_eq!(report["advice"], json!([]));
    let points = report["points"].as_array().unwrap().iter();
    assert!(points.filter(|point| point["verdict"] == "Healthy").count() > 50);
}

#[test]
#[ignore = "needs Prometheus: run make test"]
fn the_text_says_when_it_would_have_fired_and_what_it_cannot_know() {
    let prometheus = Prometheus::with("spike", &[0]);
    let output = prometheus.replay("spike-fixed", DOTNET, [0, 300], &["--html", "page.html"]);
    assert!(output.status.success(), "{output:?}");
    let page = fs::read_to_string(prometheus.folder.path().join("page.html")).unwrap();
    assert!(page.contains("<svg"));
    for text in [String::from_utf8(output.stdout).unwrap(), page] {
        let text = text.replace('\n', " ");
        assert!(
            text.contains("would have fired once: on Thu 1 Jan 00:01:"),
            "{text}"
        );
        assert!(text.contains("cannot know what the remedies would have changed"));
    }
}

#[test]
#[ignore = "needs Prometheus: run make test"]
fn no_data_is_an_error_and_not_good_news() {
    let prometheus = Prometheus::with("spike", &[0]);
    for (namespace, span) in [("misspelt", [0, 300]), ("spike-fixed", [-900, -600])] {
        let output = prometheus.replay(namespace, DOTNET, span, &[]);
        let error = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), &*output.stdout), (Some(1), &[][..]));
        assert!(error.contains("found nothing to replay"), "{error}");
    }
}

#[test]
#[ignore = "needs Prometheus: run make test"]
fn a_long_range_is_paged_through_and_no_episode_is_forgotten() {
    // More steps than one query may have, and more episodes than a status keeps.
    let shifts: Vec<_> = (0..7).map(|copy| copy * APART).collect();
    let report = Prometheus::with("slowdep", &shifts).report("slowdep", DOTNET, [0, 7 * APART]);
    let episodes = report["episodes"].as_array().unwrap();
    assert_eq!(episodes.len(), 7, "{episodes:#?}");
    for (episode, shift) in episodes.iter().zip(shifts) {
        let delay = second(&episode["start"]) - shift - ONSET;
        assert!((0..=20).contains(&delay), "{episode}");
    }
    assert!(report["notes"].to_string().contains("there was no verdict"));
}

#[test]
#[ignore = "needs Prometheus: run make test"]
fn a_folder_is_ranked_and_a_bad_policy_does_not_stop_the_others() {
    let prometheus = Prometheus::with("spike", &[0]);
    let folder = prometheus.folder.path().join("policies");
    fs::create_dir(&folder).unwrap();
    let good = policy("spike-fixed", DOTNET);
    for (name, policy) in [
        ("a-invalid", good.replace("2s", "soon")),
        ("b-blind", policy("misspelt", "")),
        ("c-lenient", good.replace("2s", "10m")),
        ("d-strict", good.clone()),
        ("e-broken", "not: [yaml".into()),
    ] {
        let policy = policy.replace("{name: orders,", &format!("{{name: {name},"));
        fs::write(folder.join(format!("{name}.yaml")), policy).unwrap();
    }
    let replay = |flags: &[&str]| {
        let output = prometheus.replay_files("policies", [0, 300], flags);
        (
            output.status.code().unwrap(),
            String::from_utf8(output.stdout).unwrap(),
        )
    };

    let (code, ranking) = replay(&["-o", "json"]);
    let ranking: Value = serde_json::from_str(&ranking).unwrap();
    let [strict, lenient, blind, invalid] = &ranking["policies"].as_array().unwrap()[..] else {
        panic!("{ranking:#}");
    };
    assert_eq!((code, &ranking["ok"]), (1, &json!(false)));
    assert_eq!(
        [&strict["name"], &strict["verdict"]],
        ["d-strict", "Starving"]
    );
    assert!(strict["episodeSeconds"].as_f64() > Some(100.0), "{strict}");
    assert_eq!(lenient["episodes"], json!([]));
    assert!(
        blind["error"]
            .to_string()
            .contains("found nothing to replay")
    );
    assert!(invalid["error"].to_string().contains("must be a duration"));
    assert!(ranking["unreadable"].to_string().contains("e-broken.yaml"));

    let (_, text) = replay(&[]);
    println!("{text}");
    assert!(
        text.lines()
            .nth(1)
            .unwrap()
            .starts_with("spike-fixed/d-strict"),
        "{text}"
    );
    assert!(text.contains("1 of 2 would have fired"), "{text}");
    assert_eq!(text.matches("error: ").count(), 3, "{text}");

    let (code, alone) = replay(&["--policy", "d-strict", "-o", "json"]);
    let alone: Value = serde_json::from_str(&alone).unwrap();
    assert_eq!((code, &alone["episodes"]), (0, &strict["episodes"]));
}
