//! The operator's own metrics. The number of series is bounded, because every label value comes
//! from a policy's metadata, from a fixed set, or from one of the policy's last few episodes.

use std::{collections::BTreeMap, fmt, sync::Arc};

use parking_lot::Mutex;
use prometheus_client::{
    encoding::{DescriptorEncoder, NoLabelSet},
    metrics::MetricType,
};

use super::{
    episode_series, metric_families::FAMILIES, policy_labels::PolicyLabels,
    policy_series::PolicySeries,
};
use crate::policy::PolicyKey;

#[derive(Default)]
pub struct Metrics {
    policy_labels: Arc<PolicyLabels>,
    policies: Mutex<BTreeMap<PolicyKey, Arc<Mutex<PolicySeries>>>>,
}

impl Metrics {
    /// Makes a registry that copies each policy's labels with these keys to the policy's series.
    pub fn with_policy_labels(keys: Vec<String>) -> Self {
        Self {
            policy_labels: Arc::new(PolicyLabels::new(keys)),
            ..Self::default()
        }
    }

    pub fn register(&self, key: &PolicyKey) -> Arc<Mutex<PolicySeries>> {
        let figures = Arc::new(Mutex::new(PolicySeries::new(self.policy_labels.clone())));
        self.policies.lock().insert(key.clone(), figures.clone());
        figures
    }

    pub fn unregister(&self, key: &PolicyKey) {
        self.policies.lock().remove(key);
    }
}

/// The figures of the whole process, which a replica that is not the leader reports too.
pub struct ProcessState {
    pub is_leader: bool,
    pub policies: usize,
    pub limits_held: usize,
}

impl Metrics {
    /// Writes all metrics. The figures are read at each scrape, so a deleted policy leaves no
    /// series behind.
    pub fn encode(&self, process: ProcessState, mut encoder: DescriptorEncoder) -> fmt::Result {
        process.encode(&mut encoder)?;
        let policies = self.policies.lock().clone();
        encode_diagnoses(&policies, &mut encoder)?;
        for family in FAMILIES {
            let mut series =
                encoder.encode_descriptor(family.name, family.help, None, family.kind)?;
            for (key, figures) in &policies {
                let figures = figures.lock();
                for (label_value, value) in (family.samples)(&figures) {
                    let mut labels = vec![("namespace", &*key.namespace), ("policy", &*key.name)];
                    labels.extend(family.label.map(|label| (label, &*label_value)));
                    labels.extend(
                        figures
                            .labels
                            .iter()
                            .map(|(name, value)| (&**name, &**value)),
                    );
                    let mut sample = series.encode_family(&labels)?;
                    match family.kind {
                        MetricType::Counter => {
                            sample.encode_counter::<NoLabelSet, _, u64>(&value, None)?
                        }
                        _ => sample.encode_gauge(&value)?,
                    }
                }
            }
        }
        let recent = policies
            .iter()
            .map(|(key, figures)| (key, figures.lock().recent_episodes.clone()));
        episode_series::encode(recent, &mut encoder)
    }
}

fn encode_diagnoses(
    policies: &BTreeMap<PolicyKey, Arc<Mutex<PolicySeries>>>,
    encoder: &mut DescriptorEncoder,
) -> fmt::Result {
    let help = "Always 1. The labels say what is wrong, for the annotations of alerts";
    let mut series =
        encoder.encode_descriptor("unstarve_policy_diagnosis", help, None, MetricType::Gauge)?;
    for (key, figures) in policies {
        let figures = figures.lock();
        let Some(diagnosis) = &figures.diagnosis else {
            continue;
        };
        let mut labels = vec![("namespace", &*key.namespace), ("policy", &*key.name)];
        labels.extend(diagnosis.iter().map(|(name, value)| (*name, &**value)));
        labels.extend((figures.labels.iter()).map(|(name, value)| (&**name, &**value)));
        series.encode_family(&labels)?.encode_gauge(&1_i64)?;
    }
    Ok(())
}

impl ProcessState {
    fn encode(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        for (name, help, value) in [
            (
                "unstarve_leader",
                "Whether this is the process that acts",
                self.is_leader.into(),
            ),
            ("unstarve_policies", "The policies watched", self.policies),
            (
                "unstarve_limits_held",
                "The policies whose status shows a limit",
                self.limits_held,
            ),
        ] {
            let mut gauge = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            gauge.encode_gauge(&(value as i64))?;
        }
        encoder
            .encode_descriptor("unstarve_build_info", "Always 1", None, MetricType::Gauge)?
            .encode_family(&[("version", env!("CARGO_PKG_VERSION"))])?
            .encode_gauge(&1_i64)
    }
}
