//! Reads a target's own pods: slowly while all is calm, and at once when it is not.

pub(super) mod expression;
pub(super) mod history;
mod reader;
pub(super) mod runtime;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use self::reader::{Assignment, PodReader};
use self::runtime::CompiledRuntime;
use super::address;
use super::client::{FetchError, Owner};
use super::context::Context;
use super::page::PageError;
use crate::metrics::source::{Measurements, RuntimeMetrics};
use crate::metrics::subject::Subject;
use crate::policy::{PolicyKey, Port, Reading, Sample, Signal, SourceName, SourceStatus};

/// First reads are spread by this much for each pod that is watched, so that they stay apart.
const SPREAD: Duration = Duration::from_millis(3);

pub struct PodReaders {
    assignment: Arc<Assignment>,
    readers: BTreeMap<String, PodReader>,
    /// It stays while the pods are silent.
    family: Option<&'static str>,
}

impl PodReaders {
    pub fn new(
        context: &Arc<Context>,
        policy: &Arc<PolicyKey>,
        runtime: Arc<CompiledRuntime>,
        announces_all: bool,
    ) -> Self {
        let assignment = Assignment {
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
            assignment: Arc::new(assignment),
            readers: BTreeMap::new(),
            family: None,
        }
    }

    pub fn set_urgent(&self, is_urgent: bool) {
        let set = |old: &mut bool| std::mem::replace(old, is_urgent) != is_urgent;
        self.assignment.is_urgent.send_if_modified(set);
    }

    pub fn period(&self) -> Duration {
        match *self.assignment.is_urgent.borrow() {
            true => self.assignment.context.interval,
            false => self.assignment.context.calm_period,
        }
    }

    /// Keeps one reader for each pod that may be read. Gives the reason why another may not.
    fn follow(&mut self, subject: &Subject, port: Option<&Port>) -> Option<String> {
        let page = &self.assignment.runtime.preset.page;
        if let Some(reason) = &page.not_read {
            return Some(reason.clone());
        }
        let (mut known, mut refusal) = (std::mem::take(&mut self.readers), None);
        for (pod, endpoint) in &subject.endpoints {
            let url = address::of_application(endpoint, port, &page.path, page.query.as_deref());
            let Ok(url) = url.map_err(|reason| refusal = Some(reason)) else {
                continue;
            };
            let same = known.remove_entry(pod).filter(|(_, it)| *it.url == url);
            let behind_mesh =
                || address::behind_mesh(endpoint, port, &page.path, page.query.as_deref());
            let (pod, reader) = same.unwrap_or_else(|| {
                let pods = subject.pod_counts.map_or(0, |counts| counts.in_cluster);
                let spread = (SPREAD * pods as u32).min(self.assignment.context.calm_period);
                let delay = spread.mul_f64(fastrand::f64());
                (
                    pod.clone(),
                    PodReader::start(&self.assignment, url, behind_mesh(), delay),
                )
            });
            reader.state.lock().endpoint = Arc::downgrade(endpoint);
            self.readers.insert(pod, reader);
        }
        refusal
    }

    /// Adds the pods' signals. Says whether first answers are still awaited.
    pub fn measure(
        &mut self,
        subject: &Subject,
        port: Option<&Port>,
        measured: &mut Measurements,
    ) -> bool {
        let refusal = self.follow(subject, port);
        let mut signals = BTreeMap::<Signal, BTreeMap<String, Sample>>::new();
        let (mut failure, mut is_awaited, mut reporting) = (None, false, None);
        let mut is_page_refused = false;
        let mut period = self.period();
        for (pod, reader) in &self.readers {
            let state = reader.state.lock();
            period = period.max(state.shortest_period);
            is_awaited |= state.up.is_none() && state.error.is_none();
            reporting = reporting.or(state.figures.family);
            let up = state.up.map(|up| (Signal::Up, up));
            for (signal, sample) in state.figures.samples.iter().copied().chain(up) {
                let of_pod = signals.entry(signal).or_default().entry(pod.clone());
                let known = of_pod.or_insert(sample);
                // An exporter may answer, and say that the application does not.
                if sample.value < known.value {
                    *known = sample;
                }
            }
            if let (None, Some(error)) = (&failure, state.error) {
                let url = state.replacement.as_ref().unwrap_or(&reader.url);
                let (port, path) = (url.port().unwrap_or(80), url.path());
                is_page_refused = matches!(
                    error,
                    FetchError::Page(PageError::TooManySeries { .. } | PageError::TooLarge(_))
                );
                let advice = match state.up {
                    None => ": check that port, and any NetworkPolicy or mesh in the way",
                    Some(_) => "",
                };
                failure = Some(format!("{path} on port {port} of {pod} {error}{advice}"));
            }
        }

        self.family = reporting.or(self.family);
        let preset = self.assignment.runtime.preset;
        let has_answers = signals.contains_key(&Signal::Up);
        measured.runtime = match self.family {
            Some(family) => Some(RuntimeMetrics::Found(family)),
            None if has_answers => Some(RuntimeMetrics::Missing(&preset.enable)),
            None => None,
        };
        let message = match (refusal.or(failure), self.family) {
            (Some(obstacle), None) if has_answers && !is_page_refused => {
                Some(format!("{obstacle}; {}", preset.enable))
            }
            (Some(obstacle), _) => Some(obstacle),
            (None, None) if has_answers => Some(preset.enable.clone()),
            (None, _) if self.readers.is_empty() => Some("the workload has no running pod".into()),
            (None, _) => None,
        };
        let expected = preset
            .families
            .iter()
            .find(|it| Some(&*it.name) == self.family);
        for signal in expected
            .or(preset.families.first())
            .into_iter()
            .flat_map(|it| it.signals())
        {
            if !signals.contains_key(&signal) {
                let why = message.as_deref();
                let why = why.unwrap_or("the pods export their pool's metrics, but not this");
                measured.lacks(signal, why);
            }
        }
        measured.sources.push(SourceStatus::new(
            SourceName::Pods,
            signals.keys().copied(),
            Some(period.as_secs_f64()),
            message,
        ));
        if period > self.period() {
            let intervals = signals.keys().map(|signal| (*signal, period.as_secs_f64()));
            measured.readings.intervals.extend(intervals);
        }
        let readings = signals.into_iter();
        (measured.readings.signals).extend(readings.map(|(it, pods)| (it, Reading::PerPod(pods))));
        is_awaited && !has_answers
    }
}
