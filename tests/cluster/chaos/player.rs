//! Plays one sequence, and panics at the first promise that is broken.

use std::time::{Duration, Instant};

use kube::api::{DeleteParams, ListParams, PostParams};
use serde_json::{Value, json};

use super::account::{Account, assert_nothing_was_refused};
use super::comparison::Tolerance;
use super::manifests::MOST_REPLICAS;
use super::policy::{POLICY, Policy, RAISED_REPLICAS};
use super::prober::{Answer, Prober};
use super::readings::Readings;
use super::sequence::{Event, Pause, Sequence};
use super::twins::{Twins, refers_to_a_limit};
use crate::support::*;

pub const PATIENCE: Duration = Duration::from_secs(120);
/// How long a running operator may leave a saved reference to a Middleware that is gone.
const LONGEST_OUTAGE: Duration = Duration::from_secs(20);

#[derive(Debug, Default)]
pub struct Outcome {
    pub events: usize,
    pub events_while_held: usize,
    pub events_while_limited_by_route: usize,
    pub evictions: usize,
    pub deploys: usize,
    pub requests: usize,
    /// How long each saved reference gave 404s while an operator ran.
    pub outages: Vec<Duration>,
}

/// A deploy that brought back a reference to a Middleware that was gone. No operator can keep
/// Traefik from answering 404 to that; it can only be quick.
struct DanglingReference {
    applied: Instant,
    /// When both the deploy had ended and an operator ran.
    operated_since: Option<Instant>,
}

impl DanglingReference {
    fn explains(&self, answer: &Answer) -> bool {
        let is_in_time = |since| answer.at < since + LONGEST_OUTAGE;
        answer.status == 404
            && answer.at > self.applied
            && self.operated_since.is_none_or(is_in_time)
    }
}

struct Player<'a> {
    sequence: &'a Sequence,
    account: &'a Account,
    operator: Option<Operator>,
    /// How many more events the operator stays dead for.
    downtime: usize,
    twins: Twins,
    readings: Readings,
    prober: Prober,
    policy: Policy,
    saved: [Vec<Value>; 2],
    dangling: Vec<DanglingReference>,
    tolerance: Tolerance,
    /// Whether the pods that were added through an autoscaler's minimum have no autoscaler left.
    has_orphaned_pods: bool,
    outcome: Outcome,
}

pub async fn play(sequence: &Sequence, account: &Account) -> Outcome {
    let mut player = Player::in_mid_episode(sequence, account).await;
    for (number, (pause, event)) in (1..).zip(&sequence.steps) {
        player.pause(*pause).await;
        player.assert_every_request_was_answered();
        let is_held = player.twins.is_limited().await || player.is_raised().await;
        player.outcome.events += 1;
        player.outcome.events_while_held += usize::from(is_held);
        let is_by_route = player.twins.is_limited_by_route().await;
        player.outcome.events_while_limited_by_route += usize::from(is_by_route);
        player.note(&format!("{number}. {event:?}"));
        player.act(event).await;
        match player.downtime.checked_sub(1) {
            Some(left) => player.downtime = left,
            None => player.ensure_operator().await,
        }
    }
    player.calm_down().await
}

impl<'a> Player<'a> {
    async fn in_mid_episode(sequence: &'a Sequence, account: &'a Account) -> Self {
        let name = format!("{}-{:04x}", sequence.seed, fastrand::u16(..));
        let twins = Twins::install(&name, sequence.tool, &sequence.manifests).await;
        let ns = &twins.operated;
        let (readings, prober) = tokio::join!(
            Readings::starving(ns),
            Prober::start(ns, sequence.manifests.has_auth)
        );
        prober.add_private_route(ns).await;
        ns.apply(&sequence.policy.object().to_string()).await;
        let mut player = Self {
            sequence,
            account,
            operator: None,
            downtime: 0,
            twins,
            readings,
            prober,
            policy: sequence.policy,
            saved: Default::default(),
            dangling: Vec::new(),
            tolerance: Tolerance {
                replicas: sequence.manifests.autoscaler.is_some(),
                ..Tolerance::default()
            },
            has_orphaned_pods: false,
            outcome: Outcome::default(),
        };
        match sequence.policy.reads_routes {
            true => player.until_limited_by_route().await,
            false => player.until_both_remedies().await,
        }
        player.saved = player.twins.save_routes().await;
        // A saved reference could come back in the moment when a held deletion is let through.
        if !sequence
            .steps
            .iter()
            .any(|(_, event)| matches!(event, Event::ApplySaved))
        {
            player.delete_limits().await;
        }
        player
    }

    async fn until_both_remedies(&mut self) {
        self.ensure_operator().await;
        eventually("both remedies are applied", PATIENCE, async || {
            ensure(self.twins.is_limited().await, "no limit")?;
            ensure(self.is_raised().await, "no added replicas")
        })
        .await;
    }

    /// The operator learns the routes' service times in calm times, so the overload begins later.
    async fn until_limited_by_route(&mut self) {
        self.readings.recover();
        self.ensure_operator().await;
        eventually("a capacity is learned", PATIENCE, async || {
            let (_, metrics) = self.operator.as_ref().unwrap().get("/metrics").await;
            ensure(metrics.contains("\nunstarve_policy_capacity"), "none")
        })
        .await;
        self.readings.starve();
        eventually("the routes have their own limits", PATIENCE, async || {
            let status = self.twins.operated.policy("orders").await["status"].take();
            ensure(self.twins.is_limited_by_route().await, status)
        })
        .await;
    }

    async fn evictions(&self) -> usize {
        let events = self.twins.operated.list("Event").await;
        let is_eviction = |event: &&Value| event["reason"] == "Evicted";
        events.iter().filter(is_eviction).count()
    }

    async fn hang_pod(&self) {
        let pods = self.twins.operated.list("Pod").await;
        let of_workload = |pod: &&Value| pod["metadata"]["labels"]["app"] == self.policy.workload;
        // A scale-in removes the newest pods first.
        let created = |pod: &&Value| pod["metadata"]["creationTimestamp"].to_string();
        let oldest = pods.iter().filter(of_workload).min_by_key(created);
        let name = oldest.and_then(|pod| pod["metadata"]["name"].as_str());
        self.readings.hang(name.expect("a pod"));
    }

    async fn delete_limits(&self) {
        self.note("the operator's Middlewares are deleted");
        let api = self.twins.operated.api("Middleware").await;
        let own = ListParams::default().labels("app.kubernetes.io/managed-by=unstarve");
        api.delete_collection(&DeleteParams::default(), &own)
            .await
            .unwrap();
    }

    /// With the time as in the operator's log, to read the two side by side.
    fn note(&self, text: &str) {
        let now = k8s_openapi::jiff::Timestamp::now();
        let file = lab_dir().join(format!("events-{}.log", self.twins.operated));
        let earlier = std::fs::read_to_string(&file).unwrap_or_default();
        std::fs::write(file, format!("{earlier}{now:.3} {text}\n")).unwrap();
    }

    async fn is_raised(&self) -> bool {
        self.twins.fewest_replicas(self.policy.workload).await > MOST_REPLICAS
    }

    async fn ensure_operator(&mut self) {
        if self.operator.is_none() {
            let (ns, setting) = (&self.twins.operated, self.sequence.service_middlewares);
            self.operator = Some(self.account.start_operator(ns, setting).await);
        }
        for reference in &mut self.dangling {
            reference.operated_since.get_or_insert_with(Instant::now);
        }
    }

    async fn pause(&self, pause: Pause) {
        let started = Instant::now();
        let may_wait = |seconds| self.operator.is_some() && started.elapsed() < secs(seconds);
        match pause {
            Pause::For(period) => tokio::time::sleep(period).await,
            Pause::UntilLimited => {
                while may_wait(12) && !self.twins.is_limited().await {
                    tokio::time::sleep(secs(1)).await;
                }
            }
            Pause::UntilEvicted => {
                let before = self.evictions().await;
                while may_wait(45) && self.evictions().await == before {
                    tokio::time::sleep(secs(1)).await;
                }
            }
        }
    }

    async fn act(&mut self, event: &Event) {
        let ns = &self.twins.operated;
        match event {
            Event::KillOperator(downtime) => {
                self.operator.take().inspect(assert_nothing_was_refused);
                self.downtime = *downtime;
                // The clock of an outage starts again with the next operator.
                for reference in &mut self.dangling {
                    (reference.operated_since).take_if(|since| since.elapsed() < LONGEST_OUTAGE);
                }
            }
            Event::RestorePolicy => {
                self.delete_policy().await;
                ns.apply(&self.policy.object().to_string()).await;
            }
            Event::ReplacePolicy => self.replace_policy().await,
            Event::DeletePolicy => self.delete_policy().await,
            Event::ApplyPolicy(policy) => {
                self.policy = *policy;
                ns.apply(&policy.object().to_string()).await;
            }
            Event::Deploy(manifests) => {
                self.twins.deploy(manifests).await;
                self.outcome.deploys += 1;
                self.tolerance.last_applied = false;
                if manifests.autoscaler.is_some() {
                    self.tolerance.replicas = true;
                    self.has_orphaned_pods = false;
                }
            }
            Event::DeleteAutoscaler => {
                // Pods from an earlier raise, which has been given back, are the autoscaler's own.
                let label = self.twins.raised_label("Deployment").await;
                self.has_orphaned_pods = !label.starts_with(&format!("from-{RAISED_REPLICAS}"))
                    && self.twins.fewest_replicas("orders").await > MOST_REPLICAS;
                let autoscaler = self.twins.manifests.autoscaler.take().unwrap();
                for ns in self.twins.both() {
                    ns.delete(autoscaler.kind, "orders").await;
                }
            }
            Event::ApplySaved => self.apply_saved().await,
            Event::StopMetrics => self.readings.stop(),
            Event::Recover => self.readings.recover(),
            Event::HangPod => self.hang_pod().await,
            Event::Starve => self.readings.starve(),
        }
    }

    /// No finalizer may hold it, so it is gone at once, with or without an operator.
    async fn delete_policy(&self) {
        self.twins.operated.delete(POLICY, "orders").await;
        assert_eq!(self.twins.operated.policy("orders").await, Value::Null);
    }

    async fn replace_policy(&self) {
        let ns = &self.twins.operated;
        eventually("the policy is replaced", PATIENCE, async || {
            let mut policy = self.policy.object();
            let version = ns.policy("orders").await["metadata"]["resourceVersion"].take();
            policy["metadata"]["resourceVersion"] = json!(version);
            let (api, policy) = (
                ns.api(POLICY).await,
                serde_json::from_value(policy).unwrap(),
            );
            let replaced = api.replace("orders", &PostParams::default(), &policy).await;
            replaced.map_err(|error| error.to_string())
        })
        .await;
    }

    async fn apply_saved(&mut self) {
        let applied = Instant::now();
        // The Middleware of a single route goes as soon as that route has the common number again.
        let was_gone = self.twins.limits().await.is_empty()
            || json!(self.saved).to_string().contains("unstarve-route-");
        self.twins.deploy_saved(&self.saved).await;
        if was_gone || self.twins.limits().await.is_empty() {
            self.dangling.push(DanglingReference {
                applied,
                operated_since: None,
            });
        }
        self.outcome.deploys += 1;
        self.tolerance.last_applied = true;
    }

    fn assert_every_request_was_answered(&self) {
        let mut failures = self.prober.failures();
        failures.retain(|answer| !self.dangling.iter().any(|d| d.explains(answer)));
        if let Some(Answer {
            at, host, status, ..
        }) = failures.first()
        {
            let (count, ago) = (failures.len(), at.elapsed());
            self.note(&format!("{host} answered {status}, {ago:.1?} ago"));
            panic!("{count} requests failed; {ago:.1?} ago {host} answered {status}");
        }
    }

    async fn is_given_back(&self) -> Result<(), String> {
        self.assert_every_request_was_answered();
        self.twins.are_equal(self.tolerance).await?;
        let private = self.twins.operated.get("Ingress", "private").await;
        ensure(!refers_to_a_limit(&private), "the private route is limited")?;
        let replicas = self.twins.operated.replicas("orders").await;
        let are_left = self.has_orphaned_pods && replicas > MOST_REPLICAS.into();
        ensure(
            !are_left,
            format!("{replicas} replicas outlive their autoscaler"),
        )
    }

    /// After a deploy of fewer replicas the operator leaves them alone for minutes, or until an edit.
    async fn end_back_off(&self) {
        let ns = &self.twins.operated;
        if ns.policy("orders").await["status"]["overrides"]["replicas"].is_object() {
            let edit = json!({"spec": {"scaling": {"scaleInAfter": "4s"}}});
            ns.patch(POLICY, "orders", edit).await;
        }
    }

    async fn calm_down(mut self) -> Outcome {
        self.ensure_operator().await;
        self.note("calm");
        self.readings.recover();
        self.until("everything is given back", async |player| {
            // The real traffic does not fall with the scripted wait, so the operator may rightly
            // keep the replicas that this traffic seemed to need.
            if player.policy.reads_routes {
                return ensure(!player.twins.is_limited().await, "a limit is left");
            }
            player.end_back_off().await;
            player.is_given_back().await
        })
        .await;

        self.note("the policy is deleted");
        if !self.twins.operated.policy("orders").await.is_null() {
            self.delete_policy().await;
        }
        self.until("nothing of the operator's is left", async |player| {
            let limits = player.twins.limits().await;
            ensure(limits.is_empty(), format!("{limits:?}"))?;
            player.is_given_back().await
        })
        .await;
        // Traefik shows a change up to 2 s late.
        tokio::time::sleep(secs(3)).await;
        self.is_given_back().await.unwrap();
        self.operator.take().inspect(assert_nothing_was_refused);

        self.outcome.evictions = self.evictions().await;
        self.outcome.requests = self.prober.requests();
        self.outcome.outages = self.outages();
        self.twins.clear().await;
        self.outcome
    }

    /// At a slower pace than `eventually` alone, since each check reads a dozen objects.
    async fn until(&self, what: &str, check: impl AsyncFn(&Self) -> Result<(), String>) {
        let what = format!("{what} in {}", self.twins.operated);
        eventually(&what, PATIENCE, async || {
            tokio::time::sleep(secs(2)).await;
            check(self).await
        })
        .await;
    }

    fn outages(&self) -> Vec<Duration> {
        let failures = self.prober.failures();
        let outage = |reference: &DanglingReference| {
            let mut times = (failures.iter())
                .filter(|a| reference.explains(a))
                .map(|a| a.at);
            let first = times.next()?;
            let last = times.next_back().unwrap_or(first);
            Some(last.saturating_duration_since(first.max(reference.operated_since?)))
        };
        self.dangling.iter().filter_map(outage).collect()
    }
}
