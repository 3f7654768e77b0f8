//! Reads a target's own pods: seldom while the service is calm, and often while it is in trouble.

mod expression;
mod history;
mod reader;
pub(super) mod runtime;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use self::reader::{PodReader, PodState, SharedByPolicy};
use self::runtime::CompiledRuntime;
use super::address::PageUrls;
use super::client::{FetchError, Owner};
use super::context::Context;
use super::page::PageError;
use crate::metrics::source::{Measurements, RuntimeMetrics};
use crate::metrics::subject::Subject;
use crate::policy::{PolicyKey, Port, Reading, Sample, Signal, SourceName, SourceStatus};

/// First reads are delayed at random, by up to this much for each pod in the cluster.
const SPREAD: Duration = Duration::from_millis(3);

pub struct PodReaders {
    shared: Arc<SharedByPolicy>,
    readers: BTreeMap<String, PodReader>,
    /// The family that was last found. It is remembered while the pods are silent.
    family: Option<&'static str>,
}

impl PodReaders {
    pub fn new(
        context: &Arc<Context>,
        policy: &Arc<PolicyKey>,
        runtime: Arc<CompiledRuntime>,
        announces_all: bool,
    ) -> Self {
        let shared = SharedByPolicy {
            context: context.clone(),
            policy: policy.clone(),
            owner: Owner::Tenant {
                namespace: policy.namespace.as_str().into(),
            },
            runtime,
            announces_all,
            is_urgent: watch::Sender::new(false),
        };
        Self {
            shared: Arc::new(shared),
            readers: BTreeMap::new(),
            family: None,
        }
    }

    pub fn set_urgent(&self, is_urgent: bool) {
        let set = |old: &mut bool| std::mem::replace(old, is_urgent) != is_urgent;
        self.shared.is_urgent.send_if_modified(set);
    }

    pub fn period(&self) -> Duration {
        match *self.shared.is_urgent.borrow() {
            true => self.shared.context.interval,
            false => self.shared.context.calm_period,
        }
    }

    /// Keeps one reader for each pod that may be read. Returns the reason if some pod may not.
    fn update_readers(&mut self, subject: &Subject, port: Option<&Port>) -> Option<String> {
        let page = &self.shared.runtime.preset.page;
        if let Some(reason) = &page.not_read {
            return Some(reason.clone());
        }
        let (mut previous, mut refusal) = (std::mem::take(&mut self.readers), None);
        for (pod, endpoint) in &subject.endpoints {
            let urls = PageUrls::of(endpoint, port, page);
            let Ok(urls) = urls.map_err(|reason| refusal = Some(reason)) else {
                continue;
            };
            let unchanged = previous.remove(pod).filter(|reader| reader.urls == urls);
            let reader = unchanged.unwrap_or_else(|| {
                let pods = subject.pod_counts.map_or(0, |counts| counts.in_cluster);
                let spread = (SPREAD * pods as u32).min(self.shared.context.calm_period);
                PodReader::start(&self.shared, urls, spread.mul_f64(fastrand::f64()))
            });
            reader.state.lock().endpoint = Arc::downgrade(endpoint);
            self.readers.insert(pod.clone(), reader);
        }
        refusal
    }

    /// Adds the pods' signals. Returns whether the first answers are still awaited.
    pub fn measure(
        &mut self,
        subject: &Subject,
        port: Option<&Port>,
        measured: &mut Measurements,
    ) -> bool {
        let refusal = self.update_readers(subject, port);
        let mut summary = Summary::default();
        for (pod, reader) in &self.readers {
            summary.add(pod, &reader.state.lock());
        }
        self.family = summary.family.or(self.family);
        let preset = self.shared.runtime.preset;
        let has_answers = summary.has_answers();
        measured.runtime = match self.family {
            Some(family) => Some(RuntimeMetrics::Found(family)),
            None if has_answers => Some(RuntimeMetrics::Missing(&preset.enable)),
            None => None,
        };

        let message = self.status_message(refusal, &summary);
        let signals = summary.signals;
        let found = (preset.families.iter()).find(|family| Some(&*family.name) == self.family);
        let expected = found.or(preset.families.first());
        for signal in expected.into_iter().flat_map(|family| family.signals()) {
            if !signals.contains_key(&signal) {
                let why = message.as_deref();
                let why = why.unwrap_or("the pods export their pool's metrics, but this signal has not been read from them. A rate needs two readings");
                measured.lacks(signal, why);
            }
        }
        let period = summary.shortest_period.max(self.period());
        measured.sources.push(SourceStatus::new(
            SourceName::Pods,
            signals.keys().copied(),
            Some(period.as_secs_f64()),
            message,
        ));
        for (signal, pods) in signals {
            if period > self.period() {
                (measured.readings.intervals).insert(signal, period.as_secs_f64());
            }
            (measured.readings.signals).insert(signal, Reading::PerPod(pods));
        }
        summary.is_awaited && !has_answers
    }

    /// What keeps the pods from being read in full, if anything does.
    fn status_message(&self, refusal: Option<String>, summary: &Summary) -> Option<String> {
        let enable = &self.shared.runtime.preset.enable;
        let lacks_metrics = self.family.is_none() && summary.has_answers();
        match refusal.or_else(|| summary.failure.clone()) {
            Some(obstacle) if lacks_metrics && !summary.is_page_too_large => {
                Some(format!("{obstacle}; {enable}"))
            }
            Some(obstacle) => Some(obstacle),
            None if lacks_metrics => Some(enable.clone()),
            None => (self.readers.is_empty()).then(|| "the workload has no running pod".into()),
        }
    }
}

/// The states of all of a policy's pods, taken together.
#[derive(Default)]
struct Summary {
    /// For each signal, the sample of each pod.
    signals: BTreeMap<Signal, BTreeMap<String, Sample>>,
    family: Option<&'static str>,
    /// Describes the first pod that has a failure.
    failure: Option<String>,
    /// Whether that failure is the size of the page, which turning on more metrics would not cure.
    is_page_too_large: bool,
    is_awaited: bool,
    shortest_period: Duration,
}

impl Summary {
    fn add(&mut self, pod: &str, state: &PodState) {
        self.shortest_period = self.shortest_period.max(state.shortest_period);
        self.is_awaited |= state.is_awaited();
        self.family = self.family.or(state.latest.family);
        let up = state.up.map(|up| (Signal::Up, up));
        for (signal, sample) in state.latest.samples.iter().copied().chain(up) {
            let of_pod = self.signals.entry(signal).or_default().entry(pod.into());
            let lowest = of_pod.or_insert(sample);
            // `up` can occur twice: an exporter may answer, and say that the application does not.
            if sample.value < lowest.value {
                *lowest = sample;
            }
        }
        if self.failure.is_some() {
            return;
        }
        if let Some((error, url)) = &state.error {
            let (port, path) = (url.port().unwrap_or(80), url.path());
            self.is_page_too_large = matches!(
                error,
                FetchError::Page(PageError::TooManySeries { .. } | PageError::TooLarge(_))
            );
            let advice = match state.up.is_none() && *error != FetchError::OverQuota {
                true => ": check that port, and any NetworkPolicy or mesh in the way",
                false => "",
            };
            self.failure = Some(format!("{path} on port {port} of {pod} {error}{advice}"));
        } else if state.latest.is_over_quota {
            self.failure = Some(format!(
                "{pod} has no rates, because the counters of this namespace's pods use all the memory that the operator allows them: \
                 export fewer series"
            ));
        }
    }

    fn has_answers(&self) -> bool {
        self.signals.contains_key(&Signal::Up)
    }
}
