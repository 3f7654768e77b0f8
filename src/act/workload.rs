//! Targets of any kind with a scale subresource, and their pods.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use k8s_openapi::{
    api::{autoscaling::v1::Scale, core::v1},
    apimachinery::pkg::apis::meta::v1::{LabelSelector, Time},
};
use kube::{
    Api,
    api::Patch,
    core::{ApiResource, GroupVersionKind, Selector, SelectorExt},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    pods::Pod,
    raw::RawObject,
    selector,
    watch::{Access, CRD_MISSING, Cache, FORBIDDEN, UNAVAILABLE},
    write::{Address, WriteError, Writer},
};
use crate::policy::{Problem, TargetRef};

/// The target, or its whole kind, does not exist.
pub const TARGET_NOT_FOUND: &str = "TargetNotFound";
const NOT_SCALABLE: &str = "TargetNotScalable";

const READ_DEADLINE: Duration = Duration::from_secs(5);
const REDISCOVER_AFTER: Duration = Duration::from_secs(10);

/// A workload as the watch shows it.
struct Watched {
    version: u64,
    /// Known for the built-in kinds. Any other says where its count is through its subresource.
    replicas: Option<u32>,
    selector: Option<Selector>,
    manager: Option<String>,
    failure: Option<String>,
}

/// The last answer of one workload's scale subresource. It outranks an older watch event, so a
/// write of our own is never mistaken for having been reverted.
#[derive(Default)]
pub struct LastScale(Option<(TargetRef, ScaleAnswer)>);

struct ScaleAnswer {
    version: u64,
    replicas: u32,
    selector: Option<Selector>,
}

pub struct Workload {
    pub replicas: u32,
    /// Who set `replicas`.
    pub manager: Option<String>,
    /// Why its controller cannot create pods, such as a quota.
    pub failure: Option<String>,
    version: u64,
    selector: Option<Selector>,
    cache: Arc<Cache<Watched>>,
}

type Discovered = Result<Arc<Cache<Watched>>, (Instant, Problem)>;

pub struct Workloads {
    access: Access,
    /// By apiVersion and kind.
    kinds: Mutex<HashMap<(String, String), Discovered>>,
    pods: Cache<Pod>,
}

impl Workloads {
    pub fn new(access: &Access) -> Self {
        let built_in = [
            ("Deployment", "deployments"),
            ("StatefulSet", "statefulsets"),
        ];
        let kinds = built_in.map(|(kind, plural)| {
            let gvk = GroupVersionKind::gvk("apps", "v1", kind);
            let resource = ApiResource::from_gvk_with_plural(&gvk, plural);
            let key = (resource.api_version.clone(), kind.to_owned());
            (key, Ok(watch(access, resource)))
        });
        Self {
            access: access.clone(),
            kinds: Mutex::new(kinds.into()),
            pods: Cache::new(
                access,
                ApiResource::erase::<v1::Pod>(&()),
                Pod::reduce,
                |pod| Vec::from_iter(pod.owner.as_deref()),
            ),
        }
    }

    /// Asks the API server only for a kind that is not built in, and only after it has changed.
    pub async fn get(
        &self,
        namespace: &str,
        target: &TargetRef,
        last: &mut LastScale,
    ) -> Result<Workload, Problem> {
        let TargetRef { kind, name, .. } = target;
        let cache = self.kind(target).await?;
        let watched = match cache.get(namespace, name) {
            Err(problem) if problem.reason == CRD_MISSING => None,
            Err(problem) if problem.reason == FORBIDDEN => return Err(extra_target(&problem)),
            found => found?,
        };
        let watched = watched.ok_or_else(|| {
            let message = format!("{kind} {name} does not exist in namespace {namespace}");
            Problem::new(TARGET_NOT_FOUND, message)
        })?;
        (last.0).take_if(|(of, scale)| of != target || scale.version < watched.version);
        if last.0.is_none() && watched.replicas.is_none() {
            let api = Api::<RawObject>::namespaced_with(self.client(), namespace, cache.resource());
            let scale = read(target, api.get_scale(name)).await?;
            last.0 = Some((target.clone(), scale.into()));
        }
        let scale = last.0.as_ref().map(|(_, scale)| scale);
        let selector = scale.and_then(|scale| scale.selector.as_ref());
        Ok(Workload {
            replicas: scale.map(|s| s.replicas).or(watched.replicas).unwrap_or(0),
            version: scale.map_or(watched.version, |scale| scale.version),
            selector: selector.or(watched.selector.as_ref()).cloned(),
            manager: watched.manager.clone(),
            failure: watched.failure.clone(),
            cache,
        })
    }

    /// The workload's pods, except those that have finished.
    pub fn pods(
        &self,
        namespace: &str,
        target: &TargetRef,
        workload: &Workload,
    ) -> Result<Vec<Arc<Pod>>, Problem> {
        let TargetRef { kind, name, .. } = target;
        let selector = workload.selector.as_ref().ok_or_else(|| {
            let message = format!(
                "{kind} {name} names no pods: neither its scale subresource nor spec.selector has a label selector"
            );
            Problem::new(NOT_SCALABLE, message)
        })?;
        let selected = |pod: &Pod| !pod.finished && selector.matches(&pod.labels);
        // A canary or a Job may carry the same labels.
        let mut owned = self.pods.referring_to(namespace, &[name])?;
        owned.retain(|pod| selected(pod));
        match owned.is_empty() {
            true => self.pods.select(namespace, selected),
            false => Ok(owned),
        }
    }

    /// Those of a namespace, and those of the cluster as far as it is watched.
    pub fn count_pods(&self, namespace: &str) -> Result<(usize, usize), Problem> {
        self.pods.count(namespace)
    }

    async fn kind(&self, target: &TargetRef) -> Result<Arc<Cache<Watched>>, Problem> {
        let key = (target.api_version.clone(), target.kind.clone());
        let kinds = || self.kinds.lock().expect("no panic under the lock");
        match kinds().get(&key) {
            Some(Ok(cache)) => return Ok(cache.clone()),
            Some(Err((at, problem))) if at.elapsed() < REDISCOVER_AFTER => {
                return Err(problem.clone());
            }
            _ => {}
        }
        let found = self.discover(target).await;
        let mut kinds = kinds();
        // Another policy may have found it meanwhile.
        if let Some(Ok(cache)) = kinds.get(&key) {
            return Ok(cache.clone());
        }
        kinds.retain(|_, kind| !matches!(kind, Err((at, _)) if at.elapsed() > REDISCOVER_AFTER));
        let found = found.map(|resource| watch(&self.access, resource));
        kinds.insert(key, found.clone().map_err(|e| (Instant::now(), e)));
        found
    }

    async fn discover(&self, target: &TargetRef) -> Result<ApiResource, Problem> {
        let TargetRef {
            api_version, kind, ..
        } = target;
        let client = self.client();
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let served = match group {
            "" => read(target, client.list_core_api_resources(version)).await?,
            _ => read(target, client.list_api_group_resources(api_version)).await?,
        };
        let resources = || served.resources.iter();
        let plural = resources()
            .find(|found| found.kind == *kind && found.namespaced && !found.name.contains('/'))
            .map(|found| found.name.as_str())
            .ok_or_else(|| unserved(target))?;
        if !resources().any(|found| found.name == format!("{plural}/scale")) {
            let message = format!("{kind} in {api_version} has no scale subresource");
            return Err(Problem::new(NOT_SCALABLE, message));
        }
        let gvk = GroupVersionKind::gvk(group, version, kind);
        Ok(ApiResource::from_gvk_with_plural(&gvk, plural))
    }

    fn client(&self) -> kube::Client {
        self.access.client.clone()
    }
}

impl Workload {
    /// Sets the replicas, provided that the workload has not changed since it was read.
    pub async fn scale(
        &self,
        writer: &Writer,
        namespace: &str,
        target: &TargetRef,
        replicas: u32,
    ) -> Result<LastScale, WriteError> {
        let address = Address {
            resource: self.cache.resource(),
            namespace,
            name: &target.name,
            subresource: Some("scale"),
        };
        let patch = json!({
            "metadata": {"resourceVersion": self.version.to_string()},
            "spec": {"replicas": replicas},
        });
        let answer = writer.patch(&address, &Patch::Merge(patch)).await?;
        let scale = answer.parse::<Scale>().ok();
        Ok(LastScale(scale.map(|s| (target.clone(), s.into()))))
    }
}

impl From<Scale> for ScaleAnswer {
    fn from(scale: Scale) -> Self {
        let version = scale.metadata.resource_version;
        let replicas = scale.spec.and_then(|spec| spec.replicas).unwrap_or(0);
        Self {
            version: version.and_then(|v| v.parse().ok()).unwrap_or(0),
            replicas: replicas.try_into().unwrap_or(0),
            selector: scale.status.and_then(|s| selector::parse(&s.selector?)),
        }
    }
}

async fn read<T>(
    target: &TargetRef,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, Problem> {
    let cause = match tokio::time::timeout(READ_DEADLINE, Box::pin(call)).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(kube::Error::Api(status))) => match status.code {
            404 => return Err(unserved(target)),
            403 => return Err(extra_target(&Problem::new(FORBIDDEN, status.message))),
            _ => status.message,
        },
        Ok(Err(error)) => error.to_string(),
        Err(_) => "no answer in time".into(),
    };
    let message = format!("cannot read {} {}: {cause:.300}", target.kind, target.name);
    Err(Problem::new(UNAVAILABLE, message))
}

fn unserved(target: &TargetRef) -> Problem {
    let message = format!(
        "the cluster serves no {} in {}: check targetRef.kind and targetRef.apiVersion",
        target.kind, target.api_version
    );
    Problem::new(TARGET_NOT_FOUND, message)
}

fn extra_target(problem: &Problem) -> Problem {
    let message = format!("{problem} (the chart's rbac.extraTargets does)");
    Problem::new(FORBIDDEN, message)
}

fn watch(access: &Access, resource: ApiResource) -> Arc<Cache<Watched>> {
    let built_in = resource.api_version == "apps/v1";
    let reduce = move |raw: &RawObject| {
        let full: FullWorkload = raw.parse()?;
        let selector = LabelSelector::deserialize(&full.spec.selector).ok();
        let selector = selector.and_then(|labels| Selector::try_from(labels).ok());
        let managers = full.metadata.managed_fields.into_iter();
        let managers = managers.filter(|entry| !entry.fields_v1.spec.replicas.is_null());
        let conditions = full.status["conditions"].as_array().into_iter().flatten();
        let mut failures = conditions.filter(|condition| condition["type"] == "ReplicaFailure");
        let replicas = u32::deserialize(&full.spec.replicas).ok();
        Ok(Watched {
            version: raw.version(),
            replicas: replicas.filter(|_| built_in),
            selector: selector.filter(|selector| !selector.selects_all()),
            manager: managers.max_by_key(|e| e.time.clone()).map(|e| e.manager),
            failure: failures.find_map(|failure| Some(failure["message"].as_str()?.to_owned())),
        })
    };
    Arc::new(Cache::new(access, resource, reduce, |_| Vec::new()))
}

/// Loosely typed, because a custom kind may give these names other meanings.
#[derive(Default, Deserialize)]
#[serde(default)]
struct FullWorkload {
    metadata: Metadata,
    spec: Spec,
    status: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    managed_fields: Vec<ManagedFields>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ManagedFields {
    manager: String,
    time: Option<Time>,
    fields_v1: Fields,
}

#[derive(Default, Deserialize)]
struct Fields {
    #[serde(default, rename = "f:spec")]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(alias = "f:replicas")]
    replicas: Value,
    selector: Value,
}
