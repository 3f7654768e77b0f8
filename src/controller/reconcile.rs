//! One pass over one policy: observe, decide, act, publish.

use std::sync::Arc;

use super::{
    operator::Operator,
    publication::{Progress, Publisher},
    stacks,
    state::WorkerState,
};
use crate::{
    act::{Executor, StatusWriter, WriteError, steer_sidecars},
    cluster::StoredPolicy,
    observe::Observer,
};

pub async fn reconcile(
    operator: &Operator,
    stored: Arc<StoredPolicy>,
    state: &mut WorkerState,
) -> Result<Progress, WriteError> {
    let (cluster, providers) = (&operator.cluster, &operator.providers);
    let validity = state.track(&stored);
    let mut status = StatusWriter::open(cluster, &operator.writers, stored.clone());

    let observer = Observer {
        cluster,
        providers,
        last_scale: &mut state.replicas.last_scale,
        stacks: state.stacks.report(),
    };
    let snapshot = observer.observe(&stored, validity, &*operator.source).await;
    let observation = &snapshot.observation;

    let plan = operator
        .budget
        .decide(cluster, &stored, observation, &mut state.memory);
    if let Some(proposal) = plan.proposal() {
        operator.source.set_urgent(&stored.key, proposal.is_urgent);
    }
    let record = &state.memory.law.record;
    (state.stacks).start_if_due(operator, &stored, observation, &plan, record);
    // The pod is looked up before any write is awaited, because a StatefulSet could reuse its name
    // meanwhile.
    let pod_named = |name: &String| cluster.workloads.pod(&stored.key.namespace, name);
    let stuck = plan.eviction.as_ref().and_then(pod_named);

    let steered = steer_sidecars(&*operator.source, &stored.key, observation, &plan);
    let executor = Executor {
        status: &mut status,
        providers,
        replicas: &mut state.replicas,
    };
    let mut outcome = executor.act(&plan, Some(record), &snapshot.targets).await;
    outcome.actions.extend(steered);
    if let Err(error) = stacks::store(record, &mut status).await {
        outcome.failure.get_or_insert(error);
    }
    if let Some(pod) = stuck {
        state.evictor.evict(&pod, &mut status, &mut outcome).await;
    }

    let publisher = Publisher {
        operator,
        status,
        state,
    };
    publisher.publish(observation, &plan, outcome).await
}
