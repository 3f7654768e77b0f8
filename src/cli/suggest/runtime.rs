//! Guesses a workload's runtime, and the port of its metrics, from its pod template.

use serde::Deserialize;
use serde_json::Value;

use super::workload::Workload;
use crate::cli::listing::Fields;
use crate::metrics::survey::PodPage;
use crate::policy::Runtime;
use crate::runtimes::{self, Detection};

/// These programs share the image and the variables of a web server, but do not have its pool.
const JOB_RUNNERS: [&str; 5] = ["sidekiq", "celery", "rake", "resque", "artisan"];
/// The ports of statsd_exporter, the JMX exporter and OpenTelemetry, which serve many runtimes.
const GENERAL_EXPORTER_PORTS: [u16; 3] = [9102, 9404, 9464];

/// The runtime and the evidence for it. The evidence quotes no argument and no variable's value,
/// because these may be secret.
pub fn guess(workload: &Workload) -> Option<(Runtime, String)> {
    let listed =
        |field| (workload.containers()).flat_map(move |container| container[field].items());
    let words: Vec<_> = (listed("command").chain(listed("args")))
        .flat_map(|argument| {
            argument
                .text()
                .split([' ', '\n', '\t', ';', '&', '"', '\''])
        })
        .map(str::to_lowercase)
        .collect();
    let runs = |program: &str| words.iter().any(|word| is_program(word, program));
    if JOB_RUNNERS.into_iter().any(runs) {
        return None;
    }
    let by_command = |detection: &Detection| {
        let program = detection.programs.iter().find(|program| runs(program))?;
        Some(format!("its command runs {program}"))
    };
    let by_image = |detection: &Detection| {
        let mut images = workload
            .containers()
            .map(|container| container["image"].text());
        let image = images.find(|image| detection.matches_image(image))?;
        Some(format!("its image is {image}"))
    };
    let by_variable = |detection: &Detection| {
        let mut names = listed("env").map(|variable| variable["name"].text());
        let name = names.find(|name| detection.matches_variable(name))?;
        Some(format!("it sets {name}"))
    };
    let by_port = |detection: &Detection| {
        let (_, port) =
            tcp_ports(workload).find(|(_, port)| detection.exporter_ports.contains(port))?;
        Some(format!("it declares the port {port}"))
    };
    let strongest_first: [&dyn Fn(&Detection) -> _; 4] =
        [&by_command, &by_image, &by_variable, &by_port];
    strongest_first.iter().find_map(|evidence| {
        detections().find_map(|(runtime, detection)| Some((runtime, evidence(detection)?)))
    })
}

fn detections() -> impl Iterator<Item = (Runtime, &'static Detection)> {
    (runtimes::ALL.iter()).map(|&runtime| (runtime, &runtimes::preset(runtime).detection))
}

/// Whether a word names the program, with any folder and version, as in `/usr/sbin/php-fpm8.3`.
fn is_program(word: &str, program: &str) -> bool {
    let word = word.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let is_folder = |prefix: &str| prefix.is_empty() || prefix.ends_with(['/', '\\']);
    !word.starts_with('-') && word.strip_suffix(program).is_some_and(is_folder)
}

/// The name and the number of each TCP port that the containers declare.
fn tcp_ports<'a>(workload: &Workload<'a>) -> impl Iterator<Item = (&'a str, u16)> + use<'a> {
    (workload.containers())
        .flat_map(|container| container["ports"].items())
        .filter(|port| matches!(port["protocol"].as_str(), None | Some("TCP")))
        .filter_map(|port| {
            let number = u16::deserialize(&port["containerPort"]).ok()?;
            Some((port["name"].text(), number))
        })
}

/// The port on which, according to the template, the pods serve their metrics.
#[derive(Clone, Copy)]
pub struct MetricsPort {
    pub number: u16,
    /// Whether the operator would choose this port only if the policy names it.
    pub must_be_named: bool,
}

pub fn metrics_port(workload: &Workload) -> Option<MetricsPort> {
    let annotations = &workload.template["metadata"]["annotations"];
    if annotations["prometheus.io/scrape"] == "false" {
        return None;
    }
    let ports: Vec<_> = tcp_ports(workload).collect();
    let port = |test: &dyn Fn(&str, u16) -> bool| {
        (ports.iter()).find_map(|(name, number)| test(name, *number).then_some(*number))
    };
    let is_only = |_: &str, _| ports.len() == 1 && annotations["prometheus.io/scrape"] == "true";
    let obvious = (annotations["prometheus.io/port"].text().parse().ok())
        .or(port(&|name, _| name == "metrics"))
        .or(port(&is_only));
    Some(MetricsPort {
        number: obvious.or(port(&looks_like_exporter))?,
        must_be_named: obvious.is_none() && ports.len() > 1,
    })
}

fn looks_like_exporter(name: &str, number: u16) -> bool {
    // Istio's sidecar declares `http-envoy-prom`, which has only Envoy's own metrics.
    name != "http-envoy-prom" && (name.contains("metrics") || name.contains("prom"))
        || GENERAL_EXPORTER_PORTS.contains(&number)
        || detections().any(|(_, detection)| detection.exporter_ports.contains(&number))
}

/// The page of one pod, if the template marks a port for metrics. Other ports are never tried.
pub fn page(workload: &Workload, guess: Option<Runtime>) -> Option<PodPage> {
    let usual_path = match guess {
        Some(runtime) => runtimes::preset(runtime).readable_path()?,
        None => "/metrics",
    };
    let annotated_path =
        workload.template["metadata"]["annotations"]["prometheus.io/path"].as_str();
    let has_own_network = |pod: &&Value| pod["spec"]["hostNetwork"] != true;
    Some(PodPage {
        namespace: workload.namespace().into(),
        port: metrics_port(workload)?.number,
        pod: workload
            .pods()
            .into_iter()
            .find(has_own_network)?
            .name()
            .into(),
        path: annotated_path.unwrap_or(usual_path).into(),
        query: None,
    })
}
