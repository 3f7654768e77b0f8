//! Acting as a service account.

use std::fs;
use std::path::PathBuf;

use kube::discovery::ApiResource;
use serde_json::{Value, json};

use super::{Namespace, lab_dir};

impl Namespace {
    /// A kubeconfig that impersonates an account of this namespace.
    pub fn kubeconfig_as(&self, account: &str) -> PathBuf {
        let admin = fs::read(self.cluster().kubeconfig()).unwrap();
        let mut config: Value = serde_yaml::from_slice(&admin).unwrap();
        config["users"][0]["user"]["as"] = json!(format!("system:serviceaccount:{self}:{account}"));
        let file = lab_dir().join(format!("kubeconfig-{self}-{account}"));
        fs::write(&file, config.to_string()).unwrap();
        file
    }

    /// For addressing a kind through another account's client. Waits until the kind is served.
    pub async fn resource(&self, kind: &str) -> ApiResource {
        self.cluster().resolve(&self.client(), kind).await.0
    }
}
