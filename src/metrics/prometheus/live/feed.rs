//! Where polling tasks and policies meet.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::metrics::prometheus::assemble::QueryResult;
use crate::metrics::prometheus::server::QueryError;
use crate::metrics::updates::Updates;
use crate::policy::PolicyKey;

/// How often a task looks for something to do.
pub const TICK: Duration = Duration::from_secs(1);
/// How often to look for metrics that a policy has found under other names.
pub const SPARE_PERIOD: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    /// The policy has found its metrics elsewhere.
    Spare,
    Calm,
    /// The objective is in danger, so the next sample may decide something.
    Urgent,
}

/// One policy's question and the latest answer. Polling for it stops when it is dropped.
pub struct Slot<Q, A> {
    /// Whom to tell of a new answer.
    listener: Option<(Arc<PolicyKey>, Arc<Updates>)>,
    state: Mutex<SlotState<Q, A>>,
}

struct SlotState<Q, A> {
    question: Arc<Q>,
    pace: Pace,
    /// It should not wait for its turn: it is new, has changed, or is being retried.
    overdue: bool,
    failed: bool,
    reply: QueryResult<A>,
}

impl<Q: PartialEq, A: PartialEq> Slot<Q, A> {
    pub fn new(policy: &Arc<PolicyKey>, updates: &Arc<Updates>, question: Arc<Q>) -> Arc<Self> {
        Self::with_listener(Some((policy.clone(), updates.clone())), question)
    }

    /// For an answer that many policies read, and that is not worth waking them all for.
    pub fn unannounced(question: Q) -> Arc<Self> {
        Self::with_listener(None, Arc::new(question))
    }

    fn with_listener(
        listener: Option<(Arc<PolicyKey>, Arc<Updates>)>,
        question: Arc<Q>,
    ) -> Arc<Self> {
        Arc::new(Self {
            listener,
            state: Mutex::new(SlotState {
                question,
                pace: Pace::Calm,
                overdue: true,
                failed: false,
                reply: None,
            }),
        })
    }

    pub fn question(&self) -> Arc<Q> {
        self.state.lock().question.clone()
    }

    /// The old answer stands until the new one comes.
    pub fn ask(&self, question: &Arc<Q>) {
        let mut state = self.state.lock();
        state.overdue |= state.question != *question;
        state.question = question.clone();
    }

    pub fn reply(&self) -> QueryResult<A> {
        self.state.lock().reply.clone()
    }

    pub fn answer(&self) -> Option<Arc<A>> {
        self.reply()?.ok()
    }

    pub fn pace(&self) -> Pace {
        self.state.lock().pace
    }

    /// Says whether the pace rose.
    pub fn set_pace(&self, pace: Pace) -> bool {
        std::mem::replace(&mut self.state.lock().pace, pace) < pace
    }

    pub fn take_overdue(&self) -> bool {
        std::mem::take(&mut self.state.lock().overdue)
    }

    /// One failure is retried before it is believed. The old answer carries its own age.
    pub fn publish(&self, result: Result<A, QueryError>) {
        let mut state = self.state.lock();
        let failed_before = std::mem::replace(&mut state.failed, result.is_err());
        if result.is_err() && !failed_before && matches!(state.reply, Some(Ok(_))) {
            state.overdue = true;
            return;
        }
        let reply = Some(result.map(Arc::new));
        if state.reply != reply {
            state.reply = reply;
            if let Some((policy, updates)) = &self.listener {
                updates.announce(policy);
            }
        }
    }
}

type Members<Q, A> = Vec<Weak<Slot<Q, A>>>;

/// The slots that one task serves with shared queries.
pub struct Feed<Q, A> {
    /// `None` while no task is running.
    slots: Mutex<Option<Members<Q, A>>>,
    hurry: Notify,
}

impl<Q, A> Default for Feed<Q, A> {
    fn default() -> Self {
        Self {
            slots: Mutex::default(),
            hurry: Notify::new(),
        }
    }
}

impl<Q, A> Feed<Q, A> {
    /// Says whether a task has to be started.
    pub fn join(&self, slot: &Arc<Slot<Q, A>>) -> bool {
        let mut slots = self.slots.lock();
        let idle = slots.is_none();
        slots.get_or_insert_default().push(Arc::downgrade(slot));
        idle
    }

    /// `None` tells the task to end.
    pub fn slots(&self) -> Option<Vec<Arc<Slot<Q, A>>>> {
        let mut slots = self.slots.lock();
        slots.as_mut()?.retain(|slot| slot.strong_count() > 0);
        slots.take_if(|slots| slots.is_empty());
        Some(slots.as_ref()?.iter().filter_map(Weak::upgrade).collect())
    }

    pub fn hurry(&self) {
        self.hurry.notify_one();
    }

    /// Waits a tick, or less if hurried.
    pub async fn rest(&self) {
        // Policies that heard the same update get the time to join one query.
        const GATHERING: Duration = Duration::from_millis(100);
        _ = tokio::time::timeout(TICK - GATHERING, self.hurry.notified()).await;
        tokio::time::sleep(GATHERING).await;
    }
}
