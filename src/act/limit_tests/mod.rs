//! Limits carried out on objects in memory. The tests here are about several providers, and each
//! provider's folder has its own. `tests/cluster/ingress` has the real proxies.

pub mod groups;
mod interruptions;
mod lost_records;
pub mod other_workloads;
pub mod route_names;
pub mod traffic;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use json_patch::merge;
use kube::core::DynamicObject;
use parking_lot::Mutex;
use serde::Deserialize;
pub use serde_json::{Value, json};

pub use super::limit_steps::Step;
use super::{
    change::{Change, Write},
    limit_steps::next_step,
};
use crate::{
    cluster::{Kind, Object, Objects, Schema},
    decide::IngressState,
    ingress::{Context, Providers, inspect, overlay, traefik_tests as traefik},
    policy::{Problem, RouteLimits, StarvationPolicy, UnixTime},
};
pub use crate::{
    decide::DesiredLimit,
    policy::{Limit, LimitKind, LimitUndo, Reason, Seconds},
};

/// The name of the object that is created for the policy `shop/orders`.
pub const OWN: &str = "unstarve-orders-6fa9003b";

pub fn in_flight(per_counter: u32) -> Limit {
    let kind = LimitKind::Concurrency;
    Limit { kind, per_counter }
}

pub fn per_second(per_counter: u32) -> Limit {
    let kind = LimitKind::Rate;
    Limit { kind, per_counter }
}

pub fn yaml(text: &str) -> Value {
    serde_yaml::from_str(text).unwrap()
}

/// Objects by kind, namespace and name.
#[derive(Clone, Debug, Default)]
pub struct MemoryObjects {
    pub objects: BTreeMap<[String; 3], Value>,
    pub version: u64,
    /// A kind that cannot be listed, and the reason.
    pub unlistable: Option<(&'static str, Reason)>,
    /// Nothing can be listed across namespaces.
    pub is_confined: bool,
    /// Of every kind, if not that of a current BackendTrafficPolicy.
    pub spec_schema: Option<&'static str>,
    /// What a cache still shows, and for how many more reads.
    pub earlier: Option<(Box<Self>, Arc<Mutex<usize>>)>,
}

impl Objects for MemoryObjects {
    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<Object>, Problem> {
        let mut all = self.list(kind, namespace)?.into_iter();
        Ok(all.find(|object| object.metadata.name.as_deref() == Some(name)))
    }

    fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<Object>, Problem> {
        if let Some((_, reason)) = self.unlistable.filter(|(name, _)| *name == kind.kind) {
            return Err(Problem::new(reason, kind.plural));
        }
        if let Some((earlier, reads)) = self
            .earlier
            .as_ref()
            .filter(|earlier| *earlier.1.lock() > 0)
        {
            *reads.lock() -= 1;
            return earlier.list(kind, namespace);
        }
        let all = self.objects.iter();
        let found = all.filter(|(key, _)| key[0] == kind.kind && key[1] == namespace);
        let prune = |(_, object)| {
            let mut object = DynamicObject::deserialize(object).unwrap();
            kind.reduce(&mut object);
            Arc::new(object)
        };
        Ok(found.map(prune).collect())
    }

    fn referring_to(
        &self,
        kind: &Kind,
        namespace: &str,
        names: &[&str],
    ) -> Result<Vec<Object>, Problem> {
        let mut all = self.list(kind, namespace)?;
        all.retain(|object| Kind::index_keys(object).iter().any(|to| names.contains(to)));
        Ok(all)
    }

    fn peek(
        &self,
        kind: &Kind,
        namespace: &str,
        names: Option<&[&str]>,
    ) -> Result<Vec<Object>, Problem> {
        match names {
            Some(names) => self.referring_to(kind, namespace, names),
            None => self.list(kind, namespace),
        }
    }

    fn selected(&self, kind: &Kind, namespace: &str, _: &str) -> Result<Vec<Object>, Problem> {
        if !namespace.is_empty() {
            return self.list(kind, namespace);
        }
        if self.is_confined {
            return Err(Problem::new(Reason::Forbidden, kind.plural));
        }
        let all = self.namespaces(kind, &|_| true).into_iter();
        let lists = all.map(|namespace| self.list(kind, &namespace));
        Ok(lists.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn has_cluster_rights(&self, _: &Kind) -> bool {
        !self.is_confined
    }

    fn namespaces(&self, _: &Kind, wanted: &dyn Fn(&str) -> bool) -> Vec<String> {
        let all: BTreeSet<_> = self.objects.keys().map(|key| &key[1]).collect();
        all.into_iter()
            .filter(|name| wanted(name))
            .cloned()
            .collect()
    }

    fn schema(&self, _: &Kind) -> Result<Arc<Schema>, Problem> {
        let spec = yaml(
            self.spec_schema
                .unwrap_or("properties: {mergeType: {}, rateLimit: {}}"),
        );
        Ok(Arc::new(
            Schema::deserialize(json!({"properties": {"spec": spec}})).unwrap(),
        ))
    }
}

impl MemoryObjects {
    /// Creates the object, or merges `patch` into it.
    pub fn put(&mut self, key: [&str; 3], patch: &Value) {
        self.version += 1;
        let object = self.objects.entry(key.map(String::from)).or_default();
        let spec = object["spec"].clone();
        merge(object, patch);
        let generation = object["metadata"]["generation"].as_u64().unwrap_or(0);
        let generation = generation + u64::from(spec != object["spec"]);
        let identity = json!({"apiVersion": "v1", "kind": key[0], "metadata": {
            "namespace": key[1], "name": key[2],
            "resourceVersion": self.version.to_string(), "generation": generation,
        }});
        merge(object, &identity);
        let metadata = &object["metadata"];
        if metadata["deletionTimestamp"].is_string() && metadata["finalizers"][0].is_null() {
            self.objects.remove(&key.map(String::from));
        }
    }

    /// False where the API server would answer 404 or 409.
    pub fn perform(&mut self, write: &Write) -> bool {
        let key = [write.kind.kind, &write.namespace, &write.name];
        let found = self.objects.get(&key.map(String::from));
        let is_at = |version| found.is_some_and(|o| o["metadata"]["resourceVersion"] == version);
        match &write.change {
            Change::Create(body) if found.is_none() => self.put(key, body),
            Change::Patch {
                resource_version,
                patch,
                ..
            } if is_at(json!(resource_version)) => self.put(key, patch),
            Change::Delete { resource_version } if is_at(json!(resource_version)) => {
                self.request_deletion(key);
            }
            _ => return false,
        }
        true
    }

    /// A finalizer holds the deletion up.
    pub fn request_deletion(&mut self, key: [&str; 3]) {
        let deleted = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
        self.put(key, &deleted);
    }
}

/// The policy `shop/orders` in a cluster, on a virtual clock.
pub struct World {
    pub store: MemoryObjects,
    pub policy: StarvationPolicy,
    pub providers: Providers,
    pub undo: LimitUndo,
    pub route_limits: RouteLimits,
    pub are_routes_apart: Option<bool>,
    pub now: UnixTime,
    pub writes: usize,
}

impl World {
    pub fn new(spec: &str, objects: &str) -> Self {
        let policy = json!({
            "metadata": {"namespace": "shop", "name": "orders", "uid": "1", "generation": 1},
            "spec": {"targetRef": {"kind": "Deployment", "name": "orders"}},
        });
        let mut world = Self {
            store: MemoryObjects::default(),
            policy: serde_json::from_value(policy).unwrap(),
            providers: Providers::default(),
            undo: LimitUndo::default(),
            now: UnixTime::from_secs(1_000_000.0),
            route_limits: RouteLimits::new(),
            are_routes_apart: None,
            writes: 0,
        };
        world.edit_policy(spec);
        world.apply(objects);
        world
    }

    pub fn edit_policy(&mut self, patch: &str) {
        let mut spec = json!(self.policy.spec);
        merge(&mut spec, &yaml(patch));
        self.policy.spec = serde_json::from_value(spec).unwrap();
        *self.policy.metadata.generation.as_mut().unwrap() += 1;
    }

    /// Merges each document into its object, as the field manager `person`.
    pub fn apply(&mut self, documents: &str) {
        for document in serde_yaml::Deserializer::from_str(documents) {
            let mut object = Value::deserialize(document).unwrap();
            object["metadata"]["managedFields"] = json!([{"manager": "person"}]);
            let text = |path| object.pointer(path).and_then(Value::as_str);
            let namespace = text("/metadata/namespace").unwrap_or("shop");
            let (kind, name) = (text("/kind").unwrap(), text("/metadata/name").unwrap());
            self.store.put([kind, namespace, name], &object);
        }
    }

    pub fn object(&self, kind: &str, name: &str) -> &Value {
        let found = self
            .store
            .objects
            .get(&[kind, "shop", name].map(String::from));
        found.unwrap_or(&Value::Null)
    }

    pub fn annotation(&self, kind: &str, name: &str, key: &str) -> &Value {
        &self.object(kind, name)["metadata"]["annotations"][key]
    }

    pub fn delete(&mut self, kind: &str, name: &str) {
        let key = [kind, "shop", name].map(String::from);
        self.store.objects.remove(&key);
    }

    /// The annotations and the spec of every object.
    pub fn snapshot(&self) -> BTreeMap<[String; 3], Value> {
        let view = |object| overlay::view(&DynamicObject::deserialize(object).unwrap());
        let objects = self.store.objects.iter();
        objects.map(|(key, o)| (key.clone(), view(o))).collect()
    }

    pub fn configure(&mut self, providers: &str) {
        self.providers = serde_yaml::from_str(providers).unwrap();
    }

    pub fn context<'a>(&'a self, objects: &'a MemoryObjects) -> Context<'a> {
        Context {
            objects,
            policy: &self.policy,
            own_name: OWN,
            undo: &self.undo,
            pods: &[],
        }
    }

    pub fn inspect(&self) -> Result<IngressState, Problem> {
        inspect(
            &self.providers,
            &self.context(&self.store),
            self.are_routes_apart,
            self.now,
        )
    }

    pub fn in_force(&self) -> Option<Limit> {
        self.inspect().unwrap().limiter.in_force
    }

    pub fn step(&self, seen: &MemoryObjects, desired: DesiredLimit) -> Result<Step, Problem> {
        let context = self.context(seen);
        next_step(
            &self.providers,
            &context,
            desired,
            &self.route_limits,
            self.now,
        )
    }

    /// Takes steps until done, and returns the time spent waiting.
    pub fn try_reach(&mut self, desired: DesiredLimit) -> Result<Seconds, Problem> {
        let started = self.now;
        for _ in 0..100 {
            match self.step(&self.store, desired)? {
                Step::Done => return Ok(self.now - started),
                Step::Wait => self.now += 0.25,
                Step::Do { undo, writes, .. } => {
                    self.undo = serde_json::from_value(json!(undo)).unwrap();
                    self.writes += writes.len();
                    assert!(writes.iter().all(|write| self.store.perform(write)));
                }
            }
        }
        panic!(
            "{desired:?} is never reached: {:?}",
            self.step(&self.store, desired)
        );
    }

    pub fn reach(&mut self, desired: DesiredLimit) -> Seconds {
        self.try_reach(desired).unwrap()
    }

    /// As when the metrics tell the routes apart, or do not.
    pub fn measure_routes(&mut self, are_apart: bool, is_in_episode: bool) {
        self.are_routes_apart = Some(are_apart);
        self.undo.choose_by_route(are_apart, is_in_episode);
    }

    pub fn plan_routes(&mut self, numbers: &[(&str, u32)]) {
        let numbers = numbers
            .iter()
            .map(|(group, number)| (group.to_string(), *number));
        self.route_limits = numbers.collect();
    }

    pub fn limit(&mut self, limit: Limit) -> Seconds {
        let is_withdrawn = (self.undo)
            .withdrawal_in_force(self.context(&self.store).generation(), self.now)
            .is_some();
        self.reach(if is_withdrawn {
            DesiredLimit::Standby
        } else {
            DesiredLimit::InForce(limit)
        })
    }
}
