//! The readings that a sequence's policy is given.

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};

use crate::support::{HEALTHY, Namespace, STARVED, Script, eventually, promql, secs};

/// Requests a second. A starved service serves more with each pod, or the operator would rightly
/// stop adding them.
const PER_POD: f64 = 10.0;

pub struct Readings(Arc<Mutex<State>>);

struct State {
    script: Script,
    is_starving: bool,
    ready_pods: BTreeMap<String, i32>,
}

impl Readings {
    /// The readings follow the pods of `ns` until the calling runtime ends.
    pub async fn starving(ns: &Namespace) -> Self {
        let state = Arc::new(Mutex::new(State {
            script: Script::start(ns).await,
            is_starving: true,
            ready_pods: BTreeMap::new(),
        }));
        let deployments = Api::<Deployment>::namespaced(ns.client(), ns.name());
        let watch = watcher(deployments, Default::default()).default_backoff();
        let followed = state.clone();
        tokio::spawn(watch.applied_objects().for_each(move |deployment| {
            if let Ok(deployment) = deployment {
                let count = deployment
                    .status
                    .as_ref()
                    .and_then(|status| status.ready_replicas);
                let mut state = followed.lock().unwrap();
                state
                    .ready_pods
                    .insert(deployment.name_any(), count.unwrap_or(0));
                state.play_if_starving();
            }
            ready(())
        }));
        let query = format!(r#"script_served{{namespace="{ns}"}}"#);
        eventually(&query, secs(90), async || {
            promql(&query).await.ok_or("no data".into())
        })
        .await;
        Self(state)
    }

    pub fn starve(&self) {
        let mut state = self.0.lock().unwrap();
        state.is_starving = true;
        state.end_hang();
        state.play_if_starving();
    }

    pub fn recover(&self) {
        let mut state = self.0.lock().unwrap();
        state.is_starving = false;
        state.end_hang();
        let traffic = [("offered", 1.0), ("admitted", 1.0), ("served", 1.0)];
        (state.script).play(&[HEALTHY, &traffic, &[("queueWait", 0.0)]].concat());
    }

    /// The service recovers, except for one pod whose pool is full and completes nothing.
    pub fn hang(&self, pod: &str) {
        self.recover();
        let script = &self.0.lock().unwrap().script;
        script.set_for_pod("busy", pod, 1);
        script.set_for_pod("completed", pod, 0);
    }

    pub fn stop(&self) {
        let mut state = self.0.lock().unwrap();
        state.is_starving = false;
        state.script.clear();
    }
}

impl State {
    fn end_hang(&self) {
        self.script.remove("busy");
        self.script.remove("completed");
    }

    fn play_if_starving(&self) {
        if self.is_starving {
            let pods = self.ready_pods.values().copied().max().unwrap_or(0);
            let served = PER_POD * f64::from(pods);
            let traffic = [("offered", 100.0), ("admitted", served), ("served", served)];
            (self.script).play(&[STARVED, &traffic, &[("queueWait", 2.0)]].concat());
        }
    }
}
