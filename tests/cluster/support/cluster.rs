//! The lab's cluster, and bare API servers for tests that must not share one.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};

use kube::Client;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::discovery::{ApiCapabilities, ApiResource, Discovery};
use tokio::sync::{Mutex, OnceCell};

use super::lab::{install_tls_provider, variable};
use super::{Process, ensure, eventually, free_port, lab_dir, output, repository, secs, unstarve};

#[derive(Clone)]
pub struct Cluster {
    kubeconfig: PathBuf,
    kinds: Arc<Mutex<HashMap<String, (ApiResource, ApiCapabilities)>>>,
    policy_crd: Arc<OnceCell<()>>,
}

impl Cluster {
    /// The cluster that all tests share.
    pub fn lab() -> Self {
        // Found through LAB_DIR, so that a test can never reach the cluster of a person's own KUBECONFIG.
        static LAB: LazyLock<Cluster> = LazyLock::new(|| Cluster::at(lab_dir().join("kubeconfig")));
        LAB.clone()
    }

    fn at(kubeconfig: PathBuf) -> Self {
        Self {
            kubeconfig,
            kinds: Arc::default(),
            policy_crd: Arc::default(),
        }
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// An administrator's client. It belongs to the calling test's runtime.
    pub async fn client(&self) -> Client {
        install_tls_provider();
        let file = Kubeconfig::read_from(&self.kubeconfig).unwrap();
        let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
            .await
            .unwrap();
        config.read_timeout = Some(secs(300));
        config.try_into().unwrap()
    }

    /// `program`, pointed at this cluster.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env("KUBECONFIG", &self.kubeconfig);
        command
    }

    pub async fn kubectl(&self, args: &[&str], input: &str) -> Result<String, String> {
        output(self.command("kubectl").args(args), input).await
    }

    /// Installs what `unstarve crd` prints, once. Starting an operator, or naming the kind, does this.
    pub async fn install_policy_crd(&self) {
        let install = async {
            let crd = output(Command::new(unstarve()).arg("crd"), "")
                .await
                .unwrap();
            let apply = ["apply", "--server-side", "--force-conflicts", "-f-"];
            self.kubectl(&apply, &crd).await.unwrap();
            eventually("the CRD is served", secs(60), async || {
                self.kubectl(&["get", "starvationpolicies"], "").await
            })
            .await;
        };
        self.policy_crd.get_or_init(|| install).await;
    }

    pub(super) async fn resolve(
        &self,
        client: &Client,
        kind: &str,
    ) -> (ApiResource, ApiCapabilities) {
        if kind == "StarvationPolicy" {
            self.install_policy_crd().await;
        }
        eventually(
            &format!("the cluster serves {kind}"),
            secs(30),
            async || {
                let mut kinds = self.kinds.lock().await;
                if !kinds.contains_key(kind) {
                    let discovery = Discovery::new(client.clone()).run_aggregated().await;
                    // The core group sorts first, so `Event` means the core kind.
                    for group in discovery.map_err(|e| e.to_string())?.groups_alphabetical() {
                        for found in group.resources_by_stability() {
                            kinds.entry(found.0.kind.clone()).or_insert(found);
                        }
                    }
                }
                kinds.get(kind).cloned().ok_or("no such kind".into())
            },
        )
        .await
    }
}

/// etcd and an API server alone, with no CRD and no controller: for tests of a missing CRD, or of
/// an API server that hangs (`process.signal("STOP")`). Starting one costs several seconds of CPU.
pub struct ApiServer {
    pub process: Process,
    cluster: Cluster,
}

impl ApiServer {
    pub async fn start() -> Self {
        let port = free_port().to_string();
        let name = format!("api-server-{port}");
        let folder = lab_dir().join(&name);
        let process = Process::spawn(
            &name,
            Command::new(repository().join("tests/lab/api-server"))
                // Go collects garbage less often, because that otherwise bounds how fast many
                // objects can be stored.
                .envs([("GOGC", "400"), ("GOMEMLIMIT", "4GiB")])
                .arg(&folder)
                .args([&variable("LAB_HOST_IP"), &port])
                // No controller runs here to create the service accounts that this plugin demands
                // of pods.
                .arg("--disable-admission-plugins=ServiceAccount"),
        );
        let cluster = Cluster::at(folder.join("kubeconfig"));
        eventually("the API server is ready", secs(180), async || {
            ensure(cluster.kubeconfig.exists(), process.log())
        })
        .await;
        Self { process, cluster }
    }

    pub fn cluster(&self) -> Cluster {
        self.cluster.clone()
    }
}
