//! Follows TraefikServices, which may nest, to the Services that they lead to.

use std::collections::BTreeSet;

use serde_json::Value;

use super::objects::TRAEFIK_SERVICE;
use crate::{
    ingress::context::Context,
    metrics::{Backend, BackendRole},
};

pub const KIND: &str = TRAEFIK_SERVICE.kind;
pub const OWN_PROVIDER: &str = "@kubernetescrd";

/// Bounds what a tenant's TraefikServices can cost, for each reference of a route.
const MOST_BACKENDS: usize = 100;

/// What a route or a TraefikService sends requests to.
#[derive(Clone)]
pub struct Reference {
    pub name: String,
    /// `None` means the namespace of the object that holds the reference.
    pub namespace: Option<String>,
    pub port: Option<String>,
    pub role: BackendRole,
}

impl Reference {
    pub fn list(entries: &Value) -> impl Iterator<Item = Self> {
        entries
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Self::of)
    }

    /// Reads an entry of one of Traefik's own kinds.
    fn of(entry: &Value) -> Option<Self> {
        let name = entry["name"].as_str()?;
        let name = name.strip_suffix(OWN_PROVIDER).unwrap_or(name);
        Some(Self {
            name: name.into(),
            namespace: entry["namespace"].as_str().map(Into::into),
            port: match &entry["port"] {
                Value::Number(number) => Some(number.to_string()),
                name => name.as_str().map(Into::into),
            },
            role: match entry["kind"].as_str() {
                _ if name.contains('@') => BackendRole::OtherProvider,
                Some(KIND) => BackendRole::Balancer,
                _ => BackendRole::Direct,
            },
        })
    }
}

/// The backends that a route's references lead to. If some references lead to the workload, the
/// other references are left out.
pub fn follow(context: &Context, references: Vec<Reference>) -> Vec<Backend> {
    let workload = &context.policy.spec.target_ref.name;
    let may_reach_workload = |branch: &Vec<Backend>| {
        (branch.iter())
            .any(|backend| backend.is_named_after(workload) || backend.role == BackendRole::Unread)
    };
    let branches = |with_mirrors| -> Vec<_> {
        let branch = |reference| descend(context, reference, with_mirrors);
        references.iter().map(branch).collect()
    };
    // A mirror gets copies that no caller waits for, so mirrors count only if nothing else leads to
    // the workload.
    for with_mirrors in [false, true] {
        let mut branches = branches(with_mirrors);
        if branches
            .iter()
            .flatten()
            .any(|backend| backend.is_named_after(workload))
        {
            branches.retain(may_reach_workload);
            return branches.concat();
        }
    }
    branches(false).concat()
}

/// Whether any of the references leads to the workload, or cannot be followed.
pub fn may_lead_to_workload(
    context: &Context,
    mut references: impl Iterator<Item = Reference>,
) -> bool {
    let workload = &context.policy.spec.target_ref.name;
    references.any(|reference| {
        let mut found = descend(context, &reference, true).into_iter();
        found.any(|backend| backend.is_named_after(workload) || backend.role == BackendRole::Unread)
    })
}

fn descend(context: &Context, top: &Reference, with_mirrors: bool) -> Vec<Backend> {
    let own = context.namespace();
    let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
    let mut waiting = vec![(top.clone(), own.to_owned())];
    while let Some((reference, parents)) = waiting.pop().filter(|_| found.len() < MOST_BACKENDS) {
        let named = reference.namespace.filter(|named| !named.is_empty());
        let namespace = named.unwrap_or(parents);
        let mut backend = Backend {
            service: reference.name,
            port: reference.port,
            namespace: (namespace != own).then(|| namespace.clone()),
            role: reference.role,
        };
        if backend.service.ends_with("@internal") || !seen.insert(backend.clone()) {
            continue;
        }
        match backend.role {
            BackendRole::Direct if !found.is_empty() => backend.role = BackendRole::Balanced,
            BackendRole::Balancer => {
                match (context.objects).get(&TRAEFIK_SERVICE, &namespace, &backend.service) {
                    Ok(Some(balancer)) => {
                        let next = children(&balancer.data["spec"], with_mirrors);
                        waiting.extend(next.into_iter().map(|child| (child, namespace.clone())));
                    }
                    // The operator need not have the right to read TraefikServices.
                    _ => backend.role = BackendRole::Unread,
                }
            }
            _ => {}
        }
        found.push(backend);
    }
    found
}

fn children(spec: &Value, with_mirrors: bool) -> Vec<Reference> {
    let (mirroring, failover) = (&spec["mirroring"], &spec["failover"]);
    let single = [mirroring, &failover["service"], &failover["fallback"]];
    (single.into_iter().filter_map(Reference::of))
        .chain(Reference::list(&spec["weighted"]["services"]))
        .chain(Reference::list(&spec["highestRandomWeight"]["services"]))
        .chain(Reference::list(&mirroring["mirrors"]).filter(|_| with_mirrors))
        .collect()
}
