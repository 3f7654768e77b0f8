//! PodProxy: stock HAProxy as a sidecar, which the operator reads and steers over the pod network.

pub mod sidecar;
