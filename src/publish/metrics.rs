//! The operator's own metrics. Every label is a policy's own, or comes from a fixed set of words.

use std::{collections::BTreeMap, fmt, sync::Arc};

use parking_lot::Mutex;
use prometheus_client::{
    encoding::{DescriptorEncoder, NoLabelSet},
    metrics::MetricType,
};

use super::{metric_families::FAMILIES, policy_labels::PolicyLabels, policy_series::PolicySeries};
use crate::policy::PolicyKey;

#[derive(Default)]
pub struct Metrics {
    chosen: Arc<PolicyLabels>,
    policies: Mutex<BTreeMap<PolicyKey, Arc<Mutex<PolicySeries>>>>,
}

impl Metrics {
    /// The labels of a policy with these keys pass to each of its series.
    pub fn with_policy_labels(keys: Vec<String>) -> Self {
        Self {
            chosen: Arc::new(PolicyLabels::new(keys)),
            ..Self::default()
        }
    }

    pub fn register(&self, key: &PolicyKey) -> Arc<Mutex<PolicySeries>> {
        let figures = Arc::new(Mutex::new(PolicySeries::new(self.chosen.clone())));
        self.policies.lock().insert(key.clone(), figures.clone());
        figures
    }

    pub fn unregister(&self, key: &PolicyKey) {
        self.policies.lock().remove(key);
    }
}

/// What a standby reports too.
pub struct ProcessState {
    pub is_leader: bool,
    pub policies: usize,
    pub limits_held: usize,
}

impl Metrics {
    /// Reads the figures at each scrape, so that a deleted policy leaves no series behind.
    pub fn encode(&self, process: ProcessState, mut encoder: DescriptorEncoder) -> fmt::Result {
        process.encode(&mut encoder)?;
        let policies = self.policies.lock().clone();
        for family in FAMILIES {
            let mut series =
                encoder.encode_descriptor(family.name, family.help, None, family.kind)?;
            for (key, figures) in &policies {
                let figures = figures.lock();
                for (word, value) in (family.samples)(&figures) {
                    let mut labels = vec![("namespace", &*key.namespace), ("policy", &*key.name)];
                    labels.extend(family.label.map(|label| (label, &*word)));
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
        Ok(())
    }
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
