//! How each kind of route refers to a Traefik Middleware.
//!
//! The operator's reference goes last, so that requests which the user's own middlewares turn away
//! take none of the budget. It is recognised by name, so removing it needs no earlier value.

use kube::{ResourceExt, core::DynamicObject};
use serde_json::{Value, json};

use super::objects::{INGRESS_ROUTE, IngressRouteSpec, MIDDLEWARE, MiddlewareRef};
use crate::{
    cluster::Kind,
    ingress::{
        json, overlay,
        routes::{HttpFilter, HttpRouteSpec, INGRESS, LocalRef, SERVICE, is_gateway_route},
    },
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
    let wanted = with(kind, route, holder, &mut |_| None, false).ok()?;
    json::difference(&overlay::view(route), &wanted)
}

/// The names of the operator's Middlewares that `route` refers to.
pub fn ours(kind: &Kind, route: &DynamicObject) -> Vec<String> {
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
                .filter(|it| it.kind == MIDDLEWARE.kind)
                .map(|it| it.name),
        );
    }
    names.retain(|name| is_own_name(name));
    names.sort();
    names.dedup();
    names
}

fn annotation_key(kind: &Kind) -> Option<&'static str> {
    let keys = [(SERVICE, ON_SERVICE), (INGRESS, ON_INGRESS)].into_iter();
    keys.filter(|(annotated, _)| annotated == kind)
        .map(|(_, key)| key)
        .next()
}

/// The view of `route` in which each rule refers to no other Middleware of `holder` than the one
/// that `wanted` gives for its index. An annotation is for all rules, and has no index.
pub fn with(
    kind: &Kind,
    route: &DynamicObject,
    holder: &str,
    wanted: &mut dyn FnMut(Option<usize>) -> Option<String>,
    safe_naming: bool,
) -> Result<Value, Problem> {
    let mut view = overlay::view(route);
    let is_ours = |name: &str| holder_of(name) == holder;
    if let Some(key) = annotation_key(kind) {
        let ours = wanted(None).map(|it| namespace_prefix(route, safe_naming) + &it + PROVIDER);
        let before = listed(route, key);
        let mut list = Some(before.iter().map(|it| it.to_string()).collect());
        let ending = format!("{holder}{PROVIDER}");
        let name_of = |it: &String| Some(it.trim().to_owned()).filter(|it| it.ends_with(&ending));
        set(&mut list, ours, name_of, |reference| reference);
        let list = list.unwrap_or_default();
        if list != before {
            view["metadata"]["annotations"][key] =
                json!((!list.is_empty()).then(|| list.join(",")));
        }
    } else if *kind == INGRESS_ROUTE {
        let mut spec: IngressRouteSpec = json::spec(route)?;
        for (index, rule) in spec.routes.iter_mut().flatten().enumerate() {
            let ours = rule.forwards().then(|| wanted(Some(index))).flatten();
            let name_of = |it: &MiddlewareRef| is_ours(&it.name).then(|| it.name.clone());
            set(&mut rule.middlewares, ours, name_of, |name| MiddlewareRef {
                name,
                namespace: None,
            });
        }
        view["spec"] = json::stored(&spec);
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
            set(&mut rule.filters, ours, name_of, |name| HttpFilter {
                r#type: "ExtensionRef".into(),
                extension_ref: Some(reference(name)),
                other: Default::default(),
            });
        }
        view["spec"] = json::stored(&spec);
    }
    Ok(view)
}

/// Leaves `wanted` as the only entry of the operator's, in the place of the one before it. A list
/// that this empties goes too. `name_of` gives the name in an entry, if that is the operator's.
fn set<T>(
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
    let place = entries.iter().position(|it| name_of(it).is_some());
    entries.retain(|it| name_of(it).is_none());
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
    let words: Vec<_> = namespace
        .split('-')
        .filter(|word| !word.is_empty())
        .collect();
    format!("{}-", words.join("-"))
}

fn listed<'a>(route: &'a DynamicObject, key: &str) -> Vec<&'a str> {
    let list = route.annotations().get(key);
    let list = list.filter(|list| !list.trim().is_empty());
    list.into_iter().flat_map(|list| list.split(',')).collect()
}
