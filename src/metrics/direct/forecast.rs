//! Says, without a cluster, which signals direct reading would supply for a policy and what it needs.

use super::{config::DirectConfig, context::Context, probe, usage};
use crate::metrics::{IngressPreset, sidecar_counts::SIDECAR_SIGNALS};
use crate::policy::{PolicySpec, Signal, SourceName, SourceStatus};
use crate::runtimes;

/// `ingress` holds the provider's preset if it has one, and a text that says where the proxies' pages are.
pub fn forecast(
    config: DirectConfig,
    spec: &PolicySpec,
    ingress: Option<(Option<&IngressPreset>, String)>,
) -> Vec<SourceStatus> {
    let entry = |source, signals: Vec<Signal>, period: std::time::Duration, message| {
        let signals = signals.into_iter();
        let signals = signals.filter(|signal| !spec.metrics.queries.contains_key(signal));
        SourceStatus::new(source, signals, Some(period.as_secs_f64()), Some(message))
    };
    let proxies = ingress.map(|(preset, place)| {
        let Some(preset) = preset else {
            return entry(
                SourceName::Proxies,
                SIDECAR_SIGNALS.into(),
                config.interval,
                place,
            );
        };
        let signals = preset.signals().map(|(signal, _)| signal).collect();
        let message = format!("{place}. {}", preset.enable);
        entry(SourceName::Proxies, signals, config.interval, message)
    });
    let probes = match config.probe {
        true => {
            let message = format!(
                "{} on the port that serves HTTP or gRPC. The pod's annotations \
                 unstarve.io/probe-path and unstarve.io/probe-port name others",
                probe::usual_path(spec)
            );
            let period = probe::calm_period(spec.ingress.as_ref().map(|_| 1));
            let period = Some(period.as_secs_f64());
            SourceStatus::new(
                SourceName::Probes,
                [Signal::QueueWait],
                period,
                Some(message),
            )
        }
        false => probe::turned_off(),
    };
    let pods = spec.runtime.map(runtimes::preset).map(|preset| {
        if preset.page.not_read.is_some() {
            return SourceStatus::new(SourceName::Pods, [], None, preset.page.not_read.clone());
        }
        let usual =
            "the port in the annotation prometheus.io/port, or named metrics, or the only one";
        let port = spec.metrics.port.as_ref();
        let port = port.map_or(usual.into(), |port| format!("port {port}"));
        let message = format!(
            "{} on {port}. If it is missing, {}",
            preset.page.path, preset.enable
        );
        let signals = preset
            .families
            .iter()
            .take(1)
            .flat_map(|family| family.signals());
        let period = Context::new(config.interval).calm_period;
        entry(
            SourceName::Pods,
            signals.chain([Signal::Up]).collect(),
            period,
            message,
        )
    });
    let message = format!(
        "It needs the container's resources.limits. If {}",
        usage::NOT_INSTALLED
    );
    let signals = vec![Signal::Cpu, Signal::Memory];
    let usage = entry(SourceName::MetricsApi, signals, usage::PERIOD, message);
    [proxies, Some(probes), pods, Some(usage)]
        .into_iter()
        .flatten()
        .collect()
}
