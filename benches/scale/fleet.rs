//! The objects of many .NET services behind Traefik.

use std::{
    collections::BTreeSet,
    net::{IpAddr, Ipv4Addr},
};

use futures::{StreamExt, stream};
use kube::{
    Client,
    api::{Patch, PatchParams, PostParams},
    core::Request,
};
use serde_json::{Value, json};

use crate::support::*;

pub const PODS_EACH: usize = 5;
pub const PROXIES: usize = 3;
/// The addresses of the proxies and the pods, apart from all that the lab's clusters use.
pub const NETWORK: &str = "10.208.0.0/12";
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 208, 0, 1);
const STORED_AT_ONCE: usize = 16;
const REVISION: &str = "7d9f8b6c5";

#[derive(Clone)]
pub struct Fleet {
    pub services: Vec<Service>,
    /// Where every pod and proxy serves its page.
    pub port: u16,
}

#[derive(Clone)]
pub struct Service {
    pub namespace: String,
    pub name: String,
    index: usize,
}

/// A proxy or a pod, by its number among its kind.
pub enum Host {
    Proxy(usize),
    Pod(usize),
}

impl Host {
    pub fn at(address: IpAddr) -> Option<Self> {
        let IpAddr::V4(address) = address else {
            return None;
        };
        let index = address.to_bits().checked_sub(FIRST_ADDRESS.to_bits())? as usize;
        Some(
            index
                .checked_sub(PROXIES)
                .map_or(Self::Proxy(index), Self::Pod),
        )
    }

    fn address(self) -> Ipv4Addr {
        let offset = match self {
            Self::Proxy(index) => index,
            Self::Pod(index) => PROXIES + index,
        };
        Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + offset as u32)
    }
}

impl Fleet {
    /// Neighbours in the list are in different namespaces.
    pub fn of(services: usize, namespaces: usize) -> Self {
        let service = |index| Service {
            namespace: format!("team{}", index % namespaces),
            name: format!("orders{index}"),
            index,
        };
        Self {
            services: (0..services).map(service).collect(),
            port: free_port(),
        }
    }

    pub async fn store(&self, cluster: &Cluster) {
        let crd = repository().join("tests/lab/crds/traefik");
        cluster
            .kubectl(&["create", "-f", crd.to_str().unwrap()], "")
            .await
            .unwrap();
        cluster.install_policy_crd().await;
        let client = &cluster.client().await;
        let namespaces: BTreeSet<_> = self
            .services
            .iter()
            .map(|service| &service.namespace)
            .collect();
        for name in namespaces {
            let namespace = json!({"metadata": {"name": name}});
            create(client, "/api/v1/namespaces", namespace).await;
        }
        let store = |service| Service::store(service, client, self.port);
        stream::iter(&self.services)
            .for_each_concurrent(STORED_AT_ONCE, store)
            .await;
    }

    /// Traefik's pods, where and as its official chart puts them.
    pub async fn store_proxies(&self, cluster: &Cluster) {
        let client = &cluster.client().await;
        let namespace = json!({"metadata": {"name": "traefik"}});
        create(client, "/api/v1/namespaces", namespace).await;
        let classes = "/apis/networking.k8s.io/v1/ingressclasses";
        create(client, classes, TraefikPods::ingress_class()).await;
        let container = json!({
            "name": "traefik",
            "image": "docker.io/traefik:v3.7.1",
            "args": TraefikPods::new().args("traefik"),
            "ports": [{"name": "metrics", "containerPort": self.port}],
        });
        let labels = json!({"app.kubernetes.io/name": "traefik"});
        for index in 0..PROXIES {
            let metadata = json!({"name": format!("traefik-{index}"), "labels": labels});
            let pod = json!({"metadata": metadata, "spec": {"containers": [container]}});
            run_pod(
                client,
                "/api/v1/namespaces/traefik/pods",
                pod,
                Host::Proxy(index),
            )
            .await;
        }
    }
}

impl Service {
    pub fn pods(&self) -> impl Iterator<Item = String> {
        (0..PODS_EACH).map(|index| format!("{}-{REVISION}-bcdf{}", self.name, index + 4))
    }

    async fn store(&self, client: &Client, port: u16) {
        let Self {
            namespace, name, ..
        } = self;
        let path = |api, plural| format!("/{api}/namespaces/{namespace}/{plural}");
        let labels = json!({"app": name, "app.kubernetes.io/part-of": namespace, "tier": "web"});
        let spec = json!({"containers": [{
            "name": "app",
            "image": "registry.example/orders:1.42.0",
            "env": [{"name": "ASPNETCORE_URLS", "value": format!("http://+:{port}")}],
            "ports": [{"name": "http", "containerPort": port}],
            "readinessProbe": {"tcpSocket": {"port": port}},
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
        for (pod, index) in self.pods().zip(self.index * PODS_EACH..) {
            let metadata = json!({"name": pod, "labels": labels, "ownerReferences": owners});
            let pod = json!({"metadata": metadata, "spec": spec});
            run_pod(client, &pods, pod, Host::Pod(index)).await;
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

async fn run_pod(client: &Client, path: &str, pod: Value, host: Host) {
    let status = running(&pod["spec"]["containers"][0], host.address());
    let (params, patch) = (PatchParams::default(), Patch::Merge(status));
    let name = pod["metadata"]["name"].as_str().unwrap();
    let request = Request::new(path).patch_subresource("status", name, &params, &patch);
    create(client, path, pod).await;
    client.request_text(request.unwrap()).await.unwrap();
}

/// What a kubelet would report.
fn running(container: &Value, address: Ipv4Addr) -> Value {
    let since = "2020-01-01T00:00:00Z";
    let conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": since}));
    let container = json!({
        "name": container["name"],
        "image": container["image"],
        "imageID": "",
        "ready": true,
        "restartCount": 0,
        "state": {"running": {"startedAt": since}},
    });
    json!({"status": {
        "phase": "Running",
        "podIP": address,
        "podIPs": [{"ip": address}],
        "conditions": conditions,
        "containerStatuses": [container],
    }})
}

async fn create(client: &Client, path: &str, object: Value) {
    let request = Request::new(path).create(&PostParams::default(), object.to_string().into());
    client.request_text(request.unwrap()).await.unwrap();
}
