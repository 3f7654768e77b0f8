//! The operator's limits in real proxies. The controllers of Envoy Gateway, Istio and ingress-nginx
//! cannot be installed in the lab, so their tests turn what the API server stored into the
//! equivalent configuration of a real Envoy or nginx.

mod bulkheads;
mod chart;
mod envoy;
mod envoy_gateway;
mod istio;
mod nginx;
mod routes;
mod shapes;
mod traefik;

use std::net::{Ipv4Addr, SocketAddr};

use futures::future::join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;

use crate::support::*;

/// A namespace with one ready pod of the Deployment `orders`.
async fn namespace(prefix: &str) -> Namespace {
    let ns = Namespace::new(prefix).await;
    ns.apply(&idle_deployment("orders", 1)).await;
    ns.wait_until_ready("orders").await;
    ns
}

/// The policy `orders`, for routes of one kind.
fn policy(provider: &str, kind: &str, names: &[&str], rate_limit: Value) -> String {
    let targets: Value = (names.iter().map(|name| json!({"kind": kind, "name": name}))).collect();
    format!(
        "
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata: {{name: orders}}
spec:
  targetRef: {{kind: Deployment, name: orders}}
  latencyObjective: 1s
  ingress: {{provider: {provider}, targetRefs: {targets}}}
  rateLimit: {rate_limit}
"
    )
}

/// The same policy, which takes the wait for a thread from the namespace's [`Script`].
fn with_scripted_wait(policy: String) -> String {
    let mut policy: Value = serde_yaml::from_str(&policy).unwrap();
    policy["spec"]["metrics"]["queries"] = Script::queries(&["queueWait"]);
    policy.to_string()
}

/// A `rateLimit` that holds the total at one rate, starving or not.
fn fixed_rate(rate: u32) -> Value {
    json!({"when": "Always", "by": "Rate", "minRequestsPerSecond": rate, "maxRequestsPerSecond": rate})
}

async fn wait_for_policy(ns: &Namespace, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
    ns.wait_for("StarvationPolicy", "orders", what, secs(120), wanted)
        .await
}

/// Waits for a limit, and gives the number that was written.
async fn wait_for_limit(ns: &Namespace) -> u64 {
    let number = |policy: &Value| policy["status"]["limit"]["perCounter"].as_u64();
    number(&wait_for_policy(ns, "limited", |policy| number(policy).is_some()).await).unwrap()
}

/// Waits for `Ready=False` with that reason, and gives its message.
async fn wait_for_problem(ns: &Namespace, reason: &str) -> String {
    let policy = wait_for_policy(ns, reason, |p| condition(p, "Ready")["reason"] == reason).await;
    assert_eq!(condition(&policy, "Ready")["status"], "False");
    condition(&policy, "Ready")["message"].to_string()
}

/// Waits until the operator reads these signals, to within a tenth.
async fn wait_for_signals(operator: &Operator, expected: &[(&str, f64)]) {
    eventually(&format!("{expected:?}"), secs(120), async || {
        let (_, metrics) = operator.get("/metrics").await;
        let lines = metrics.lines();
        let lines: Vec<_> = lines
            .filter(|l| l.starts_with("unstarve_policy_signal"))
            .collect();
        let reads = |(signal, expected): &(&str, f64)| {
            let line = lines
                .iter()
                .find(|l| l.contains(&format!("signal=\"{signal}\"")));
            let value = line.and_then(|line| line.rsplit(' ').next()?.parse::<f64>().ok());
            value.is_some_and(|value| (value - expected).abs() <= expected / 10.0)
        };
        ensure(expected.iter().all(reads), lines.join("\n"))
    })
    .await;
}

/// Waits until the operator has seen enough healthy traffic to know a surge from it.
async fn wait_for_baseline(operator: &Operator) {
    eventually("a capacity is learned", secs(120), async || {
        let (_, metrics) = operator.get("/metrics").await;
        ensure(metrics.contains("\nunstarve_policy_capacity"), metrics)
    })
    .await;
}

/// Returns once no object of `kind` holds anything of the policy's.
async fn delete_policy(ns: &Namespace, kind: &str) {
    ns.delete("StarvationPolicy", "orders").await;
    eventually(&format!("no {kind} is held"), secs(120), async || {
        let left = json!(ns.list(kind).await).to_string();
        ensure(!left.contains("unstarve"), left)
    })
    .await;
}

/// What a user wrote in an object.
async fn as_written(ns: &Namespace, kind: &str, name: &str) -> Value {
    let object = ns.get(kind, name).await;
    json!([object["metadata"]["annotations"], object["spec"]])
}

/// Sends `each` requests from each of so many loopback addresses, all at once, and counts the 200s.
async fn admitted_of_burst(proxy: SocketAddr, host: &str, clients: u8, each: usize) -> usize {
    admitted_at(proxy, host, "/", clients, each).await
}

async fn admitted_at(proxy: SocketAddr, host: &str, path: &str, clients: u8, each: usize) -> usize {
    let request = async |client: u8| {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::new(127, 0, 1, client), 0).into())?;
        let mut stream = socket.connect(proxy).await?;
        let request = format!("GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n");
        stream.write_all(request.as_bytes()).await?;
        let mut status = [0; "HTTP/1.1 200".len()];
        stream.read_exact(&mut status).await?;
        std::io::Result::Ok(status.ends_with(b"200"))
    };
    let requests = (1..=clients).flat_map(|client| (0..each).map(move |_| client));
    let answers = tokio::time::timeout(secs(30), join_all(requests.map(request))).await;
    let answers = answers.expect("the proxy answers").into_iter();
    answers.map(|ok| usize::from(ok.unwrap())).sum()
}

async fn wait_for_port(address: SocketAddr) {
    eventually("the proxy listens", secs(60), async || {
        let connection = tokio::net::TcpStream::connect(address).await;
        connection.map_err(|error| error.to_string())
    })
    .await;
}

fn loopback() -> SocketAddr {
    (Ipv4Addr::LOCALHOST, free_port()).into()
}
