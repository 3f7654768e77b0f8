//! The objects of many .NET services behind Traefik.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use kube::{
    Client,
    api::{Patch, PatchParams, PostParams},
    core::Request,
};
use serde_json::{Value, json};

use crate::support::*;

const PODS_EACH: usize = 5;
const STORED_AT_ONCE: usize = 16;
const REVISION: &str = "7d9f8b6c5";

#[derive(Clone)]
pub struct Fleet(pub Vec<Service>);

#[derive(Clone)]
pub struct Service {
    pub namespace: String,
    pub name: String,
}

impl Fleet {
    /// Neighbours in the list are in different namespaces.
    pub fn of(services: usize, namespaces: usize) -> Self {
        let service = |index| Service {
            namespace: format!("team{}", index % namespaces),
            name: format!("orders{index}"),
        };
        Self((0..services).map(service).collect())
    }

    pub async fn store(&self, cluster: &Cluster) {
        let crd = repository().join("tests/lab/crds/traefik");
        cluster
            .kubectl(&["create", "-f", crd.to_str().unwrap()], "")
            .await
            .unwrap();
        cluster.install_policy_crd().await;
        let client = &cluster.client().await;
        let namespaces: BTreeSet<_> = self.0.iter().map(|service| &service.namespace).collect();
        for name in namespaces {
            let namespace = json!({"metadata": {"name": name}});
            create(client, "/api/v1/namespaces", namespace).await;
        }
        let store = |service| Service::store(service, client);
        stream::iter(&self.0)
            .for_each_concurrent(STORED_AT_ONCE, store)
            .await;
    }
}

impl Service {
    pub fn pods(&self) -> impl Iterator<Item = String> {
        (0..PODS_EACH).map(|index| format!("{}-{REVISION}-bcdf{}", self.name, index + 4))
    }

    async fn store(&self, client: &Client) {
        let Self { namespace, name } = self;
        let path = |api, plural| format!("/{api}/namespaces/{namespace}/{plural}");
        let labels = json!({"app": name, "app.kubernetes.io/part-of": namespace, "tier": "web"});
        let spec = json!({"containers": [{
            "name": "app",
            "image": "registry.example/orders:1.42.0",
            "env": [{"name": "ASPNETCORE_URLS", "value": "http://+:8080"}],
            "ports": [{"name": "http", "containerPort": 8080}],
            "readinessProbe": {"tcpSocket": {"port": 8080}},
            "resources": {"limits": {"cpu": "500m", "memory": "512Mi"}},
        }]});
        let metadata = json!({"name": name});
        let template = json!({"metadata": {"labels": labels}, "spec": spec});
        let selector = json!({"app": name});
        let backend = json!({"service": {"name": name, "port": {"number": 80}}});
        let route = json!({"path": "/", "pathType": "Prefix", "backend": backend});
        for (path, spec) in [
            (
                path("apis/apps/v1", "deployments"),
                json!({"replicas": PODS_EACH, "selector": {"matchLabels": selector}, "template": template}),
            ),
            (
                path("api/v1", "services"),
                json!({"clusterIP": "None", "selector": selector, "ports": [{"port": 80}]}),
            ),
            (
                path("apis/networking.k8s.io/v1", "ingresses"),
                json!({"rules": [{"host": format!("{name}.example"), "http": {"paths": [route]}}]}),
            ),
        ] {
            create(client, &path, json!({"metadata": metadata, "spec": spec})).await;
        }

        let (pods, mut labels) = (path("api/v1", "pods"), labels);
        labels["pod-template-hash"] = json!(REVISION);
        // The ReplicaSet need not exist: nothing here collects garbage.
        let owners = json!([{
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "name": format!("{name}-{REVISION}"),
            "uid": name,
            "controller": true,
        }]);
        for pod in self.pods() {
            let metadata = json!({"name": pod, "labels": labels, "ownerReferences": owners});
            create(client, &pods, json!({"metadata": metadata, "spec": spec})).await;
            let (params, patch) = (PatchParams::default(), Patch::Merge(running()));
            let request = Request::new(&pods).patch_subresource("status", &pod, &params, &patch);
            client.request_text(request.unwrap()).await.unwrap();
        }

        let policy = json!({
            "apiVersion": "unstarve.io/v1alpha1",
            "kind": "StarvationPolicy",
            "metadata": metadata,
            "spec": {
                "targetRef": {"kind": "Deployment", "name": name},
                "latencyObjective": "2s",
                "runtime": "DotNet",
                "ingress": {"provider": "Traefik", "targetRefs": [{"kind": "Service", "name": name}]},
                "scaling": {"maxReplicas": 20},
                "rateLimit": {},
            },
        });
        create(
            client,
            &path("apis/unstarve.io/v1alpha1", "starvationpolicies"),
            policy,
        )
        .await;
    }
}

/// What a kubelet would report.
fn running() -> Value {
    let since = "2020-01-01T00:00:00Z";
    let conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": since}));
    let container = json!({
        "name": "app",
        "image": "registry.example/orders:1.42.0",
        "imageID": "",
        "ready": true,
        "restartCount": 0,
        "state": {"running": {"startedAt": since}},
    });
    json!({"status": {"phase": "Running", "conditions": conditions, "containerStatuses": [container]}})
}

async fn create(client: &Client, path: &str, object: Value) {
    let request = Request::new(path).create(&PostParams::default(), object.to_string().into());
    client.request_text(request.unwrap()).await.unwrap();
}
