//! Keeps one worker running for each policy, and wakes it when its spec or its metrics change.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::{
    sync::{Notify, mpsc},
    task::{AbortHandle, JoinSet},
    time::{Instant, sleep_until},
};

use super::{operator::Operator, sweeper, worker};
use crate::policy::PolicyKey;

/// The least time between two scans of all policies, so that a burst of changes costs one scan.
const SYNC_GAP: Duration = Duration::from_millis(100);
/// A worker that panicked is started again, but not in a tight loop.
const RESTART_GAP: Duration = Duration::from_secs(5);

struct WorkerHandle {
    task: AbortHandle,
    wake: Arc<Notify>,
    /// The policy's `metadata.generation`, which a deletion raises too.
    generation: Option<i64>,
    started: Instant,
}

struct Supervisor<'a> {
    operator: &'a Arc<Operator>,
    workers: HashMap<PolicyKey, WorkerHandle>,
    /// Dropping this set stops every worker.
    tasks: JoinSet<()>,
}

/// Runs the workers and the sweeper. It never returns; dropping the future stops all of them.
pub async fn lead(operator: &Arc<Operator>) {
    operator.is_leader.store(true, Relaxed);
    operator.budget.clear();
    let mut supervisor = Supervisor {
        operator,
        workers: HashMap::new(),
        tasks: JoinSet::new(),
    };
    let (wake, mut woken) = mpsc::unbounded_channel();
    let mut sweeping = supervisor
        .tasks
        .spawn(sweeper::run(operator.clone(), wake.clone()));
    loop {
        if sweeping.is_finished() {
            sweeping = supervisor
                .tasks
                .spawn(sweeper::run(operator.clone(), wake.clone()));
        }
        supervisor.sync_workers();
        let synced = Instant::now();
        let mut changes = std::pin::pin!(async {
            sleep_until(synced + SYNC_GAP).await;
            let changed = operator.cluster.policies.cache.changed();
            let _ = tokio::time::timeout(RESTART_GAP, changed).await;
        });
        loop {
            tokio::select! {
                () = &mut changes => break,
                fresh = operator.source.updated() => supervisor.wake(&fresh),
                Some(key) = woken.recv() => supervisor.wake(&[key]),
            }
        }
    }
}

impl Supervisor<'_> {
    fn sync_workers(&mut self) {
        while self.tasks.try_join_next().is_some() {}
        let policies = &self.operator.cluster.policies;
        self.workers.retain(|key, handle| {
            if handle.task.is_finished() {
                let crashed_lately = handle.started.elapsed() < RESTART_GAP;
                return crashed_lately && matches!(policies.get(key), Ok(Some(_)));
            }
            // The worker of a deleted policy is woken, so that it hands the policy to the sweeper
            // at once.
            if matches!(policies.get(key), Ok(None)) {
                handle.wake.notify_one();
            }
            true
        });
        for stored in policies.listings().flatten().flatten() {
            let generation = stored.policy.metadata.generation;
            if let Some(handle) = self.workers.get_mut(&stored.key) {
                if std::mem::replace(&mut handle.generation, generation) != generation {
                    handle.wake.notify_one();
                }
                continue;
            }
            let wake = Arc::new(Notify::new());
            let work = worker::run(self.operator.clone(), stored.key.clone(), wake.clone());
            let handle = WorkerHandle {
                task: self.tasks.spawn(work),
                wake,
                generation,
                started: Instant::now(),
            };
            self.workers.insert(stored.key.clone(), handle);
        }
        self.operator.workers.store(self.workers.len(), Relaxed);
    }

    fn wake(&self, keys: &[PolicyKey]) {
        for handle in keys.iter().filter_map(|key| self.workers.get(key)) {
            handle.wake.notify_one();
        }
    }
}

impl Drop for Supervisor<'_> {
    fn drop(&mut self) {
        self.operator.is_leader.store(false, Relaxed);
    }
}
