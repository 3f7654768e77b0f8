//! The operator as a local process, confined to a test's namespaces.

use std::net::SocketAddr;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::http::Connection;
use super::{Namespace, Process, eventually, free_port, lab_dir, prometheus_url, secs};

/// The binary under test: `UNSTARVE_BINARY`, or else the one that Cargo built.
pub fn unstarve() -> PathBuf {
    let chosen = std::env::var_os("UNSTARVE_BINARY");
    chosen.map_or(env!("CARGO_BIN_EXE_unstarve").into(), PathBuf::from)
}

/// A running `unstarve run`. Kill it, signal it or read its log as a [`Process`].
pub struct Operator {
    process: Process,
    address: SocketAddr,
}

impl Operator {
    /// Watches `ns` and reads the lab's Prometheus.
    pub async fn start(ns: &Namespace) -> Self {
        Self::start_with(&[ns], &["--prometheus-url", &prometheus_url()]).await
    }

    /// Watches `ns` with `yaml` as its `--config` file.
    pub async fn start_with_config(ns: &Namespace, yaml: &str) -> Self {
        let file = lab_dir().join(format!("operator-{ns}.yaml"));
        std::fs::write(&file, yaml).unwrap();
        Self::start_with(&[ns], &["--config", file.to_str().unwrap()]).await
    }

    /// Like [`Self::start_with_config`], with the lab's Prometheus for custom queries.
    pub async fn start_with_config_and_prometheus(ns: &Namespace, yaml: &str) -> Self {
        let mut config: Value = serde_yaml::from_str(yaml).unwrap();
        config["sources"]["default"]["url"] = json!(prometheus_url());
        Self::start_with_config(ns, &config.to_string()).await
    }

    /// Adds `--namespace` and `--listen` to `args`, and returns once the operator listens. The lab's
    /// Traefiks are processes, so the configuration says how they are set up, unless it names pods.
    pub async fn start_with(namespaces: &[&Namespace], args: &[&str]) -> Self {
        let (mut config, mut others) = (json!({}), Vec::new());
        let mut args = args.iter().copied();
        while let Some(arg) = args.next() {
            match arg.strip_prefix("--config") {
                Some(rest) => {
                    let file = rest.strip_prefix('=').or_else(|| args.next()).unwrap();
                    config = serde_yaml::from_slice(&std::fs::read(file).unwrap()).unwrap();
                }
                None => others.push(arg),
            }
        }
        let traefik = &mut config["providers"]["traefik"];
        if traefik["pods"].is_null() && traefik["safeNaming"].is_null() {
            traefik["safeNaming"] = json!(false);
        }
        let name = format!("config-{}-{:08x}.json", namespaces[0], fastrand::u32(..));
        let file = lab_dir().join(name);
        std::fs::write(&file, config.to_string()).unwrap();
        others.extend(["--config", file.to_str().unwrap()]);
        Self::start_binary(&unstarve(), namespaces, &others).await
    }

    pub async fn start_binary(binary: &Path, namespaces: &[&Namespace], args: &[&str]) -> Self {
        let cluster = namespaces[0].cluster();
        cluster.install_policy_crd().await;
        let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
        let mut command = cluster.command(binary);
        command
            .args(["run", "--listen", &address.to_string()])
            .args(args);
        for ns in namespaces {
            command.args(["--namespace", ns.name()]);
        }
        let name = format!("operator-{}-{}", namespaces[0], address.port());
        let mut process = Process::spawn(&name, &mut command);
        eventually("the operator listens", secs(60), async || {
            assert_eq!(process.exit_status(), None, "the operator exited");
            Connection::open(address).await.map_err(|e| e.to_string())
        })
        .await;
        Self { process, address }
    }

    /// Where it serves health and metrics.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The status and body at a path such as `/metrics`.
    pub async fn get(&self, path: &str) -> (u16, String) {
        let client = super::prometheus::http_client();
        let response = client
            .get(format!("http://{}{path}", self.address))
            .send()
            .await
            .unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }
}

impl Deref for Operator {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Operator {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
