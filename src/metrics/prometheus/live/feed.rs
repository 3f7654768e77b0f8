//! The state that polling tasks share with the policies that read their answers.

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
pub const FALLBACK_PERIOD: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    /// The policy has found its metrics under other names, so this query is only a fallback.
    Fallback,
    Normal,
    /// The objective is in danger, so the next sample may decide something.
    Urgent,
}

/// One policy's query `Q` and its latest answer `A`. Polling stops when the slot is dropped.
pub struct Slot<Q, A> {
    /// The policy to wake when a new answer arrives.
    listener: Option<(Arc<PolicyKey>, Arc<Updates>)>,
    state: Mutex<SlotState<Q, A>>,
}

struct SlotState<Q, A> {
    question: Arc<Q>,
    pace: Pace,
    /// The slot is to be polled at once, because it is new, has a new query, or is being retried.
    overdue: bool,
    failed: bool,
    reply: QueryResult<A>,
}

impl<Q: PartialEq, A: PartialEq> Slot<Q, A> {
    pub fn new(policy: &Arc<PolicyKey>, updates: &Arc<Updates>, question: Arc<Q>) -> Arc<Self> {
        Self::with_listener(Some((policy.clone(), updates.clone())), question)
    }

    /// A slot that wakes no policy. It suits an answer that many policies read, and that is not
    /// urgent.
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
                pace: Pace::Normal,
                overdue: true,
                failed: false,
                reply: None,
            }),
        })
    }

    pub fn question(&self) -> Arc<Q> {
        self.state.lock().question.clone()
    }

    /// Replaces the query. The old answer stays until the new one arrives.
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

    /// Returns whether the new pace is faster than the old one.
    pub fn set_pace(&self, pace: Pace) -> bool {
        std::mem::replace(&mut self.state.lock().pace, pace) < pace
    }

    pub fn take_overdue(&self) -> bool {
        std::mem::take(&mut self.state.lock().overdue)
    }

    /// Stores a result, and wakes the policy if it differs from the last. After a first failure the
    /// query is retried and the old answer stays, because its samples show their age.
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
    /// Adds a slot. Returns whether the caller must start the feed's task.
    pub fn join(&self, slot: &Arc<Slot<Q, A>>) -> bool {
        let mut slots = self.slots.lock();
        let idle = slots.is_none();
        slots.get_or_insert_default().push(Arc::downgrade(slot));
        idle
    }

    /// The slots that still exist. Returns `None` if there are none, and the task must then end.
    pub fn slots(&self) -> Option<Vec<Arc<Slot<Q, A>>>> {
        let mut slots = self.slots.lock();
        slots.as_mut()?.retain(|slot| slot.strong_count() > 0);
        slots.take_if(|slots| slots.is_empty());
        Some(slots.as_ref()?.iter().filter_map(Weak::upgrade).collect())
    }

    pub fn hurry(&self) {
        self.hurry.notify_one();
    }

    /// Waits for one tick, or less after a call of [`Self::hurry`].
    pub async fn rest(&self) {
        // This pause lets all policies that one update has woken join the same query.
        const GATHERING: Duration = Duration::from_millis(100);
        _ = tokio::time::timeout(TICK - GATHERING, self.hurry.notified()).await;
        tokio::time::sleep(GATHERING).await;
    }
}
