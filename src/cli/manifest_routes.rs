//! The routes among the files that `-f` names, standing in for a cluster.

use std::sync::Arc;

use kube::{ResourceExt, core::DynamicObject};
use serde::Deserialize;
use serde_json::{Value, json};

use super::listing::{ListableKind, listed};
use crate::{
    cluster::{Kind, Object, Objects, Schema},
    ingress::{Context, CustomRoutes, Providers, default_provider, discovery},
    metrics::Backend,
    policy::{Ingress, LimitUndo, Problem, ProviderName, StarvationPolicy},
};

/// Whether a limit at this provider is written into the user's routes, as a reference.
pub fn edits_routes(provider: ProviderName) -> bool {
    default_provider(provider).attachable().is_some()
}

/// The providers that define a kind of route of their own.
pub fn custom_routes() -> impl Iterator<Item = (ProviderName, &'static CustomRoutes)> {
    let providers = ProviderName::ALL.into_iter();
    providers.filter_map(|provider| Some((provider, discovery(provider).custom_routes.as_ref()?)))
}

pub fn listed_kind(custom: &CustomRoutes, kind: Kind) -> ListableKind {
    listed(custom.api_version, kind.kind, kind.plural)
}

/// The providers' own kinds of route and of balancer.
pub fn custom_kinds() -> impl Iterator<Item = ListableKind> {
    custom_routes().flat_map(|(_, custom)| {
        let kinds = [custom.kind].into_iter().chain(custom.balancer);
        kinds.map(|kind| listed_kind(custom, kind))
    })
}

/// The Services behind the policy's routes, as far as `objects` show them.
pub fn backends(policy: &StarvationPolicy, objects: &[Value]) -> Vec<Backend> {
    backends_among(policy, objects.iter().collect())
}

/// The Services behind the routes of a workload that has no policy yet.
pub fn behind(
    namespace: &str,
    workload: &str,
    ingress: &Ingress,
    objects: Vec<&Value>,
) -> Vec<Backend> {
    let spec = json!({"targetRef": {"kind": "", "name": workload}, "ingress": ingress});
    let spec = serde_json::from_value(spec).expect("a spec needs only a target");
    let mut policy = StarvationPolicy::new(workload, spec);
    policy.metadata.namespace = Some(namespace.into());
    backends_among(&policy, objects)
}

fn backends_among(policy: &StarvationPolicy, objects: Vec<&Value>) -> Vec<Backend> {
    let namespace = policy.namespace().unwrap_or_default();
    Providers::default().backends(&Context {
        objects: &Files { objects, namespace },
        policy,
        own_name: "",
        undo: &LimitUndo::default(),
        pods: &[],
    })
}

struct Files<'a> {
    objects: Vec<&'a Value>,
    /// The namespace of the objects that name none.
    namespace: String,
}

impl Files<'_> {
    fn find(&self, kind: &Kind, namespace: &str, name: Option<&str>) -> Vec<Object> {
        let is_wanted = |object: &&Value| {
            let metadata = &object["metadata"];
            let stated = metadata["namespace"]
                .as_str()
                .filter(|stated| !stated.is_empty());
            object["kind"] == kind.kind
                && stated.unwrap_or(&self.namespace) == namespace
                && name.is_none_or(|name| metadata["name"] == name)
        };
        let reduce = |object: &Value| {
            let mut object = DynamicObject::deserialize(object).ok()?;
            kind.reduce(&mut object);
            Some(Arc::new(object))
        };
        let wanted = self.objects.iter().copied().filter(is_wanted);
        wanted.filter_map(reduce).collect()
    }
}

impl Objects for Files<'_> {
    /// Of two objects with one name the last counts, as when the files are applied.
    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<Object>, Problem> {
        Ok(self.find(kind, namespace, Some(name)).pop())
    }

    fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<Object>, Problem> {
        Ok(self.find(kind, namespace, None))
    }

    fn referring_to(
        &self,
        kind: &Kind,
        namespace: &str,
        names: &[&str],
    ) -> Result<Vec<Object>, Problem> {
        let mut all = self.find(kind, namespace, None);
        all.retain(|object| Kind::index_keys(object).iter().any(|to| names.contains(to)));
        Ok(all)
    }

    fn peek(&self, _: &Kind, _: &str, _: Option<&[&str]>) -> Result<Vec<Object>, Problem> {
        Ok(Vec::new())
    }

    fn selected(&self, _: &Kind, _: &str, _: &str) -> Result<Vec<Object>, Problem> {
        Ok(Vec::new())
    }

    fn schema(&self, _: &Kind) -> Result<Arc<Schema>, Problem> {
        Ok(Arc::default())
    }

    fn are_files(&self) -> bool {
        true
    }
}
