//! Tests that need a real program on loopback, such as Prometheus, Helm or a proxy, but no cluster.

mod chart;
mod connect;
mod replay;
