//! HPAs and KEDA's ScaledObjects. Where one of them owns the replicas, unstarve raises its minimum.

use kube::{ResourceExt, core::DynamicObject};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    cache::{Caches, Kind, Object, Objects, index},
    managed_fields::{count_setter, manifest, raised},
};
use crate::policy::{
    AutoscalerKind, AutoscalerRef, Problem, Reason, TargetRef,
    marks::{Manifest, RAISED_LABEL, Raised},
};

/// The fields in which one kind of autoscaler keeps its minimum and its maximum.
struct BoundFields {
    kind: Kind,
    minimum: &'static str,
    default_minimum: u32,
    maximum: &'static str,
}

const HPA: BoundFields = BoundFields {
    kind: Kind {
        group: "autoscaling",
        version: "v2",
        kind: "HorizontalPodAutoscaler",
        plural: "horizontalpodautoscalers",
        prune: |object| {
            prune(object, "minReplicas", "maxReplicas");
            // KEDA's annotations mean nothing to an HPA.
            object.data["pause"] = Value::Null;
        },
        refers_to: scaled_name,
    },
    minimum: "minReplicas",
    default_minimum: 1,
    maximum: "maxReplicas",
};

const KEDA: BoundFields = BoundFields {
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

/// An HPA or a ScaledObject.
pub struct AutoscalerObject {
    kind: AutoscalerKind,
    object: Object,
}

impl AutoscalerObject {
    /// The autoscaler of `target`. A ScaledObject takes precedence over the HPA that KEDA derives
    /// from it.
    pub fn on(
        caches: &Caches,
        namespace: &str,
        target: &TargetRef,
    ) -> Result<Option<Self>, Problem> {
        let find = |kind| -> Result<_, Problem> {
            let objects = caches.referring_to(&fields(kind).kind, namespace, &[&target.name])?;
            let object = objects.into_iter().find(|object| scales(object, target));
            Ok(object.map(|object| Self { kind, object }))
        };
        let keda = find(AutoscalerKind::ScaledObject);
        let hpa = find(AutoscalerKind::HorizontalPodAutoscaler)?;
        let derived = hpa.as_ref().is_some_and(Self::is_derived);
        match keda {
            Err(problem)
                if !derived
                    && [Reason::CrdMissing, Reason::Forbidden].contains(&problem.reason) =>
            {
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
        match caches.get(&fields(kind).kind, namespace, &name.name) {
            Err(problem) if problem.reason == Reason::CrdMissing => Ok(None),
            found => Ok(found?.map(|object| Self { kind, object })),
        }
    }

    /// The autoscalers that bear a mark, or whose `managedFields` show the operator, in one list
    /// for each kind.
    pub fn marked(caches: &Caches, namespace: &str) -> Vec<Result<Vec<Self>, Problem>> {
        let kinds = [
            AutoscalerKind::HorizontalPodAutoscaler,
            AutoscalerKind::ScaledObject,
        ];
        let of = |kind| {
            let found = caches.peek(
                &fields(kind).kind,
                namespace,
                Some(&[index::MARKED, index::TRACED]),
            )?;
            let found = found.into_iter().map(|object| Self { kind, object });
            // KEDA copies a ScaledObject's labels to its HPA.
            Ok(found.filter(|found| !found.is_derived()).collect())
        };
        kinds.map(of).into()
    }

    fn is_derived(&self) -> bool {
        let mut owners = self.object.owner_references().iter();
        owners.any(|owner| owner.kind == KEDA.kind.kind)
    }

    pub fn target(&self) -> TargetRef {
        let scaled = &self.object.data["spec"]["scaleTargetRef"];
        let text = |field, default| scaled[field].as_str().unwrap_or(default).to_owned();
        TargetRef {
            api_version: text("apiVersion", "apps/v1"),
            kind: text("kind", "Deployment"),
            name: text("name", ""),
        }
    }

    pub fn raised(&self) -> Option<Raised> {
        raised(&self.object.metadata)
    }

    /// The annotation, if any, that tells KEDA to add no replicas, whatever the minimum is.
    pub fn pause(&self) -> Option<&str> {
        self.object.data["pause"].as_str()
    }

    pub fn reference(&self) -> AutoscalerRef {
        AutoscalerRef {
            kind: self.kind,
            name: self.object.name_any(),
        }
    }

    /// The minimum in the spec, or `None` if the field is absent.
    pub fn stated(&self) -> Option<u32> {
        self.number(fields(self.kind).minimum)
    }

    pub fn default_minimum(&self) -> u32 {
        fields(self.kind).default_minimum
    }

    pub fn minimum(&self) -> u32 {
        self.stated().unwrap_or(self.default_minimum())
    }

    pub fn maximum(&self) -> u32 {
        let stated = self.number(fields(self.kind).maximum);
        stated.unwrap_or(DEFAULT_MAXIMUM)
    }

    /// The name of the minimum's field within `spec`.
    pub fn field(&self) -> &'static str {
        fields(self.kind).minimum
    }

    /// The field manager that set the minimum.
    pub fn manager(&self) -> Option<&str> {
        self.object.data["manager"].as_str()
    }

    pub fn manifest(&self) -> Option<Manifest> {
        Manifest::deserialize(&self.object.data["manifest"]).ok()
    }

    pub fn object(&self) -> (&'static Kind, &Object) {
        (&fields(self.kind).kind, &self.object)
    }

    fn number(&self, field: &str) -> Option<u32> {
        u32::deserialize(&self.object.data["spec"][field]).ok()
    }
}

fn fields(kind: AutoscalerKind) -> &'static BoundFields {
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
    let value = u32::deserialize(&object.data["spec"][minimum]).ok();
    let manager = json!(count_setter(&object.metadata, minimum, value));
    let manifest = manifest(&object.metadata, minimum);
    let mut annotations = object.annotations().iter();
    let pause = annotations.find(|(key, value)| is_pause(key, value));
    let pause = json!(pause.map(|(key, _)| key));
    let mut spec = object
        .data
        .get_mut("spec")
        .map(Value::take)
        .unwrap_or_default();
    if let Some(fields) = spec.as_object_mut() {
        fields.retain(|key, _| ["scaleTargetRef", minimum, maximum].contains(&key.as_str()));
    }
    object.data = json!({"spec": spec, "manager": manager, "manifest": manifest, "pause": pause});
    object.metadata.managed_fields = None;
    object.metadata.annotations = None;
    let label = object.labels_mut().remove_entry(RAISED_LABEL);
    object.metadata.labels = label.map(|label| [label].into());
}

/// Whether an annotation pauses scaling out. KEDA treats a boolean that it cannot parse as true.
fn is_pause(annotation: &str, value: &str) -> bool {
    match annotation.strip_prefix("autoscaling.keda.sh/") {
        Some("paused-replicas") => true,
        Some("paused" | "paused-scale-out") => {
            !["false", "False", "FALSE", "f", "F", "0"].contains(&value)
        }
        _ => false,
    }
}
