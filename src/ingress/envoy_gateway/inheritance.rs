//! The limits that routes get from their Gateways and listeners.

use kube::ResourceExt;

use super::{
    objects::LISTENER_SET,
    policies::{TrafficPolicy, policies},
    tightening::Inherited,
};
use crate::{
    ingress::{
        context::Context,
        json,
        routes::{HttpRouteSpec, ParentRef, Route},
    },
    policy::{Problem, Reason},
};

pub fn inherited(context: &Context, routes: &[&Route]) -> Result<Inherited, Problem> {
    let mut found = Vec::new();
    for route in routes {
        for parent in json::spec::<HttpRouteSpec>(&route.object)?
            .parent_refs
            .iter()
            .flatten()
        {
            found.extend(inherited_from(context, parent, context.namespace())?);
        }
    }
    let foreign_pages = found.iter().filter(|parent| parent.has_foreign_config_map);
    let with_foreign_pages = foreign_pages
        .filter_map(|parent| parent.from.clone())
        .next();
    found.sort_by_key(|inherited| inherited.from.is_none());
    found.dedup_by(|a, b| {
        (&a.circuit_breaker, &a.rate_limit) == (&b.circuit_breaker, &b.rate_limit)
    });
    if found.len() > 1 {
        let message = "the routes inherit different limits from their Gateways or listeners, and \
                       one policy cannot keep them all: list only routes that inherit the same limits in ingress.targetRefs";
        return Err(Problem::new(Reason::LimitConflict, message));
    }
    let inherited = found.pop().unwrap_or_default();
    Ok(Inherited {
        has_foreign_config_map: with_foreign_pages.is_some(),
        from: with_foreign_pages.or(inherited.from),
        ..inherited
    })
}

/// The limits that a route inherits from each listener that `parent` stands for. `namespace` is
/// that of the object which names `parent`.
fn inherited_from(
    context: &Context,
    parent: &ParentRef,
    namespace: &str,
) -> Result<Vec<Inherited>, Problem> {
    let namespace = parent.namespace.as_deref().unwrap_or(namespace);
    let kind = parent.kind.as_deref().unwrap_or("Gateway");
    let policies = policies(context, namespace)?;
    let on = |policy: &TrafficPolicy, section: &dyn Fn(&Option<String>) -> bool| {
        policy.spec.targets().any(|target| {
            target.kind == kind && target.name == parent.name && section(&target.section_name)
        })
    };
    // Gateways are not watched, so a selector is taken to match.
    let on_gateway = policies.iter().find(|policy| {
        on(policy, &Option::is_none) || policy.spec.selectors().iter().any(|s| s.kind == kind)
    });
    let listener = &parent.section_name;
    let is_used =
        |section: &Option<String>| section.is_some() && (listener.is_none() || section == listener);
    let mut closest: Vec<_> = policies
        .iter()
        .filter(|policy| on(policy, &is_used))
        .map(Some)
        .collect();
    if closest.is_empty() || listener.is_none() {
        closest.push(on_gateway);
    }
    let mut found = Vec::new();
    for policy in closest {
        if policy.is_none()
            && kind == LISTENER_SET.kind
            && let Some(gateway) = gateway_of(context, namespace, &parent.name)?
        {
            // The policies of the Gateway's own listeners do not apply, and no listener has this name.
            let whole = ParentRef {
                kind: None,
                section_name: Some(String::new()),
                ..gateway
            };
            found.extend(inherited_from(context, &whole, namespace)?);
            continue;
        }
        found.push(Inherited {
            from: policy.map(|policy| format!("{namespace}/{}", policy.object.name_any())),
            has_foreign_config_map: namespace != context.namespace()
                && policy.is_some_and(TrafficPolicy::has_page_in_config_map),
            circuit_breaker: policy.and_then(|policy| policy.spec.circuit_breaker.clone()),
            rate_limit: policy.and_then(|policy| policy.spec.rate_limit.clone()),
        });
    }
    Ok(found)
}

/// The Gateway of a ListenerSet. `None` if the set is missing, or if the operator may not read it.
fn gateway_of(
    context: &Context,
    namespace: &str,
    name: &str,
) -> Result<Option<ParentRef>, Problem> {
    match context.objects.get(&LISTENER_SET, namespace, name) {
        Ok(Some(set)) => json::parse(&set, &set.data["spec"]["parentRef"]),
        Err(problem) if problem.reason.is_transient() => Err(problem),
        _ => Ok(None),
    }
}
