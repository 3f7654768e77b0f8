//! Presets and polling against a real Prometheus; faults against a stand-in.

mod batches;
mod custom;
mod faults;
mod live;
mod runtimes;
mod support;
mod text;
mod tls;
mod traefik;
mod victoria;
