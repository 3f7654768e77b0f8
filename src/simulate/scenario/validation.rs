//! Refuses numbers that mean nothing, or that would take minutes to simulate.

use std::collections::BTreeSet;

use super::{Period, RequestKind, Scenario, Schedule};

#[derive(Debug, thiserror::Error)]
pub enum InvalidScenario {
    #[error("{field} is {value}, and must be between {least} and {most}")]
    OutOfRange {
        field: String,
        value: f64,
        least: f64,
        most: f64,
    },
    #[error("{0} needs between 1 and 1000 [second, value] points, in order of time")]
    Schedule(String),
    #[error("{field} has {length} entries, and may have {most}")]
    TooMany {
        field: &'static str,
        length: usize,
        most: usize,
    },
    #[error("the path {0} is there twice; load and call describe /")]
    RepeatedPath(String),
}

type Validity = Result<(), InvalidScenario>;

const LONGEST_RUN: f64 = 14_400.0;

fn within(field: &str, value: impl Into<f64>, least: f64, most: f64) -> Validity {
    let value = value.into();
    if (least..=most).contains(&value) {
        return Ok(());
    }
    Err(InvalidScenario::OutOfRange {
        field: field.into(),
        value,
        least,
        most,
    })
}

fn at_most<T>(field: &'static str, list: &[T], most: usize) -> Validity {
    match list.len() {
        length if length > most => Err(InvalidScenario::TooMany {
            field,
            length,
            most,
        }),
        _ => Ok(()),
    }
}

impl Schedule {
    fn validate(&self, field: &str, least: f64, most: f64) -> Validity {
        let in_order = self.0.is_sorted_by(|earlier, later| earlier.0 <= later.0)
            && self.0.iter().all(|point| point.0.is_finite());
        if !in_order || !(1..=1000).contains(&self.0.len()) {
            return Err(InvalidScenario::Schedule(field.into()));
        }
        (self.values()).try_for_each(|value| within(field, value, least, most))
    }
}

impl Period {
    fn validate(&self, field: &str) -> Validity {
        within(&format!("the start of {field}"), self.0, 0.0, LONGEST_RUN)?;
        within(&format!("the end of {field}"), self.1, self.0, LONGEST_RUN)
    }
}

impl Scenario {
    pub fn validate(&self) -> Validity {
        within("duration", self.duration, 10.0, LONGEST_RUN)?;
        self.validate_requests()?;
        self.validate_pods()?;
        self.validate_metrics()
    }

    fn validate_requests(&self) -> Validity {
        at_most("otherPaths", &self.other_paths, 9)?;
        let mut names = BTreeSet::new();
        for (index, path) in self.paths().into_iter().enumerate() {
            let field = |name: &str| match index.checked_sub(1) {
                Some(other) => format!("otherPaths[{other}].{name}"),
                None => name.into(),
            };
            path.load.validate(&field("load"), 0.0, 100_000.0)?;
            let longest = match path.requests {
                RequestKind::Blocking => 60.0,
                RequestKind::Waiting | RequestKind::Stream => 3600.0,
            };
            path.call.validate(&field("call"), 0.001, longest)?;
            if let Some(name) = names.replace(path.path) {
                return Err(InvalidScenario::RepeatedPath(name));
            }
        }
        within("slowShare", self.slow_share, 0.0, 1.0)?;
        within("callSpread", self.call_spread, 0.0, 2.0)?;
        within("objective", self.objective, 0.05, 300.0)?;
        within("callerTimeout", self.caller_timeout, 0.1, 600.0)?;
        within("retries", self.retries, 0.0, 5.0)?;
        within("retryShare", self.retry_share, 0.0, 0.9)?;
        within("retryAfter", self.retry_after, 0.01, 60.0)?;
        within("proxies", self.proxies, 1.0, 20.0)?;
        within("routes", self.routes, 1.0, 20.0)
    }

    fn validate_pods(&self) -> Validity {
        within("threads", self.threads, 1.0, 2000.0)?;
        within("threadGrowth", self.thread_growth, 0.0, 10.0)?;
        if let Some(connections) = self.dependency_connections {
            within("dependencyConnections", connections, 1.0, 100_000.0)?;
        }
        within("cpuWhenFull", self.cpu_when_full, 0.0, 1.0)?;
        self.node_cpu.validate("nodeCpu", 0.01, 1.0)?;
        within("coldFor", self.cold_for, 0.0, 3600.0)?;
        within("coldSlowdown", self.cold_slowdown, 1.0, 100.0)?;
        (self.stuck_pod.iter()).try_for_each(|period| period.validate("stuckPod"))?;
        within("replicas", self.replicas, 1.0, 500.0)?;
        let replicas = self.replicas.into();
        within("maxReplicas", self.max_replicas, replicas, 500.0)?;
        within("startUp", self.start_up, 0.0, 3600.0)?;
        for (name, probe) in [
            ("readinessProbe", self.readiness_probe),
            ("livenessProbe", self.liveness_probe),
        ] {
            let Some(probe) = probe else { continue };
            for (field, value) in [
                ("periodSeconds", probe.period_seconds),
                ("timeoutSeconds", probe.timeout_seconds),
                ("failureThreshold", probe.failure_threshold),
            ] {
                within(&format!("{name}.{field}"), value, 1.0, 600.0)?;
            }
        }
        at_most("rollouts", &self.rollouts, 100)?;
        (self.rollouts.iter()).try_for_each(|&at| within("rollouts", at, 0.0, LONGEST_RUN))?;
        if let Some(quota) = self.pod_quota {
            within("podQuota", quota, replicas, 1000.0)?;
        }
        if let Some(hpa) = self.hpa {
            within("hpa.target", hpa.target, 0.001, 100_000.0)?;
            within("hpa.scaleInAfter", hpa.scale_in_after, 0.0, 3600.0)?;
        }
        Ok(())
    }

    fn validate_metrics(&self) -> Validity {
        within(
            "scrapeInterval",
            self.scrape_interval.unwrap_or(1.0),
            1.0,
            120.0,
        )?;
        within("probeNoise", self.probe_noise, 0.0, 10.0)?;
        for (field, periods) in [
            ("pageFailures", &self.page_failures),
            ("pageStalls", &self.page_stalls),
        ] {
            at_most(field, periods, 100)?;
            periods
                .iter()
                .try_for_each(|period| period.validate(field))?;
        }
        within("lostScrapes", self.lost_scrapes, 0.0, 0.9)?;
        at_most("metricsOutages", &self.metrics_outages, 100)?;
        (self.metrics_outages.iter()).try_for_each(|period| period.validate("metricsOutages"))?;
        at_most("failovers", &self.failovers, 100)?;
        (self.failovers.iter()).try_for_each(|&at| within("failovers", at, 0.0, LONGEST_RUN))
    }
}
