//! The tasks that send one service's probes and wake its policy.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{timeout, timeout_at};

use super::clock::Clock;
use super::pod::Connection;
use super::request::{self, CONNECT_DEADLINE, DEADLINE, Failure};
use super::service::{Order, Service};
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
    /// Each policy that has an ingress holds a copy, so that such policies can be counted.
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
    pub service: Mutex<Service>,
    changed: Notify,
}

impl Runner {
    pub fn new(shared: Arc<Shared>) -> Arc<Self> {
        Arc::new(Self {
            shared,
            service: Mutex::default(),
            changed: Notify::new(),
        })
    }

    /// Changes the service, and has the schedule worked out again.
    pub fn update(&self, change: impl FnOnce(&mut Service)) {
        change(&mut self.service.lock());
        self.changed.notify_one();
    }

    pub async fn run(self: Arc<Self>, context: Arc<Context>, policy: Arc<PolicyKey>) {
        let namespace = policy.namespace.as_str().into();
        let mut send = |order: Order| {
            // A pod with no open probe gets a larger share, so that one hung service does not hide
            // the other services of its namespace.
            let share = match order.is_pods_only_probe {
                true => Share::ThreeQuarters,
                false => Share::Half,
            };
            let socket = self.shared.sockets.reserve(&namespace, share, 1)?;
            let probe = probe(
                Arc::downgrade(&self),
                self.shared.clone(),
                policy.clone(),
                order,
            );
            Some(Box::new((OwnedTask::spawn(probe), socket)) as Connection)
        };
        loop {
            let (next_probe, (is_wake_due, next_wake)) = {
                let mut service = self.service.lock();
                let now = self.shared.clock.now();
                (service.send_due(now, &mut send), service.wake_due(now))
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

/// The service owns this task, so the task must not keep the service alive.
async fn probe(runner: Weak<Runner>, shared: Arc<Shared>, policy: Arc<PolicyKey>, order: Order) {
    let Order { pod, id, .. } = &order;
    let update = |change: &dyn Fn(&mut Service)| {
        if let Some(runner) = runner.upgrade() {
            runner.update(change);
        }
    };
    let exchange = async {
        let connecting = request::connect(order.address.socket);
        let stream = match order.is_connect_timed {
            true => connecting.await?,
            false => (timeout(CONNECT_DEADLINE, connecting).await)
                .unwrap_or(Err(Failure::Unreachable))?,
        };
        update(&|service| service.connected(pod, *id, shared.clock.now()));
        let on_answer = || {
            let now = shared.clock.now();
            update(&|service| {
                if let Some(ProbeAnswer { sent, wait, .. }) = service.answered(pod, *id, now) {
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
        request::ask(stream, &order.address, on_answer).await
    };
    let result = (timeout(DEADLINE, exchange).await).unwrap_or(Err(Failure::TimedOut));
    update(&|service| service.closed(pod, *id, result));
}
