//! A caller of both routes, and the server behind them.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};

use crate::support::*;

/// Traefik keeps each configuration for 2 s, so none goes unseen.
const INTERVAL: f64 = 0.4;

pub struct Prober {
    answers: Arc<Mutex<Vec<Answer>>>,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub at: Instant,
    pub host: String,
    pub status: u16,
}

impl Prober {
    /// Returns once both routes answer, and goes on until the calling runtime ends.
    pub async fn start(ns: &Namespace, has_auth: bool) -> Self {
        serve_backend(ns).await;
        let answers = Arc::<Mutex<Vec<Answer>>>::default();
        for (host, middlewares) in [("ingress", "/router/service"), ("route", "/router")] {
            let host = format!("{host}.{ns}.lab");
            let path = if has_auth { middlewares } else { "/" };
            let traefik = Traefik::shared();
            eventually(&format!("Traefik serves {host}"), secs(90), async || {
                let status = traefik.get(&host, path).await?;
                ensure(status == 200, status)
            })
            .await;
            let answers = answers.clone();
            tokio::spawn(async move {
                loop {
                    let status = traefik.get(&host, path).await.unwrap_or(0);
                    let (at, host) = (Instant::now(), host.clone());
                    answers.lock().unwrap().push(Answer { at, host, status });
                    tokio::time::sleep(secs(INTERVAL)).await;
                }
            });
        }
        Self { answers }
    }

    pub fn requests(&self) -> usize {
        self.answers.lock().unwrap().len()
    }

    /// Those neither served nor limited. Status 0 is no answer, and 401 a skipped middleware.
    pub fn failures(&self) -> Vec<Answer> {
        let answers = self.answers.lock().unwrap();
        let failed = answers.iter().filter(|a| ![200, 429].contains(&a.status));
        failed.cloned().collect()
    }
}

/// Each segment of a request's path names a middleware that it must have passed through.
async fn serve_backend(ns: &Namespace) {
    let answer = async |uri: Uri, headers: HeaderMap| {
        let mut wanted = uri.path().split('/').filter(|name| !name.is_empty());
        match wanted.all(|name| headers.contains_key(name)) {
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
