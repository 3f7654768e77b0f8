//! Real pods get and lose the sidecar, while callers keep their connections open.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use h2::{Reason, client::SendRequest};
use hyper::body::Bytes;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::support::{Namespace, PlainService, ensure, eventually, secs};

/// A caller that sends one request after another, on one connection for as long as that lasts.
enum Caller {
    Http1(reqwest::Client),
    Http2(Option<SendRequest<Bytes>>),
}

impl Caller {
    fn http1() -> Self {
        Self::Http1(reqwest::Client::new())
    }

    async fn call(&mut self, address: SocketAddr) -> anyhow::Result<Value> {
        match self {
            Self::Http1(client) => {
                let request = client.get(format!("http://{}/", address.ip()));
                let response = request
                    .header("x-forwarded-for", "192.0.2.7")
                    .send()
                    .await?;
                Ok(response.error_for_status()?.json().await?)
            }
            Self::Http2(connection) => loop {
                let sender = match connection {
                    Some(sender) => sender,
                    None => {
                        let stream = TcpStream::connect(address).await?;
                        let (sender, driver) = h2::client::handshake(stream).await?;
                        tokio::spawn(driver);
                        connection.insert(sender)
                    }
                };
                // Like any HTTP/2 client, this repeats only what the server is known not to have begun.
                let request = http::Request::get(format!("http://{}/", address.ip()));
                let request = request.header("x-forwarded-for", "192.0.2.7").body(())?;
                let Ok((response, _)) = sender.send_request(request, true) else {
                    *connection = None;
                    continue;
                };
                match response.await {
                    Ok(response) => {
                        anyhow::ensure!(response.status() == 200, "{}", response.status());
                        let (mut body, mut text) = (response.into_body(), Vec::new());
                        while let Some(part) = body.data().await {
                            let part = part?;
                            let _ = body.flow_control().release_capacity(part.len());
                            text.extend(part);
                        }
                        return Ok(serde_json::from_slice(&text)?);
                    }
                    Err(error) => {
                        *connection = None;
                        let was_refused = error.reason() == Some(Reason::REFUSED_STREAM)
                            || (error.is_go_away() && error.reason() == Some(Reason::NO_ERROR));
                        anyhow::ensure!(was_refused, error);
                    }
                }
            },
        }
    }

    /// Calls until `stop` is set, and returns the number of answers and the failures.
    async fn run(mut self, address: SocketAddr, stop: Arc<AtomicBool>) -> (u32, Vec<String>) {
        let (mut answers, mut failures) = (0, Vec::new());
        let started = std::time::Instant::now();
        while !stop.load(Ordering::Relaxed) {
            let outcome = tokio::time::timeout(secs(30), self.call(address)).await;
            match outcome.unwrap_or_else(|late| Err(late.into())) {
                Ok(_) => answers += 1,
                Err(error) => failures.push(format!("at {:.1?}: {error:#}", started.elapsed())),
            }
            tokio::time::sleep(secs(0.05)).await;
        }
        (answers, failures)
    }
}

/// Waits until the old pods have gone, and returns the addresses of the others.
async fn remaining_pods(ns: &Namespace) -> Vec<Value> {
    eventually("only the new pods are left", secs(90), async || {
        let pods = ns.list("Pod").await;
        ensure(pods.len() == 2, pods.len())?;
        Ok(pods
            .iter()
            .map(|pod| pod["status"]["podIP"].clone())
            .collect())
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs the lab: run make test"]
async fn no_request_fails_while_pods_get_keep_and_lose_the_sidecar() {
    let ns = Namespace::new("sidecar").await;
    let restricted =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    ns.patch("Namespace", ns.name(), restricted).await;
    let mut service = PlainService::new("echo", "async-app").await;
    service.set_replicas(2);
    service.container()["command"] = json!(["node", "-e", include_str!("echo.js")]);
    // On a busy machine, kube-proxy takes several seconds to drop an endpoint.
    service.container()["lifecycle"]["preStop"]["sleep"]["seconds"] = json!(10);
    service.container()["securityContext"] = json!({
        "runAsNonRoot": true,
        "runAsUser": 65534,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    service.pod()["terminationGracePeriodSeconds"] = json!(30);
    service.apply(&ns).await;
    let at_once = json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 2}}}});
    ns.patch("Deployment", "echo", at_once).await;
    let numeric = json!({"spec": {"ports": [{"port": 80, "targetPort": 8080}]}});
    ns.patch("Service", "echo", numeric).await;
    ns.wait_for_rollout("echo").await;
    let original = ns.get("Service", "echo").await;
    let address = format!("{}:80", original["spec"]["clusterIP"].as_str().unwrap());
    let address: SocketAddr = address.parse().unwrap();
    let see = async |mut caller: Caller| {
        eventually("the Service answers", secs(60), async || {
            caller
                .call(address)
                .await
                .map_err(|error| error.to_string())
        })
        .await
    };
    let direct = [see(Caller::http1()).await, see(Caller::Http2(None)).await];

    let stop = Arc::new(AtomicBool::new(false));
    let callers = [
        Caller::http1(),
        Caller::http1(),
        Caller::Http2(None),
        Caller::Http2(None),
    ];
    let callers = callers.map(|caller| tokio::spawn(caller.run(address, stop.clone())));

    ns.add_sidecar("echo").await;
    let pods = remaining_pods(&ns).await;
    let proxied = [see(Caller::http1()).await, see(Caller::Http2(None)).await];
    for (proxied, direct) in proxied.iter().zip(&direct) {
        assert!(
            pods.contains(&proxied["peer"]),
            "{proxied} is from none of {pods:?}"
        );
        assert_eq!(proxied["headers"], direct["headers"]);
    }

    ns.kubectl(&["rollout", "restart", "deployment/echo"])
        .await
        .unwrap();
    ns.wait_for_rollout("echo").await;
    remaining_pods(&ns).await;

    ns.remove_sidecar("echo").await;
    let pods = remaining_pods(&ns).await;
    assert!(!pods.contains(&see(Caller::http1()).await["peer"]));
    assert_eq!(ns.get("Service", "echo").await["spec"], original["spec"]);

    stop.store(true, Ordering::Relaxed);
    for (index, caller) in callers.into_iter().enumerate() {
        let (answers, failures) = caller.await.unwrap();
        println!("caller {index} had {answers} answers");
        assert!(
            answers > 50 && failures.is_empty(),
            "caller {index}: {failures:#?}"
        );
    }
}
