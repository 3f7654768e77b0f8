//! The ways in which a team deploys. None forces a conflict unless the real tool does.

use std::{env, fs};

use kube::api::{DynamicObject, Patch, PatchParams};
use serde_json::{Value, json};

use crate::support::{Namespace, output};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Helm3,
    Helm4,
    Kubectl,
    KubectlServerSide,
    /// Server-side, on objects that were first applied client-side.
    KubectlMigrated,
    /// Argo CD's sync runs kubectl's own apply, under its own field manager.
    ArgoCd,
    /// With `ServerSideApply=true`, where it always forces.
    ArgoCdServerSide,
    Flux,
}

impl Tool {
    pub const ALL: [Self; 8] = [
        Self::Helm3,
        Self::Helm4,
        Self::Kubectl,
        Self::KubectlServerSide,
        Self::KubectlMigrated,
        Self::ArgoCd,
        Self::ArgoCdServerSide,
        Self::Flux,
    ];

    pub async fn install(self, ns: &Namespace, objects: Vec<Value>) -> Result<(), String> {
        if self == Self::KubectlMigrated {
            Self::Kubectl.deploy(ns, objects.clone()).await?;
        }
        self.deploy(ns, objects).await
    }

    pub async fn deploy(self, ns: &Namespace, objects: Vec<Value>) -> Result<(), String> {
        match self {
            Self::Helm3 => {
                let cache = env::var("LAB_CACHE").unwrap();
                let program = format!("{cache}/older/kubernetes-helm=3.19.0/bin/helm");
                helm(&program, ns, objects).await
            }
            Self::Helm4 => helm("helm", ns, objects).await,
            Self::Kubectl => kubectl_apply(ns, &[], objects).await,
            Self::KubectlServerSide | Self::KubectlMigrated => {
                kubectl_apply(ns, &["--server-side"], objects).await
            }
            Self::ArgoCd => argo_cd(ns, &[], objects).await,
            Self::ArgoCdServerSide => {
                argo_cd(ns, &["--server-side", "--force-conflicts"], objects).await
            }
            Self::Flux => flux(ns, objects).await,
        }
    }
}

async fn helm(program: &str, ns: &Namespace, objects: Vec<Value>) -> Result<(), String> {
    let chart = tempfile::tempdir().unwrap();
    let templates = chart.path().join("templates");
    fs::create_dir(&templates).unwrap();
    let description = "{apiVersion: v2, name: shop, version: 1.0.0}";
    fs::write(chart.path().join("Chart.yaml"), description).unwrap();
    fs::write(templates.join("shop.yaml"), documents(&objects)).unwrap();
    let mut helm = ns.cluster().command(program);
    helm.args(["upgrade", "--install", "--namespace", ns.name(), "shop"]);
    // Validation sends no write, and reading the schemas would take most of the test's CPU.
    helm.arg(chart.path()).arg("--disable-openapi-validation");
    output(&mut helm, "").await.map(drop)
}

async fn kubectl_apply(ns: &Namespace, flags: &[&str], objects: Vec<Value>) -> Result<(), String> {
    let apply = ["apply", "--namespace", ns.name(), "--filename=-"];
    let (arguments, input) = ([&apply, flags].concat(), documents(&objects));
    ns.cluster().kubectl(&arguments, &input).await.map(drop)
}

async fn argo_cd(ns: &Namespace, flags: &[&str], mut objects: Vec<Value>) -> Result<(), String> {
    for object in &mut objects {
        let (kind, name) = identity(object);
        let group = ns.resource(&kind).await.group;
        let id = format!("shop:{group}/{kind}:{ns}/{name}");
        object["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"] = json!(id);
    }
    let flags = [&["--field-manager=argocd-controller"], flags].concat();
    kubectl_apply(ns, &flags, objects).await
}

/// A Kustomization: a forced apply as a dry run, and again for real if that would change the object.
async fn flux(ns: &Namespace, objects: Vec<Value>) -> Result<(), String> {
    let compared = |object: &Value| {
        ["/metadata/labels", "/metadata/annotations", "/spec"].map(|at| object.pointer(at).cloned())
    };
    for mut object in objects {
        let labels = &mut object["metadata"]["labels"];
        labels["kustomize.toolkit.fluxcd.io/name"] = json!("shop");
        labels["kustomize.toolkit.fluxcd.io/namespace"] = json!("flux-system");
        let (kind, name) = identity(&object);
        let api = ns.api(&kind).await;
        let apply = async |params: PatchParams| -> Result<DynamicObject, String> {
            let applied = api.patch(&name, &params, &Patch::Apply(&object)).await;
            applied.map_err(|error| error.to_string())
        };
        let params = PatchParams::apply("kustomize-controller").force();
        let live = ns.get(&kind, &name).await;
        let predicted = json!(apply(params.clone().dry_run()).await?);
        if compared(&predicted) != compared(&live) {
            apply(params).await?;
        }
    }
    Ok(())
}

/// The kind and the name.
pub fn identity(object: &Value) -> (String, String) {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    (text(&object["kind"]), text(&object["metadata"]["name"]))
}

fn documents(objects: &[Value]) -> String {
    let document = |object| format!("---\n{}", serde_yaml::to_string(object).unwrap());
    objects.iter().map(document).collect()
}
