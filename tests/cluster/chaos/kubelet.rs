//! Stands in for the kubelet, because hundreds of real pods would take more CPU than all the rest.

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::support::Namespace;

/// No scheduler has this name, so such a pod gets no node.
pub const SCHEDULER: &str = "none";

/// Reports each pod of `ns` as ready, until the calling runtime ends.
pub fn report_pods_ready(ns: &Namespace) {
    let pods = Api::<Pod>::namespaced(ns.client(), ns.name());
    let pending = watcher::Config::default().fields("status.phase=Pending");
    let watch = watcher(pods.clone(), pending).default_backoff();
    tokio::spawn(watch.applied_objects().for_each(move |pod| {
        let pods = pods.clone();
        async move {
            let Ok(pod) = pod else { return };
            let since = pod.creation_timestamp();
            let condition =
                |kind| json!({"type": kind, "status": "True", "lastTransitionTime": since});
            let status = Patch::Merge(json!({"status": {
                "phase": "Running",
                "conditions": (["PodScheduled", "ContainersReady", "Ready"].map(condition)),
                "containerStatuses": [{
                    "name": "app",
                    "ready": true,
                    "started": true,
                    "state": {"running": {"startedAt": since}},
                }],
            }}));
            // It fails if the pod has been deleted meanwhile.
            let _ = pods
                .patch_status(&pod.name_any(), &PatchParams::default(), &status)
                .await;
        }
    }));
}
