//! Reads the cluster, from watches: policies, workloads, pods, autoscalers and any other kind.

mod autoscaler;
mod cache;
pub mod connect;
pub mod managed_fields;
mod owner;
mod pods;
mod policies;
mod quotas;
mod raw;
mod schemas;
pub mod selector;
mod store;
mod watch;
mod workload;
mod workload_summary;

pub use autoscaler::AutoscalerObject;
pub use cache::{Caches, Kind, Object, Objects, index};
pub use pods::{Container, PodSummary};
pub use policies::{FINALIZER, Policies, StoredPolicy};
pub use quotas::Quotas;
pub use raw::RawObject;
pub use schemas::Schema;
use watch::Access;
pub use workload::{LastScale, MarkedWorkload, Workload, Workloads};
pub use workload_summary::has_shutdown_pause;

pub struct Cluster {
    pub policies: Policies,
    pub workloads: Workloads,
    pub caches: Caches,
}

impl Cluster {
    /// Watches all namespaces if `namespaces` is empty.
    pub fn new(client: kube::Client, namespaces: Vec<String>) -> Self {
        Self::with_enforcement(client, namespaces, true)
    }

    /// If `may_enforce` is false, every policy is read as being in Observe mode.
    pub fn with_enforcement(
        client: kube::Client,
        namespaces: Vec<String>,
        may_enforce: bool,
    ) -> Self {
        let confined = !namespaces.is_empty();
        let access = Access { client, confined };
        Self {
            policies: Policies::new(&access, namespaces.clone(), may_enforce),
            workloads: Workloads::new(&access),
            caches: Caches::new(access, namespaces),
        }
    }
}
