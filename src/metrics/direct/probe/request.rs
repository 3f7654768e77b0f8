//! One probe on the wire: a GET with no credentials, on a connection of its own. Only the head of
//! the response is awaited, and no redirect is followed.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::{Either, select};
use http::{Request, header};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::policy::HttpVersion;

pub const DEADLINE: Duration = Duration::from_secs(120);
/// The time allowed for connecting to a pod that shows no queue.
pub const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const USER_AGENT: &str = concat!("unstarve/", env!("CARGO_PKG_VERSION"), " (queue probe)");
const LARGEST_HEAD: usize = 64 << 10;
/// How much of a body is read, and for how long, so that the server sees an orderly end.
const LARGEST_BODY: usize = 256 << 10;
const BODY_DEADLINE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub socket: SocketAddr,
    pub path: Arc<str>,
    pub version: HttpVersion,
}

/// No message quotes the response, which may hold secrets.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error(
        "refuses the connection: name the serving port in the annotation unstarve.io/probe-port"
    )]
    Refused,
    #[error("cannot be connected to: let the operator through any NetworkPolicy in the way")]
    Unreachable,
    #[error(
        "closes the connection, or does not speak plain HTTP: check the annotation \
         unstarve.io/probe-port, and any mesh that requires mTLS"
    )]
    Broken,
    /// `Refused` or `Broken`, at an address that is known to be right.
    #[error(
        "has answered before, and now refuses or closes connections: the server may be stopping \
         or have a full backlog, or a mesh may have begun to require mTLS"
    )]
    TurnedAway,
    #[error("gives no answer within {} s", DEADLINE.as_secs())]
    TimedOut,
}

pub async fn connect(socket: SocketAddr) -> Result<TcpStream, Failure> {
    let stream = TcpStream::connect(socket).await;
    let stream = stream.map_err(|error| match error.kind() {
        ErrorKind::ConnectionRefused => Failure::Refused,
        _ => Failure::Unreachable,
    })?;
    // Otherwise HTTP/2's second write would wait for an acknowledgement of the first.
    stream.set_nodelay(true).map_err(|_| Failure::Broken)?;
    Ok(stream)
}

/// Calls `on_answer` as soon as a response of any status begins.
pub async fn ask(
    stream: TcpStream,
    address: &Address,
    on_answer: impl FnOnce(),
) -> Result<(), Failure> {
    let asked = match address.version {
        HttpVersion::Http1 => ask_http1(stream, address, on_answer).await,
        HttpVersion::Http2 => ask_http2(stream, address, on_answer).await,
    };
    asked.ok_or(Failure::Broken)
}

async fn ask_http1(stream: TcpStream, address: &Address, on_answer: impl FnOnce()) -> Option<()> {
    let request = Request::get(&*address.path)
        .header(header::HOST, address.socket.to_string())
        .header(header::USER_AGENT, USER_AGENT)
        .header(header::CONNECTION, "close");
    let request = request.body(String::new()).ok()?;
    let mut builder = hyper::client::conn::http1::Builder::new();
    let handshake = builder
        .max_buf_size(LARGEST_HEAD)
        .handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.ok()?;
    let exchange = async {
        let response = sender.send_request(request).await.ok()?;
        on_answer();
        let _ = timeout(BODY_DEADLINE, discard(response.into_body())).await;
        Some(())
    };
    drive(connection, exchange).await
}

/// Reads up to [`LARGEST_BODY`] bytes of a body, and keeps none of them.
async fn discard(body: Incoming) {
    let mut chunks = axum::body::Body::new(body).into_data_stream();
    let mut length = 0;
    while length < LARGEST_BODY
        && let Some(Ok(chunk)) = chunks.next().await
    {
        length += chunk.len();
    }
}

async fn ask_http2(stream: TcpStream, address: &Address, on_answer: impl FnOnce()) -> Option<()> {
    let request = Request::get(format!("http://{}{}", address.socket, address.path))
        .header(header::USER_AGENT, USER_AGENT);
    let request = request.body(()).ok()?;
    let mut builder = h2::client::Builder::new();
    builder
        .enable_push(false)
        .max_header_list_size(LARGEST_HEAD as u32);
    let (sender, connection) = builder.handshake::<_, &[u8]>(stream).await.ok()?;
    let exchange = async {
        let mut sender = sender.ready().await.ok()?;
        let (response, _) = sender.send_request(request, true).ok()?;
        response.await.ok()?;
        on_answer();
        Some(())
    };
    drive(connection, exchange).await
}

/// Runs a connection for as long as the exchange on that connection lasts.
async fn drive<T>(connection: impl Future, exchange: impl Future<Output = T>) -> T {
    match select(pin!(exchange), Box::pin(connection)).await {
        Either::Left((result, _)) => result,
        Either::Right((_, exchange)) => exchange.await,
    }
}
