//! Who looks after the service in a trial.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use crate::external_metrics::Adapter;
use crate::support::{
    Front, Operator, Scenario, Setup, Stage, lab_dir, output, prometheus_url, unstarve,
};

/// The cap that the capped peer is given for a pool of no fixed size.
const ELASTIC_CAP: u32 = 20;

/// The contenders' names, in the report's order.
pub const NAMES: [&str; 14] = [
    "none",
    "queue",
    "tuned",
    "starving",
    "always",
    "capped",
    "sidecar",
    "sidecar-always",
    "both",
    "prometheus",
    "prometheus-always",
    "legacy",
    "scaling",
    "internal",
];

/// The contenders that run if none is named.
fn usual(scenario: &Scenario) -> Vec<&'static str> {
    if scenario.is_noisy {
        return vec!["starving"];
    }
    if scenario.slow_scrapes {
        return vec!["tuned", "both", "prometheus"];
    }
    let mut usual = NAMES[..5].to_vec();
    usual.extend(scenario.service.has_http_probes().then_some("scaling"));
    usual
}

pub fn help() -> String {
    let scenarios = Scenario::all().into_iter();
    let scenarios: Vec<_> = scenarios
        .map(|s| format!("  {:<9} {}", s.name, s.summary))
        .collect();
    format!(
        "Scenarios; `all` is every one but `calm`:\n{}

Contenders:
  none               No autoscaler
  queue              The HPA on the pool's queue, 5 a pod; no data counts as 0, as in KEDA
  tuned              The HPA on the ingress's request rate, at 75% of a pod's true capacity
  starving           unstarve with `when: Starving`, Traefik's stock arguments and no Prometheus
  always             `starving` with `when: Always`
  capped             `tuned`, and an HAProxy in each pod that is told the threads and queues for 500 ms
  sidecar            unstarve with its own sidecar, no `runtime`, and no access to Traefik
  sidecar-always     `sidecar` with `when: Always`, after an earlier overload of 20 s
  both               `starving` with a Prometheus too, which scrapes every 30 s
  prometheus         `starving` on Prometheus alone, with 5 s scrapes and router metrics
  prometheus-always  `prometheus` with `when: Always`
  legacy             `starving` with no `runtime`
  scaling            `starving` with no `rateLimit`
  internal           unstarve with no `ingress` and no `runtime`: only `queueObjective: 500ms`
Without contenders, the first five run, and `scaling` too where pods have a liveness probe;
in `spike30` they are `tuned`, `both` and `prometheus`, and in `calm` only `starving`.
Add @PATH to one of unstarve's to run that binary, or set UNSTARVE_BINARY for all of them.

Example: make bench ARGS='spike,elastic:tuned,starving cpu:always'",
        scenarios.join("\n")
    )
}

#[derive(Clone)]
enum Contender {
    None,
    QueueHpa,
    TunedHpa,
    Unstarve {
        /// `None` for a policy with no `rateLimit`.
        when: Option<&'static str>,
        runtime: Option<&'static str>,
        binary: PathBuf,
    },
    Sidecar {
        when: &'static str,
        binary: PathBuf,
    },
}

/// A scenario and who faces it.
#[derive(Clone)]
pub struct Entry {
    pub scenario: Scenario,
    /// The contender's name, with its binary's if that was chosen.
    pub name: String,
    contender: Contender,
    setup: Setup,
}

impl Entry {
    pub fn parse_all(arguments: &[String]) -> Result<Vec<Self>> {
        let mut entries: Vec<Self> = Vec::new();
        for argument in arguments {
            let (scenarios, contenders) = argument.split_once(':').unzip();
            let named = |name| {
                Scenario::named(name).with_context(|| format!("no scenario `{name}`; see --help"))
            };
            let scenarios: Vec<_> = match scenarios.unwrap_or(argument) {
                "all" => Scenario::all()
                    .into_iter()
                    .filter(|scenario| !scenario.is_noisy)
                    .collect(),
                names => names.split(',').map(named).collect::<Result<_>>()?,
            };
            for scenario in scenarios {
                let usual = usual(&scenario);
                for contender in contenders.map_or(usual, |names| names.split(',').collect()) {
                    let entry = Self::parse(scenario.clone(), contender)?;
                    let repeated = entries
                        .iter()
                        .any(|seen| seen.to_string() == entry.to_string());
                    ensure!(!repeated, "{entry} is named twice");
                    entries.push(entry);
                }
            }
        }
        Ok(entries)
    }

    fn parse(mut scenario: Scenario, text: &str) -> Result<Self> {
        let (kind, path) = text.split_once('@').unzip();
        let kind = kind.unwrap_or(text);
        let binary = path.map_or_else(unstarve, PathBuf::from);
        ensure!(binary.is_file(), "there is no file {}", binary.display());
        let name = match path.and(binary.file_name()) {
            Some(file) => format!("{kind}@{}", file.display()),
            None => kind.into(),
        };
        let unstarve = |when, runtime| Contender::Unstarve {
            when,
            runtime,
            binary: binary.clone(),
        };
        let sidecar = |when| Contender::Sidecar {
            when,
            binary: binary.clone(),
        };
        let contender = match kind {
            "none" => Contender::None,
            "queue" => Contender::QueueHpa,
            "tuned" | "capped" => Contender::TunedHpa,
            "sidecar" => sidecar("Starving"),
            "sidecar-always" => sidecar("Always"),
            "starving" | "both" | "prometheus" => unstarve(Some("Starving"), Some("DotNet")),
            "always" | "prometheus-always" => unstarve(Some("Always"), Some("DotNet")),
            "legacy" => unstarve(Some("Starving"), None),
            "scaling" => unstarve(None, Some("DotNet")),
            "internal" => unstarve(None, None),
            _ => bail!("no contender `{kind}`; see --help"),
        };
        let setup = match kind {
            "queue" | "tuned" | "capped" | "prometheus" | "prometheus-always" => Setup::Tuned,
            "both" => Setup::StockScraped,
            _ => Setup::Stock,
        };
        let front = match contender {
            Contender::Sidecar { .. } => Front::Sidecar,
            _ if kind == "capped" => {
                Front::FixedCap(scenario.service.threads().unwrap_or(ELASTIC_CAP))
            }
            _ => Front::Nothing,
        };
        scenario.service = scenario.service.behind(front);
        Ok(Self {
            scenario,
            name,
            contender,
            setup,
        })
    }

    /// Only an operator that reads Prometheus needs the kubelet's figures in it.
    pub fn reads_cadvisor(&self) -> bool {
        matches!(self.contender, Contender::Unstarve { .. }) && self.setup != Setup::Stock
    }

    /// An estimate of the CPU cores that the trial takes at its peak, fitted to measured heats.
    pub fn cores(&self) -> f64 {
        let Scenario {
            peak_rate,
            beside,
            retries,
            request_cpu,
            backend,
            ..
        } = self.scenario;
        let forwarding = if backend.is_some() { 0.003 } else { 0.0024 };
        let upkeep = match self.contender {
            Contender::None | Contender::QueueHpa => 0.02,
            Contender::TunedHpa | Contender::Unstarve { .. } | Contender::Sidecar { .. } => 0.06,
        };
        let tries = (peak_rate + beside.map_or(0.0, |(_, rate)| rate)) * f64::from(1 + retries);
        upkeep + tries * (forwarding + request_cpu)
    }

    /// Deploys the service and the contender.
    pub async fn set_up(&self, metrics: &Adapter) -> (Stage, Option<Operator>) {
        let scenario = &self.scenario;
        let kind = self.name.split('@').next().unwrap();
        let prefix = format!("{}-{kind}", scenario.name);
        let stage = Stage::set(scenario.clone(), &prefix, self.setup).await;
        let ns = &stage.ns;
        let (query, target) = match &self.contender {
            Contender::None => return (stage, None),
            Contender::Unstarve {
                when,
                runtime,
                binary,
            } => {
                let operator = start_operator(binary, &stage, self.setup).await;
                let policy = match when {
                    Some(when) => scenario.policy(when, *runtime),
                    None if runtime.is_none() => scenario.policy_for_probe_alone(),
                    None => scenario.policy_without_limit(*runtime),
                };
                stage.guard_with(&policy).await;
                return (stage, Some(operator));
            }
            Contender::Sidecar { when, binary } => {
                let config = lab_dir().join(format!("operator-{ns}.yaml"));
                std::fs::write(&config, "providers: {traefik: {enabled: false}}").unwrap();
                let operator =
                    Operator::start_binary(binary, &[ns], &["--config", config.to_str().unwrap()])
                        .await;
                match *when {
                    "Always" => {
                        stage
                            .guard_after_lesson(&scenario.policy_for_sidecar(when))
                            .await
                    }
                    _ => stage.guard_with(&scenario.policy_for_sidecar(when)).await,
                }
                return (stage, Some(operator));
            }
            Contender::QueueHpa => {
                let queue = format!(r#"dotnet_thread_pool_queue_length_total{{namespace="{ns}"}}"#);
                (format!("sum({queue}) or vector(0)"), 5.0)
            }
            // No data is an error here, so the HPA holds while Traefik has dropped the route.
            Contender::TunedHpa => {
                let requests = format!(
                    r#"traefik_service_requests_total{{service="{ns}-orders-80@kubernetes"}}"#
                );
                let query = if scenario.slow_scrapes {
                    format!("sum(irate({requests}[90s]))")
                } else {
                    format!("sum(rate({requests}[20s]))")
                };
                (query, 0.75 * scenario.pod_capacity)
            }
        };
        metrics.answer(ns, query);
        ns.apply(&autoscaler(scenario, target)).await;
        (stage, None)
    }
}

async fn start_operator(binary: &Path, stage: &Stage, setup: Setup) -> Operator {
    // A process has no pod to show its address, version and arguments.
    let mut config = json!({"providers": {"traefik": {"safeNaming": false}}});
    if setup != Setup::Stock {
        config["sources"]["default"]["url"] = json!(prometheus_url());
    }
    if setup != Setup::Tuned {
        config["providers"]["traefik"] = json!({
            "metricsUrls": [format!("http://{}/metrics", stage.traefik.instance())],
            "serviceMiddlewares": true,
            "safeNaming": false,
        });
    } else if can_read_directly(binary, stage).await {
        config["direct"]["enabled"] = json!(false);
    }
    let file = lab_dir().join(format!("operator-{}.json", stage.ns));
    std::fs::write(&file, config.to_string()).unwrap();
    Operator::start_binary(binary, &[&stage.ns], &["--config", file.to_str().unwrap()]).await
}

/// Whether this binary has direct reading. One that lacks it refuses the key `direct` before it
/// looks for a cluster.
async fn can_read_directly(binary: &Path, stage: &Stage) -> bool {
    let file = lab_dir().join(format!("direct-{}.yaml", stage.ns));
    std::fs::write(&file, "direct: {enabled: false}").unwrap();
    let mut command = stage.ns.cluster().command(binary);
    command.args(["run", "--kubeconfig=/no/such/file", "--config"]);
    let refusal = output(command.arg(file), "").await.unwrap_err();
    !refusal.contains("unknown field")
}

/// An HPA that may go to its maximum in one step, and scales in after the same 60 s as unstarve.
fn autoscaler(scenario: &Scenario, target: f64) -> String {
    let (min, max) = (scenario.service.resting_replicas(), scenario.max_replicas);
    format!(
        "
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{name: orders}}
spec:
  scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: orders}}
  minReplicas: {min}
  maxReplicas: {max}
  metrics:
    - type: External
      external: {{metric: {{name: load}}, target: {{type: AverageValue, averageValue: '{target}'}}}}
  behavior:
    scaleUp: {{stabilizationWindowSeconds: 0, policies: [{{type: Pods, value: {max}, periodSeconds: 1}}]}}
    scaleDown: {{stabilizationWindowSeconds: 60}}
"
    )
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.scenario.name, self.name)
    }
}
