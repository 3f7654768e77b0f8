//! Adds HAProxy to a Deployment's pods, and takes it away, with the commands that a user runs.

use super::{Namespace, host_ip, load_image, secs};

pub const SIDECAR_IMAGE: &str = "lab.local/haproxy:1";

impl Namespace {
    /// Adds the sidecar for an operator that runs as a process beside the cluster, and waits for
    /// the rollout.
    pub async fn add_sidecar(&self, deployment: &str) {
        let operator = host_ip().to_string();
        self.add_sidecar_with(deployment, &["--operator", &operator])
            .await;
    }

    /// With no `flags`, the command looks for the Service of a Helm release.
    pub async fn add_sidecar_with(&self, deployment: &str, flags: &[&str]) {
        load_image(&["server", "haproxy"]).await;
        let flags = [&["--image", SIDECAR_IMAGE], flags].concat();
        self.apply_sidecar_command(deployment, &flags).await;
    }

    pub async fn remove_sidecar(&self, deployment: &str) {
        self.apply_sidecar_command(deployment, &["--remove"]).await;
    }

    async fn apply_sidecar_command(&self, deployment: &str, flags: &[&str]) {
        let workload = format!("deployment/{deployment}");
        let args = [&["sidecar", &workload, "-n", self.name()], flags].concat();
        let manifests = self.unstarve(&args).await.unwrap();
        let applied = self.cluster().kubectl(&["apply", "-f-"], &manifests).await;
        applied.unwrap_or_else(|error| panic!("{error}\nwhile applying:\n{manifests}"));
        self.wait_for_rollout(deployment).await;
    }

    /// Waits until every pod has the Deployment's present template and is ready. The old pods may
    /// still be terminating.
    pub async fn wait_for_rollout(&self, deployment: &str) {
        self.wait_for(
            "Deployment",
            deployment,
            "rolled out",
            secs(180),
            |object| {
                let (status, wanted) = (&object["status"], &object["spec"]["replicas"]);
                let counts = ["replicas", "updatedReplicas", "readyReplicas"];
                status["observedGeneration"] == object["metadata"]["generation"]
                    && counts
                        .iter()
                        .all(|count| status[count].as_u64().or(Some(0)) == wanted.as_u64())
            },
        )
        .await;
    }
}
