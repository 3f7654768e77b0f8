//! Other autoscalers. Where one owns the replicas, unstarve raises its minimum instead.

use std::sync::Arc;

use kube::{ResourceExt, core::DynamicObject};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    cache::{Caches, Kind, manager_of},
    watch::{CRD_MISSING, FORBIDDEN},
    write::Write,
};
use crate::policy::{AutoscalerKind, AutoscalerRef, Problem, TargetRef};

/// How one kind of autoscaler spells its bounds.
struct Dialect {
    kind: Kind,
    minimum: &'static str,
    default_minimum: u32,
    maximum: &'static str,
}

const HPA: Dialect = Dialect {
    kind: Kind {
        group: "autoscaling",
        version: "v2",
        kind: "HorizontalPodAutoscaler",
        plural: "horizontalpodautoscalers",
        prune: |object| prune(object, "minReplicas", "maxReplicas"),
        refers_to: scaled_name,
    },
    minimum: "minReplicas",
    default_minimum: 1,
    maximum: "maxReplicas",
};

const KEDA: Dialect = Dialect {
    kind: Kind {
        group: "keda.sh",
        version: "v1alpha1",
        kind: "ScaledObject",
        plural: "scaledobjects",
        prune: |object| prune(object, "minReplicaCount", "maxReplicaCount"),
        refers_to: scaled_name,
    },
    minimum: "minReplicaCount",
    default_minimum: 0,
    maximum: "maxReplicaCount",
};

/// KEDA's default. An HPA always states its maximum.
const DEFAULT_MAXIMUM: u32 = 100;

/// An autoscaler's minimum.
pub struct Floor {
    kind: AutoscalerKind,
    object: Arc<DynamicObject>,
}

impl Floor {
    /// The autoscaler on `target`. A ScaledObject outranks the HPA that KEDA derives from it.
    pub fn on(
        caches: &Caches,
        namespace: &str,
        target: &TargetRef,
    ) -> Result<Option<Self>, Problem> {
        let find = |kind| -> Result<_, Problem> {
            let objects = caches.referring_to(&dialect(kind).kind, namespace, &[&target.name])?;
            let object = objects.into_iter().find(|object| scales(object, target));
            Ok(object.map(|object| Self { kind, object }))
        };
        let keda = find(AutoscalerKind::ScaledObject);
        let hpa = find(AutoscalerKind::HorizontalPodAutoscaler)?;
        let owners = hpa.iter().flat_map(|hpa| hpa.object.owner_references());
        let derived = owners.into_iter().any(|o| o.kind == KEDA.kind.kind);
        match keda {
            Err(problem) if !derived && [CRD_MISSING, FORBIDDEN].contains(&problem.reason) => {
                Ok(hpa)
            }
            keda => Ok(keda?.or(hpa)),
        }
    }

    pub fn named(
        caches: &Caches,
        namespace: &str,
        name: &AutoscalerRef,
    ) -> Result<Option<Self>, Problem> {
        let kind = name.kind;
        match caches.get(&dialect(kind).kind, namespace, &name.name) {
            Err(problem) if problem.reason == CRD_MISSING => Ok(None),
            found => Ok(found?.map(|object| Self { kind, object })),
        }
    }

    pub fn reference(&self) -> AutoscalerRef {
        AutoscalerRef {
            kind: self.kind,
            name: self.object.name_any(),
        }
    }

    /// The minimum as written, if it is.
    pub fn stated(&self) -> Option<u32> {
        self.number(dialect(self.kind).minimum)
    }

    pub fn default_minimum(&self) -> u32 {
        dialect(self.kind).default_minimum
    }

    pub fn minimum(&self) -> u32 {
        self.stated().unwrap_or(self.default_minimum())
    }

    pub fn maximum(&self) -> u32 {
        let stated = self.number(dialect(self.kind).maximum);
        stated.unwrap_or(DEFAULT_MAXIMUM)
    }

    /// The name of the minimum's field within `spec`.
    pub fn field(&self) -> &'static str {
        dialect(self.kind).minimum
    }

    /// Who set the minimum.
    pub fn manager(&self) -> Option<&str> {
        self.object.data["manager"].as_str()
    }

    /// `None` removes the field.
    pub fn set(&self, minimum: Option<u32>) -> Write {
        let patch = json!({"spec": {self.field(): minimum}});
        Write::patch(&dialect(self.kind).kind, &self.object, patch)
    }

    fn number(&self, field: &str) -> Option<u32> {
        u32::deserialize(&self.object.data["spec"][field]).ok()
    }
}

fn dialect(kind: AutoscalerKind) -> &'static Dialect {
    match kind {
        AutoscalerKind::HorizontalPodAutoscaler => &HPA,
        AutoscalerKind::ScaledObject => &KEDA,
    }
}

fn scaled_name(autoscaler: &DynamicObject) -> Vec<&str> {
    Vec::from_iter(autoscaler.data["spec"]["scaleTargetRef"]["name"].as_str())
}

fn scales(autoscaler: &DynamicObject, target: &TargetRef) -> bool {
    let scaled = &autoscaler.data["spec"]["scaleTargetRef"];
    let group = |version: &'_ str| version.split_once('/').map(|(group, _)| group.to_owned());
    let api_version = scaled["apiVersion"].as_str();
    scaled["name"] == target.name
        && scaled["kind"].as_str().unwrap_or("Deployment") == target.kind
        && api_version.is_none_or(|version| group(version) == group(&target.api_version))
}

fn prune(object: &mut DynamicObject, minimum: &str, maximum: &str) {
    let manager = json!(manager_of(&object.metadata, &["spec", minimum]));
    let mut spec = object
        .data
        .get_mut("spec")
        .map(Value::take)
        .unwrap_or_default();
    if let Some(fields) = spec.as_object_mut() {
        fields.retain(|key, _| ["scaleTargetRef", minimum, maximum].contains(&key.as_str()));
    }
    object.data = json!({"spec": spec, "manager": manager});
    object.metadata.managed_fields = None;
    object.metadata.annotations = None;
    object.metadata.labels = None;
}
