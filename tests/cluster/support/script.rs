//! Metrics that a test plays and the real Prometheus scrapes every second, so that a policy can
//! see a starving service without any load.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::routing::get;
use serde_json::{Map, Value, json};
use tokio::task::JoinHandle;

use super::{Namespace, ScrapeTarget, secs, serve};

/// Under an objective of 1 s.
pub const HEALTHY: &[(&str, f64)] = &[("latency", 0.1), ("queue", 0.0), ("cpu", 0.3)];
pub const STARVED: &[(&str, f64)] = &[("latency", 3.0), ("queue", 200.0), ("cpu", 0.15)];

/// Serves each signal as `script_SIGNAL{namespace="..."}`.
pub struct Script {
    namespace: String,
    series: Arc<Mutex<BTreeMap<String, Line>>>,
    server: JoinHandle<()>,
    _target: ScrapeTarget,
}

/// A value that grows steadily; a gauge's rate is 0.
struct Line {
    start: f64,
    per_second: f64,
    since: Instant,
}

impl Line {
    fn new(start: f64, per_second: f64) -> Self {
        let since = Instant::now();
        Self {
            start,
            per_second,
            since,
        }
    }

    fn value(&self) -> f64 {
        self.start + self.per_second * self.since.elapsed().as_secs_f64()
    }
}

impl Script {
    /// Returns once Prometheus scrapes it.
    pub async fn start(ns: &Namespace) -> Self {
        let series = Arc::<Mutex<BTreeMap<String, Line>>>::default();
        let served = series.clone();
        let render = async move || {
            let mut text = String::new();
            for (name, line) in served.lock().unwrap().iter() {
                writeln!(text, "{name} {}", line.value()).unwrap();
            }
            text
        };
        let (address, server) = serve(axum::Router::new().route("/metrics", get(render))).await;
        Self {
            namespace: ns.to_string(),
            series,
            server,
            _target: ScrapeTarget::add("script", address, Some(secs(1))).await,
        }
    }

    /// The value of `metrics.queries` that reads these signals. It displays as one line of YAML.
    pub fn queries(signals: &[&str]) -> Value {
        let query = |signal| json!(format!(r#"script_{signal}{{namespace="$namespace"}}"#));
        let queries = signals
            .iter()
            .map(|signal| (signal.to_string(), query(signal)));
        Value::Object(queries.collect::<Map<_, _>>())
    }

    /// Sets several signals so that one scrape sees all of the changes or none.
    pub fn play(&self, signals: &[(&str, f64)]) {
        let mut series = self.series.lock().unwrap();
        for (signal, value) in signals {
            series.insert(self.name(signal, ""), Line::new(*value, 0.0));
        }
    }

    pub fn set(&self, signal: &str, value: impl Into<f64>) {
        self.play(&[(signal, value.into())]);
    }

    /// Sets the signal, unless it is higher already.
    pub fn raise(&self, signal: &str, value: f64) {
        let name = self.name(signal, "");
        let old = self.series.lock().unwrap().get(&name).map(Line::value);
        self.set(signal, old.map_or(value, |old| old.max(value)));
    }

    pub fn set_for_pod(&self, signal: &str, pod: &str, value: impl Into<f64>) {
        self.set_series(&self.name(signal, &format!(r#",pod="{pod}""#)), value);
    }

    /// Makes the signal a counter that grows this fast from now on.
    pub fn set_rate(&self, signal: &str, per_second: impl Into<f64>) {
        self.set_series_rate(&self.name(signal, ""), per_second);
    }

    /// Sets any series, written in full as in `up{namespace="shop",pod="a"}`.
    pub fn set_series(&self, series: &str, value: impl Into<f64>) {
        let line = Line::new(value.into(), 0.0);
        self.series.lock().unwrap().insert(series.into(), line);
    }

    pub fn set_series_rate(&self, series: &str, per_second: impl Into<f64>) {
        let mut all = self.series.lock().unwrap();
        let reached = all.get(series).map_or(0.0, Line::value);
        all.insert(series.into(), Line::new(reached, per_second.into()));
    }

    /// Stops serving the signal, for every pod.
    pub fn remove(&self, signal: &str) {
        let prefix = format!("script_{signal}{{");
        self.series
            .lock()
            .unwrap()
            .retain(|name, _| !name.starts_with(&prefix));
    }

    /// Stops serving every series.
    pub fn clear(&self) {
        self.series.lock().unwrap().clear();
    }

    fn name(&self, signal: &str, more_labels: &str) -> String {
        format!(
            r#"script_{signal}{{namespace="{}"{more_labels}}}"#,
            self.namespace
        )
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        self.server.abort();
    }
}
