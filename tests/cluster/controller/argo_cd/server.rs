//! Argo CD's controller and repository server as processes, with a Redis and a Git repository.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::controller::scene::PATIENCE;
use crate::support::*;

pub struct ArgoCd {
    _processes: [Process; 3],
    ns: Namespace,
    repository: TempDir,
}

/// The objects without which the controller does not start.
const SETTINGS: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm, labels: {app.kubernetes.io/part-of: argocd}}
---
apiVersion: v1
kind: Secret
metadata: {name: argocd-secret, labels: {app.kubernetes.io/part-of: argocd}}
stringData: {server.secretkey: lab}
---
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: {name: default}
spec:
  sourceRepos: ['*']
  destinations: [{server: '*', namespace: '*'}]
  clusterResourceWhitelist: [{group: '*', kind: '*'}]
";

impl ArgoCd {
    pub async fn start() -> Self {
        let ns = Namespace::new("argocd").await;
        ns.apply(SETTINGS).await;
        let [redis_port, server_port] = [free_port(), free_port()];

        // Debian's redis-tools has the server under another name, and starts no service.
        let mut redis = Command::new("redis-check-rdb");
        redis.arg0("redis-server").current_dir(lab_dir());
        redis.args(["--bind", "127.0.0.1", "--save", "", "--port"]);
        redis.arg(redis_port.to_string());

        let component = |name: &str| {
            let mut command = ns.cluster().command("argocd");
            command.env("ARGOCD_BINARY_NAME", format!("argocd-{name}"));
            command.arg(format!("--redis=127.0.0.1:{redis_port}"));
            command.arg(format!("--metrics-port={}", free_port()));
            command
        };

        // Argo CD's image renders charts with Helm 3.
        let [cache, path] = ["LAB_CACHE", "PATH"].map(|name| std::env::var(name).unwrap());
        let path = format!("{cache}/older/kubernetes-helm=3.19.0/bin:{path}");
        let socket = std::env::temp_dir().join(format!("{ns}.sock"));
        let mut server = component("repo-server");
        server.env("PATH", path).env("ARGOCD_ASK_PASS_SOCK", socket);
        server.env("ARGOCD_GPG_ENABLED", "false");
        server.args(["--disable-tls", "--address=127.0.0.1", "--loglevel=warn"]);
        server.arg(format!("--port={server_port}"));

        let mut controller = component("application-controller");
        controller.env("ARGOCD_FAKE_IN_CLUSTER", "true");
        controller.args(["--namespace", ns.name(), "--repo-server-plaintext"]);
        controller.arg(format!("--repo-server=127.0.0.1:{server_port}"));

        let argo = Self {
            _processes: [
                Process::spawn(&format!("{ns}-redis"), &mut redis),
                Process::spawn(&format!("{ns}-repo-server"), &mut server),
                Process::spawn(&format!("{ns}-controller"), &mut controller),
            ],
            ns,
            repository: tempfile::tempdir().unwrap(),
        };
        argo.git(&["init", "--initial-branch=main"]).await;
        let is_up = async || {
            let connected = tokio::net::TcpStream::connect(("127.0.0.1", server_port)).await;
            connected.map_err(|error| error.to_string())
        };
        eventually("the repository server listens", PATIENCE, is_up).await;
        argo
    }

    /// Makes `manifests` the content of the folder that is deployed to `ns`.
    pub fn write(&self, ns: &Namespace, manifests: &[Value]) {
        let folder = self.repository.path().join(ns.name());
        fs::create_dir_all(&folder).unwrap();
        for manifest in manifests {
            let file = format!("{}.json", manifest["kind"].as_str().unwrap());
            fs::write(folder.join(file), manifest.to_string()).unwrap();
        }
    }

    /// Makes a packaged chart the content of the folder that is deployed to `ns`.
    pub async fn unpack(&self, ns: &Namespace, chart: &str) {
        let folder = self.repository.path().join(ns.name());
        fs::create_dir(&folder).unwrap();
        let mut tar = Command::new("tar");
        tar.args(["--extract", "--strip-components=1", "--file", chart]);
        output(tar.current_dir(folder), "").await.unwrap();
    }

    /// Commits all that was written, and gives the revision.
    pub async fn commit(&self) -> String {
        self.git(&["add", "--all"]).await;
        self.git(&["commit", "--message=Deploy"]).await;
        self.git(&["rev-parse", "HEAD"]).await.trim().to_owned()
    }

    /// Creates the Application of `ns`, which syncs by itself. `spec` has further fields.
    pub async fn create_application(&self, ns: &Namespace, spec: Value) {
        let url = format!("file://{}", self.repository.path().display());
        let mut application = json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"name": ns.name(), "finalizers": ["resources-finalizer.argocd.argoproj.io"]},
            "spec": {
                "project": "default",
                "source": {"repoURL": url, "targetRevision": "main", "path": ns.name()},
                "destination": {"server": "https://kubernetes.default.svc", "namespace": ns.name()},
                "syncPolicy": {"automated": {}},
            },
        });
        json_patch::merge(&mut application["spec"], &spec);
        self.ns.apply(&application.to_string()).await;
    }

    /// Asks for a look at the repository, as a webhook does, and waits until `revision` has been
    /// applied and Argo CD sees no difference.
    pub async fn until_synced(&self, ns: &Namespace, revision: &str) {
        let refresh =
            json!({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}});
        self.ns.patch("Application", ns.name(), refresh).await;
        self.until(ns, "synced", |application| {
            let status = &application["status"];
            status["operationState"]["phase"] == "Succeeded"
                && status["operationState"]["syncResult"]["revision"] == revision
                && status["sync"]["status"] == "Synced"
        })
        .await;
    }

    /// Deletes the Application of `ns` with all that it has deployed, and waits for that.
    pub async fn delete_application(&self, ns: &Namespace) {
        self.ns.delete("Application", ns.name()).await;
        self.until(ns, "gone", Value::is_null).await;
    }

    async fn until(&self, ns: &Namespace, what: &str, wanted: impl Fn(&Value) -> bool) {
        self.ns
            .wait_for("Application", ns.name(), what, 2 * PATIENCE, wanted)
            .await;
    }

    async fn git(&self, args: &[&str]) -> String {
        let mut git = Command::new("git");
        git.current_dir(self.repository.path());
        git.env("GIT_CONFIG_GLOBAL", "/dev/null");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
        output(git.args(args), "").await.unwrap()
    }
}
