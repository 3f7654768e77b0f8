//! Keeps one worker running for each policy, and wakes it when there is news.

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

/// Going through all policies once for a burst of changes is much cheaper than once for each.
const SYNC_GAP: Duration = Duration::from_millis(100);
/// A worker that panicked is started again, but not in a tight loop.
const RESTART_GAP: Duration = Duration::from_secs(5);

struct Running {
    task: AbortHandle,
    wake: Arc<Notify>,
    /// Of the spec. Deletion raises it too.
    generation: Option<i64>,
    started: Instant,
}

struct Supervisor<'a> {
    operator: &'a Arc<Operator>,
    workers: HashMap<PolicyKey, Running>,
    /// Dropping it stops every worker.
    tasks: JoinSet<()>,
}

/// Never returns. Dropping the future stops all work.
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
        self.workers.retain(|key, running| {
            if running.task.is_finished() {
                let crashed_lately = running.started.elapsed() < RESTART_GAP;
                return crashed_lately && matches!(policies.get(key), Ok(Some(_)));
            }
            // A worker hands over what its policy held, and should not sleep on that.
            if matches!(policies.get(key), Ok(None)) {
                running.wake.notify_one();
            }
            true
        });
        for stored in policies.listings().flatten().flatten() {
            let generation = stored.policy.metadata.generation;
            if let Some(running) = self.workers.get_mut(&stored.key) {
                if std::mem::replace(&mut running.generation, generation) != generation {
                    running.wake.notify_one();
                }
                continue;
            }
            let wake = Arc::new(Notify::new());
            let work = worker::run(self.operator.clone(), stored.key.clone(), wake.clone());
            let running = Running {
                task: self.tasks.spawn(work),
                wake,
                generation,
                started: Instant::now(),
            };
            self.workers.insert(stored.key.clone(), running);
        }
        self.operator.workers.store(self.workers.len(), Relaxed);
    }

    fn wake(&self, keys: &[PolicyKey]) {
        for running in keys.iter().filter_map(|key| self.workers.get(key)) {
            running.wake.notify_one();
        }
    }
}

impl Drop for Supervisor<'_> {
    fn drop(&mut self) {
        self.operator.is_leader.store(false, Relaxed);
    }
}
