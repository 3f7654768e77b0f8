//! Operators that run as processes with the chart's rights, and under its admission policy.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::support::*;

pub struct Account {
    kubeconfig: PathBuf,
}

impl Account {
    pub async fn install() -> Self {
        let ns = Namespace::new("chaos").await;
        ns.cluster().install_policy_crd().await;
        let mut helm = ns.cluster().command("helm");
        helm.args(["template", "--namespace", ns.name(), ns.name()]);
        helm.arg(repository().join("charts/unstarve")).args([
            "--set=sources.default.url=http://prometheus",
            "--set=admissionPolicy.enabled=true,serviceAccount.name=operator",
            "--set=eviction.enabled=true",
            "--show-only=templates/rbac.yaml",
            "--show-only=templates/admissionpolicy.yaml",
        ]);
        ns.apply(&output(&mut helm, "").await.unwrap()).await;
        Self {
            kubeconfig: ns.kubeconfig_as("operator"),
        }
    }

    pub async fn start_operator(&self, ns: &Namespace, service_middlewares: bool) -> Operator {
        let file = lab_dir().join(format!("operator-{ns}.yaml"));
        let config = json!({
            "sources": {"default": {"url": prometheus_url()}},
            "providers": {"traefik": {"serviceMiddlewares": service_middlewares.then_some(true)}},
        });
        fs::write(&file, config.to_string()).unwrap();
        let config = format!("--config={}", file.display());
        let kubeconfig = format!("--kubeconfig={}", self.kubeconfig.display());
        Operator::start_with(&[ns], &[&config, &kubeconfig]).await
    }
}

#[track_caller]
pub fn assert_nothing_was_refused(operator: &Operator) {
    let log = operator.log();
    let refusal = log.lines().find(|line| line.contains("is forbidden"));
    assert_eq!(refusal, None);
}
