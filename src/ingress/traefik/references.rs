//! How each kind of route refers to a Traefik Middleware.
//!
//! The operator's reference goes last, so that requests which the user's own middlewares refuse do
//! not count against the limit. The reference is recognised by name, so removing it needs no
//! earlier value.

use kube::{ResourceExt, core::DynamicObject};
use serde_json::{Value, json};

use super::objects::{INGRESS_ROUTE, IngressRouteSpec, MIDDLEWARE, MiddlewareRef};
use crate::{
    cluster::Kind,
    ingress::{
        json, overlay,
        routes::{HttpFilter, HttpRouteSpec, INGRESS, LocalRef, SERVICE, is_gateway_route},
    },
    metrics::normalize,
    policy::{
        Problem,
        marks::{holder_of, is_own_name},
    },
};

const ON_SERVICE: &str = "traefik.ingress.kubernetes.io/service.middlewares";
const ON_INGRESS: &str = "traefik.ingress.kubernetes.io/router.middlewares";
const PROVIDER: &str = "@kubernetescrd";

/// The merge patch that removes every reference to a Middleware of `holder`, if there is one.
pub fn removal(kind: &Kind, route: &DynamicObject, holder: &str) -> Option<Value> {
    let wanted = view_with_references(kind, route, holder, &mut |_| None, false).ok()?;
    json::difference(&overlay::view(route), &wanted)
}

/// The names of the operator's Middlewares that `route` refers to.
pub fn own_middlewares(kind: &Kind, route: &DynamicObject) -> Vec<String> {
    let mut names = Vec::new();
    if let Some(key) = annotation_key(kind) {
        let prefixes = [true, false].map(|safe_naming| namespace_prefix(route, safe_naming));
        let local = |reference: &str| {
            let qualified = reference.trim().strip_suffix(PROVIDER)?;
            prefixes
                .iter()
                .find_map(|prefix| Some(qualified.strip_prefix(prefix)?.to_owned()))
        };
        names.extend(listed(route, key).into_iter().filter_map(local));
    } else if *kind == INGRESS_ROUTE {
        let rules = json::spec::<IngressRouteSpec>(route)
            .unwrap_or_default()
            .routes;
        let lists = rules
            .into_iter()
            .flatten()
            .filter_map(|rule| rule.middlewares);
        names.extend(lists.flatten().map(|entry| entry.name));
    } else if is_gateway_route(kind) {
        let rules = json::spec::<HttpRouteSpec>(route).unwrap_or_default().rules;
        let lists = rules.into_iter().flatten().filter_map(|rule| rule.filters);
        let references = lists.flatten().filter_map(|filter| filter.extension_ref);
        names.extend(
            references
                .filter(|reference| reference.kind == MIDDLEWARE.kind)
                .map(|reference| reference.name),
        );
    }
    names.retain(|name| is_own_name(name));
    names.sort();
    names.dedup();
    names
}

fn annotation_key(kind: &Kind) -> Option<&'static str> {
    let mut keys = [(SERVICE, ON_SERVICE), (INGRESS, ON_INGRESS)].into_iter();
    keys.find(|(annotated, _)| annotated == kind)
        .map(|(_, key)| key)
}

/// The view of `route` in which each rule refers to the Middleware that `wanted` gives for the
/// rule's index, and to no other Middleware of `holder`. An annotation covers all rules, and has no
/// index.
pub fn view_with_references(
    kind: &Kind,
    route: &DynamicObject,
    holder: &str,
    wanted: &mut dyn FnMut(Option<usize>) -> Option<String>,
    safe_naming: bool,
) -> Result<Value, Problem> {
    let mut view = overlay::view(route);
    let is_ours = |name: &str| holder_of(name) == holder;
    if let Some(key) = annotation_key(kind) {
        let ours = wanted(None).map(|name| namespace_prefix(route, safe_naming) + &name + PROVIDER);
        let before = listed(route, key);
        let mut list = Some(before.iter().map(|entry| entry.to_string()).collect());
        let ending = format!("{holder}{PROVIDER}");
        let name_of = |entry: &String| {
            Some(entry.trim().to_owned()).filter(|reference| reference.ends_with(&ending))
        };
        replace_own_entry(&mut list, ours, name_of, |reference| reference);
        let list = list.unwrap_or_default();
        if list != before {
            view["metadata"]["annotations"][key] =
                json!((!list.is_empty()).then(|| list.join(",")));
        }
    } else if *kind == INGRESS_ROUTE {
        let mut spec: IngressRouteSpec = json::spec(route)?;
        for (index, rule) in spec.routes.iter_mut().flatten().enumerate() {
            let ours = rule.forwards().then(|| wanted(Some(index))).flatten();
            let name_of = |entry: &MiddlewareRef| is_ours(&entry.name).then(|| entry.name.clone());
            replace_own_entry(&mut rule.middlewares, ours, name_of, |name| MiddlewareRef {
                name,
                namespace: None,
            });
        }
        view["spec"] = json::without_nulls(&spec);
    } else if is_gateway_route(kind) {
        let reference = |name| LocalRef {
            group: MIDDLEWARE.group.into(),
            kind: MIDDLEWARE.kind.into(),
            name,
        };
        let name_of = |filter: &HttpFilter| {
            let to = filter.extension_ref.as_ref()?;
            (is_ours(&to.name) && *to == reference(to.name.clone())).then(|| to.name.clone())
        };
        let mut spec: HttpRouteSpec = json::spec(route)?;
        for (index, rule) in spec.rules.iter_mut().flatten().enumerate() {
            let ours = rule.forwards().then(|| wanted(Some(index))).flatten();
            replace_own_entry(&mut rule.filters, ours, name_of, |name| HttpFilter {
                r#type: "ExtensionRef".into(),
                extension_ref: Some(reference(name)),
                other: Default::default(),
            });
        }
        view["spec"] = json::without_nulls(&spec);
    }
    Ok(view)
}

/// Replaces the operator's entries in `list` with `wanted`, at the position of the first. A list
/// that becomes empty is removed. `name_of` gives an entry's name if the entry is the operator's.
fn replace_own_entry<T>(
    list: &mut Option<Vec<T>>,
    wanted: Option<String>,
    name_of: impl Fn(&T) -> Option<String>,
    entry: impl FnOnce(String) -> T,
) {
    if list
        .iter()
        .flatten()
        .filter_map(&name_of)
        .eq(wanted.clone())
    {
        return;
    }
    let mut entries = list.take().unwrap_or_default();
    let place = entries
        .iter()
        .position(|existing| name_of(existing).is_some());
    entries.retain(|existing| name_of(existing).is_none());
    if let Some(name) = wanted {
        entries.insert(place.unwrap_or(entries.len()), entry(name));
    }
    *list = Some(entries).filter(|entries| !entries.is_empty());
}

fn namespace_prefix(route: &DynamicObject, safe_naming: bool) -> String {
    let namespace = route.namespace().unwrap_or_default();
    if safe_naming {
        return format!("{namespace}_");
    }
    // Without safe naming, Traefik collapses each run of dashes.
    normalize(&namespace) + "-"
}

fn listed<'a>(route: &'a DynamicObject, key: &str) -> Vec<&'a str> {
    let list = route.annotations().get(key);
    let list = list.filter(|list| !list.trim().is_empty());
    list.into_iter().flat_map(|list| list.split(',')).collect()
}
