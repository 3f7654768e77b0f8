//! The operator against the real API server and Prometheus, with scripted readings and no load.

mod argo_cd;
mod bad_input;
mod crashes;
mod deadlines;
mod eviction;
mod fleet;
mod giving_back;
mod history;
mod leadership;
mod lifecycle;
mod neighbours;
mod outages;
mod ownership;
mod quotas;
mod relay;
mod remedy_watch;
mod scene;
mod stacks;
mod strays;
mod targets;
mod upgrade;
