//! Presets and polling against a real Prometheus; faults against a stand-in.

mod batches;
mod custom;
mod faults;
mod live;
mod names;
mod proxies;
mod remote_write;
mod routes;
mod runtimes;
mod shapes;
mod support;
mod text;
mod tls;
mod traefik;
mod victoria;
