//! The objects that a policy names, in the files or in a cluster: whether they exist, and suit it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;
use kube::{ResourceExt, core::params::ListParams};
use serde_json::Value;

use crate::cli::hazards;
use crate::cli::listing::{self, Fields, ListError, Listed};
use crate::cli::manifest_routes::{custom_kinds, edits_routes};
use crate::policy::{Fault, StarvationPolicy, suggestion};

const KINDS: [Listed; 7] = [
    listing::DEPLOYMENTS,
    listing::STATEFUL_SETS,
    listing::ROLLOUTS,
    listing::SERVICES,
    listing::INGRESSES,
    listing::HTTP_ROUTES,
    listing::GRPC_ROUTES,
];

/// A kind and a namespace.
type Place = (String, String);

#[derive(Default)]
pub struct Known {
    /// Each object's name, and what a remedy on that object would run into.
    names: BTreeMap<Place, BTreeMap<String, Option<String>>>,
    /// Where the cluster was asked, so that there can be no others.
    complete: BTreeSet<Place>,
}

struct Reference<'a> {
    field: String,
    place: Place,
    name: &'a str,
}

/// The workload comes first.
fn references(policy: &StarvationPolicy) -> Vec<Reference<'_>> {
    let (spec, namespace) = (&policy.spec, policy.namespace().unwrap_or_default());
    let workload = Reference {
        field: "spec.targetRef".into(),
        place: (spec.target_ref.kind.clone(), namespace.clone()),
        name: &spec.target_ref.name,
    };
    let routes = spec.ingress.iter().flat_map(|it| &it.target_refs);
    let routes = routes.enumerate().map(|(index, route)| Reference {
        field: format!("spec.ingress.targetRefs[{index}]"),
        place: (route.kind.to_string(), namespace.clone()),
        name: &route.name,
    });
    [workload].into_iter().chain(routes).collect()
}

fn entry(object: &Value) -> (String, Option<String>) {
    let hazard = hazards::abrupt_shutdown(object, &object["spec"]["template"]);
    (
        object.name().into(),
        hazard.or_else(|| hazards::reverted_limit(object)),
    )
}

impl Known {
    pub fn in_files(objects: &[Value], default_namespace: &str) -> Self {
        let mut known = Self::default();
        for object in objects {
            let namespace = Some(object.namespace()).filter(|it| !it.is_empty());
            let namespace = namespace.unwrap_or(default_namespace);
            let names = known
                .names
                .entry((object["kind"].text().into(), namespace.into()));
            names.or_default().extend([entry(object)]);
        }
        known
    }

    /// One list for each kind and namespace that the policies name.
    pub async fn add_cluster<'a>(
        &mut self,
        client: &kube::Client,
        policies: impl Iterator<Item = &'a StarvationPolicy>,
    ) -> anyhow::Result<()> {
        let places: BTreeSet<_> = policies.flat_map(references).map(|it| it.place).collect();
        for place in places {
            let Some(kind) = KINDS
                .into_iter()
                .chain(custom_kinds())
                .find(|it| it.kind == place.0)
            else {
                continue;
            };
            let keep = |object: Value| entry(&object);
            let names = kind.list_with(client, Some(&place.1), ListParams::default(), keep);
            match names.await {
                Ok(names) => {
                    let known = self.names.entry(place.clone()).or_default();
                    // A file's object is about to replace the cluster's, but lacks the marks of tools.
                    let is_route = place.0.ends_with("Route");
                    for (name, hazard) in names {
                        let of_file = known.remove(&name).filter(|_| !is_route);
                        known.insert(name, of_file.unwrap_or(hazard));
                    }
                }
                Err(ListError::NotServed(_)) => {}
                Err(error) => bail!(error),
            }
            self.complete.insert(place);
        }
        Ok(())
    }

    fn names(&self, place: &Place) -> impl Iterator<Item = &str> {
        self.names
            .get(place)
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
        for (index, Reference { field, place, name }) in references(policy).into_iter().enumerate()
        {
            let is_changed = match index {
                0 => spec.scaling.is_some(),
                _ => limits_routes,
            };
            let hazard = self
                .names
                .get(&place)
                .and_then(|names| names.get(name)?.as_ref());
            warnings.extend(
                hazard
                    .filter(|_| is_changed)
                    .map(|cause| Fault::new(field, cause)),
            );
        }
        warnings
    }

    /// The faults, and the warnings. Files may be only a part of what is applied, so there a name
    /// is at fault only if it is close to another, and the workload is among them.
    pub fn missing(&self, policy: &StarvationPolicy) -> (Vec<Fault>, Vec<Fault>) {
        let (mut faults, mut warnings) = (Vec::new(), Vec::new());
        let exists = |it: &Reference| self.names(&it.place).any(|name| name == it.name);
        let references = references(policy);
        let has_workload = exists(&references[0]);
        for Reference { field, place, name } in references.iter().filter(|it| !exists(it)) {
            let ((kind, namespace), hint) = (place, suggestion(name, self.names(place)));
            if self.complete.contains(place) {
                let cause =
                    format!("{kind} {name} does not exist in the namespace {namespace}{hint}");
                faults.push(Fault::new(field, cause));
            } else if self.names.contains_key(place) {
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
