//! The names and numbers by which the operator knows its own sidecar in a pod, and its orders.

use std::collections::BTreeSet;

use super::Seconds;

/// The name of the sidecar's container.
pub const CONTAINER: &str = "unstarve-proxy";
/// The port at which the sidecar takes the application's traffic.
pub const TRAFFIC_PORT: u16 = 15480;
/// The port at which the sidecar reports its counts and takes the operator's orders.
pub const CONTROL_PORT: u16 = 15481;
pub const CONTROL_PORT_NAME: &str = "unstarve-ctl";
/// The name of the application's own port, once its old name has moved to the sidecar.
pub const APPLICATION_PORT_NAME: &str = "unstarve-app";

/// The milliseconds for which a request may wait in the sidecar's queue. HAProxy cannot change that
/// time-out while it runs, so it has a backend for each of these.
pub const QUEUE_TIMEOUTS: [u32; 11] = [25, 50, 100, 200, 350, 500, 700, 1000, 1500, 2500, 5000];

/// What the operator tells each sidecar of a workload.
#[derive(Clone, Debug, PartialEq)]
pub struct Orders {
    /// The most requests that the application is given at once.
    pub limit: Option<u32>,
    /// One of [`QUEUE_TIMEOUTS`].
    pub queue_ms: u32,
    /// The routes that go round the limit.
    pub spared: BTreeSet<String>,
}

/// The longest of [`QUEUE_TIMEOUTS`] that is within `allowed`, or else the shortest.
pub fn queue_timeout_within(allowed: Seconds) -> u32 {
    let mut timeouts = QUEUE_TIMEOUTS.into_iter();
    let longest = timeouts.rfind(|timeout| f64::from(*timeout) <= 1e3 * allowed);
    longest.unwrap_or(QUEUE_TIMEOUTS[0])
}

/// Whether a request's path can begin with `path`. Any other character is percent-encoded in a request.
pub fn is_usable_path(path: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"\"\\?#".contains(&byte);
    path.starts_with('/') && path.bytes().all(is_plain)
}
