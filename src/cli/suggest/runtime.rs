//! Tells a workload's runtime, and its metrics' port, from its pods' template.

use serde::Deserialize;
use serde_json::Value;

use super::workload::Workload;
use crate::cli::listing::Fields;
use crate::metrics::survey::{PodPage, RuntimeFacts};
use crate::policy::Runtime::{self, *};

struct Signs {
    runtime: Runtime,
    /// In a command or its arguments.
    programs: &'static [&'static str],
    /// Runs of words in an image's repository or tag.
    images: &'static [&'static str],
    /// How variables' names start.
    variables: &'static [&'static str],
    /// Those of its usual exporters.
    ports: &'static [u16],
}

/// Where two fit, the first is the narrower. Spring Boot runs on Tomcat unless told otherwise.
const SIGNS: [Signs; 8] = [
    Signs {
        runtime: DotNetFramework,
        programs: &["w3svc", "servicemonitor.exe"],
        images: &["dotnet framework", "servercore iis"],
        variables: &[],
        ports: &[9182],
    },
    Signs {
        runtime: DotNet,
        programs: &["dotnet"],
        images: &["dotnet", "aspnet", "aspnetcore"],
        variables: &["ASPNETCORE_", "DOTNET_", "COMPlus_"],
        ports: &[52323, 52325],
    },
    Signs {
        runtime: Jetty,
        programs: &["jetty.sh"],
        images: &["jetty"],
        variables: &["JETTY_", "SERVER_JETTY_"],
        ports: &[],
    },
    Signs {
        runtime: Tomcat,
        programs: &["catalina.sh"],
        images: &["tomcat", "tomee"],
        variables: &["CATALINA_", "SERVER_TOMCAT_", "SPRING_"],
        ports: &[],
    },
    Signs {
        runtime: Puma,
        programs: &["puma", "config/puma.rb"],
        images: &["puma"],
        variables: &["PUMA_", "RAILS_MAX_THREADS"],
        ports: &[9394],
    },
    Signs {
        runtime: PhpFpm,
        programs: &["php-fpm"],
        images: &["fpm"],
        variables: &["PHP_FPM_"],
        ports: &[9253],
    },
    Signs {
        runtime: Gunicorn,
        programs: &["gunicorn"],
        images: &["gunicorn"],
        variables: &["GUNICORN_"],
        ports: &[],
    },
    Signs {
        runtime: Node,
        programs: &["node", "npm", "yarn", "pnpm", "pm2-runtime"],
        images: &["nodejs"],
        variables: &["NODE_ENV", "NODE_OPTIONS"],
        ports: &[],
    },
];

/// They share the image and the variables of a web server, and have no pool of its kind.
const JOB_RUNNERS: [&str; 5] = ["sidekiq", "celery", "rake", "resque", "artisan"];
/// statsd_exporter's, the JMX exporter's and OpenTelemetry's.
const OTHER_EXPORTER_PORTS: [u16; 3] = [9102, 9404, 9464];

/// The runtime, and the evidence. That quotes no argument and no value: they may be secret.
pub fn guess(workload: &Workload) -> Option<(Runtime, String)> {
    let containers = || workload.containers();
    let arguments = containers().flat_map(|it| it["command"].items().chain(it["args"].items()));
    let words = arguments.flat_map(|it| it.text().split([' ', '\n', '\t', ';', '&', '"', '\'']));
    let words: Vec<_> = words.map(str::to_lowercase).collect();
    let runs = |program: &str| words.iter().any(|word| is_program(word, program));
    if JOB_RUNNERS.into_iter().any(runs) {
        return None;
    }
    let by_command = |signs: &Signs| {
        let program = signs.programs.iter().find(|it| runs(it))?;
        Some(format!("its command runs {program}"))
    };
    let by_image = |signs: &Signs| {
        let mut images = containers().map(|it| it["image"].text());
        Some(format!(
            "its image is {}",
            images.find(|it| fits(it, signs))?
        ))
    };
    let by_variable = |signs: &Signs| {
        let mut names = containers().flat_map(|it| it["env"].items().map(|it| it["name"].text()));
        let name = names.find(|name| signs.variables.iter().any(|it| name.starts_with(it)))?;
        Some(format!("it sets {name}"))
    };
    let by_port = |signs: &Signs| {
        let (_, port) = ports(workload).find(|(_, port)| signs.ports.contains(port))?;
        Some(format!("it declares the port {port}"))
    };
    let tests: [&dyn Fn(&Signs) -> _; 4] = [&by_command, &by_image, &by_variable, &by_port];
    (tests.iter()).find_map(|test| SIGNS.iter().find_map(|it| Some((it.runtime, test(it)?))))
}

/// With any folder before it, and any version after it, as in `/usr/sbin/php-fpm8.3`.
fn is_program(word: &str, program: &str) -> bool {
    let word = word.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let folder = word.strip_suffix(program);
    !word.starts_with('-') && folder.is_some_and(|it| it.is_empty() || it.ends_with(['/', '\\']))
}

fn fits(image: &str, signs: &Signs) -> bool {
    let image = image.split('@').next().unwrap_or_default().to_lowercase();
    // The registry's name says nothing.
    let path = match image.split_once('/') {
        Some((host, path)) if host.contains(['.', ':']) => path,
        _ => &image,
    };
    let words = format!(" {} ", path.replace(|c: char| !c.is_alphanumeric(), " "));
    // Many images have "node" in their name for the cluster's nodes.
    let last = path.rsplit('/').next().unwrap_or_default();
    signs
        .images
        .iter()
        .any(|it| words.contains(&format!(" {it} ")))
        || signs.runtime == Node && last.split(':').next() == Some("node")
}

fn ports<'a>(workload: &Workload<'a>) -> impl Iterator<Item = (&'a str, u16)> + use<'a> {
    let ports = workload.containers().flat_map(|it| it["ports"].items());
    let tcp = ports.filter(|it| it["protocol"].as_str().is_none_or(|it| it == "TCP"));
    tcp.filter_map(|it| {
        Some((
            it["name"].text(),
            u16::deserialize(&it["containerPort"]).ok()?,
        ))
    })
}

/// A port that the template marks as that of its metrics.
#[derive(Clone, Copy)]
pub struct MetricsPort {
    pub number: u16,
    /// The operator would not choose it unless the policy names it.
    pub must_be_named: bool,
}

pub fn metrics_port(workload: &Workload) -> Option<MetricsPort> {
    let annotations = &workload.template["metadata"]["annotations"];
    if annotations["prometheus.io/scrape"] == "false" {
        return None;
    }
    let ports: Vec<_> = ports(workload).collect();
    let port = |test: &dyn Fn(&str, u16) -> bool| {
        (ports.iter()).find_map(|(name, number)| test(name, *number).then_some(*number))
    };
    let is_exporters = |name: &str, number: u16| {
        let usual = SIGNS
            .iter()
            .flat_map(|it| it.ports)
            .chain(&OTHER_EXPORTER_PORTS);
        name != "http-envoy-prom" && ["metrics", "prom"].iter().any(|it| name.contains(it))
            || usual.copied().any(|it| it == number)
    };
    let is_only = |_: &str, _| ports.len() == 1 && annotations["prometheus.io/scrape"] == "true";
    let obvious = (annotations["prometheus.io/port"].text().parse().ok())
        .or(port(&|name, _| name == "metrics"))
        .or(port(&is_only));
    Some(MetricsPort {
        number: obvious.or(port(&is_exporters))?,
        must_be_named: obvious.is_none() && ports.len() > 1,
    })
}

/// One pod's page, if the template says that it has one. An application's own port is not tried.
pub fn page(workload: &Workload, guess: Option<Runtime>) -> Option<PodPage> {
    let usual = guess.map_or(Some("/metrics"), |it| RuntimeFacts::of(it).path())?;
    let stated = workload.template["metadata"]["annotations"]["prometheus.io/path"].as_str();
    let is_apart = |pod: &&Value| pod["spec"]["hostNetwork"] != true;
    Some(PodPage {
        namespace: workload.namespace().into(),
        port: metrics_port(workload)?.number,
        pod: workload.pods().into_iter().find(is_apart)?.name().into(),
        path: stated.unwrap_or(usual).into(),
        query: None,
    })
}
