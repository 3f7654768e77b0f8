//! The parts of Traefik's own objects that are read or written.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    cluster::Kind,
    ingress::{
        json::OtherFields,
        pruning::{group_holder, kind},
    },
    policy::{Limit, LimitKind},
};

/// A Middleware can also be looked up by the [`name_hash`] of its name.
pub const MIDDLEWARE: Kind = Kind {
    refers_to: |middleware| {
        let mut keys = group_holder(middleware);
        keys.extend(middleware.metadata.name.as_deref().map(name_hash));
        keys
    },
    ..kind("traefik.io", "v1alpha1", "Middleware", "middlewares")
};
/// An IngressRoute can be looked up by its parents in the same namespace.
pub const INGRESS_ROUTE: Kind = Kind {
    refers_to: |route| {
        let parents = route.data["spec"]["parentRefs"].as_array().into_iter();
        let is_local = |parent: &&Value| {
            let namespace = parent["namespace"].as_str();
            namespace.is_none() || namespace == route.metadata.namespace.as_deref()
        };
        let local = parents.flatten().filter(is_local);
        local.filter_map(|parent| parent["name"].as_str()).collect()
    },
    ..kind("traefik.io", "v1alpha1", "IngressRoute", "ingressroutes")
};
pub const TRAEFIK_SERVICE: Kind = kind(
    "traefik.io",
    "v1alpha1",
    "TraefikService",
    "traefikservices",
);

/// The last word of a name. In the names of the operator's objects, that word is a hash of the
/// policy's name.
pub fn name_hash(name: &str) -> &str {
    name.rsplit(['-', '.']).next().unwrap_or(name)
}

/// The cap of a Middleware that is not limiting. To `inFlightReq`, 0 would mean "reject all".
const UNLIMITED: u32 = 1_000_000_000;

/// Makes all requests share one counter. Traefik counts by source, and no request has this many
/// forwarded addresses, so every request gets the empty source.
const EVERYONE: SourceCriterion = SourceCriterion {
    ip_strategy: IpStrategy { depth: 10_000_000 },
};

/// Exactly one field is set, because a Middleware of two types breaks its routes.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MiddlewareSpec {
    in_flight_req: Option<InFlightReq>,
    rate_limit: Option<RateLimit>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct InFlightReq {
    amount: u32,
    source_criterion: SourceCriterion,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RateLimit {
    average: u32,
    period: &'static str,
    burst: u32,
    source_criterion: SourceCriterion,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SourceCriterion {
    ip_strategy: IpStrategy,
}

#[derive(Serialize)]
struct IpStrategy {
    depth: u32,
}

impl MiddlewareSpec {
    pub fn new(limit: Option<Limit>) -> Self {
        let number = limit.map_or(UNLIMITED, |limit| limit.per_counter);
        let is_rate = limit.is_some_and(|limit| limit.kind == LimitKind::Rate);
        Self {
            in_flight_req: (!is_rate).then_some(InFlightReq {
                amount: number,
                source_criterion: EVERYONE,
            }),
            rate_limit: is_rate.then_some(RateLimit {
                average: number,
                period: "1s",
                // A smaller bucket rejects randomly spaced requests well under the average.
                burst: number.div_ceil(2),
                source_criterion: EVERYONE,
            }),
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct IngressRouteSpec {
    pub routes: Option<Vec<Rule>>,
    #[serde(flatten)]
    other: OtherFields,
}

#[derive(Serialize, Deserialize)]
pub struct Rule {
    services: Option<Vec<Value>>,
    pub middlewares: Option<Vec<MiddlewareRef>>,
    #[serde(flatten)]
    other: OtherFields,
}

impl Rule {
    pub fn forwards(&self) -> bool {
        self.services
            .as_ref()
            .is_some_and(|services| !services.is_empty())
    }
}

#[derive(Serialize, Deserialize)]
pub struct MiddlewareRef {
    pub name: String,
    pub namespace: Option<String>,
}
