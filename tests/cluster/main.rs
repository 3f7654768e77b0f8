//! Tests against a real cluster, Prometheus and Traefik. `make test` runs them; so does
//! `tests/lab/run cargo test --test cluster -- --ignored NAME`.

mod account;
mod admission;
mod chaos;
mod chart;
mod check;
mod controller;
mod direct;
mod explain;
mod fleet;
mod getting_started;
mod incidents;
mod ingress;
mod lab;
mod monitoring;
mod runtimes;
mod sidecar;
mod support;
mod unattended;
