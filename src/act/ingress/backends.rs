//! The Services behind a policy's routes, by which Traefik labels its metrics.

use std::collections::BTreeSet;

use kube::ResourceExt;

use super::{
    ProviderOptions,
    kinds::{self, Objects, items},
    undo::ObjectKind,
};
use crate::policy::{Provider, RouteKind, StarvationPolicy};

/// Each Service with its port, spelt as the route spells it. Empty where nothing is known.
pub fn backends(
    objects: &dyn Objects,
    options: &ProviderOptions,
    policy: &StarvationPolicy,
) -> BTreeSet<(String, Option<String>)> {
    let mut found = BTreeSet::new();
    let ingress = policy.spec.ingress.iter();
    let ingress =
        ingress.filter(|i| i.provider == Provider::Traefik && options.switch(i.provider).0);
    let namespace = policy.namespace().unwrap_or_default();
    let own = |(service, port): (&str, &str)| (service.to_owned(), Some(port.to_owned()));
    for target in ingress.flat_map(|ingress| &ingress.target_refs) {
        let kind = ObjectKind::from(target.kind).api();
        let route = objects.get(&kind, &namespace, &target.name).ok().flatten();
        match (target.kind, route) {
            (RouteKind::Service, _) => {
                let ingresses =
                    objects.referring_to(&ObjectKind::Ingress.api(), &namespace, &[&target.name]);
                let ingresses = ingresses.unwrap_or_default();
                let all = ingresses.iter().flat_map(|i| kinds::backends(i));
                found.extend(all.filter(|(name, _)| *name == target.name).map(own));
            }
            (RouteKind::Ingress, Some(route)) => found.extend(kinds::backends(&route).map(own)),
            (RouteKind::HttpRoute, Some(route)) => {
                let rules = items(&route.data["spec"]["rules"]).iter();
                let all = rules.flat_map(|rule| items(&rule["backendRefs"]));
                found.extend(all.filter_map(|backend| {
                    let port = backend["port"].as_u64().map(|port| port.to_string());
                    Some((backend["name"].as_str()?.to_owned(), port))
                }));
            }
            _ => {}
        }
    }
    found
}
