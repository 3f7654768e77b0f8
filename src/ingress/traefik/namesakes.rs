//! Objects of other namespaces to which Traefik gives the same name as to a policy's own.
//!
//! Traefik joins a namespace and a name with a dash, so `cart` in `shop-staging` and `staging-cart`
//! in `shop` are both `shop-staging-cart`.

use kube::{ResourceExt, core::DynamicObject};

use super::objects::{INGRESS_ROUTE, MIDDLEWARE, TRAEFIK_SERVICE, name_hash};
use crate::{
    cluster::Kind,
    ingress::{
        context::Context,
        routes::{self, GRPC_ROUTE, HTTP_ROUTE, INGRESS, SERVICE},
    },
    metrics::{Backend, BackendRole, normalize},
    policy::{Problem, Reason, RouteKind, marks::holder_of},
};

/// The kinds whose names occur in Traefik's series.
const NAMED_KINDS: [(Kind, BackendRole); 6] = [
    (SERVICE, BackendRole::Foreign(RouteKind::Service)),
    (INGRESS, BackendRole::Foreign(RouteKind::Ingress)),
    (INGRESS_ROUTE, BackendRole::Foreign(RouteKind::IngressRoute)),
    (HTTP_ROUTE, BackendRole::Foreign(RouteKind::HttpRoute)),
    (GRPC_ROUTE, BackendRole::Foreign(RouteKind::GrpcRoute)),
    (TRAEFIK_SERVICE, BackendRole::ForeignBalancer),
];

fn joined(namespace: &str, name: &str) -> String {
    normalize(&format!("{namespace}-{name}"))
}

/// Whether one of two names consists of the first words of the other.
fn overlap(first: &str, second: &str) -> bool {
    let [first, second] =
        [first, second].map(|name| name.split('-').filter(|word| !word.is_empty()));
    first.zip(second).all(|(left, right)| left == right)
}

/// The namespaces in which an object can have the same name in Traefik as one of the policy's. The
/// policy's own namespace is among them.
fn similar_namespaces(context: &Context, kind: &Kind) -> Vec<String> {
    context
        .objects
        .namespaces(kind, &|other| overlap(other, context.namespace()))
}

/// Fails if Traefik could load somebody else's Middleware in place of one of the policy's.
pub fn check_middlewares(context: &Context) -> Result<(), Problem> {
    let (namespace, hash) = (context.namespace(), name_hash(context.own_name));
    let prefix = normalize(namespace) + "-";
    for similar in similar_namespaces(context, &MIDDLEWARE) {
        for other in context
            .objects
            .referring_to(&MIDDLEWARE, &similar, &[hash])?
        {
            let name = other.name_any();
            let in_traefik = joined(&similar, &name);
            if let Some(own) = in_traefik.strip_prefix(&prefix)
                && holder_of(own) == context.own_name
                && (similar.as_str(), name.as_str()) != (namespace, own)
            {
                let message = format!(
                    "no limit is attached, because Traefik cannot tell Middleware {name} in namespace \
                     {similar} from the operator's own: delete that Middleware, or rename the policy"
                );
                return Err(Problem::new(Reason::RouteUnsuitable, message));
            }
        }
    }
    Ok(())
}

/// The objects of other namespaces whose series could be taken for those of `backends`. Of two
/// objects with one name in Traefik, the older keeps the series.
pub fn foreign(context: &Context, backends: &[Backend]) -> Vec<Backend> {
    let (own, spec) = (context.namespace(), &context.policy.spec);
    let targets = spec.ingress.iter().flat_map(|ingress| &ingress.target_refs);
    let names =
        (targets.map(|target| &target.name)).chain(backends.iter().map(|backend| &backend.service));
    let names: Vec<_> = names.map(|name| (joined(own, name), name)).collect();
    // If the backends are not all known, their names are guessed, and a guess can match any object.
    let is_guessing = backends.is_empty()
        || backends
            .iter()
            .any(|backend| backend.role == BackendRole::Unread);

    let mut found = Vec::new();
    let namespaces = similar_namespaces(context, &SERVICE);
    for namespace in namespaces.iter().filter(|namespace| *namespace != own) {
        for (kind, role) in &NAMED_KINDS {
            for object in context
                .objects
                .peek(kind, namespace, None)
                .unwrap_or_default()
            {
                let name = object.name_any();
                let in_traefik = joined(namespace, &name);
                let is_near = is_guessing || names.iter().any(|(own, _)| overlap(own, &in_traefik));
                let is_newer = names.iter().any(|(own, own_name)| {
                    *own == in_traefik && is_older(context, kind, own_name, &object)
                });
                let is_backend = backends.iter().any(|backend| {
                    backend.namespace.as_ref() == Some(namespace) && backend.service == name
                });
                if is_near && !is_newer && !is_backend {
                    found.extend(spellings(kind, &object).into_iter().map(|service| Backend {
                        service,
                        port: None,
                        namespace: Some(namespace.clone()),
                        role: *role,
                    }));
                }
            }
        }
    }
    found
}

fn is_older(context: &Context, kind: &Kind, own_name: &str, other: &DynamicObject) -> bool {
    let own = context.get(kind, own_name).ok().flatten();
    own.is_some_and(|own| own.creation_timestamp() < other.creation_timestamp())
}

/// The names under which an object occurs in series. An Ingress occurs only together with one of
/// its Services.
fn spellings(kind: &Kind, object: &DynamicObject) -> Vec<String> {
    let name = object.name_any();
    if *kind != INGRESS {
        return vec![name];
    }
    let backends = routes::backends(object);
    backends
        .map(|(service, _)| format!("{name}/{service}"))
        .collect()
}

/// A problem that names an object of the policy's whose series are not read, because an older
/// object has the same name in Traefik.
pub fn ambiguity(context: &Context, backends: &[Backend]) -> Option<Problem> {
    let (own, ingress) = (context.namespace(), context.policy.spec.ingress.as_ref()?);
    let (foreign, known): (Vec<_>, Vec<_>) =
        backends.iter().partition(|backend| backend.is_foreign());
    let is_taken = |name: &&String| {
        foreign.iter().any(|other| {
            let namespace = other.namespace.as_deref().unwrap_or_default();
            joined(namespace, &other.service) == joined(own, name)
        })
    };
    let targets = ingress.target_refs.iter().map(|target| &target.name);
    let name = (targets.chain(known.iter().map(|backend| &backend.service))).find(is_taken)?;
    let message = format!(
        "Traefik joins names with dashes, and cannot tell {name} from an older object in another \
         namespace, so its series are not read: rename {name}"
    );
    Some(Problem::new(Reason::AmbiguousRoute, message))
}
