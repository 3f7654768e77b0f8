//! Which workload a pod belongs to.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::policy::TargetRef;

/// The workloads that own pods through one object for each revision. Each entry has the kind of
/// that object, the workload's kind, and the pod's label whose value ends the object's name.
const THROUGH_REVISIONS: [(&str, &str, &str); 2] = [
    ("ReplicaSet", "Rollout", "rollouts-pod-template-hash"),
    ("ReplicaSet", "Deployment", "pod-template-hash"),
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OwnerReference {
    kind: String,
    name: String,
    uid: Box<str>,
    controller: bool,
}

/// The kind of a pod's workload, and its UID where that is known.
#[derive(Debug)]
pub struct OwnerIdentity {
    kind: Box<str>,
    /// The workload's UID, which is known only if the workload controls the pod directly.
    uid: Option<Box<str>>,
}

impl OwnerIdentity {
    /// The name and the identity of the workload that controls a pod.
    pub fn of(
        references: &[OwnerReference],
        labels: &BTreeMap<String, String>,
    ) -> Option<(String, Self)> {
        let owner = references.iter().find(|owner| owner.controller)?;
        let through_revision = THROUGH_REVISIONS.iter().find_map(|(through, kind, label)| {
            let hash = labels.get(*label).filter(|_| owner.kind == *through)?;
            Some((owner.name.strip_suffix(hash)?.strip_suffix('-')?, *kind))
        });
        // OpenShift names each of a DeploymentConfig's ReplicationControllers after it.
        let through_controller = || {
            let name = labels.get("deploymentconfig")?;
            let is_revision = owner.name.rsplit_once('-')?.0 == name;
            (owner.kind == "ReplicationController" && is_revision)
                .then_some((name.as_str(), "DeploymentConfig"))
        };
        let (name, kind, uid) = match through_revision.or_else(through_controller) {
            Some((name, kind)) => (name, kind, None),
            None => (&*owner.name, &*owner.kind, Some(owner.uid.clone())),
        };
        let kind = kind.into();
        Some((name.to_owned(), Self { kind, uid }))
    }

    /// Whether this owner, which has the target's name, is the target with that `uid`. A target of
    /// a custom kind may own its pods through a workload of another kind that it names after
    /// itself.
    pub fn is_target(&self, target: &TargetRef, uid: &str) -> bool {
        match *self.kind == target.kind {
            true => self.uid.as_deref().is_none_or(|own| own == uid),
            false => target.api_version != "apps/v1",
        }
    }
}
