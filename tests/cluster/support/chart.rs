//! The operator as a pod: the Dockerfile's image, installed by the chart.

use std::process::Command;

use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::{Namespace, lab_dir, output, prometheus_url, repository};

/// A Helm release named after its namespace.
pub struct Release<'a> {
    ns: &'a Namespace,
}

impl<'a> Release<'a> {
    /// Installs the chart, confined to `ns`, and waits for its pods.
    /// `values` is YAML that overrides the lab's own.
    pub async fn install(ns: &'a Namespace, values: &str) -> Self {
        ns.cluster().install_policy_crd().await;
        let release = Self { ns };
        release.upgrade(values).await;
        release
    }

    /// As a new user would: for the whole cluster, with the CRD, and with no value but the image.
    pub async fn install_with_defaults(ns: &'a Namespace) -> Self {
        let release = Self { ns };
        let mut helm = release.helm("install");
        helm.arg(Self::packaged().await);
        helm.arg("--set=image.repository=lab.local/unstarve,image.tag=test");
        let result = output(&mut helm, "").await;
        result.unwrap_or_else(|error| panic!("helm install: {error}"));
        release
    }

    /// The values of a release that serves `namespaces` and shares the lab with others.
    pub fn lab_values(namespaces: &[&str]) -> Value {
        json!({
            "image": {"repository": "lab.local/unstarve", "tag": "test"},
            "sources": {"default": {"url": prometheus_url()}},
            "namespaces": namespaces,
            // The lab's Traefiks are processes, and have no pod to show this.
            "providers": {"traefik": {"safeNaming": false}},
            // Many releases share the cluster, so none of them may own the CRD.
            "crds": {"install": false},
        })
    }

    pub async fn upgrade(&self, values: &str) {
        let ns = self.ns;
        let lab_values = lab_dir().join(format!("values-{ns}.json"));
        let content = Self::lab_values(&[ns.name()]);
        std::fs::write(&lab_values, content.to_string()).unwrap();
        let mut helm = self.helm("upgrade");
        helm.arg(Self::packaged().await).arg("--install");
        helm.arg("--values").arg(lab_values).arg("--values=-");
        output(&mut helm, values)
            .await
            .unwrap_or_else(|e| panic!("helm upgrade: {e}"));
    }

    pub async fn uninstall(self) {
        let result = output(&mut self.helm("uninstall"), "").await;
        result.unwrap_or_else(|error| panic!("helm uninstall: {error}"));
    }

    /// The logs of the operator's pods.
    pub async fn log(&self) -> String {
        let selector = format!("--selector=app.kubernetes.io/instance={}", self.ns);
        let logs = self.ns.kubectl(&["logs", "--tail=-1", &selector]).await;
        logs.unwrap_or_else(|error| error)
    }

    /// Loads the image `lab.local/unstarve:test`, and gives the path of the chart as `helm package`
    /// makes it, outside the checkout.
    pub async fn packaged() -> &'static str {
        static CHART: OnceCell<String> = OnceCell::const_new();
        let prepare = async {
            let mut image = Command::new(repository().join("tests/lab/operator-image"));
            output(&mut image, "")
                .await
                .unwrap_or_else(|e| panic!("operator-image: {e}"));
            let mut helm = Command::new("helm");
            helm.arg("package")
                .arg(repository().join("charts/unstarve"));
            let printed = output(helm.current_dir(lab_dir()), "").await.unwrap();
            let (_, path) = printed
                .trim()
                .rsplit_once(": ")
                .expect("the package's path");
            path.to_owned()
        };
        CHART.get_or_init(|| prepare).await
    }

    fn helm(&self, verb: &str) -> Command {
        let name = self.ns.name();
        let mut helm = self.ns.cluster().command("helm");
        helm.current_dir(lab_dir());
        helm.args([verb, name, "--namespace", name, "--wait", "--timeout=3m"]);
        helm
    }
}

impl Drop for Release<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let ns = self.ns;
            let selector = format!("--selector=app.kubernetes.io/instance={ns}");
            let mut kubectl = ns.cluster().command("kubectl");
            if let Ok(logs) = kubectl
                .args(["logs", "--tail=60", "-n", ns.name(), &selector])
                .output()
            {
                eprintln!(
                    "--- the operator's log\n{}",
                    String::from_utf8_lossy(&logs.stdout)
                );
            }
        }
    }
}
