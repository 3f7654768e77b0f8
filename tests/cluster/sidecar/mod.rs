//! `unstarve sidecar`: its manifests, its examples and its rollouts.

mod manifests;
mod rollout;
