//! An API of a test's own, which the API server forwards to.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::Arc;

use axum::routing::get;
use axum::{Json, Router};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::{Cluster, Namespace, condition, host_ip, output, secs};

/// Serves `routes` below `/apis/GROUP/v1beta1`, and returns once the API server forwards to them.
pub async fn serve_api(
    cluster: &Cluster,
    group: &str,
    (resource, kind): (&str, &str),
    routes: Router,
) {
    let ns = Namespace::on(cluster.clone(), "metrics").await;
    let resources = Json(json!({
        "kind": "APIResourceList",
        "apiVersion": "v1",
        "groupVersion": format!("{group}/v1beta1"),
        "resources": [
            {"name": resource, "singularName": "", "namespaced": true, "kind": kind, "verbs": ["get", "list"]},
        ],
    }));
    let routes = routes.route("/", get(resources));
    let router = Router::new().nest(&format!("/apis/{group}/v1beta1"), routes);
    let listener = TlsListener::bind().await;
    let address = listener.tcp.local_addr().unwrap();
    tokio::spawn(async { axum::serve(listener, router).await.unwrap() });

    let (ip, port) = (address.ip(), address.port());
    let name = format!("v1beta1.{group}");
    ns.apply(&format!(
        "
apiVersion: v1
kind: Service
metadata: {{name: adapter}}
spec: {{type: ExternalName, externalName: '{ip}'}}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {{name: {name}}}
spec:
  group: {group}
  version: v1beta1
  service: {{namespace: {ns}, name: adapter, port: {port}}}
  insecureSkipTLSVerify: true
  groupPriorityMinimum: 100
  versionPriority: 100
"
    ))
    .await;
    let available = |service: &Value| condition(service, "Available")["status"] == "True";
    ns.wait_for("APIService", &name, "available", secs(60), available)
        .await;
}

struct TlsListener {
    tcp: TcpListener,
    acceptor: TlsAcceptor,
}

impl TlsListener {
    async fn bind() -> Self {
        let request = "req -x509 -newkey ed25519 -nodes -keyout - -subj /CN=adapter";
        let pem = output(Command::new("openssl").args(request.split(' ')), "")
            .await
            .unwrap();
        let certificate = CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
        let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).unwrap();
        let provider = CryptoProvider::get_default().unwrap().clone();
        let config = rustls::ServerConfig::builder_with_provider(provider);
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let config = config.with_single_cert(vec![certificate], key).unwrap();
        Self {
            tcp: TcpListener::bind((host_ip(), 0)).await.unwrap(),
            acceptor: Arc::new(config).into(),
        }
    }
}

impl axum::serve::Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = axum::serve::Listener::accept(&mut self.tcp).await;
            if let Ok(Ok(stream)) =
                tokio::time::timeout(secs(5), self.acceptor.accept(stream)).await
            {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}
