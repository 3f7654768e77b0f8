//! Leader election on a Lease.
//!
//! The clocks of different processes are never compared. A standby takes over once it has seen the
//! lease unchanged for the lease's whole duration. The leader stops writing well before that,
//! counted from when it last asked for a renewal.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::{
    api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp,
};
use kube::{Api, api::PostParams};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use crate::{act::LeaseDeadline, policy::marks::FIELD_MANAGER};

const LEASE_SECONDS: u16 = 15;
/// How long the leader may write after asking for a renewal. The rest of the lease is the margin
/// for a write that is already on its way.
const WRITE_WINDOW: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_millis(2500);
const POLL_EVERY: Duration = Duration::from_secs(1);
const CALL_DEADLINE: Duration = Duration::from_secs(4);

/// A lease that has not been renewed for this long counts as abandoned. An operator that restarts,
/// or whose node is replaced, is back much sooner.
const EXPIRED_AFTER: Duration = Duration::from_secs(180);
/// How long an old lease is watched for a renewal. In this time a leader would renew it a dozen
/// times, or a standby would take over.
const WATCH_FOR: Duration = Duration::from_secs(30);

/// Whether no operator has held the lease for minutes.
///
/// A recent `renewTime` shows that an operator runs. An old one proves nothing, because the
/// holder's clock may differ from this one, so the lease must then also stay unchanged for
/// [`WATCH_FOR`].
pub async fn has_expired(
    client: kube::Client,
    namespace: &str,
    name: &str,
) -> anyhow::Result<bool> {
    let leases = Api::<Lease>::namespaced(client, namespace);
    let renewal = async || {
        let lease = timeout(CALL_DEADLINE * 4, leases.get_opt(name)).await??;
        anyhow::Ok(lease.and_then(|lease| lease.spec?.renew_time))
    };
    let first = renewal().await?;
    let age = first
        .as_ref()
        .map(|at| Timestamp::now().duration_since(at.0));
    if age.is_some_and(|age| age.unsigned_abs() < EXPIRED_AFTER) {
        return Ok(false);
    }
    sleep(WATCH_FOR).await;
    Ok(renewal().await? == first)
}

pub struct Election {
    leases: Api<Lease>,
    name: String,
    identity: String,
    write_deadline: Arc<Mutex<Instant>>,
    /// The lease as last seen, and since when it has been unchanged.
    last_seen: Option<(Lease, Instant)>,
    last_error: Option<String>,
}

impl Election {
    pub fn new(client: kube::Client, namespace: &str, name: &str, host: &str) -> Self {
        Self {
            leases: Api::namespaced(client, namespace),
            name: name.to_owned(),
            // A restarted container has the same host name, and is not the same holder.
            identity: format!("{host}_{:08x}", fastrand::u32(..)),
            write_deadline: Arc::new(Mutex::new(Instant::now())),
            last_seen: None,
            last_error: None,
        }
    }

    pub(super) fn deadline(&self) -> LeaseDeadline {
        LeaseDeadline::Until(self.write_deadline.clone())
    }

    /// Returns once this process leads.
    pub(super) async fn win(&mut self) {
        while self.attempt(CALL_DEADLINE).await != Some(true) {
            sleep(POLL_EVERY).await;
        }
        tracing::info!(identity = self.identity, "leading");
    }

    /// Renews the lease, and returns once this process no longer leads.
    pub(super) async fn hold(&mut self) {
        let mut pause = RENEW_EVERY;
        loop {
            sleep(pause.min(self.deadline().remaining())).await;
            let remaining = self.deadline().remaining();
            if remaining.is_zero() {
                break;
            }
            pause = match self.attempt(remaining.min(CALL_DEADLINE)).await {
                Some(true) => RENEW_EVERY,
                Some(false) => break,
                None => POLL_EVERY,
            };
        }
        *self.write_deadline.lock() = Instant::now();
        tracing::warn!("lost the lease; standing by");
    }

    /// Frees the lease, so that a standby need not wait for it to run out.
    pub(super) async fn resign(&mut self) {
        *self.write_deadline.lock() = Instant::now();
        if !self
            .last_seen
            .as_ref()
            .is_some_and(|(lease, _)| self.holds(lease))
        {
            return;
        }
        let resign = async {
            let mut lease = self.leases.get(&self.name).await?;
            if self.holds(&lease) {
                lease.spec.get_or_insert_default().holder_identity = None;
                self.leases.replace(&self.name, &params(), &lease).await?;
            }
            kube::Result::<()>::Ok(())
        };
        if !matches!(timeout(CALL_DEADLINE, resign).await, Ok(Ok(()))) {
            tracing::warn!("cannot free the lease; it will run out");
        }
    }

    /// Whether this process holds the lease now. `None` if the API server did not say.
    async fn attempt(&mut self, deadline: Duration) -> Option<bool> {
        let error = match timeout(deadline, self.claim()).await {
            Ok(Ok(holds)) => {
                self.last_error = None;
                return Some(holds);
            }
            Ok(Err(kube::Error::Api(status))) if status.code == 409 => return None,
            Ok(Err(kube::Error::Api(status))) => status.message,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "no answer in time".into(),
        };
        if self.last_error.as_ref() != Some(&error) {
            tracing::warn!(lease = self.name, "cannot claim the lease: {error:.300}");
        }
        self.last_error = Some(error);
        None
    }

    /// Takes or renews the lease, unless another process holds it. Returns whether this process
    /// leads.
    async fn claim(&mut self) -> kube::Result<bool> {
        let asked = Instant::now();
        let found = self.leases.get_opt(&self.name).await?;
        // The holder of a deleted lease may still be writing, so the last lease seen must still run
        // out.
        if let Some(lease) = &found
            && self
                .last_seen
                .as_ref()
                .is_none_or(|(known, _)| known != lease)
        {
            self.last_seen = Some((lease.clone(), Instant::now()));
        }
        if self.is_taken() {
            return Ok(false);
        }
        let exists = found.is_some();
        let mut lease = found.unwrap_or_default();
        let (was_ours, now) = (self.holds(&lease), MicroTime(Timestamp::now()));
        lease.metadata.name = Some(self.name.clone());
        let spec = lease.spec.get_or_insert_default();
        if !was_ours {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
        }
        spec.lease_duration_seconds = Some(LEASE_SECONDS.into());
        spec.renew_time = Some(now);
        let written = if exists {
            self.leases.replace(&self.name, &params(), &lease).await?
        } else {
            self.leases.create(&params(), &lease).await?
        };
        self.last_seen = Some((written, Instant::now()));
        *self.write_deadline.lock() = asked + WRITE_WINDOW;
        Ok(true)
    }

    fn is_taken(&self) -> bool {
        self.last_seen.as_ref().is_some_and(|(lease, since)| {
            let is_running = since.elapsed() < Duration::from_secs(LEASE_SECONDS.into());
            is_running && holder(lease).is_some_and(|holder| holder != self.identity)
        })
    }

    fn holds(&self, lease: &Lease) -> bool {
        holder(lease) == Some(&self.identity)
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    let holder = lease.spec.as_ref()?.holder_identity.as_deref();
    holder.filter(|holder| !holder.is_empty())
}

fn params() -> PostParams {
    PostParams {
        field_manager: Some(FIELD_MANAGER.into()),
        ..PostParams::default()
    }
}
