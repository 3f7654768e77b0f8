//! Lists policies, one on each line and the worst first, from their statuses alone.

use std::time::Duration;

use anyhow::bail;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::freshness;
use crate::cli::listing::{self, Fields, ListError};
use crate::cli::output::{self, Format};
use crate::cli::replay::when;
use crate::policy::{ConditionType, Mode, PolicyStatus, UnixTime, Verdict};
use crate::publish::units;
use crate::report::{Column, Table, severity};

/// A problem's message may hold a whole query. `explain NAME` and the JSON have all of it.
const LONGEST_MESSAGE: usize = 240;

/// The field names are part of the JSON output.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PolicyLine {
    namespace: String,
    name: String,
    /// `Unknown` if the status is stale.
    verdict: Verdict,
    stale: bool,
    ready: bool,
    mode: Mode,
    suspended: bool,
    message: String,
    /// When the open episode began.
    since: Option<Time>,
    updated_at: Option<Time>,
    /// The latency or the wait for a thread, as a multiple of its objective.
    over_objective: Option<f64>,
    rejected_share: Option<f64>,
}

/// The policies of one namespace, or of all.
pub struct Fleet {
    pub namespace: Option<String>,
    /// As JSON, so that a policy with an invalid spec is listed too.
    pub policies: Vec<Value>,
    /// The number of policies in the whole cluster.
    pub size: usize,
}

impl Fleet {
    pub async fn list(client: &kube::Client, all_namespaces: bool) -> anyhow::Result<Self> {
        let namespace = (!all_namespaces).then(|| client.default_namespace());
        let policies = match listing::POLICIES.list(client, namespace).await {
            Err(error @ ListError::NotServed(_)) => bail!("{error}: is unstarve installed?"),
            listed => listed?,
        };
        let size = match all_namespaces {
            true => policies.len(),
            false => freshness::count_policies(client).await,
        };
        Ok(Self {
            namespace: namespace.map(String::from),
            policies,
            size,
        })
    }

    pub fn place(&self) -> String {
        (self.namespace.as_ref())
            .map_or("the cluster".into(), |name| format!("the namespace {name}"))
    }

    pub fn print(&self, format: Format) -> anyhow::Result<()> {
        let now = when::now();
        let lines = ranked(&self.policies, now, self.size);
        match format {
            Format::Json => output::print_json(&json!({"policies": lines}))?,
            Format::Text if lines.is_empty() => {
                let place = self.place();
                anstream::eprintln!(
                    "There is no policy in {place}. `unstarve suggest` writes some."
                );
            }
            Format::Text => output::print(table(&lines, now).listing())?,
        }
        Ok(())
    }
}

fn ranked(policies: &[Value], now: UnixTime, count: usize) -> Vec<PolicyLine> {
    let mut lines: Vec<_> = policies
        .iter()
        .map(|policy| PolicyLine::of(policy, now, count))
        .collect();
    lines.sort_by(|a, b| {
        (b.severity().cmp(&a.severity()))
            .then(b.harmed_share().total_cmp(&a.harmed_share()))
            .then((&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)))
    });
    lines
}

impl PolicyLine {
    fn of(policy: &Value, now: UnixTime, count: usize) -> Self {
        let (spec, status) = (&policy["spec"], PolicyStatus::read(&policy["status"]));
        let staleness = freshness::staleness(&status, now, count);
        let is_fresh = staleness.is_none();
        let vital = |name: &str| status.vitals.get(name).copied().filter(|_| is_fresh);
        let over = |(name, objective): (&str, &str)| {
            let objective = kube::core::Duration::deserialize(&spec[objective]).ok()?;
            Some(vital(name)? / Duration::from(objective).as_secs_f64())
        };
        let objectives = [
            ("latency", "latencyObjective"),
            ("queueWait", "queueObjective"),
        ];
        let problem = status
            .condition(ConditionType::Ready)
            .filter(|ready| ready.status != "True");
        let open = status
            .episodes
            .last()
            .filter(|episode| is_fresh && episode.end.is_none());
        Self {
            namespace: policy.namespace().into(),
            name: policy.name().into(),
            verdict: if is_fresh {
                status.verdict
            } else {
                Verdict::Unknown
            },
            stale: !is_fresh,
            ready: is_fresh && status.is_true(ConditionType::Ready),
            mode: (status.mode).unwrap_or(Mode::deserialize(&spec["mode"]).unwrap_or_default()),
            suspended: spec["suspend"] == true,
            message: match problem {
                _ if !policy["status"].is_object() => {
                    "No status yet: is the operator running, and watching this namespace?".into()
                }
                Some(problem)
                    if is_fresh && severity(status.verdict) <= severity(Verdict::Unknown) =>
                {
                    format!("{}: {}", problem.reason, problem.message)
                }
                _ => freshness::message(&status, staleness),
            },
            since: open.map(|episode| episode.start.clone()),
            updated_at: status.updated_at.clone(),
            over_objective: objectives.into_iter().filter_map(over).reduce(f64::max),
            rejected_share: (vital("rejected").zip(vital("offered")))
                .and_then(|(rejected, offered)| (offered > 0.0).then(|| rejected / offered)),
        }
    }

    /// Ranks the verdict. All verdicts of starvation rank equally, and `harmed_share` orders them.
    fn severity(&self) -> u8 {
        match self.verdict {
            verdict if verdict.is_starved() => severity(Verdict::Starving),
            Verdict::Healthy if !self.ready => severity(Verdict::Unknown),
            verdict => severity(verdict),
        }
    }

    /// Estimates the share of requests that are rejected or late. The result is negative for a
    /// service that is within its objective.
    fn harmed_share(&self) -> f64 {
        let late = 1.0 - 1.0 / self.over_objective.unwrap_or(1.0).max(1e-6);
        match self.rejected_share.filter(|share| *share > 0.0) {
            Some(rejected) => rejected + (1.0 - rejected) * late.max(0.0),
            None => late,
        }
    }
}

fn table(lines: &[PolicyLine], now: UnixTime) -> Table {
    let lasted = |since: &Time| units::span(now - UnixTime::from(since));
    let columns: [Column<PolicyLine>; 7] = [
        ("NAMESPACE", &|line| Some(line.namespace.clone())),
        ("NAME", &|line| Some(line.name.clone())),
        ("VERDICT", &|line| match line.stale {
            true => Some("Stale".into()),
            false => Some(line.verdict.to_string()),
        }),
        ("FOR", &|line| line.since.as_ref().map(lasted)),
        ("MODE", &|line| match line.suspended {
            true => Some("Suspended".into()),
            false => Some(format!("{:?}", line.mode)),
        }),
        ("READY", &|line| {
            Some(if line.ready { "True" } else { "False" }.into())
        }),
        ("MESSAGE", &|line| {
            Some(units::truncated(&line.message, LONGEST_MESSAGE))
        }),
    ];
    Table::new(lines, &columns)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: UnixTime = UnixTime::from_secs(1_767_225_600.0);

    fn policy(name: &str, verdict: &str, age: f64, vitals: Value) -> Value {
        let at = Time::from(NOW - age);
        let ready = json!({"type": "Ready", "status": "True", "reason": "", "message": "", "lastTransitionTime": at});
        json!({
            "metadata": {"namespace": "shop", "name": name},
            "spec": {"latencyObjective": "1s", "mode": "Observe"},
            "status": {"verdict": verdict, "message": "why\nso", "updatedAt": at, "vitals": vitals, "conditions": [ready]},
        })
    }

    #[test]
    fn the_worst_comes_first_and_a_stale_status_is_not_believed() {
        let policies = [
            policy("idle", "Healthy", 400.0, json!({"latency": 0.01})),
            policy("near", "Healthy", 5.0, json!({"latency": 0.9})),
            policy("abandoned", "Starving", 200.0, json!({"latency": 50})),
            json!({"metadata": {"namespace": "shop", "name": "new"}, "spec": 7}),
            policy("slow", "Slow", 5.0, json!({"latency": 9})),
            policy("mild", "Starving", 5.0, json!({"latency": 1.2})),
            policy(
                "shed",
                "Shedding",
                5.0,
                json!({"latency": 0.5, "offered": 10, "rejected": 6}),
            ),
            policy("down", "Starving", 5.0, json!({"latency": 10})),
        ];
        let text = table(&ranked(&policies, NOW, 8), NOW).listing();
        let text = anstream::adapter::strip_str(&text).to_string();
        let names = text
            .lines()
            .filter_map(|line| line.split_whitespace().nth(1));
        assert_eq!(
            Vec::from_iter(names).join(" "),
            "NAME down shed mild slow abandoned new near idle"
        );
        let abandoned = text.lines().nth(5).unwrap();
        assert!(
            abandoned.contains(" Stale ") && abandoned.contains("refreshed this status for 3m20s")
        );
    }

    #[test]
    fn a_large_fleet_is_refreshed_less_often() {
        let calm = [policy("calm", "Healthy", 1500.0, json!({}))];
        assert!(ranked(&calm, NOW, 10)[0].stale);
        assert!(!ranked(&calm, NOW, 1000)[0].stale);
    }
}
