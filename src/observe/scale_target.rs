//! The object that holds a workload's replica count.

use crate::{
    cluster::{AutoscalerObject, Cluster, LastScale, Workload},
    decide::{AutoscalerBounds, ReplicaCount, SetBy},
    policy::{Problem, Reason, ReplicasUndo, TargetRef, marks::FIELD_MANAGER},
};

/// The field manager of the HPA controller. Its writes may only follow a minimum that the operator
/// raised, so they do not count as somebody else's choice.
const HPA_CONTROLLER: &str = "kube-controller-manager";

/// A count, and the object in which it is stored.
pub struct ScaleTarget {
    pub count: ReplicaCount,
    pub object: CountObject,
}

pub enum CountObject {
    Workload(Workload),
    Autoscaler(AutoscalerObject),
}

impl ScaleTarget {
    pub(super) fn of_workload(target: &TargetRef, workload: Workload, is_autoscaled: bool) -> Self {
        let count = ReplicaCount {
            target: target.clone(),
            autoscaler: None,
            value: workload.replicas,
            set_by: set_by(workload.manager.as_deref()),
            manifest: workload.summary.manifest,
            label: workload.summary.raised,
            is_autoscaled,
            scale_in_constraint: None,
        };
        Self {
            count,
            object: CountObject::Workload(workload),
        }
    }

    pub(super) fn of_autoscaler(target: &TargetRef, autoscaler: AutoscalerObject) -> Self {
        let count = ReplicaCount {
            target: target.clone(),
            autoscaler: Some(AutoscalerBounds {
                reference: autoscaler.reference(),
                field: autoscaler.field(),
                stated_minimum: autoscaler.stated(),
                default_minimum: autoscaler.default_minimum(),
                maximum: autoscaler.maximum(),
                pause: autoscaler.pause().map(str::to_owned),
            }),
            value: autoscaler.minimum(),
            set_by: set_by(autoscaler.manager()),
            manifest: autoscaler.manifest(),
            label: autoscaler.raised(),
            is_autoscaled: false,
            scale_in_constraint: None,
        };
        Self {
            count,
            object: CountObject::Autoscaler(autoscaler),
        }
    }

    /// Reads the autoscaler and the workload that `undo` names, as far as they still exist.
    pub(super) async fn named_in(
        undo: &ReplicasUndo,
        cluster: &Cluster,
        namespace: &str,
        last: &mut LastScale,
    ) -> Result<Vec<Self>, Problem> {
        let (target, mut found) = (&undo.target, Vec::new());
        if let Some(autoscaler) = &undo.autoscaler {
            let autoscaler = AutoscalerObject::named(&cluster.caches, namespace, autoscaler)?;
            found.extend(autoscaler.map(|autoscaler| Self::of_autoscaler(target, autoscaler)));
        }
        match cluster.workloads.get(namespace, target, last).await {
            Ok(workload) => {
                let is_autoscaled =
                    AutoscalerObject::on(&cluster.caches, namespace, target)?.is_some();
                found.push(Self::of_workload(target, workload, is_autoscaled));
            }
            Err(problem) if problem.reason == Reason::TargetNotFound => {}
            // The minimum can be given back without the workload.
            Err(problem) if !found.is_empty() && !problem.reason.is_transient() => {}
            Err(problem) => return Err(problem),
        }
        Ok(found)
    }
}

fn set_by(manager: Option<&str>) -> SetBy {
    match manager {
        Some(FIELD_MANAGER) => SetBy::Operator,
        Some(HPA_CONTROLLER) | None => SetBy::Unknown,
        Some(other) => SetBy::Other(other.to_owned()),
    }
}
