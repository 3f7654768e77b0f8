//! Checks that the objects that a policy names exist, in the files or in a cluster, and that they
//! suit the policy's remedies.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;
use kube::{ResourceExt, core::params::ListParams};
use serde_json::Value;

use crate::cli::hazards;
use crate::cli::listing::{self, Fields, ListError, ListableKind};
use crate::cli::manifest_routes::{custom_kinds, edits_routes};
use crate::policy::{Fault, StarvationPolicy, suggestion};

const KINDS: [ListableKind; 7] = [
    listing::DEPLOYMENTS,
    listing::STATEFUL_SETS,
    listing::ROLLOUTS,
    listing::SERVICES,
    listing::INGRESSES,
    listing::HTTP_ROUTES,
    listing::GRPC_ROUTES,
];

/// A kind, and the namespace in which its objects are looked up.
type KindInNamespace = (String, String);

#[derive(Default)]
pub struct ObjectIndex {
    /// Each object's name, with the warning that applies if a remedy changes that object.
    names: BTreeMap<KindInNamespace, BTreeMap<String, Option<String>>>,
    /// The scopes that were listed in the cluster, so that a name that is absent there does not
    /// exist.
    listed_in_cluster: BTreeSet<KindInNamespace>,
}

struct Reference<'a> {
    field: String,
    scope: KindInNamespace,
    name: &'a str,
}

/// Lists the objects that a policy names: first its workload, then its routes.
fn references(policy: &StarvationPolicy) -> Vec<Reference<'_>> {
    let (spec, namespace) = (&policy.spec, policy.namespace().unwrap_or_default());
    let workload = Reference {
        field: "spec.targetRef".into(),
        scope: (spec.target_ref.kind.clone(), namespace.clone()),
        name: &spec.target_ref.name,
    };
    let routes = spec.ingress.iter().flat_map(|ingress| &ingress.target_refs);
    let routes = routes.enumerate().map(|(index, route)| Reference {
        field: format!("spec.ingress.targetRefs[{index}]"),
        scope: (route.kind.to_string(), namespace.clone()),
        name: &route.name,
    });
    [workload].into_iter().chain(routes).collect()
}

fn name_and_hazard(object: &Value) -> (String, Option<String>) {
    let hazard = hazards::abrupt_shutdown(object, &object["spec"]["template"]);
    (
        object.name().into(),
        hazard.or_else(|| hazards::reverted_limit(object)),
    )
}

impl ObjectIndex {
    pub fn in_files(objects: &[Value], default_namespace: &str) -> Self {
        let mut index = Self::default();
        for object in objects {
            let namespace = Some(object.namespace()).filter(|name| !name.is_empty());
            let namespace = namespace.unwrap_or(default_namespace);
            let names = index
                .names
                .entry((object["kind"].text().into(), namespace.into()));
            names.or_default().extend([name_and_hazard(object)]);
        }
        index
    }

    /// Adds the cluster's objects, with one list call for each kind and namespace that the policies
    /// name.
    pub async fn add_cluster<'a>(
        &mut self,
        client: &kube::Client,
        policies: impl Iterator<Item = &'a StarvationPolicy>,
    ) -> anyhow::Result<()> {
        let scopes: BTreeSet<_> = policies
            .flat_map(references)
            .map(|reference| reference.scope)
            .collect();
        for scope in scopes {
            let mut kinds = KINDS.into_iter().chain(custom_kinds());
            let Some(kind) = kinds.find(|kind| kind.kind == scope.0) else {
                continue;
            };
            let keep = |object: Value| name_and_hazard(&object);
            let names = kind.list_with(client, Some(&scope.1), ListParams::default(), keep);
            match names.await {
                Ok(names) => {
                    let index = self.names.entry(scope.clone()).or_default();
                    // A workload in the files will replace the cluster's, so the file's warning
                    // counts. For a route the cluster's warning counts, because only the applied
                    // object has a GitOps tool's labels.
                    let is_route = scope.0.ends_with("Route");
                    for (name, hazard) in names {
                        let of_file = index.remove(&name).filter(|_| !is_route);
                        index.insert(name, of_file.unwrap_or(hazard));
                    }
                }
                Err(ListError::NotServed(_)) => {}
                Err(error) => bail!(error),
            }
            self.listed_in_cluster.insert(scope);
        }
        Ok(())
    }

    fn names(&self, scope: &KindInNamespace) -> impl Iterator<Item = &str> {
        self.names
            .get(scope)
            .into_iter()
            .flat_map(BTreeMap::keys)
            .map(String::as_str)
    }

    /// Warnings about the remedies that the policy allows.
    pub fn hazards(&self, policy: &StarvationPolicy) -> Vec<Fault> {
        let spec = &policy.spec;
        let provider = spec.ingress.as_ref().map(|ingress| ingress.provider);
        let limits_routes = spec.rate_limit.is_some() && provider.is_some_and(edits_routes);
        let mut warnings = Vec::new();
        for (position, Reference { field, scope, name }) in
            references(policy).into_iter().enumerate()
        {
            let is_changed = match position {
                0 => spec.scaling.is_some(),
                _ => limits_routes,
            };
            let hazard = self
                .names
                .get(&scope)
                .and_then(|names| names.get(name)?.as_ref());
            warnings.extend(
                hazard
                    .filter(|_| is_changed)
                    .map(|cause| Fault::new(field, cause)),
            );
        }
        warnings
    }

    /// Gives the faults and the warnings for names that are not found. The files may be only a part
    /// of what is applied. So without a cluster, a missing name is a fault only if the files hold
    /// the workload and a similar name.
    pub fn missing(&self, policy: &StarvationPolicy) -> (Vec<Fault>, Vec<Fault>) {
        let (mut faults, mut warnings) = (Vec::new(), Vec::new());
        let exists = |reference: &Reference| {
            self.names(&reference.scope)
                .any(|name| name == reference.name)
        };
        let references = references(policy);
        let has_workload = exists(&references[0]);
        for Reference { field, scope, name } in
            references.iter().filter(|reference| !exists(reference))
        {
            let ((kind, namespace), hint) = (scope, suggestion(name, self.names(scope)));
            if self.listed_in_cluster.contains(scope) {
                let cause =
                    format!("{kind} {name} does not exist in the namespace {namespace}{hint}");
                faults.push(Fault::new(field, cause));
            } else if self.names.contains_key(scope) {
                let cause = format!("{kind} {name} is not among the files{hint}");
                match has_workload && !hint.is_empty() {
                    true => faults.push(Fault::new(field, cause)),
                    false => warnings.push(Fault::new(field, cause)),
                }
            }
        }
        (faults, warnings)
    }
}
