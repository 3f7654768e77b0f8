//! The connections to the API server: TCP, a proxy's tunnel if there is one, then TLS.

use std::time::Duration;

use anyhow::Context;
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderValue, Request, Response, Uri};
use hyper::{
    body::Incoming,
    rt::{Read, Write},
};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::{
    client::legacy::{
        self, Client,
        connect::{
            Connection, HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::client::Body;
use percent_encoding::percent_decode_str;
use rustls::{ClientConfig, pki_types::ServerName};
use tower::{BoxError, Service, util::BoxCloneSyncService};
use url::{Position, Url};

use super::target::Target;

/// How long the API server may take to accept a connection, or what is written to it.
const DEADLINE: Duration = Duration::from_secs(15);
/// Finds out when a watch's peer is gone.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// A pool of connections, which its clones share.
pub type Transport = BoxCloneSyncService<Request<Body>, Response<Incoming>, legacy::Error>;

pub fn open(
    target: &Target,
    tls: ClientConfig,
    read_deadline: Option<Duration>,
) -> anyhow::Result<Transport> {
    let server_name = (target
        .cluster
        .tls_server_name
        .clone()
        .map(ServerName::try_from))
    .transpose()
    .context("the kubeconfig's tls-server-name is not a host name")?;
    let pool = Pool {
        tls: tls.clone(),
        server_name,
        read_deadline,
    };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_keepalive(Some(KEEPALIVE));
    let Some(proxy) = &target.proxy else {
        return Ok(pool.over(tcp));
    };
    let address: Uri = origin(proxy).parse()?;
    let login = login(proxy);
    if proxy.scheme() == "socks5h" {
        let socks = SocksV5::new(address, tcp);
        return Ok(pool.over(match login {
            Some((user, password)) => socks.with_auth(user, password),
            None => socks,
        }));
    }
    // As in kubectl, an https proxy is checked against the cluster's authority.
    let to_proxy = HttpsConnectorBuilder::new().with_tls_config(tls);
    let to_proxy = to_proxy.https_or_http().enable_http1().wrap_connector(tcp);
    let mut tunnel = Tunnel::new(address, to_proxy);
    if let Some((user, password)) = login {
        let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
        tunnel = tunnel.with_auth(HeaderValue::try_from(format!("Basic {encoded}"))?);
    }
    Ok(pool.over(tunnel))
}

/// Scheme, host and port, without credentials. A tunnel needs the port even where it is the usual one.
pub fn origin(url: &Url) -> String {
    let host = &url[Position::BeforeHost..Position::AfterHost];
    let port = url.port_or_known_default().unwrap_or_default();
    format!("{}://{host}:{port}", url.scheme())
}

fn login(proxy: &Url) -> Option<(String, String)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (user, password) = (proxy.username(), proxy.password());
    (!user.is_empty() || password.is_some())
        .then(|| (decode(user), decode(password.unwrap_or_default())))
}

struct Pool {
    tls: ClientConfig,
    server_name: Option<ServerName<'static>>,
    read_deadline: Option<Duration>,
}

impl Pool {
    fn over<C>(self, connector: C) -> Transport
    where
        C: Service<Uri> + Clone + Send + Sync + 'static,
        C::Response: Connection + Read + Write + Send + Unpin + 'static,
        C::Future: Send + 'static,
        C::Error: Into<BoxError>,
    {
        let https = HttpsConnectorBuilder::new().with_tls_config(self.tls);
        let mut https = https.https_or_http();
        if let Some(name) = self.server_name {
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let mut connector = TimeoutConnector::new(https.enable_http1().wrap_connector(connector));
        connector.set_connect_timeout(Some(DEADLINE));
        connector.set_write_timeout(Some(DEADLINE));
        connector.set_read_timeout(self.read_deadline);
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build(connector);
        BoxCloneSyncService::new(client)
    }
}
