//! Targets of any kind with a scale subresource, and their pods.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::api::{autoscaling::v1::Scale, core::v1};
use kube::{
    Api, Discovery,
    api::ListParams,
    core::{ApiResource, GroupVersionKind, Selector, SelectorExt},
    discovery::Scope,
};
use parking_lot::Mutex;

use super::{
    cache::index,
    pods::PodSummary,
    raw::RawObject,
    selector,
    watch::{Access, Cache},
    workload_summary::WorkloadSummary,
};
use crate::policy::{
    Problem, Reason, TargetRef,
    marks::{RAISED_LABEL, Raised},
};

const READ_DEADLINE: Duration = Duration::from_secs(5);
const REDISCOVER_AFTER: Duration = Duration::from_secs(10);

/// The last answer of one workload's scale subresource. It takes precedence over an older watch
/// event, so that the operator's own write is never mistaken for having been reverted.
#[derive(Default)]
pub struct LastScale(Option<(TargetRef, ScaleAnswer)>);

struct ScaleAnswer {
    version: u64,
    replicas: u32,
    selector: Option<Selector>,
}

pub struct Workload {
    pub replicas: u32,
    /// The field manager that set `replicas`.
    pub manager: Option<String>,
    pub summary: Arc<WorkloadSummary>,
    pub version: u64,
    selector: Option<Selector>,
    cache: Arc<Cache<WorkloadSummary>>,
}

/// A workload that bears the operator's label, or whose `managedFields` show the operator.
pub struct MarkedWorkload {
    pub namespace: String,
    pub target: TargetRef,
    pub raised: Option<Raised>,
}

/// The cache of a kind, or when and why its discovery failed.
type Discovered = Result<Arc<Cache<WorkloadSummary>>, (Instant, Problem)>;

pub struct Workloads {
    access: Access,
    /// By apiVersion and kind.
    kinds: Mutex<HashMap<(String, String), Discovered>>,
    pods: Cache<PodSummary>,
    /// By label selector.
    proxy_pods: Mutex<HashMap<String, Arc<Cache<PodSummary>>>>,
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
            proxy_pods: Mutex::default(),
            pods: Cache::new(
                access,
                ApiResource::erase::<v1::Pod>(&()),
                PodSummary::reduce,
                |pod| Vec::from_iter(pod.owner.as_deref()),
            ),
        }
    }

    /// Looks the target up in its cache. For a kind that is not built in, this also reads the scale
    /// subresource whenever the object has changed.
    pub async fn get(
        &self,
        namespace: &str,
        target: &TargetRef,
        last: &mut LastScale,
    ) -> Result<Workload, Problem> {
        let TargetRef { kind, name, .. } = target;
        let cache = self.kind(target).await?;
        let watched = match cache.get(namespace, name) {
            Err(problem) if problem.reason == Reason::CrdMissing => None,
            Err(problem) if problem.reason == Reason::Forbidden => {
                return Err(extra_target(&problem));
            }
            found => found?,
        };
        let watched = watched.ok_or_else(|| {
            let message = format!("{kind} {name} does not exist in namespace {namespace}");
            Problem::new(Reason::TargetNotFound, message)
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
            replicas: scale
                .map(|scale| scale.replicas)
                .or(watched.replicas)
                .unwrap_or(0),
            version: scale.map_or(watched.version, |scale| scale.version),
            selector: selector.or(watched.selector.as_ref()).cloned(),
            manager: watched
                .manager
                .clone()
                .filter(|_| scale.is_none_or(|scale| scale.version == watched.version)),
            summary: watched,
            cache,
        })
    }

    /// The workload's pods, except those that have finished.
    pub fn pods(
        &self,
        namespace: &str,
        target: &TargetRef,
        workload: &Workload,
    ) -> Result<Vec<Arc<PodSummary>>, Problem> {
        let TargetRef { kind, name, .. } = target;
        let selector = workload.selector.as_ref().ok_or_else(|| {
            let message = format!(
                "{kind} {name} names no pods: neither its scale subresource nor spec.selector has a label selector"
            );
            Problem::new(Reason::TargetNotScalable, message)
        })?;
        let is_of_other_workload = |pod: &PodSummary| {
            let owner_identity = pod
                .owner_identity
                .as_ref()
                .filter(|_| pod.owner.as_ref() == Some(name));
            owner_identity.is_some_and(|owner_identity| {
                !owner_identity.is_target(target, &workload.summary.uid)
            })
        };
        let selected = |pod: &PodSummary| {
            !pod.finished && selector.matches(&pod.labels) && !is_of_other_workload(pod)
        };
        // A canary or a Job may carry the same labels.
        let mut owned = self.pods.referring_to(namespace, &[name])?;
        owned.retain(|pod| selected(pod));
        match owned.is_empty() {
            true => self.pods.select(namespace, selected),
            false => Ok(owned),
        }
    }

    pub fn pod(&self, namespace: &str, name: &str) -> Option<Arc<PodSummary>> {
        self.pods.get(namespace, name).ok().flatten()
    }

    /// Pods of any namespace, watched or not, whose labels match.
    pub fn selected_pods(
        &self,
        namespace: &str,
        selector: &str,
    ) -> Result<Vec<Arc<PodSummary>>, Problem> {
        let watch = || {
            let access = Access {
                confined: true,
                ..self.access.clone()
            };
            let resource = self.pods.resource().clone();
            let reduce = PodSummary::reduce;
            Arc::new(Cache::selecting(
                selector,
                &access,
                resource,
                reduce,
                |_| Vec::new(),
            ))
        };
        let cache = (self.proxy_pods.lock().entry(selector.to_owned()))
            .or_insert_with(watch)
            .clone();
        cache.peek(namespace, None)
    }

    /// The marked workloads, in one list for each kind that is watched. The empty namespace stands
    /// for all namespaces.
    pub fn marked(&self, namespace: &str) -> Vec<Result<Vec<MarkedWorkload>, Problem>> {
        let of = |cache: &Arc<Cache<WorkloadSummary>>| {
            let found = cache.peek(namespace, Some(&[index::MARKED]))?;
            let found = found.iter().filter_map(|summary| {
                let (namespace, name) = *summary.marked.clone()?;
                let ApiResource {
                    api_version, kind, ..
                } = cache.resource().clone();
                let target = TargetRef {
                    api_version,
                    kind,
                    name,
                };
                Some(MarkedWorkload {
                    namespace,
                    target,
                    raised: summary.raised,
                })
            });
            Ok(found.collect())
        };
        self.kinds.lock().values().flatten().map(of).collect()
    }

    /// Starts watching every other scalable kind of which a raised workload exists, since the policy
    /// that named the kind may be gone.
    pub async fn watch_raised_kinds(&self, namespaces: &[String]) -> kube::Result<()> {
        let discovery = Discovery::new(self.client())
            .exclude(&["apps"])
            .run_aggregated()
            .await?;
        let raised = ListParams::default().labels(RAISED_LABEL).limit(1);
        for (resource, abilities) in discovery
            .groups()
            .flat_map(|group| group.resources_by_stability())
        {
            let mut parts = abilities.subresources.iter();
            let is_scalable =
                parts.any(|(part, _)| part.plural.rsplit('/').next() == Some("scale"));
            if !is_scalable || abilities.scope != Scope::Namespaced {
                continue;
            }
            for namespace in namespaces {
                let api: Api<RawObject> = match namespace.as_str() {
                    "" => Api::all_with(self.client(), &resource),
                    _ => Api::namespaced_with(self.client(), namespace, &resource),
                };
                // If the operator may not list a kind, it cannot have scaled a workload of that
                // kind.
                if api
                    .list(&raised)
                    .await
                    .is_ok_and(|found| !found.items.is_empty())
                {
                    let key = (resource.api_version.clone(), resource.kind.clone());
                    let start = || Ok(watch(&self.access, resource.clone()));
                    self.kinds.lock().entry(key).or_insert_with(start);
                }
            }
        }
        Ok(())
    }

    /// Counts the pods of a namespace, and all the pods that its watch holds.
    pub fn count_pods(&self, namespace: &str) -> Result<(usize, usize), Problem> {
        self.pods.count(namespace)
    }

    async fn kind(&self, target: &TargetRef) -> Result<Arc<Cache<WorkloadSummary>>, Problem> {
        let key = (target.api_version.clone(), target.kind.clone());
        let kinds = || self.kinds.lock();
        match kinds().get(&key) {
            Some(Ok(cache)) => return Ok(cache.clone()),
            Some(Err((at, problem))) if at.elapsed() < REDISCOVER_AFTER => {
                return Err(problem.clone());
            }
            _ => {}
        }
        let found = self.discover(target).await;
        let mut kinds = kinds();
        // Another policy's pass may have discovered the kind meanwhile.
        if let Some(Ok(cache)) = kinds.get(&key) {
            return Ok(cache.clone());
        }
        kinds.retain(|_, kind| !matches!(kind, Err((at, _)) if at.elapsed() > REDISCOVER_AFTER));
        let found = found.map(|resource| watch(&self.access, resource));
        kinds.insert(
            key,
            found.clone().map_err(|problem| (Instant::now(), problem)),
        );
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
            return Err(Problem::new(Reason::TargetNotScalable, message));
        }
        let gvk = GroupVersionKind::gvk(group, version, kind);
        Ok(ApiResource::from_gvk_with_plural(&gvk, plural))
    }

    fn client(&self) -> kube::Client {
        self.access.client.clone()
    }
}

impl Workload {
    pub fn resource(&self) -> &ApiResource {
        self.cache.resource()
    }

    /// Stores the API server's answer to a write of the workload itself.
    pub fn absorb(&self, answer: &RawObject) {
        self.cache.absorb(answer);
    }
}

impl LastScale {
    /// Stores the API server's answer to a write of the scale subresource.
    pub fn absorb(&mut self, target: &TargetRef, answer: &RawObject) {
        let scale = answer.parse::<Scale>().ok();
        self.0 = scale.map(|scale| (target.clone(), scale.into()));
    }
}

impl From<Scale> for ScaleAnswer {
    fn from(scale: Scale) -> Self {
        let version = scale.metadata.resource_version;
        let replicas = scale.spec.and_then(|spec| spec.replicas).unwrap_or(0);
        Self {
            version: version.and_then(|v| v.parse().ok()).unwrap_or(0),
            replicas: replicas.try_into().unwrap_or(0),
            selector: scale
                .status
                .and_then(|status| selector::parse(&status.selector?)),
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
            403 => {
                return Err(extra_target(&Problem::new(
                    Reason::Forbidden,
                    status.message,
                )));
            }
            _ => status.message,
        },
        Ok(Err(error)) => error.to_string(),
        Err(_) => "no answer in time".into(),
    };
    let message = format!("cannot read {} {}: {cause:.300}", target.kind, target.name);
    Err(Problem::new(Reason::ApiServerUnavailable, message))
}

fn unserved(target: &TargetRef) -> Problem {
    let message = format!(
        "the cluster serves no {} in {}: check targetRef.kind and targetRef.apiVersion",
        target.kind, target.api_version
    );
    Problem::new(Reason::TargetNotFound, message)
}

/// Adds to a problem of missing rights the chart value that grants them.
fn extra_target(problem: &Problem) -> Problem {
    let message = format!("{problem} (the chart's rbac.extraTargets does)");
    Problem::new(Reason::Forbidden, message)
}

fn watch(access: &Access, resource: ApiResource) -> Arc<Cache<WorkloadSummary>> {
    let is_built_in = resource.api_version == "apps/v1";
    let reduce = move |raw: &RawObject| WorkloadSummary::reduce(raw, is_built_in);
    Arc::new(Cache::new(
        access,
        resource,
        reduce,
        WorkloadSummary::index_keys,
    ))
}
