//! The stored policies, however malformed, and which of two on one workload acts.

use std::sync::Arc;

use kube::{
    ResourceExt,
    core::{ApiResource, ObjectMeta},
};
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use super::status::{READY, condition};
use crate::{
    act::{
        raw::RawObject,
        watch::{Access, Cache},
        workload::TARGET_NOT_FOUND,
    },
    observe::PolicyKey,
    policy::{
        INVALID_SPEC, Mode, PolicySpec, PolicyStatus, Problem, RouteRef, StarvationPolicy, Undo,
    },
};

pub const FINALIZER: &str = "unstarve.io/release";
/// An older policy acts on the same workload or route.
pub const SUPERSEDED: &str = "Superseded";

pub struct Stored {
    pub key: PolicyKey,
    /// Without its status. If the spec cannot be read, it is a stand-in that asks for nothing.
    pub policy: StarvationPolicy,
    pub status: PolicyStatus,
    pub unreadable: Option<Problem>,
}

impl Stored {
    pub fn reduce(raw: &RawObject) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Parts<'a> {
            metadata: ObjectMeta,
            #[serde(borrow)]
            spec: Option<&'a RawValue>,
            #[serde(borrow)]
            status: Option<&'a RawValue>,
        }
        let parts: Parts = raw.parse()?;
        let mut spec = serde_json::Deserializer::from_str(parts.spec.map_or("{}", RawValue::get));
        let (spec, unreadable) = match serde_path_to_error::deserialize(&mut spec) {
            Ok(spec) => (spec, None),
            Err(error) => {
                let message = format!("the spec cannot be read: {:.500}", error.to_string());
                let stand_in = json!({"targetRef": {"kind": "", "name": ""}});
                let problem = Problem::new(INVALID_SPEC, message);
                (PolicySpec::deserialize(stand_in)?, Some(problem))
            }
        };
        let metadata = ObjectMeta {
            annotations: None,
            labels: None,
            managed_fields: None,
            ..parts.metadata
        };
        let policy = StarvationPolicy {
            metadata,
            spec,
            status: None,
        };
        Ok(Self {
            key: PolicyKey::of(&policy),
            policy,
            status: parts.status.map(read_status).unwrap_or_default(),
            unreadable,
        })
    }

    pub fn is_deleted(&self) -> bool {
        self.policy.metadata.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self) -> bool {
        self.policy.finalizers().iter().any(|f| f == FINALIZER)
    }

    fn acts(&self) -> bool {
        let spec = &self.policy.spec;
        spec.mode == Mode::Enforce && (spec.scaling.is_some() || spec.rate_limit.is_some())
    }

    fn has_stood_down(&self) -> bool {
        condition(&self.status, READY)
            .is_some_and(|ready| [INVALID_SPEC, TARGET_NOT_FOUND].contains(&ready.reason.as_str()))
    }

    fn limited_routes(&self) -> &[RouteRef] {
        let spec = &self.policy.spec;
        let ingress = spec.ingress.as_ref().filter(|_| spec.rate_limit.is_some());
        ingress.map_or(&[], |ingress| &ingress.target_refs)
    }

    /// Policies that overlap have one of these names in common.
    fn refers_to(&self) -> Vec<&str> {
        let routes = self
            .limited_routes()
            .iter()
            .map(|route| route.name.as_str());
        routes
            .chain([self.policy.spec.target_ref.name.as_str()])
            .collect()
    }

    /// What both policies would write to.
    fn overlap(&self, other: &Self) -> Option<String> {
        let target = &self.policy.spec.target_ref;
        let theirs = &other.policy.spec.target_ref;
        let groups = [target, theirs].map(|target| target.api_version.split('/').next());
        if target.name == theirs.name && target.kind == theirs.kind && groups[0] == groups[1] {
            return Some(format!("{} {}", target.kind, target.name));
        }
        let mut routes = self.limited_routes().iter();
        let route = routes.find(|route| other.limited_routes().contains(route))?;
        Some(format!("{} {}", json!(route.kind).as_str()?, route.name))
    }

    /// Creation times are whole seconds. Within one, a policy that already holds something is first.
    fn seniority(&self) -> impl Ord {
        let created = &self.policy.metadata.creation_timestamp;
        (created, !self.has_finalizer(), &self.key.name)
    }
}

/// A status with a field that cannot be read still gives up its undo record.
fn read_status(json: &RawValue) -> PolicyStatus {
    #[derive(Default, Deserialize)]
    struct Salvage {
        undo: Undo,
    }
    serde_json::from_str(json.get()).unwrap_or_else(|_| {
        let Salvage { undo } = serde_json::from_str(json.get()).unwrap_or_default();
        PolicyStatus {
            undo,
            ..PolicyStatus::default()
        }
    })
}

pub struct Policies {
    pub cache: Cache<Stored>,
    /// The watched namespaces, or just the empty name for all.
    scopes: Vec<String>,
}

impl Policies {
    pub fn new(access: &Access, mut scopes: Vec<String>) -> Self {
        scopes.sort();
        scopes.dedup();
        if scopes.is_empty() {
            scopes.push(String::new());
        }
        let resource = ApiResource::erase::<StarvationPolicy>(&());
        let cache = Cache::new(access, resource, Stored::reduce, Stored::refers_to);
        Self { cache, scopes }
    }

    pub fn get(&self, key: &PolicyKey) -> Result<Option<Arc<Stored>>, Problem> {
        self.cache.get(&key.namespace, &key.name)
    }

    /// One answer for each watch, so that a namespace that is out of reach hides no other.
    pub fn listings(&self) -> impl Iterator<Item = Result<Vec<Arc<Stored>>, Problem>> {
        self.scopes.iter().map(|scope| self.cache.all(scope))
    }

    /// The namespace of each listing; empty for all.
    pub fn scopes(&self) -> &[String] {
        &self.scopes
    }

    /// Fails if an older policy acts on the same workload or route.
    pub fn check_precedence(&self, stored: &Stored) -> Result<(), Problem> {
        if !stored.acts() {
            return Ok(());
        }
        let is_ahead = |other: &Stored| {
            other.seniority() < stored.seniority()
                && other.acts()
                && other.overlap(stored).is_some()
                && !other.has_stood_down()
        };
        let near = self
            .cache
            .referring_to(&stored.key.namespace, &stored.refers_to())?;
        let Some(oldest) = near
            .iter()
            .filter(|other| is_ahead(other))
            .min_by(|a, b| a.seniority().cmp(&b.seniority()))
        else {
            return Ok(());
        };
        let message = format!(
            "the older policy {} already acts on {}: delete one of them, or set this one's mode to Observe",
            oldest.key.name,
            oldest.overlap(stored).unwrap_or_default()
        );
        Err(Problem::new(SUPERSEDED, message))
    }
}
