//! Reads the stored policies, even malformed ones, and decides which of two on one workload acts.

use std::{collections::BTreeMap, sync::Arc};

use kube::{
    ResourceExt,
    core::{ApiResource, ObjectMeta},
};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    raw::RawObject,
    watch::{Access, Cache},
};
use crate::policy::{
    ConditionType, Mode, PolicyKey, PolicySpec, PolicyStatus, Problem, Reason, RouteRef,
    StarvationPolicy, TargetRef, Undo,
};

/// Earlier releases set this finalizer. The operator only removes it, because it could keep a
/// namespace from being deleted.
pub const FINALIZER: &str = "unstarve.io/release";

/// The index key of a policy whose status shows an episode. No object can have such a name.
const IN_EPISODE: &str = "@episode";

#[derive(Clone)]
pub struct StoredPolicy {
    pub key: PolicyKey,
    /// The name of the objects that are created for this policy.
    pub own_name: String,
    /// False for a stand-in for a deleted policy whose changes are still to be undone.
    pub exists: bool,
    /// The policy without its status. If the spec cannot be read, it is replaced by one that allows
    /// no remedy.
    pub policy: StarvationPolicy,
    /// The mode in effect, which the operator's `enforce: false` makes Observe.
    pub mode: Mode,
    pub status: PolicyStatus,
    pub unreadable: Option<Problem>,
}

impl StoredPolicy {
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
                let problem = Problem::new(Reason::InvalidSpec, message);
                (empty_spec(), Some(problem))
            }
        };
        let metadata = ObjectMeta {
            annotations: None,
            managed_fields: None,
            ..parts.metadata
        };
        let policy = StarvationPolicy {
            metadata,
            spec,
            status: None,
        };
        let whole = parts.status.map(parse_status).unwrap_or_default();
        let status = PolicyStatus::read(&whole);
        Ok(Self {
            own_name: PolicyKey::of(&policy).own_name(),
            exists: true,
            key: PolicyKey::of(&policy),
            mode: policy.spec.mode,
            policy,
            status,
            unreadable,
        })
    }

    fn reduce_observing(raw: &RawObject) -> serde_json::Result<Self> {
        let mode = Mode::Observe;
        Self::reduce(raw).map(|stored| Self { mode, ..stored })
    }

    /// A stand-in for the deleted policy that made the changes in `undo`.
    pub fn departed(namespace: &str, own_name: &str, undo: Undo) -> Self {
        let mut policy = StarvationPolicy::new(own_name, empty_spec());
        policy.metadata.namespace = Some(namespace.to_owned());
        Self {
            key: PolicyKey::of(&policy),
            own_name: own_name.to_owned(),
            exists: false,
            mode: policy.spec.mode,
            policy,
            status: PolicyStatus {
                undo,
                ..PolicyStatus::default()
            },
            unreadable: None,
        }
    }

    /// Whether this policy may raise the replicas of `target`, or is still giving them back.
    pub fn claims(&self, target: &TargetRef) -> bool {
        let (spec, raised) = (&self.policy.spec, self.status.undo.replicas.as_ref());
        let scales = self.mode == Mode::Enforce && spec.scaling.is_some() && !self.is_deleted();
        (scales && spec.target_ref.is_same_object(target))
            || raised.is_some_and(|undo| undo.target.is_same_object(target))
    }

    pub fn generation(&self) -> i64 {
        self.policy.metadata.generation.unwrap_or_default()
    }

    pub fn is_deleted(&self) -> bool {
        self.policy.metadata.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self) -> bool {
        self.policy.finalizers().iter().any(|f| f == FINALIZER)
    }

    fn acts(&self) -> bool {
        let spec = &self.policy.spec;
        self.mode == Mode::Enforce && (spec.scaling.is_some() || spec.rate_limit.is_some())
    }

    fn cannot_act(&self) -> bool {
        let reason = self.status.reason(ConditionType::Ready);
        matches!(reason, Some(Reason::InvalidSpec | Reason::TargetNotFound))
    }

    fn limited_routes(&self) -> &[RouteRef] {
        let spec = &self.policy.spec;
        let ingress = spec.ingress.as_ref().filter(|_| spec.rate_limit.is_some());
        ingress.map_or(&[], |ingress| &ingress.target_refs)
    }

    fn index_keys(&self) -> Vec<&str> {
        let raised = self
            .status
            .undo
            .replicas
            .iter()
            .map(|undo| undo.target.name.as_str());
        let own = raised.chain([self.own_name.as_str()]);
        let episode = self.status.is_in_episode().then_some(IN_EPISODE);
        let keys = self.refers_to().into_iter().chain(own);
        keys.chain(episode).collect()
    }

    /// The names of the target and of the limited routes. Policies that overlap have one of them in
    /// common.
    fn refers_to(&self) -> Vec<&str> {
        let routes = self
            .limited_routes()
            .iter()
            .map(|route| route.name.as_str());
        routes
            .chain([self.policy.spec.target_ref.name.as_str()])
            .collect()
    }

    /// Names the workload or the route that both policies would write to, if there is one.
    fn overlap(&self, other: &Self) -> Option<String> {
        let target = &self.policy.spec.target_ref;
        if target.is_same_object(&other.policy.spec.target_ref) {
            return Some(format!("{} {}", target.kind, target.name));
        }
        let mut routes = self.limited_routes().iter();
        let route = routes.find(|route| other.limited_routes().contains(route))?;
        Some(format!("{} {}", route.kind, route.name))
    }

    /// A key that sorts the older policy first. Creation times are whole seconds. Within one
    /// second, a policy that already has something to undo comes first.
    fn seniority(&self) -> impl Ord {
        let created = &self.policy.metadata.creation_timestamp;
        (created, self.status.undo.is_empty(), &self.key.name)
    }
}

fn empty_spec() -> PolicySpec {
    let spec = json!({"targetRef": {"kind": "", "name": ""}});
    PolicySpec::deserialize(spec).expect("every other field has a default")
}

/// Parses each field of a status separately, so that one that is nested too deeply does not lose
/// the others.
fn parse_status(json: &RawValue) -> Value {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(json.get()).unwrap_or_default();
    let parse = |(name, field): (String, &RawValue)| {
        Some((name, serde_json::from_str::<Value>(field.get()).ok()?))
    };
    fields.into_iter().filter_map(parse).collect()
}

pub struct Policies {
    pub cache: Cache<StoredPolicy>,
    pub reduce: fn(&RawObject) -> serde_json::Result<StoredPolicy>,
    /// The watched namespaces, or just the empty name for all.
    scopes: Vec<String>,
}

impl Policies {
    pub fn new(access: &Access, mut scopes: Vec<String>, may_enforce: bool) -> Self {
        scopes.sort();
        scopes.dedup();
        if scopes.is_empty() {
            scopes.push(String::new());
        }
        let resource = ApiResource::erase::<StarvationPolicy>(&());
        let reduce = match may_enforce {
            true => StoredPolicy::reduce,
            false => StoredPolicy::reduce_observing,
        };
        let cache = Cache::new(access, resource, reduce, StoredPolicy::index_keys);
        Self {
            cache,
            reduce,
            scopes,
        }
    }

    pub fn get(&self, key: &PolicyKey) -> Result<Option<Arc<StoredPolicy>>, Problem> {
        self.cache.get(&key.namespace, &key.name)
    }

    /// A policy that another one names. A namespace that is not watched has none, and gets no watch.
    pub fn get_if_watched(&self, key: &PolicyKey) -> Option<Arc<StoredPolicy>> {
        let is_watched = |scope: &String| scope.is_empty() || *scope == key.namespace;
        self.scopes
            .iter()
            .any(is_watched)
            .then(|| self.get(key).ok()?)?
    }

    pub fn in_episode(&self) -> Vec<Arc<StoredPolicy>> {
        let of_scope = |scope: &String| self.cache.peek(scope, Some(&[IN_EPISODE])).ok();
        self.scopes.iter().filter_map(of_scope).flatten().collect()
    }

    /// The policies that name a workload or a route, or that create objects of that name.
    pub fn concerning(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Vec<Arc<StoredPolicy>>, Problem> {
        match self.cache.referring_to(namespace, &[name]) {
            Err(problem) if problem.reason == Reason::CrdMissing => Ok(Vec::new()),
            found => found,
        }
    }

    /// The policies, in one list for each watch, so that a namespace that cannot be listed hides no
    /// other.
    pub fn listings(&self) -> impl Iterator<Item = Result<Vec<Arc<StoredPolicy>>, Problem>> {
        self.scopes.iter().map(|scope| self.cache.all(scope))
    }

    /// The namespace of each of [`Self::listings`]. The empty name stands for all namespaces.
    pub fn scopes(&self) -> &[String] {
        &self.scopes
    }

    /// Fails if an older policy acts on the same workload or route.
    pub fn check_precedence(&self, stored: &StoredPolicy) -> Result<(), Problem> {
        if !stored.acts() {
            return Ok(());
        }
        let is_ahead = |other: &StoredPolicy| {
            other.seniority() < stored.seniority()
                && other.acts()
                && other.overlap(stored).is_some()
                && !other.cannot_act()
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
        Err(Problem::new(Reason::Superseded, message))
    }
}
