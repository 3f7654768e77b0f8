//! What each of a policy's signals reads now.

use serde::Serialize;

use crate::metrics::{Moment, RuntimeMetrics};
use crate::policy::{Problem, Reading, Sample, Signal};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SignalReport {
    /// Why the operator would report `Ready=False`.
    pub problem: Option<Problem>,
    /// The workload's pods. They are found by their names, because no cluster is asked.
    pub pods: Vec<String>,
    pub scrape_interval_seconds: Option<f64>,
    /// The family of the runtime's metrics that was found.
    pub runtime_family: Option<&'static str>,
    /// The source warned that an answer may be incomplete.
    pub partial: bool,
    pub signals: Vec<SignalLine>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SignalLine {
    pub signal: Signal,
    pub query: Option<String>,
    /// The value for the whole workload. Counts and rates are summed over the pods, and shares and
    /// times are averaged.
    pub value: Option<f64>,
    /// The age of the oldest sample in the value.
    pub age_seconds: Option<f64>,
    /// How many pods gave a number, if the signal is read for each pod.
    pub pods_reporting: Option<usize>,
    /// Why there is no value.
    pub why_empty: Option<String>,
}

impl From<Problem> for SignalReport {
    fn from(problem: Problem) -> Self {
        Self {
            problem: Some(problem),
            ..Self::default()
        }
    }
}

impl From<Moment> for SignalReport {
    fn from(moment: Moment) -> Self {
        let readings = &moment.measurements.readings;
        let lines = readings.signals.iter();
        let signals: Vec<_> = lines
            .map(|(signal, reading)| line(*signal, reading, &moment))
            .collect();
        // With no samples the interval is only the source's assumption.
        let has_samples = signals.iter().any(|line| line.value.is_some());
        Self {
            scrape_interval_seconds: has_samples.then_some(readings.interval),
            partial: readings.partial,
            runtime_family: match moment.measurements.runtime {
                Some(RuntimeMetrics::Found(family)) => Some(family),
                Some(RuntimeMetrics::Missing(_)) | None => None,
            },
            problem: moment.measurements.problem,
            pods: moment.pods,
            signals,
        }
    }
}

fn line(signal: Signal, reading: &Reading, moment: &Moment) -> SignalLine {
    let samples: Vec<&Sample> = match reading {
        Reading::Whole(sample) => vec![sample],
        Reading::PerPod(pods) => pods.values().collect(),
        Reading::Empty | Reading::Failed => Vec::new(),
    };
    let numbers = samples.iter().map(|sample| sample.value);
    let numbers: Vec<_> = numbers.filter(|value| value.is_finite()).collect();
    let total: f64 = numbers.iter().sum();
    let value = match SignalUnit::of(signal) {
        _ if numbers.is_empty() => None,
        SignalUnit::Seconds | SignalUnit::Share => Some(total / numbers.len() as f64),
        SignalUnit::PerSecond | SignalUnit::Count => Some(total),
    };
    let why_empty = match (value, samples.first()) {
        (Some(_), _) => None,
        (None, Some(odd)) if odd.value.is_nan() => {
            Some("it reads NaN, as a mean does while nothing happens".into())
        }
        (None, Some(odd)) => Some(format!("it reads {}, which is not a number", odd.value)),
        (None, None) => moment
            .measurements
            .gaps
            .get(&signal)
            .map(|why| why.to_string()),
    };
    let ages = samples
        .iter()
        .map(|sample| (moment.at - sample.at).max(0.0));
    SignalLine {
        signal,
        query: moment
            .measurements
            .queries
            .get(&signal)
            .map(|query| query.to_string()),
        value,
        age_seconds: ages.reduce(f64::max),
        pods_reporting: matches!(reading, Reading::PerPod(_)).then_some(numbers.len()),
        why_empty,
    }
}

pub enum SignalUnit {
    Seconds,
    Share,
    PerSecond,
    Count,
}

impl SignalUnit {
    pub fn of(signal: Signal) -> Self {
        use Signal::*;
        match signal {
            Latency | QueueWait => Self::Seconds,
            Busy | Cpu | CpuWait | NodeCpu | Memory | Up => Self::Share,
            Offered | Admitted | Rejected | Unrouted | Served | Completed | OutboundCalls => {
                Self::PerSecond
            }
            Proxies | Queue | Threads | ContainerThreads | InFlight => Self::Count,
        }
    }
}
