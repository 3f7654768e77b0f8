//! The tasks that send one service's probes and wake its policy.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{timeout, timeout_at};

use super::clock::Clock;
use super::pod::Connection;
use super::request::{self, CONNECT_DEADLINE, DEADLINE, Failure};
use super::schedule::{DueProbe, Schedule};
use crate::metrics::direct::context::Context;
use crate::metrics::direct::quota::{Quota, Share};
use crate::metrics::direct::task::OwnedTask;
use crate::policy::{PolicyKey, ProbeAnswer};

/// Half of the 1,024 files that a process may usually open.
const MOST_OPEN_PROBES: usize = 512;

/// What the probes of all policies share.
pub struct Shared {
    pub clock: Clock,
    sockets: Quota,
    /// Each policy that has an ingress holds a clone, so that such policies can be counted.
    pub behind_ingress: Arc<()>,
}

impl Shared {
    pub fn start() -> Arc<Self> {
        Arc::new(Self {
            clock: Clock::start(),
            sockets: Quota::new(MOST_OPEN_PROBES),
            behind_ingress: Arc::default(),
        })
    }
}

pub struct Runner {
    pub shared: Arc<Shared>,
    pub schedule: Mutex<Schedule>,
    changed: Notify,
}

impl Runner {
    pub fn new(shared: Arc<Shared>) -> Arc<Self> {
        Arc::new(Self {
            shared,
            schedule: Mutex::default(),
            changed: Notify::new(),
        })
    }

    /// Changes the schedule, and wakes the task that sends the probes.
    pub fn update(&self, change: impl FnOnce(&mut Schedule)) {
        change(&mut self.schedule.lock());
        self.changed.notify_one();
    }

    pub async fn run(self: Arc<Self>, context: Arc<Context>, policy: Arc<PolicyKey>) {
        let namespace = policy.namespace.as_str().into();
        let mut send = |due: DueProbe| {
            // A pod with no open probe gets a larger share, so that one hung service does not hide
            // the other services of its namespace.
            let share = match due.is_pods_only_probe {
                true => Share::ThreeQuarters,
                false => Share::Half,
            };
            let socket = self.shared.sockets.reserve(&namespace, share, 1)?;
            let probe = probe(
                Arc::downgrade(&self),
                self.shared.clone(),
                policy.clone(),
                due,
            );
            Some(Box::new((OwnedTask::spawn(probe), socket)) as Connection)
        };
        loop {
            let (next_probe, (is_wake_due, next_wake)) = {
                let mut schedule = self.schedule.lock();
                let now = self.shared.clock.now();
                (schedule.send_due(now, &mut send), schedule.wake_due(now))
            };
            if is_wake_due {
                context.updates.announce(&policy);
            }
            match next_probe.into_iter().chain(next_wake).min() {
                Some(next) => _ = timeout_at(next, self.changed.notified()).await,
                None => self.changed.notified().await,
            }
        }
    }
}

/// Sends one probe. The schedule owns this task, so the task must not keep the runner alive.
async fn probe(runner: Weak<Runner>, shared: Arc<Shared>, policy: Arc<PolicyKey>, due: DueProbe) {
    let DueProbe { pod, id, .. } = &due;
    let update = |change: &dyn Fn(&mut Schedule)| {
        if let Some(runner) = runner.upgrade() {
            runner.update(change);
        }
    };
    let exchange = async {
        let connecting = request::connect(due.address.socket);
        let stream = match due.is_connect_timed {
            true => connecting.await?,
            false => (timeout(CONNECT_DEADLINE, connecting).await)
                .unwrap_or(Err(Failure::Unreachable))?,
        };
        update(&|schedule| schedule.connected(pod, *id, shared.clock.now()));
        let on_answer = || {
            let now = shared.clock.now();
            update(&|schedule| {
                if let Some(ProbeAnswer { sent, wait, .. }) = schedule.answered(pod, *id, now) {
                    let (namespace, policy, sent) =
                        (&policy.namespace, &policy.name, sent.as_secs());
                    tracing::debug!(
                        namespace,
                        policy,
                        pod,
                        sent,
                        wait,
                        "a queue probe was answered"
                    );
                }
            });
        };
        request::ask(stream, &due.address, on_answer).await
    };
    let result = (timeout(DEADLINE, exchange).await).unwrap_or(Err(Failure::TimedOut));
    update(&|schedule| schedule.closed(pod, *id, result));
}
