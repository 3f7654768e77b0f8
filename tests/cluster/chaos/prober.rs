//! A caller of both routes, and the server behind them.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};

use crate::support::*;

/// Traefik keeps each configuration for 2 s, so none goes unseen.
const INTERVAL: f64 = 0.4;
/// This path needs a password, and lies under the open path `/` of another Ingress.
const PRIVATE: &str = "/private";
/// The open routes are slow beside the private one, so a limit by route spares the private one.
const SERVICE_TIME: f64 = 0.3;

pub struct Prober {
    answers: Arc<Mutex<Vec<Answer>>>,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub at: Instant,
    pub host: String,
    pub status: u16,
    is_expected: bool,
}

impl Prober {
    /// Returns once both routes answer, and goes on until the calling runtime ends.
    pub async fn start(ns: &Namespace, has_auth: bool) -> Self {
        serve_backend(ns).await;
        let prober = Self {
            answers: Arc::default(),
        };
        for (host, middlewares) in [("ingress", "/router/service"), ("route", "/router")] {
            let path = if has_auth { middlewares } else { "/" };
            prober
                .follow(format!("{host}.{ns}.lab"), path, &[200, 429])
                .await;
        }
        prober
    }

    /// Adds the Ingress `private`, and a caller who has no password for it.
    pub async fn add_private_route(&self, ns: &Namespace) {
        ns.apply(&format!(
            "
apiVersion: v1
kind: Secret
metadata: {{name: password}}
stringData: {{users: 'admin:{{SHA}}none'}}
---
apiVersion: traefik.io/v1alpha1
kind: Middleware
metadata: {{name: password}}
spec: {{basicAuth: {{secret: password}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: private
  annotations: {{traefik.ingress.kubernetes.io/router.middlewares: {ns}-password@kubernetescrd}}
spec:
  rules:
    - host: ingress.{ns}.lab
      http: {{paths: [{{path: {PRIVATE}, pathType: Prefix, backend: {{service: {{name: orders, port: {{number: 80}}}}}}}}]}}
"
        ))
        .await;
        self.follow(format!("ingress.{ns}.lab"), PRIVATE, &[401])
            .await;
    }

    /// Waits for the first of the `expected` statuses, and records every answer from then on.
    async fn follow(&self, host: String, path: &'static str, expected: &'static [u16]) {
        let traefik = Traefik::shared();
        eventually(
            &format!("Traefik serves {host}{path}"),
            secs(90),
            async || {
                let status = traefik.get(&host, path).await?;
                ensure(status == expected[0], status)
            },
        )
        .await;
        let answers = self.answers.clone();
        tokio::spawn(async move {
            loop {
                let status = traefik.get(&host, path).await.unwrap_or(0);
                answers.lock().unwrap().push(Answer {
                    at: Instant::now(),
                    host: format!("{host}{path}"),
                    status,
                    is_expected: expected.contains(&status),
                });
                tokio::time::sleep(secs(INTERVAL)).await;
            }
        });
    }

    pub fn requests(&self) -> usize {
        self.answers.lock().unwrap().len()
    }

    /// Status 0 is no answer. On an open route, 401 is a skipped middleware.
    pub fn failures(&self) -> Vec<Answer> {
        let answers = self.answers.lock().unwrap();
        let failed = answers.iter().filter(|answer| !answer.is_expected);
        failed.cloned().collect()
    }
}

/// Each segment of a request's path names a middleware that it must have passed through. The
/// private path is open here, so that only Traefik protects it.
async fn serve_backend(ns: &Namespace) {
    let answer = async |uri: Uri, headers: HeaderMap| {
        tokio::time::sleep(secs(SERVICE_TIME)).await;
        let mut wanted = uri.path().split('/').filter(|name| !name.is_empty());
        match uri.path() == PRIVATE || wanted.all(|name| headers.contains_key(name)) {
            true => StatusCode::OK,
            false => StatusCode::UNAUTHORIZED,
        }
    };
    let (address, _) = serve(Router::new().fallback(answer)).await;
    let (ip, port) = (address.ip(), address.port());
    ns.apply(&format!(
        "
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {{name: orders, labels: {{kubernetes.io/service-name: orders}}}}
addressType: IPv4
ports: [{{name: http, port: {port}}}]
endpoints: [{{addresses: [{ip}], conditions: {{ready: true, serving: true}}}}]
"
    ))
    .await;
}
