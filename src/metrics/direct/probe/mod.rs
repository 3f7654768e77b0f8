//! The queue probe: a request that does no work, and so takes as long as the wait for a thread.

mod clock;
mod pod;
mod request;
mod round_trip;
mod runner;
mod schedule;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use self::pod::{SPACING, Target};
use self::request::Address;
use self::runner::Runner;
pub use self::runner::Shared;
use super::address;
use super::context::Context;
use super::task::OwnedTask;
use crate::metrics::source::Measurements;
use crate::metrics::subject::{ProbeTarget, Subject};
use crate::policy::{PolicyKey, PolicySpec, Signal, SourceName, SourceStatus};
use crate::runtimes;

/// No application has this path, so asking for it does no work.
const DEFAULT_PATH: &str = "/.well-known/unstarve";
/// Calm services behind a proxy share 20 probes a second, because the proxy's latency warns of trouble.
const CALM_SHARE: Duration = Duration::from_millis(50);
const SHORTEST_CALM_PERIOD_BEHIND_INGRESS: Duration = Duration::from_millis(1500);

/// Probes the pods of one policy until it is dropped.
pub struct Prober {
    runner: Arc<Runner>,
    /// A clone of [`Shared::behind_ingress`], if the policy has an ingress.
    behind_ingress: Option<Arc<()>>,
    _task: OwnedTask,
}

impl Prober {
    pub fn start(context: &Arc<Context>, shared: Arc<Shared>, policy: Arc<PolicyKey>) -> Self {
        let runner = Runner::new(shared);
        Self {
            _task: OwnedTask::spawn(runner.clone().run(context.clone(), policy)),
            runner,
            behind_ingress: None,
        }
    }

    pub fn set_urgent(&self, is_urgent: bool) {
        self.runner
            .update(|schedule| schedule.set_urgent(is_urgent));
    }

    /// Adds what the probes have shown. Returns whether the first answer is still awaited.
    pub fn measure(
        &mut self,
        spec: &PolicySpec,
        subject: &Subject,
        measured: &mut Measurements,
    ) -> bool {
        let refusal = self.set_targets(spec, subject);
        let schedule = self.runner.schedule.lock();
        let now = self.runner.shared.clock.now();
        measured.readings.probes = schedule.readings(now);
        measured.readings.shortest_round_trip = schedule
            .shortest_round_trip()
            .map(|took| took.as_secs_f64());
        // If every pod is restarting, the service is in trouble, and the policy is not at fault.
        measured.is_probed = !measured.readings.probes.is_empty()
            || (schedule.has_answered() && subject.has_no_ready_pod);
        let message = refusal.or_else(|| schedule.obstacle(now));
        measured.probe_gap = message.clone().filter(|_| !measured.is_probed);
        measured.sources.push(SourceStatus::new(
            SourceName::Probes,
            measured.is_probed.then_some(Signal::QueueWait),
            measured.is_probed.then(|| schedule.period().as_secs_f64()),
            message,
        ));
        schedule.is_starting(now) || (subject.is_service_cache_loading && !schedule.has_answered())
    }

    /// Schedules each pod that may be probed. Returns the reason if some pod may not.
    fn set_targets(&mut self, spec: &PolicySpec, subject: &Subject) -> Option<String> {
        let counted = &self.runner.shared.behind_ingress;
        self.behind_ingress = spec.ingress.as_ref().map(|_| counted.clone());
        let policies = self.behind_ingress.as_ref().map(Arc::strong_count);
        let calm_period = calm_period(policies.map(|copies| copies as u32 - 1));
        if subject.is_service_cache_loading {
            return Some("the Services, which show the port to probe, cannot be listed yet".into());
        }
        let (mut targets, mut refusal) = (Vec::new(), None);
        for candidate in &subject.probe_targets {
            match target(candidate, usual_path(spec)) {
                Ok(target) => targets.push(target),
                Err(why) => refusal = Some(format!("{} is not probed: {why}", candidate.pod)),
            }
        }
        let stored = subject
            .stored_round_trip
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        self.runner.update(|schedule| {
            schedule.calm_period = calm_period;
            schedule.set_targets(targets);
            schedule.restore_round_trip(stored, tokio::time::Instant::now());
        });
        let has_no_pod = subject.probe_targets.is_empty();
        refusal
            .or_else(|| has_no_pod.then(|| "the workload owns no pod that has been ready".into()))
    }
}

pub fn turned_off() -> SourceStatus {
    let message = "no pod is probed, because the chart's direct.probe is false";
    SourceStatus::new(SourceName::Probes, [], None, Some(message.into()))
}

/// The time between two probes of a calm service. For a service with an ingress, that time grows
/// with the number of policies that have an ingress.
pub fn calm_period(policies_behind_ingress: Option<u32>) -> Duration {
    policies_behind_ingress.map_or(SPACING, |policies| {
        (CALM_SHARE * policies).max(SHORTEST_CALM_PERIOD_BEHIND_INGRESS)
    })
}

/// The path for a pod whose annotation names none.
pub fn usual_path(spec: &PolicySpec) -> &'static str {
    let preset = spec.runtime.map(runtimes::preset);
    (preset.and_then(|preset| preset.probe_path.as_deref())).unwrap_or(DEFAULT_PATH)
}

fn target(candidate: &ProbeTarget, usual_path: &str) -> Result<Target, String> {
    let port = candidate.port.clone()?;
    let path = candidate.path.as_deref().unwrap_or(usual_path);
    if !address::is_plain_path(path) {
        let advice = "the annotation unstarve.io/probe-path must be a plain path, such as /ping";
        return Err(advice.into());
    }
    address::check_tenant(&candidate.endpoint)?;
    Ok(Target {
        pod: candidate.pod.clone(),
        incarnation: candidate.incarnation,
        address: Address {
            socket: SocketAddr::new(candidate.endpoint.ip, port.number),
            path: path.into(),
            version: port.version,
        },
        endpoint: Arc::downgrade(&candidate.endpoint),
    })
}
