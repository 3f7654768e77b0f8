//! The harness that the cluster tests, the benchmarks and the demo share. It expects to run under
//! `tests/lab/run`. Each test works in a [`Namespace`] of its own with an [`Operator`] confined to
//! it, so that all of them can share one cluster at once.

// Every program that includes this module uses a different part of it.
#![allow(dead_code, unused_imports)]

mod account;
mod api_service;
mod causes;
mod chain;
mod chart;
mod cluster;
mod dependency;
mod http;
mod image;
mod lab;
mod load;
mod namespace;
mod operator;
mod plain_service;
mod poll;
mod postgres;
mod process;
mod prometheus;
mod scenario;
mod script;
mod sidecar;
mod stage;
mod timeline;
mod traefik;
mod traefik_pods;
mod workloads;

pub use api_service::serve_api;
pub use causes::assert_no_cause_but;
pub use chain::{CHAIN_REPLICAS, Chain, ChainIncident, ChainReport, ChainSample, INNER, OUTER};
pub use chart::Release;
pub use cluster::{ApiServer, Cluster};
pub use dependency::Dependency;
pub use http::Connection;
pub use image::load_image;
pub use lab::{free_port, host_ip, lab_dir, prometheus_url, repository, secs, serve};
pub use load::{Load, Outcome, Record, Running, Tally};
pub use namespace::{Namespace, condition};
pub use operator::{Operator, unstarve};
pub use plain_service::{PlainService, is_probed};
pub use poll::{consistently, ensure, eventually};
pub use process::{Process, output};
pub use prometheus::{ScrapeTarget, promql};
pub use scenario::{CHEAP_PATH, CHECKOUT_PATH, MIN_REPLICAS, Scenario};
pub use script::{HEALTHY, STARVED, Script};
pub use sidecar::SIDECAR_IMAGE;
pub use stage::{Setup, Stage};
pub use timeline::{State, Timeline};
pub use traefik::Traefik;
pub use traefik_pods::TraefikPods;
pub use workloads::{Front, Orders, idle_deployment};
