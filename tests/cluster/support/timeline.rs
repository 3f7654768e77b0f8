//! Every change to the sample service's replicas, limit and policy, as the API server reports it.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fmt, pin::pin};

use futures::StreamExt;
use kube::runtime::{WatchStreamExt, watcher};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{Namespace, condition};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub wanted: u64,
    pub ready: u64,
    /// What Traefik's Middleware says, as in `32 at once` or `40/1s`.
    pub limit: Option<String>,
    pub verdict: Option<String>,
    pub message: Option<String>,
    /// The message of the condition `ScalingLimited`, while it is true.
    pub scaling_limited: Option<String>,
}

/// Displays as one line for each change.
pub struct Timeline {
    changes: Arc<Mutex<Vec<(Duration, State)>>>,
    _watches: JoinSet<()>,
}

/// A Middleware that allows this many requests at once limits nothing.
const STANDING_BY: u64 = 1_000_000_000;

type Reader = fn(&mut State, &Value);

const READERS: [(&str, Reader); 3] = [
    ("Deployment", read_deployment),
    ("Middleware", read_middleware),
    ("StarvationPolicy", read_policy),
];

fn read_deployment(state: &mut State, deployment: &Value) {
    state.wanted = deployment["spec"]["replicas"].as_u64().unwrap_or(0);
    state.ready = deployment["status"]["readyReplicas"].as_u64().unwrap_or(0);
}

fn read_middleware(state: &mut State, middleware: &Value) {
    let spec = &middleware["spec"];
    let period = spec["rateLimit"]["period"].as_str().unwrap_or("1s");
    let in_flight = spec["inFlightReq"]["amount"].as_u64();
    let in_flight = in_flight.filter(|amount| *amount < STANDING_BY);
    let rate = spec["rateLimit"]["average"].as_u64();
    state.limit = in_flight
        .map(|amount| format!("{amount} at once"))
        .or(rate.map(|average| format!("{average}/{period}")));
}

fn read_policy(state: &mut State, policy: &Value) {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    state.verdict = text(&policy["status"]["verdict"]);
    state.message = text(&policy["status"]["message"]);
    // No object holds a sidecar's limit.
    if policy["spec"]["ingress"]["provider"] == "PodProxy" {
        let each = policy["status"]["limit"]["perCounter"].as_u64();
        state.limit = each.map(|amount| format!("{amount} a pod"));
    }
    let limited = condition(policy, "ScalingLimited");
    state.scaling_limited = text(&limited["message"]).filter(|_| limited["status"] == "True");
}

impl Timeline {
    pub async fn start(ns: &Namespace) -> Self {
        let mut first = State::default();
        read_deployment(&mut first, &ns.get("Deployment", "orders").await);
        let changes = Arc::new(Mutex::new(vec![(Duration::ZERO, first)]));
        let mut apis = Vec::new();
        for (kind, read) in READERS {
            apis.push((kind, ns.api(kind).await, read));
        }
        let started = Instant::now();
        let mut watches = JoinSet::new();
        for (kind, api, read) in apis {
            let mut config = watcher::Config::default();
            if kind == "Deployment" {
                config = config.fields("metadata.name=orders");
            }
            let changes = changes.clone();
            watches.spawn(async move {
                let mut events = pin!(watcher(api, config).default_backoff());
                while let Some(event) = events.next().await {
                    let object = match event {
                        Ok(watcher::Event::Apply(object) | watcher::Event::InitApply(object)) => {
                            json!(object)
                        }
                        Ok(watcher::Event::Delete(_)) => Value::Null,
                        _ => continue,
                    };
                    let mut changes = changes.lock().unwrap();
                    let (_, before) = changes.last().unwrap();
                    let mut state = before.clone();
                    read(&mut state, &object);
                    if state != *before {
                        changes.push((started.elapsed(), state));
                    }
                }
            });
        }
        Self {
            changes,
            _watches: watches,
        }
    }

    pub fn changes(&self) -> Vec<(Duration, State)> {
        self.changes.lock().unwrap().clone()
    }

    pub fn at(&self, time: Duration) -> State {
        let changes = self.changes.lock().unwrap();
        let later = changes.partition_point(|(at, _)| *at <= time);
        changes[later - 1].1.clone()
    }

    pub fn now(&self) -> State {
        self.at(Duration::MAX)
    }

    /// The state at the start of `period`, then each change within it.
    pub fn during(&self, period: Range<Duration>) -> Vec<(Duration, State)> {
        let within = self
            .changes()
            .into_iter()
            .filter(|(at, _)| period.start < *at && *at < period.end);
        [(period.start, self.at(period.start))]
            .into_iter()
            .chain(within)
            .collect()
    }

    /// Whether `holds` has been true of any state so far.
    pub fn ever(&self, holds: impl Fn(&State) -> bool) -> bool {
        self.changes().iter().any(|(_, state)| holds(state))
    }
}

impl State {
    /// Whether the verdict says that something is wrong with the service.
    pub fn is_alarmed(&self) -> bool {
        !matches!(self.verdict.as_deref(), None | Some("Healthy" | "Unknown"))
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [limit, verdict, message] =
            [&self.limit, &self.verdict, &self.message].map(|text| text.as_deref().unwrap_or("-"));
        write!(
            f,
            "{:>2}/{:<2}  {limit:<12}  {verdict:<15}  {message}",
            self.ready, self.wanted
        )
    }
}

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let changes = self.changes();
        changes
            .iter()
            .try_for_each(|(at, state)| writeln!(f, "{:6.1}s  {state}", at.as_secs_f64()))
    }
}
