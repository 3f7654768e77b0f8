//! A namespace's ResourceQuotas, as far as they bear on pods.

use std::collections::BTreeMap;

use kube::ResourceExt;
use serde::Deserialize;
use serde_json::json;

use super::cache::{Kind, Objects};
use crate::policy::quantity;

const QUOTA: Kind = Kind {
    group: "",
    version: "v1",
    kind: "ResourceQuota",
    plural: "resourcequotas",
    prune: |quota| {
        quota.metadata.managed_fields = None;
        quota.data = json!({"status": quota.data["status"]});
    },
    refers_to: |_| Vec::new(),
};

pub struct Quotas {
    /// A hash of the quotas' limits, which changes when any of them does.
    pub digest: String,
    /// A message that names a quota that is used up.
    pub exhausted: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    hard: BTreeMap<String, String>,
    used: BTreeMap<String, String>,
}

impl Quotas {
    /// Returns `None` if the quotas cannot be read. The operator works without them.
    pub fn of(objects: &dyn Objects, namespace: &str) -> Option<Self> {
        let (mut limits, mut exhausted) = (String::new(), None);
        for quota in objects.peek(&QUOTA, namespace, None).ok()? {
            let (name, status) = (
                quota.name_any(),
                Status::deserialize(&quota.data["status"]).ok()?,
            );
            for (resource, hard) in status.hard.iter().filter(|(name, _)| limits_pods(name)) {
                limits += &format!("{name}/{resource}={hard},");
                let used = status.used.get(resource);
                if used.is_some_and(|used| quantity(used) >= quantity(hard)) {
                    exhausted = Some(format!(
                        "ResourceQuota {name} is used up: {resource}={hard}"
                    ));
                }
            }
        }
        let digest = format!("{:08x}", crate::policy::fnv1a(&limits));
        Some(Self { digest, exhausted })
    }
}

fn limits_pods(resource: &str) -> bool {
    [
        "pods",
        "count/pods",
        "cpu",
        "memory",
        "persistentvolumeclaims",
    ]
    .contains(&resource)
        || resource.starts_with("requests.")
        || resource.starts_with("limits.")
}
