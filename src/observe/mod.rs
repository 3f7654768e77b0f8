//! Builds the one [`Observation`] of a policy, from the cluster, the metrics and the ingress.

mod chain;
mod containers;
mod probe_port;
mod scale_in;
mod scale_target;
mod sidecars;
mod strays;
mod subject;
mod template;

#[cfg(test)]
mod tests;
mod workload;

pub use scale_target::{CountObject, ScaleTarget};
pub use strays::{StaleOwnership, Strays};
pub use template::probe_port_of_template;

use self::chain::KnownPolicies;
use self::probe_port::SelectingService;
use self::workload::WorkloadSnapshot;
use crate::{
    cluster::{Cluster, LastScale, Quotas, StoredPolicy},
    decide::{
        ChangeRecords, IngressState, MetricsHealth, Observation, PolicyState, ServiceState,
        StackReport, law::Record,
    },
    ingress::{self, Context, Providers},
    metrics::{Measurements, Proxies, RuntimeMetrics, Source, Subject},
    policy::{Problem, Reason, RuntimeStatus, StarvationPolicy, UnixTime},
};

pub struct Observer<'a> {
    pub cluster: &'a Cluster,
    pub providers: &'a Providers,
    pub last_scale: &'a mut LastScale,
    pub stacks: Option<StackReport>,
}

/// An observation, and the objects behind its counts. A write names the version of the object that
/// was read.
pub struct Snapshot {
    pub observation: Observation,
    pub targets: Vec<ScaleTarget>,
}

impl Observer<'_> {
    /// `validity` is the result of validating the spec, which is too costly to do at each pass.
    pub async fn observe(
        mut self,
        stored: &StoredPolicy,
        validity: Result<(), Problem>,
        source: &dyn Source,
    ) -> Snapshot {
        let (mut records, now) = (self.records(stored), UnixTime::now());
        let service = self
            .service(stored, validity, &mut records, source, now)
            .await;
        if service
            .as_ref()
            .is_err_and(|problem| !problem.reason.is_transient())
        {
            source.steer(&stored.key, None);
            source.forget(&stored.key);
        }
        self.complete(stored, records, service, now).await
    }

    /// Observes only the remedies in force, for a policy that is giving them back because of `cause`.
    pub async fn observe_remedies(self, stored: &StoredPolicy, cause: Problem) -> Snapshot {
        let records = self.records(stored);
        self.complete(stored, records, Err(cause), UnixTime::now())
            .await
    }

    /// The records in the status, completed with any of the policy's objects at the ingress that
    /// the status does not list.
    fn records(&self, stored: &StoredPolicy) -> ChangeRecords {
        let mut records = ChangeRecords::from(&stored.status);
        let context = Context::new(&self.cluster.caches, stored, &records.limit);
        (records.limit, _) =
            ingress::complete_undo_record(self.providers, &context, UnixTime::now());
        records
    }

    /// Adds the policy's state, and the counts that its undo record names.
    async fn complete(
        self,
        stored: &StoredPolicy,
        records: ChangeRecords,
        service: Result<(ServiceState, Vec<ScaleTarget>), Problem>,
        now: UnixTime,
    ) -> Snapshot {
        let (service, mut targets) = match service {
            Ok((service, targets)) => (Ok(service), targets),
            Err(problem) => (Err(problem), Vec::new()),
        };
        let counts =
            |targets: &[ScaleTarget]| targets.iter().map(|target| target.count.clone()).collect();
        let raised = match (&records.replicas, &service) {
            (None, _) => Ok(Vec::new()),
            (Some(undo), Ok(service)) if service.count.is_subject_of(undo) => Ok(counts(&targets)),
            (Some(undo), _) => {
                let (namespace, last) = (&stored.key.namespace, self.last_scale);
                let constraint =
                    scale_in::read_constraint(self.cluster, stored, &undo.target, last).await;
                let found = ScaleTarget::named_in(undo, self.cluster, namespace, last).await;
                found.and_then(|mut found| {
                    scale_in::apply(constraint?, &mut found);
                    let named = counts(&found);
                    targets.extend(found);
                    Ok(named)
                })
            }
        };
        let policy = PolicyState {
            generation: stored.generation(),
            is_edited: stored.status.observed_generation != stored.policy.metadata.generation,
            is_deleted: stored.is_deleted(),
            mode: stored.mode,
            suspend: stored.policy.spec.suspend,
        };
        let observation = Observation {
            now,
            policy,
            records,
            raised,
            service,
            stacks: self.stacks,
        };
        Snapshot {
            observation,
            targets,
        }
    }

    async fn service(
        &mut self,
        stored: &StoredPolicy,
        validity: Result<(), Problem>,
        records: &mut ChangeRecords,
        source: &dyn Source,
        now: UnixTime,
    ) -> Result<(ServiceState, Vec<ScaleTarget>), Problem> {
        let (cluster, providers, policy) = (self.cluster, self.providers, &stored.policy);
        if stored.is_deleted() {
            return Err(Problem::new(
                Reason::Deleting,
                "The policy is being deleted, so unstarve is removing its limit and its added replicas.",
            ));
        }
        validity?;
        cluster.policies.check_precedence(stored)?;
        let mut workload = WorkloadSnapshot::read(cluster, stored, self.last_scale).await?;
        scale_in::apply(
            scale_in::constraint_of(&workload, now),
            &mut workload.targets,
        );
        let context = Context {
            pods: &workload.pods,
            ..Context::new(&cluster.caches, stored, &records.limit)
        };
        let mut subject = self.subject(stored, &workload, &context)?;
        let mut ingress = (policy.spec.ingress.as_ref())
            .map(|_| ingress::inspect(providers, &context, None, now));
        subject.limit = ingress
            .iter()
            .flatten()
            .find_map(|ingress| ingress.limiter.in_force);
        let mut measured = source.read(policy, &subject);
        // A mistyped name in `ingress.targetRefs` also leads to no data, and is the more useful
        // explanation.
        if (measured.problem.as_ref()).is_some_and(|problem| problem.reason == Reason::NoData) {
            measured.problem = providers
                .why_no_series(&context, &subject)
                .or(measured.problem);
        }
        // Where the limit is attached depends on whether the metrics tell the routes apart. That is
        // known only now, so the ingress is inspected again.
        let has_routes = subject.route_labels.iter().any(|label| label.is_own());
        let are_apart = measured.detail.are_routes_apart;
        let mut undo = records.limit.clone();
        let is_divided = has_routes && are_apart.unwrap_or(undo.by_route);
        undo.choose_by_route(is_divided, subject.is_in_episode);
        if has_routes {
            let context = Context {
                undo: &undo,
                ..context
            };
            ingress = Some(ingress::inspect(providers, &context, are_apart, now));
        }
        if subject.proxies == Proxies::Steered {
            let complete = |state| sidecars::complete(state, &policy.spec, stored.mode, &measured);
            ingress = ingress.map(|inspected| inspected.and_then(complete));
        }
        match &ingress {
            Some(Err(problem)) if problem.reason == Reason::CacheNotSynced => {
                return Err(problem.clone());
            }
            Some(Ok(ingress)) => {
                drop_misleading(providers, policy, ingress, &mut measured);
                // A policy with no objects at the ingress must have an empty undo record.
                records.limit.by_route = undo.by_route && !undo.objects.is_empty();
            }
            _ => {}
        }
        let is_raised = records.replicas.is_some() || records.ceiling.is_some();
        let quotas = is_raised.then(|| Quotas::of(&cluster.caches, &stored.key.namespace));
        let known = KnownPolicies {
            get: &|key| cluster.policies.get_if_watched(key),
            in_episode: &|| cluster.policies.in_episode(),
        };
        let service = ServiceState {
            chain: known.chain_of(stored, now),
            readings: (!measured.pending).then_some(measured.readings),
            metrics: MetricsHealth {
                problem: measured.problem,
                gaps: measured.gaps,
                runtime: measured.runtime.map(runtime_status),
                sources: measured.sources,
                notes: measured.notes,
            },
            fleet: workload.fleet(&policy.spec),
            count: workload.targets[0].count.clone(),
            autoscaled: workload.targets.get(1).map(|target| target.count.clone()),
            supply: workload.supply(quotas.flatten()),
            ingress,
        };
        Ok((service, workload.targets))
    }

    /// What the source of metrics has to know about the service, except for the limit in force.
    fn subject(
        &self,
        stored: &StoredPolicy,
        workload: &WorkloadSnapshot,
        context: &Context,
    ) -> Result<Subject, Problem> {
        let (cluster, providers, spec) = (self.cluster, self.providers, &stored.policy.spec);
        let mut subject = subject::of_workload(workload, spec)?;
        subject.backends = providers.backends(context);
        let services = SelectingService::candidates_for(
            &cluster.caches,
            &stored.key.namespace,
            &workload.pods,
        );
        subject.is_service_cache_loading =
            (services.as_ref()).is_err_and(|problem| problem.reason.is_transient());
        let services = services.unwrap_or_default();
        subject.probe_targets =
            subject::probe_targets(workload, spec, &services, &subject.backends);
        subject.route_labels = providers.route_labels(context);
        if let Some(ingress) = &spec.ingress {
            subject.ingress = providers.get(ingress.provider).series();
            subject.proxies = providers.proxies(ingress.provider, cluster);
        }
        subject.is_in_episode = stored.status.is_in_episode();
        let revision = workload.newest_revision().map(String::as_str);
        subject.stored_round_trip = Record::round_trip(&stored.status.record, revision);
        Ok(subject)
    }
}

/// Removes the signals that the provider reports wrongly under the kind of limit in force. A signal
/// from a custom query is kept.
fn drop_misleading(
    providers: &Providers,
    policy: &StarvationPolicy,
    ingress: &IngressState,
    measured: &mut Measurements,
) {
    let Some((spec, limit)) = policy.spec.ingress.as_ref().zip(ingress.limiter.in_force) else {
        return;
    };
    for signal in providers.get(spec.provider).misleading_signals(limit.kind) {
        if !policy.spec.metrics.queries.contains_key(signal) {
            measured.readings.signals.remove(signal);
            for signals in measured.readings.routes.values_mut() {
                signals.remove(signal);
            }
        }
    }
}

fn runtime_status(runtime: RuntimeMetrics) -> RuntimeStatus {
    let (family, hint) = match runtime {
        RuntimeMetrics::Found(family) => (Some(family.into()), None),
        RuntimeMetrics::Missing(hint) => (None, Some(hint.into())),
    };
    RuntimeStatus { family, hint }
}
