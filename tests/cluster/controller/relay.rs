//! Stands between an operator and the real API server, to see its requests and to spoil them.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Body,
    extract::Request,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::json;

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Pass,
    /// Neither delivered nor answered.
    Lose,
    /// Delivered, and never answered.
    LoseAnswer,
    Refuse(u16),
    /// Answered with 200 and a web page.
    Garble,
}

type Rule = Box<dyn FnMut(&str) -> Fate + Send>;

struct State {
    rule: Rule,
    /// Each request as `METHOD path`, recorded once it has been passed on, lost or spoiled.
    requests: Vec<(String, Fate)>,
}

pub struct Relay {
    state: Arc<Mutex<State>>,
    kubeconfig: PathBuf,
}

impl Relay {
    pub async fn start(ns: &Namespace) -> Self {
        let state = Arc::new(Mutex::new(State {
            rule: Box::new(|_| Fate::Pass),
            requests: Vec::new(),
        }));
        let (client, shared) = (client_without_retries(ns).await, state.clone());
        let handler = async move |request| relay(client, shared, request).await;
        let (address, _) = serve(Router::new().fallback(handler)).await;
        let kubeconfig = lab_dir().join(format!("relay-{}.json", address.port()));
        let config = json!({
            "current-context": "relay",
            "contexts": [{"name": "relay", "context": {"cluster": "relay", "namespace": ns.name()}}],
            "clusters": [{"name": "relay", "cluster": {"server": format!("http://{address}")}}],
        });
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        Self { state, kubeconfig }
    }

    pub async fn operator(&self, ns: &Namespace, flags: &[&str]) -> Operator {
        let (url, kubeconfig) = (prometheus_url(), self.kubeconfig.to_str().unwrap());
        let own = ["--prometheus-url", &url, "--kubeconfig", kubeconfig];
        Operator::start_with(&[ns], &[&own, flags].concat()).await
    }

    /// The rule sees each request as `METHOD path`. Watches that are already open go on.
    pub fn set(&self, rule: impl FnMut(&str) -> Fate + Send + 'static) {
        self.state.lock().unwrap().rule = Box::new(rule);
    }

    /// The requests since the last call.
    pub fn take(&self) -> Vec<(String, Fate)> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }
}

/// By default a client would keep a 429 from the operator, and try again by itself.
async fn client_without_retries(ns: &Namespace) -> kube::Client {
    let file = kube::config::Kubeconfig::read_from(ns.cluster().kubeconfig()).unwrap();
    let config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await;
    let mut config = config.unwrap();
    config.default_retry = false;
    config.try_into().unwrap()
}

/// A write to something other than a policy, an event or the lease.
pub fn is_action(request: &str) -> bool {
    let bookkeeping = ["/starvationpolicies", "/events", "/leases"];
    !request.starts_with("GET") && !bookkeeping.iter().any(|path| request.contains(path))
}

async fn relay(client: kube::Client, state: Arc<Mutex<State>>, request: Request) -> Response {
    let line = format!("{} {}", request.method(), request.uri().path());
    let fate = (state.lock().unwrap().rule)(&line);
    let response = match fate {
        Fate::Pass => Some(forward(client, request).await),
        Fate::Lose => None,
        Fate::LoseAnswer => {
            forward(client, request).await;
            None
        }
        Fate::Refuse(code) => Some(StatusCode::from_u16(code).unwrap().into_response()),
        Fate::Garble => Some("<html>Please sign in</html>".into_response()),
    };
    state.lock().unwrap().requests.push((line, fate));
    match response {
        Some(response) => response,
        None => std::future::pending().await,
    }
}

async fn forward(client: kube::Client, request: Request) -> Response {
    let (mut parts, body) = request.into_parts();
    parts.headers.remove("host");
    let body = axum::body::to_bytes(body, usize::MAX)
        .await
        .unwrap_or_default();
    match client.send(Request::from_parts(parts, body.into())).await {
        Ok(response) => response.map(Body::new),
        Err(_) => StatusCode::BAD_GATEWAY.into_response(),
    }
}
