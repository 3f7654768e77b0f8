//! How the cluster should look for a limit, and what a provider is given to work that out.

use kube::{ResourceExt, core::DynamicObject};
use serde_json::{Value, json};

use super::{
    PROVIDER_DISABLED, ProviderOptions, ROUTE_NOT_FOUND, envoy_gateway, ingress_nginx, istio,
    kinds::{Object, Objects},
    overlay, traefik,
    undo::{LimitUndo, ObjectKind, Role, Way},
};
use crate::{
    decide::{Gate, Limit},
    policy::{LimitBy, Problem, Provider, StarvationPolicy},
};

pub const OWN_PREFIX: &str = "unstarve-";

/// A policy, and the cluster around it.
pub struct Scene<'a> {
    pub objects: &'a dyn Objects,
    pub options: &'a ProviderOptions,
    pub policy: &'a StarvationPolicy,
    pub undo: &'a LimitUndo,
}

/// An existing object that the policy names in `ingress.targetRefs`.
pub struct Route {
    pub kind: ObjectKind,
    pub object: Object,
}

pub struct Layout {
    /// Without `in_force`, which is found by comparing the parts with the cluster.
    pub gate: Gate,
    pub parts: Vec<Part>,
    /// Why some of the traffic cannot be limited.
    pub problem: Option<Problem>,
    /// Why the proxy's controller has refused one of the parts.
    pub refusal: Option<String>,
    /// How the routes refer to the limit, followed by the ways to try if that breaks them.
    pub ways: Vec<Way>,
}

/// One object, as it should be.
pub struct Part {
    pub kind: ObjectKind,
    pub name: String,
    pub role: Role,
    /// In the shape of [`overlay::view`].
    pub wanted: Value,
}

impl Scene<'_> {
    pub fn namespace(&self) -> &str {
        let namespace = self.policy.metadata.namespace.as_deref();
        namespace.unwrap_or_default()
    }

    pub fn get(&self, kind: ObjectKind, name: &str) -> Result<Option<Object>, Problem> {
        self.objects.get(&kind.api(), self.namespace(), name)
    }

    pub fn list(&self, kind: ObjectKind) -> Result<Vec<Object>, Problem> {
        self.objects.list(&kind.api(), self.namespace())
    }

    pub fn referring_to(&self, kind: ObjectKind, names: &[&str]) -> Result<Vec<Object>, Problem> {
        self.objects
            .referring_to(&kind.api(), self.namespace(), names)
    }

    /// The name of the object that is created for this policy. Running clusters hold these names,
    /// so the recipe must not change.
    ///
    /// Traefik joins namespace and name with a dash and collapses punctuation, so two policies
    /// could share a Middleware's internal name but for the hash (FNV-1a).
    pub fn own_name(&self) -> String {
        let name = self.policy.name_any();
        let hash = format!("{}/{name}", self.namespace())
            .bytes()
            .fold(0x811c_9dc5_u32, |hash, byte| {
                (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
            });
        let short: String = name.chars().take(40).collect();
        let words = short.split(['.', '-']).filter(|word| !word.is_empty());
        let words: Vec<_> = words.collect();
        format!("{OWN_PREFIX}{}-{hash:08x}", words.join("-"))
    }

    /// The layout that enforces `limit`, or that stands ready for one.
    pub fn layout(&self, limit: Option<Limit>) -> Result<Layout, Problem> {
        let Some(ingress) = &self.policy.spec.ingress else {
            return Ok(Layout::default());
        };
        let (enabled, key) = self.options.switch(ingress.provider);
        if !enabled {
            let message = format!("the provider is switched off: set providers.{key}.enabled");
            return Err(Problem::new(PROVIDER_DISABLED, message));
        }
        let (mut routes, mut missing) = (Vec::<Route>::new(), None);
        for (index, target) in ingress.target_refs.iter().enumerate() {
            let (kind, name) = (ObjectKind::from(target.kind), &target.name);
            match self.get(kind, name)? {
                Some(_) if ingress.target_refs[..index].contains(target) => {}
                Some(object) => routes.push(Route { kind, object }),
                None => {
                    let message = format!("{kind} {name} of ingress.targetRefs does not exist");
                    missing.get_or_insert(Problem::new(ROUTE_NOT_FOUND, message));
                }
            }
        }
        if routes.is_empty() {
            let unnamed = || Problem::new(ROUTE_NOT_FOUND, "ingress.targetRefs is empty");
            return Err(missing.unwrap_or_else(unnamed));
        }
        // To most proxies 0 means "reject everything".
        let limit = limit.map(|limit| Limit {
            per_counter: limit.per_counter.max(1),
            ..limit
        });
        let mut layout = match ingress.provider {
            _ if self.policy.spec.rate_limit.is_none() => Layout::default(),
            Provider::Traefik => traefik::layout(self, &routes, limit)?,
            Provider::EnvoyGateway => envoy_gateway::layout(self, &routes, limit)?,
            Provider::Istio => istio::layout(self, &routes[0], limit)?,
            Provider::IngressNginx => ingress_nginx::layout(self, &routes, limit)?,
        };
        layout.problem = missing.or(layout.problem);
        layout.gate.counters_per_proxy = layout.gate.counters_per_proxy.max(1);
        Ok(layout)
    }

    pub fn by(&self) -> LimitBy {
        let settings = self.policy.spec.rate_limit.as_ref();
        settings.map(|settings| settings.by).unwrap_or_default()
    }

    pub fn may_patch_existing(&self) -> bool {
        let settings = self.policy.spec.rate_limit.as_ref();
        settings.is_some_and(|settings| settings.patch_existing)
    }

    /// The operator's own object. A null in `spec` is a field that must be absent.
    pub fn created(&self, kind: ObjectKind, spec: Value, limit: Option<Limit>) -> Part {
        let mut wanted = json!({"spec": spec});
        overlay::stamp(&mut wanted, limit);
        Part {
            kind,
            name: self.own_name(),
            role: Role::Created,
            wanted,
        }
    }
}

impl Layout {
    pub fn allows(&self, limit: &Limit) -> bool {
        self.gate.only.is_none_or(|only| only == limit.kind)
    }
}

impl Default for Layout {
    fn default() -> Self {
        Self {
            gate: Gate {
                in_force: None,
                counters_per_proxy: 1,
                per_pod: false,
                only: None,
                write_gap: 0.0,
            },
            parts: Vec::new(),
            problem: None,
            refusal: None,
            ways: Vec::new(),
        }
    }
}

impl Part {
    pub fn key(&self) -> (ObjectKind, &str, Role) {
        (self.kind, &self.name, self.role)
    }

    /// The merge patch that makes `object` what it should be, unless it already is.
    pub fn patch_for(&self, object: &DynamicObject) -> Option<Value> {
        let current = overlay::view(object);
        if self.role != Role::Created {
            return overlay::difference(&current, &self.wanted);
        }
        // Defaults and other people's annotations come back if removed, so they are left alone.
        if overlay::contains(&current, &self.wanted) {
            return None;
        }
        let spec = overlay::difference(&current["spec"], &self.wanted["spec"]);
        Some(json!({"metadata": self.wanted["metadata"], "spec": spec.unwrap_or(json!({}))}))
    }

    /// The body with which the operator's own object is created.
    pub fn body(&self) -> Value {
        let mut body = overlay::difference(&Value::Null, &self.wanted).unwrap_or_default();
        body["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "unstarve"});
        body
    }
}
