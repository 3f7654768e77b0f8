//! The task that runs one policy's passes.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{operator::Operator, publication::Progress, reconcile::reconcile, state::WorkerState};
use crate::{act::WriteError, policy::PolicyKey};

/// The pauses between passes. A change of the spec or a new sample ends a pause early.
const WHILE_WAITING: Duration = Duration::from_millis(250);
const IN_EPISODE: Duration = Duration::from_secs(1);
const WHILE_CALM: Duration = Duration::from_secs(5);
/// With many policies, the pause of a calm policy grows to this much for each policy, so that the
/// total rate of passes is bounded.
const CALM_GAP: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// Like [`CALM_GAP`], for policies that wait for a cache or a first reading.
const PENDING_GAP: Duration = Duration::from_micros(500);
/// The pauses after failed writes. Nothing ends these early.
const BACK_OFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(40))
    .with_max_delay(Duration::from_secs(3))
    .with_jitter()
    .without_max_times();

struct Worker {
    operator: Arc<Operator>,
    key: PolicyKey,
}

/// Runs until the policy is gone.
pub async fn run(operator: Arc<Operator>, key: PolicyKey, wake: Arc<Notify>) {
    let mut state = WorkerState::new(operator.metrics.register(&key));
    let worker = Worker { operator, key };
    let (operator, mut retries) = (&*worker.operator, BACK_OFF.build());
    loop {
        operator.throttle.wait(worker.is_in_episode()).await;
        let pause = match operator.cluster.policies.get(&worker.key) {
            // Boxed, so that an idle worker does not hold the memory of a pass.
            Ok(Some(stored)) => Box::pin(reconcile(operator, stored, &mut state))
                .await
                .map(|progress| worker.pause(progress)),
            Ok(None) => {
                operator.source.steer(&worker.key, None);
                if let Some(last_seen) = &state.announced {
                    operator.deleted_policies.push(last_seen);
                }
                return;
            }
            Err(_) => Ok(IN_EPISODE),
        };
        match pause {
            Ok(pause) => {
                retries = BACK_OFF.build();
                let _ = timeout(pause, wake.notified()).await;
            }
            Err(error) => {
                worker.log(&error);
                sleep(retries.next().unwrap_or_default()).await;
            }
        }
    }
}

impl Worker {
    fn is_in_episode(&self) -> bool {
        let stored = self.operator.cluster.policies.get(&self.key);
        matches!(stored, Ok(Some(stored)) if stored.status.is_in_episode())
    }

    fn pause(&self, progress: Progress) -> Duration {
        let policies = self.operator.workers.load(Relaxed);
        let spread = |gap: Duration| LONGEST_PAUSE.min(gap.mul_f64(policies as f64));
        match (
            progress.is_unfinished,
            progress.is_pending,
            progress.is_in_episode,
        ) {
            (true, true, false) => WHILE_WAITING.max(spread(PENDING_GAP)),
            (true, ..) => WHILE_WAITING,
            (false, _, true) => IN_EPISODE,
            (false, true, false) => IN_EPISODE.max(spread(PENDING_GAP)),
            (false, false, false) => WHILE_CALM.max(spread(CALM_GAP)),
        }
    }

    fn log(&self, error: &WriteError) {
        let (namespace, policy) = (&self.key.namespace, &self.key.name);
        match error.problem() {
            Some(problem) => {
                tracing::warn!(namespace, policy, reason = %problem.reason, "{problem}")
            }
            None => tracing::debug!(namespace, policy, "{error}"),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.operator.source.forget(&self.key);
        self.operator.metrics.unregister(&self.key);
    }
}
