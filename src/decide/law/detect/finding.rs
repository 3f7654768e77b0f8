//! How the workload stands against its objectives, or why that is not known.

use crate::decide::law::measure::{ENDLESS_WAIT, Facts};
use crate::decide::law::{Finding, Harm, WaitSource};
use crate::policy::{Reading, Signal};

pub fn find(facts: &Facts, is_late: bool, is_starved: bool) -> Finding {
    let (settings, fleet) = (facts.settings, &facts.input.fleet);
    let latency = facts.recent.and_then(|traffic| traffic.latency());
    let waits_too_long =
        settings.queue_objective.is_some() && facts.wait > settings.queue_objective;
    let is_idle = facts.recent.and_then(|traffic| traffic.least_demand()) == Some(0.0);
    let signals = &facts.input.readings.signals;
    // A count of answers alone is also 0 when nothing is answered.
    let counts_arrivals =
        signals.contains_key(&Signal::Admitted) || signals.contains_key(&Signal::Offered);
    let reports_queue = signals.contains_key(&Signal::Queue);
    let are_probes_quick = facts.has_queue() == Some(false)
        && (facts.pods.iter()).all(|pod| pod.source == WaitSource::Probes);
    let own_signal = settings
        .latency_objective
        .map_or(Signal::QueueWait, |_| Signal::Latency);
    match settings.latency_objective {
        _ if fleet.wanted == 0 => Finding::ScaledToZero,
        _ if is_late => Finding::Over(Harm::Latency),
        _ if is_starved && facts.wait == Some(ENDLESS_WAIT) => Finding::Over(Harm::Stalled),
        _ if is_starved || waits_too_long => Finding::Over(Harm::QueueWait),
        _ if signals.get(&own_signal) == Some(&Reading::Failed) && facts.wait.is_none() => {
            Finding::Unreadable(own_signal)
        }
        _ if fleet.ready() == 0 && fleet.started().next().is_some() => {
            Finding::Over(Harm::NoReadyPod)
        }
        Some(_) if latency.is_some() => Finding::Within,
        Some(_) if is_idle && counts_arrivals && (facts.wait.is_some() || !reports_queue) => {
            Finding::Idle
        }
        Some(_) => match why_missing(facts, own_signal) {
            // Proxies count streams and do not time them, so the probes are the only evidence.
            Finding::Inconclusive { value, .. } if value.is_nan() && are_probes_quick => {
                Finding::Within
            }
            finding => finding,
        },
        None if facts.wait.is_some() => Finding::Within,
        None => why_missing(facts, own_signal),
    }
}

fn why_missing(facts: &Facts, signal: Signal) -> Finding {
    let readings = &facts.input.readings;
    match readings.signals.get(&signal) {
        Some(Reading::Failed) => Finding::Unreadable(signal),
        Some(Reading::Whole(sample)) if (facts.now - sample.at).abs() > readings.max_age() => {
            let age = facts.now - sample.at;
            Finding::Stale { signal, age }
        }
        Some(Reading::Whole(sample)) => {
            let value = sample.value;
            Finding::Inconclusive { signal, value }
        }
        _ => Finding::NoData(signal),
    }
}
