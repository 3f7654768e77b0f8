//! The configuration in a real HAProxy on loopback, in front of applications that answer when told to.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::Duration;

use axum::{Router, extract::Request};
use http::{HeaderMap, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::sidecar::{CONFIG_FOLDER, CONTROL_PORT, TRAFFIC_PORT, files};

const OPERATOR: Ipv4Addr = Ipv4Addr::new(127, 54, 80, 254);
const STRANGER: Ipv4Addr = Ipv4Addr::new(127, 54, 80, 253);
const DEADLINE: Duration = Duration::from_secs(90);

struct Sidecar {
    ip: IpAddr,
    _process: tokio::process::Child,
    _folder: tempfile::TempDir,
}

impl Sidecar {
    /// Gives the sidecar, and the socket at which it expects the application.
    async fn start() -> (Self, TcpListener) {
        static STARTED: AtomicU8 = AtomicU8::new(1);
        let ip = IpAddr::from([127, 54, 80, STARTED.fetch_add(1, Relaxed)]);
        let (application, folder) = (
            TcpListener::bind((ip, 0)).await.unwrap(),
            tempfile::tempdir().unwrap(),
        );
        for (name, text) in files() {
            // These sidecars share a network namespace, and with it the names of abstract sockets.
            let text = text.replace("abns@", &format!("abns@{ip}"));
            let text = text.replace(CONFIG_FOLDER, folder.path().to_str().unwrap());
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let process = tokio::process::Command::new("haproxy")
            .args(["-db", "-f"])
            .arg(folder.path())
            .envs(
                [
                    ("POD_IP", ip),
                    ("LISTEN", ip),
                    ("OPERATOR", OPERATOR.into()),
                ]
                .map(|(name, ip)| (name, ip.to_string())),
            )
            .env(
                "APPLICATION_PORT",
                application.local_addr().unwrap().port().to_string(),
            )
            .kill_on_drop(true)
            .spawn();
        let _process = process.expect("haproxy is on PATH: run make test");
        until(async || TcpStream::connect((ip, CONTROL_PORT)).await.is_ok()).await;
        (
            Self {
                ip,
                _process,
                _folder: folder,
            },
            application,
        )
    }

    async fn control(&self, from: Ipv4Addr, method: &str, body: &str) -> Value {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((from, 0).into()).unwrap();
        let stream = socket
            .connect((self.ip, CONTROL_PORT).into())
            .await
            .unwrap();
        let request = format!(
            "{method} / HTTP/1.0\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        let answer = exchange(stream, request).await;
        serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
    }

    async fn order(&self, orders: &str) {
        assert_eq!(
            self.control(OPERATOR, "PUT", orders).await["refused"],
            false
        );
    }

    async fn report(&self) -> Value {
        self.control(STRANGER, "GET", "").await
    }

    /// One counter, summed over the routes.
    async fn count(&self, counter: &str) -> u64 {
        let report = self.report().await;
        let routes = report["routes"].as_object().unwrap().values();
        routes.map(|route| route[counter].as_u64().unwrap()).sum()
    }

    /// Sends a request, and gives the task that waits for its status.
    fn send(&self, path: &str, headers: &str) -> JoinHandle<u16> {
        let request =
            format!("GET {path} HTTP/1.1\r\nhost: a\r\nconnection: close\r\n{headers}\r\n");
        let ip = self.ip;
        tokio::spawn(async move {
            let answer = exchange(
                TcpStream::connect((ip, TRAFFIC_PORT)).await.unwrap(),
                request,
            )
            .await;
            answer[9..12].parse().unwrap()
        })
    }
}

async fn exchange(mut stream: TcpStream, request: String) -> String {
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut answer = String::new();
    timeout(DEADLINE, stream.read_to_string(&mut answer))
        .await
        .unwrap()
        .unwrap();
    answer
}

async fn until(condition: impl AsyncFn() -> bool) {
    let polling = async {
        while !condition().await {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(DEADLINE, polling)
        .await
        .expect("the condition came true");
}

/// An HTTP/1 application that answers a path with `held` in it only when given a permit.
struct Application {
    paths: Mutex<Vec<String>>,
    permits: Semaphore,
}

impl Application {
    fn start(listener: TcpListener) -> Arc<Self> {
        let application = Arc::new(Self {
            paths: Mutex::default(),
            permits: Semaphore::new(0),
        });
        let shared = application.clone();
        let answer = async move |request: Request| {
            let path = request.uri().path().to_owned();
            shared.paths.lock().push(path.clone());
            if path.contains("held") {
                shared.permits.acquire().await.unwrap().forget();
            }
            http::StatusCode::from_u16(path.rsplit('/').next().unwrap().parse().unwrap_or(200))
                .unwrap()
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        application
    }

    async fn wait_for_requests(&self, count: usize) {
        until(async || self.paths.lock().len() == count).await;
    }
}

#[tokio::test]
#[ignore = "needs haproxy: run make test"]
async fn requests_over_the_limit_queue_by_priority_and_then_get_a_429() {
    let (sidecar, listener) = Sidecar::start().await;
    let application = Application::start(listener);
    sidecar
        .order("1 5000 2000\nroute -1 2000 /pay\nroute 1 2000 /export\n")
        .await;
    let mut requests = Vec::new();
    for path in ["/held", "/export/held", "/payroll/held", "/pay/held"] {
        requests.push(sidecar.send(path, ""));
        until(async || sidecar.count("arrived").await == requests.len() as u64).await;
    }
    application.permits.add_permits(2);
    let mut statuses = Vec::new();
    statuses.push(requests.remove(1).await.unwrap());
    application.permits.add_permits(1);
    for request in requests {
        statuses.push(request.await.unwrap());
    }
    assert_eq!(statuses, [429, 200, 200, 200]);
    assert_eq!(
        *application.paths.lock(),
        ["/held", "/pay/held", "/payroll/held"]
    );

    // The application's own 429 and 503 are no rejections.
    for status in [429, 503] {
        assert_eq!(
            sidecar.send(&format!("/{status}"), "").await.unwrap(),
            status
        );
    }
    until(async || sidecar.count("ended").await == 5).await;
    assert_eq!(
        [
            sidecar.count("served").await,
            sidecar.count("rejected").await
        ],
        [4, 1]
    );
}

#[tokio::test]
#[ignore = "needs haproxy: run make test"]
async fn streams_and_spared_routes_go_round_the_limit_and_a_caller_who_leaves_keeps_a_place() {
    let (sidecar, listener) = Sidecar::start().await;
    let application = Application::start(listener);
    sidecar.order("1 25 2000\nspare /cheap\n").await;
    let _streams = [
        "upgrade: websocket\r\nconnection: upgrade\r\nsec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n",
        "accept: text/event-stream\r\n",
    ]
    .map(|headers| sidecar.send("/held", headers));
    application.wait_for_requests(2).await;
    let leaving = sidecar.send("/held", "");
    application.wait_for_requests(3).await;
    leaving.abort();
    assert_eq!(sidecar.send("/cheap/a7", "").await.unwrap(), 200);
    assert_eq!(sidecar.send("/other", "").await.unwrap(), 429);
    assert_eq!(sidecar.count("arrived").await, 3);
}

#[tokio::test]
#[ignore = "needs haproxy: run make test"]
async fn only_the_operator_sets_the_limit_and_a_limit_that_is_not_renewed_lifts() {
    let (sidecar, listener) = Sidecar::start().await;
    let application = Application::start(listener);
    let answer = sidecar.control(STRANGER, "PUT", "1 25 2000\n").await;
    assert_eq!(
        (&answer["refused"], &answer["limit"]),
        (&json!(true), &json!(0))
    );
    sidecar.order("1 25 2000\n").await;
    let _held = sidecar.send("/held", "");
    application.wait_for_requests(1).await;
    sidecar.control(STRANGER, "PUT", "0 25 2000\n").await;
    // A policy that only observes neither lifts the limit nor renews it.
    sidecar.order("- - 2000\n").await;
    assert_eq!(sidecar.send("/", "").await.unwrap(), 429);
    until(async || sidecar.report().await["limit"] == 0).await;
    assert_eq!(sidecar.send("/", "").await.unwrap(), 200);
}

#[tokio::test]
#[ignore = "needs haproxy: run make test"]
async fn a_caller_that_keeps_its_connection_is_soon_asked_to_open_another() {
    let (sidecar, listener) = Sidecar::start().await;
    Application::start(listener);
    let stream = TcpStream::connect((sidecar.ip, TRAFFIC_PORT))
        .await
        .unwrap();
    let (mut caller, connection) =
        hyper::client::conn::http1::handshake(hyper_util::rt::TokioIo::new(stream))
            .await
            .unwrap();
    tokio::spawn(connection);
    for _ in 0..2000 {
        let request = http::Request::get("/")
            .header("host", "a")
            .body(String::new());
        caller.ready().await.unwrap();
        let answer = caller.send_request(request.unwrap()).await.unwrap();
        if answer
            .headers()
            .get("connection")
            .is_some_and(|value| value == "close")
        {
            return;
        }
    }
    panic!("the connection was never closed");
}

#[tokio::test]
#[ignore = "needs haproxy: run make test"]
async fn routes_are_named_by_their_first_word_and_never_by_an_identifier() {
    let (sidecar, listener) = Sidecar::start().await;
    Application::start(listener);
    let paths = [
        "/api/v2/orders/a17",
        "/items",
        "/a8F3kq9Z/reset",
        "/17/items",
        "/wp-admin/404",
    ];
    for path in paths {
        sidecar.send(path, "").await.unwrap();
    }
    until(async || sidecar.count("ended").await == paths.len() as u64).await;
    let report = sidecar.report().await;
    let mut names = Vec::from_iter(report["routes"].as_object().unwrap().keys());
    names.sort();
    assert_eq!(names, ["/", "/api/v2/orders", "/items"]);
}

/// A gRPC server. `Watch` sends its headers and stays open, and any call with the header `held` gets no answer.
async fn serve_grpc(listener: TcpListener) {
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(async move {
            let (mut connection, mut open) =
                (h2::server::handshake(stream).await.unwrap(), Vec::new());
            while let Some(Ok((request, mut respond))) = connection.accept().await {
                let mut body = None;
                if !request.headers().contains_key("held") {
                    let body =
                        body.insert(respond.send_response(Response::new(()), false).unwrap());
                    if !request.uri().path().ends_with("Watch") {
                        let status = ("grpc-status".parse().unwrap(), 0.into());
                        body.send_trailers(HeaderMap::from_iter([status])).unwrap();
                    }
                }
                open.push((request, respond, body));
            }
        });
    }
}

#[tokio::test]
#[ignore = "needs haproxy: run make test"]
async fn unary_grpc_calls_are_limited_and_streaming_ones_are_not() {
    let (sidecar, listener) = Sidecar::start().await;
    tokio::spawn(serve_grpc(listener));
    sidecar.order("1 25 2000\n").await;
    let stream = TcpStream::connect((sidecar.ip, TRAFFIC_PORT))
        .await
        .unwrap();
    let (client, connection) = h2::client::handshake(stream).await.unwrap();
    tokio::spawn(connection);
    let call = async |method: &str, header: &str| {
        let request = http::Request::post(format!("http://a/shop.Stock/{method}"))
            .header("content-type", "application/grpc")
            .header(header, "1");
        let mut client = client.clone().ready().await.unwrap();
        let (response, _) = client
            .send_request(request.body(()).unwrap(), true)
            .unwrap();
        response.await.unwrap()
    };
    let mut open = Vec::new();
    for _ in 0..3 {
        open.push(call("Watch", "plain").await);
    }
    let mut first = call("Get", "plain").await;
    assert_eq!(
        first.body_mut().trailers().await.unwrap().unwrap()["grpc-status"],
        "0"
    );
    until(async || sidecar.count("ended").await == 1).await;

    let second_call = async {
        until(async || sidecar.count("arrived").await == 1).await;
        assert_eq!(call("Get", "plain").await.status(), 429);
        open.push(call("Watch", "plain").await);
    };
    tokio::select! {
        _ = call("Get", "held") => panic!("the held call was answered"),
        () = second_call => {}
    }
    assert!(open.iter().all(|stream| stream.status() == 200));
}
