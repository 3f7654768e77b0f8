//! The names and numbers by which the operator knows its own sidecar in a pod.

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
