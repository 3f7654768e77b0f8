//! Compares `ingress.routes` with the routes that exist.

use super::{
    layout::Layout,
    named_routes::{MOST_ROUTES, NamedRoute},
};
use crate::{
    decide::RouteState,
    policy::{Ingress, Problem, Reason, RouteSettings},
};

/// How many routes a message lists.
const MOST_LISTED: usize = 20;

pub fn state(route: &NamedRoute, layout: &Layout) -> RouteState {
    let counted = layout.groups.get(&route.name);
    let group = counted.map(|counted| counted.group.as_str());
    RouteState {
        counters: counted.map_or(1, |counted| counted.counters),
        ..RouteState::new(&route.name, group, route.settings.as_ref())
    }
}

/// A problem that names the entries which match no route.
pub fn unknown(ingress: &Ingress, routes: &[NamedRoute]) -> Option<Problem> {
    let is_unknown = |entry: &&RouteSettings| !routes.iter().any(|route| route.is_meant_by(entry));
    let unknown: Vec<_> = ingress
        .routes
        .iter()
        .filter(is_unknown)
        .map(describe)
        .collect();
    if unknown.is_empty() || routes.len() > MOST_ROUTES {
        return None;
    }
    let mut existing = Vec::new();
    for route in routes {
        let paths = route.paths.iter().map(|path| format!("path {path:.100}"));
        for known in paths.chain(
            route
                .rule_name
                .iter()
                .map(|name| format!("name {name:.100}")),
        ) {
            if !existing.contains(&known) {
                existing.push(known);
            }
        }
    }
    let existing = match existing.is_empty() {
        true => "none".into(),
        false => listing(&existing),
    };
    let message = format!(
        "ingress.routes has {}, which matches no route. Use one of the routes of ingress.targetRefs: {existing}",
        listing(&unknown)
    );
    Some(Problem::new(Reason::RouteNotFound, message))
}

/// Notes on what keeps the routes from being treated as the policy asks, under any provider.
pub fn notes(ingress: &Ingress, routes: &[NamedRoute]) -> Vec<String> {
    if routes.len() > MOST_ROUTES {
        return vec![format!(
            "there are more than {MOST_ROUTES} routes, so they are measured and limited as one: \
             name fewer objects in ingress.targetRefs, or join paths under a prefix"
        )];
    }
    if let [only] = routes
        && only.settings.is_some()
    {
        return vec![format!(
            "{:.100} is the only route, so its entry in ingress.routes has no effect: set the \
             policy's own latencyObjective, or add paths to {}",
            only.name,
            only.owner()
        )];
    }
    let overruled = routes.iter().filter_map(|route| {
        let used = route.settings.as_ref()?;
        let differs = |entry: &&RouteSettings| {
            (entry.priority, entry.latency_objective) != (used.priority, used.latency_objective)
        };
        let mut entries = ingress.routes.iter().filter(differs);
        let other = entries.find(|entry| entry.name.is_none() && route.is_meant_by(entry));
        let other = other.filter(|_| used.name.is_none())?;
        Some(format!(
            "{} and {} are one route of {}, so only the settings of the first entry apply: give each a rule \
             or an object of its own",
            describe(used),
            describe(other),
            route.owner()
        ))
    });
    let mut foreign = routes.iter().filter(|route| !route.leads_to_workload);
    let foreign = foreign
        .next()
        .filter(|_| routes.iter().any(|route| route.leads_to_workload));
    let foreign = foreign.map(|route| {
        format!(
            "{:.100} seems to lead to another workload, but is measured and limited with the rest \
             of {}: move it to an object of its own",
            route.name,
            route.owner()
        )
    });
    overruled.take(1).chain(foreign).collect()
}

fn describe(entry: &RouteSettings) -> String {
    match (&entry.path, &entry.name) {
        (Some(path), _) => format!("path {path:.100}"),
        (None, name) => format!("name {:.100}", name.as_deref().unwrap_or_default()),
    }
}

fn listing(all: &[String]) -> String {
    let (shown, rest) = all.split_at(all.len().min(MOST_LISTED));
    match rest.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
