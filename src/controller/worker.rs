//! One policy's loop: a pass whenever there is news, and what becomes of the pass's outcome.

use std::{
    sync::{Arc, Mutex, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{
    Operator,
    continuity::Continuity,
    ledger::Ledger,
    metrics::Figures,
    now,
    pass::{Outcome, Pass},
    policies::Stored,
    remedies::Remedies,
    status::{self, Report},
};
use crate::{
    act::{watch::NOT_SYNCED, workload::LastScale, write::WriteError},
    observe::PolicyKey,
    sync::lock,
};

/// Pauses between passes when no news cuts them short.
const WHILE_WAITING: Duration = Duration::from_millis(250);
const WHILE_ENGAGED: Duration = Duration::from_secs(1);
const WHILE_CALM: Duration = Duration::from_secs(5);
/// In a large fleet the pauses of calm policies stretch, so that such passes stay this far apart.
const CALM_GAP: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// The gap while they wait for a cache or a first reading.
const PREMATURE_GAP: Duration = Duration::from_micros(500);
/// The pause after a failed write doubles from the first to the last. No news cuts it short.
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(4);

struct Worker {
    operator: Arc<Operator>,
    key: PolicyKey,
    figures: Arc<Mutex<Figures>>,
    continuity: Option<Continuity>,
    last_scale: LastScale,
    /// The policy when events were last sent. A write whose answer was lost is announced later.
    announced: Option<Arc<Stored>>,
    patience: f64,
}

/// Runs until the policy is gone.
pub async fn run(operator: Arc<Operator>, key: PolicyKey, wake: Arc<Notify>) {
    let mut worker = Worker {
        figures: operator.metrics.register(&key),
        operator,
        key,
        continuity: None,
        last_scale: LastScale::default(),
        announced: None,
        patience: 1.0 + fastrand::f64() / 2.0,
    };
    let mut retry = FIRST_RETRY;
    loop {
        worker.operator.turns.wait(worker.is_engaged()).await;
        let pause = match worker.operator.cluster.policies.get(&worker.key) {
            // Boxed, so that an idle worker does not hold the memory of a pass.
            Ok(Some(stored)) => Box::pin(worker.pass(stored)).await,
            Ok(None) => return,
            Err(_) => Ok(WHILE_ENGAGED),
        };
        match pause {
            Ok(pause) => {
                retry = FIRST_RETRY;
                let _ = timeout(pause, wake.notified()).await;
            }
            Err(error) => {
                worker.log(&error);
                sleep(retry.mul_f64(worker.patience)).await;
                retry = LAST_RETRY.min(retry * 2);
            }
        }
    }
}

impl Worker {
    fn is_engaged(&self) -> bool {
        let stored = self.operator.cluster.policies.get(&self.key);
        matches!(stored, Ok(Some(stored)) if status::is_engaged(&stored.status))
    }

    /// Gives the pause until the next.
    async fn pass(&mut self, stored: Arc<Stored>) -> Result<Duration, WriteError> {
        let operator = &*self.operator;
        let ledger = Ledger::open(&operator.cluster, stored.clone());
        let mut remedies = Remedies::new(ledger, &mut self.last_scale);
        let pass = Pass {
            remedies: &mut remedies,
            observer: &operator.observer,
            continuity: Continuity::carry_on(&mut self.continuity, &stored),
            stored: &stored,
            now: now(),
        };
        let Outcome {
            problem,
            failure,
            vitals,
            is_premature,
        } = pass.run().await;

        let ledger = &mut remedies.ledger;
        let refusal = match &failure {
            Some(WriteError::Failed(refusal)) if refusal.reason != NOT_SYNCED => Some(refusal),
            _ => None,
        };
        let problem = refusal.or(problem.as_ref());
        let policies = operator.metrics.workers.load(Relaxed);
        let mut saved = Ok(());
        if !is_premature {
            let (status, now) = (&mut ledger.draft, now());
            let mut report = Report { status, now };
            report.readiness(&stored.policy.spec, problem);
            // Whatever a pass set in between, a condition that ends as it began has not changed.
            report.keep_transition_times(&ledger.stored.status);
            lock(&self.figures).show(&stored.policy.spec, &ledger.draft, vitals);
            let statuses = (&ledger.stored.status, &ledger.draft);
            if status::is_due(statuses, now, policies, self.patience) {
                saved = ledger.save().await;
            }
        }
        if saved.is_ok() {
            saved = ledger.close().await;
        }

        let before = self.announced.replace(ledger.stored.clone());
        let before = &before.as_ref().unwrap_or(&stored).status;
        operator
            .events
            .announce(&ledger.stored, before, &remedies.actions);
        let mut figures = lock(&self.figures);
        for action in &remedies.actions {
            figures.count_action(action);
        }
        match (&saved, problem) {
            (Err(WriteError::Failed(problem)), _) | (_, Some(problem)) => {
                figures.count_error(problem.reason)
            }
            _ => {}
        }
        saved.and(failure.map_or(Ok(()), Err))?;
        let is_engaged = status::is_engaged(&ledger.draft);
        let spread = |gap: Duration| LONGEST_PAUSE.min(gap.mul_f64(policies as f64));
        Ok(match (remedies.waiting, is_premature, is_engaged) {
            (true, true, false) => WHILE_WAITING.max(spread(PREMATURE_GAP)),
            (true, ..) => WHILE_WAITING,
            (false, _, true) => WHILE_ENGAGED,
            (false, true, false) => WHILE_ENGAGED.max(spread(PREMATURE_GAP)),
            (false, false, false) => WHILE_CALM.max(spread(CALM_GAP)),
        })
    }

    fn log(&self, error: &WriteError) {
        let (namespace, policy) = (&self.key.namespace, &self.key.name);
        match error {
            WriteError::Failed(problem) if problem.reason != NOT_SYNCED => {
                tracing::warn!(namespace, policy, reason = problem.reason, "{problem}");
            }
            _ => tracing::debug!(namespace, policy, "{error}"),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.operator.observer.forget(&self.key);
        self.operator.metrics.unregister(&self.key);
    }
}
