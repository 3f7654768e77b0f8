//! A test's own namespace. Objects go in as YAML and come out as JSON, named by kind.

use std::fmt;
use std::time::Duration;

use kube::api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams};
use kube::discovery::Scope;
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Cluster, eventually, output, secs, unstarve};

/// A namespace that displays as its name. When it is dropped, its pods are stopped, and its
/// contents are printed if the test has failed.
pub struct Namespace {
    name: String,
    cluster: Cluster,
    client: Client,
}

impl Namespace {
    /// A new namespace in the lab, named `prefix` and a random suffix.
    pub async fn new(prefix: &str) -> Self {
        Self::on(Cluster::lab(), prefix).await
    }

    pub async fn on(cluster: Cluster, prefix: &str) -> Self {
        Self::named(cluster, &format!("{prefix}-{:04x}", fastrand::u16(..))).await
    }

    pub async fn named(cluster: Cluster, name: &str) -> Self {
        let client = cluster.client().await;
        let name = name.to_owned();
        let ns = Self {
            name,
            cluster,
            client,
        };
        ns.apply(&format!(
            "{{apiVersion: v1, kind: Namespace, metadata: {{name: {ns}}}}}"
        ))
        .await;
        ns
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub async fn api(&self, kind: &str) -> Api<DynamicObject> {
        self.versioned_api(kind, None).await
    }

    async fn versioned_api(&self, kind: &str, api_version: Option<&str>) -> Api<DynamicObject> {
        let (mut resource, capabilities) = self.cluster.resolve(&self.client, kind).await;
        if let Some(api_version) = api_version {
            let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
            resource.group = group.into();
            resource.version = version.into();
            resource.api_version = api_version.into();
        }
        match capabilities.scope {
            Scope::Namespaced => Api::namespaced_with(self.client(), &self.name, &resource),
            Scope::Cluster => Api::all_with(self.client(), &resource),
        }
    }

    /// Applies every document of `yaml` on the server, as the field manager `test`.
    pub async fn apply(&self, yaml: &str) {
        if let Err(error) = self.try_apply_as("test", yaml).await {
            panic!("{error}\nwhile applying:\n{yaml}");
        }
    }

    /// Applies by force as `manager`. The error is the API server's refusal.
    pub async fn try_apply_as(&self, manager: &str, yaml: &str) -> Result<(), String> {
        let objects: Vec<_> = serde_yaml::Deserializer::from_str(yaml)
            .map(|document| {
                Value::deserialize(document).unwrap_or_else(|e| panic!("{e} in:\n{yaml}"))
            })
            .filter(|object| !object.is_null())
            .collect();
        let params = PatchParams::apply(manager).force().validation_strict();
        for object in objects {
            let kind = object["kind"].as_str().expect("kind");
            let name = object["metadata"]["name"].as_str().expect("metadata.name");
            let api = self
                .versioned_api(kind, object["apiVersion"].as_str())
                .await;
            match api.patch(name, &params, &Patch::Apply(&object)).await {
                Ok(_) => {}
                Err(kube::Error::Api(status)) => return Err(status.message),
                Err(error) => panic!("cannot apply {kind} {name}: {error}"),
            }
        }
        Ok(())
    }

    /// The object, or `null` if there is none.
    pub async fn get(&self, kind: &str, name: &str) -> Value {
        json!(self.api(kind).await.get_opt(name).await.unwrap())
    }

    pub async fn list(&self, kind: &str) -> Vec<Value> {
        let list = self.api(kind).await.list(&ListParams::default()).await;
        list.unwrap().iter().map(|object| json!(object)).collect()
    }

    /// A JSON merge patch, as the field manager `person`.
    pub async fn patch(&self, kind: &str, name: &str, patch: Value) {
        let params = PatchParams {
            field_manager: Some("person".into()),
            ..PatchParams::default()
        };
        let api = self.api(kind).await;
        api.patch(name, &params, &Patch::Merge(patch))
            .await
            .unwrap();
    }

    /// Asks for the deletion, and does not wait for finalizers.
    pub async fn delete(&self, kind: &str, name: &str) {
        let api = self.api(kind).await;
        api.delete(name, &DeleteParams::default()).await.unwrap();
    }

    /// Waits until the object, `null` while missing, satisfies `wanted`, and returns it.
    pub async fn wait_for(
        &self,
        kind: &str,
        name: &str,
        what: &str,
        deadline: Duration,
        wanted: impl Fn(&Value) -> bool,
    ) -> Value {
        eventually(&format!("{kind} {name}: {what}"), deadline, async || {
            let mut object = self.get(kind, name).await;
            if wanted(&object) {
                return Ok(object);
            }
            if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
                metadata.remove("managedFields");
            }
            Err(serde_yaml::to_string(&object).unwrap())
        })
        .await
    }

    pub async fn policy(&self, name: &str) -> Value {
        self.get("StarvationPolicy", name).await
    }

    pub async fn wait_for_verdict(&self, policy: &str, verdict: &str, deadline: Duration) -> Value {
        let wanted = |policy: &Value| policy["status"]["verdict"] == verdict;
        self.wait_for("StarvationPolicy", policy, verdict, deadline, wanted)
            .await
    }

    /// A Deployment's `spec.replicas`.
    pub async fn replicas(&self, deployment: &str) -> u64 {
        let object = self.get("Deployment", deployment).await;
        object["spec"]["replicas"].as_u64().expect("a Deployment")
    }

    /// Waits until every replica that a Deployment wants is ready.
    pub async fn wait_until_ready(&self, deployment: &str) {
        let ready =
            |object: &Value| object["status"]["readyReplicas"] == object["spec"]["replicas"];
        self.wait_for("Deployment", deployment, "ready", secs(180), ready)
            .await;
    }

    /// The names of the pods that are not being deleted.
    pub async fn pod_names(&self) -> Vec<String> {
        let pods = self.list("Pod").await;
        pods.iter()
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
            .filter_map(|pod| Some(pod["metadata"]["name"].as_str()?.to_owned()))
            .collect()
    }

    /// Runs kubectl. This costs far more CPU than the methods above, so do not poll with it.
    pub async fn kubectl(&self, args: &[&str]) -> Result<String, String> {
        let args = [&["--namespace", self.name()], args].concat();
        self.cluster.kubectl(&args, "").await
    }

    /// Runs the `unstarve` binary against this namespace's cluster.
    pub async fn unstarve(&self, args: &[&str]) -> Result<String, String> {
        output(self.cluster.command(unstarve()).args(args), "").await
    }

    fn kubectl_now(&self, args: &str) -> String {
        let mut kubectl = self.cluster.command("kubectl");
        kubectl.args(["--request-timeout=10s", "--namespace", self.name()]);
        match kubectl.args(args.split(' ')).output() {
            Ok(output) => String::from_utf8_lossy(&output.stdout).into_owned(),
            Err(error) => error.to_string(),
        }
    }
}

/// The condition of that type in an object's status, or `null`.
pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions
        .find(|found| found["type"] == type_)
        .unwrap_or(&Value::Null)
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for args in [
                "get deployments,statefulsets,pods,hpa",
                "get starvationpolicies,middlewares --output=yaml",
                "events",
            ] {
                eprintln!("--- kubectl -n {self} {args}\n{}", self.kubectl_now(args));
            }
        }
        // The namespace itself stays: deleting it would cost a request for every kind.
        self.kubectl_now("delete deployments,statefulsets --all --wait=false");
    }
}
