//! A Traefik to send requests through: the lab's shared one, or a process or pods of a test's own.

use std::net::SocketAddr;

use super::http::Connection;
use super::lab::variable;
use super::{Namespace, Process, ScrapeTarget, ensure, eventually, free_port, repository, secs};

/// Any change to any route resets all of a Traefik's limiters, so a test that measures a limit
/// starts its own.
pub struct Traefik {
    address: SocketAddr,
    metrics: Option<SocketAddr>,
    target: Option<ScrapeTarget>,
    process: Option<Process>,
}

impl Traefik {
    /// Serves every namespace, with the Ingress, CRD and Gateway providers. Its entry point is
    /// `web`, on port 8000.
    pub fn shared() -> Self {
        Self::at(variable("TRAEFIK_ADDRESS").parse().unwrap())
    }

    pub fn at(address: SocketAddr) -> Self {
        Self {
            address,
            metrics: None,
            target: None,
            process: None,
        }
    }

    /// Serves the Ingresses and Traefik objects of `ns` alone, and is scraped as the job `traefik`.
    pub async fn start(ns: &Namespace) -> Self {
        Self::start_with(ns, &[]).await
    }

    pub async fn start_with(ns: &Namespace, flags: &[&str]) -> Self {
        Self::launch(ns, flags, &variable("PATH")).scraped(ns).await
    }

    /// With the official chart's arguments where they differ from the lab's, and not scraped.
    pub fn stock(ns: &Namespace) -> Self {
        Self::as_charted(ns, false)
    }

    /// Like [`Self::stock`], with router metrics turned on.
    pub fn with_router_metrics(ns: &Namespace) -> Self {
        Self::as_charted(ns, true)
    }

    fn as_charted(ns: &Namespace, has_router_metrics: bool) -> Self {
        let routers = format!("--metrics.prometheus.addrouterslabels={has_router_metrics}");
        let secure = format!("--entrypoints.websecure.address=127.0.0.1:{}", free_port());
        let flags = [
            &routers,
            "--providers.kubernetescrd.allowemptyservices=true",
            "--providers.kubernetesingress.allowemptyservices=true",
            "--entrypoints.web.asdefault=false",
            "--entrypoints.websecure.http.tls=true",
            &secure,
        ];
        Self::launch(ns, &flags, &variable("PATH"))
    }

    /// A version that `tests/lab/packages` lists as `older`.
    pub async fn start_version(ns: &Namespace, version: &str) -> Self {
        let folder = format!("{}/older/traefik={version}/bin", variable("LAB_CACHE"));
        assert!(std::fs::exists(&folder).unwrap(), "{folder} is missing");
        let path = format!("{folder}:{}", variable("PATH"));
        Self::launch(ns, &[], &path).scraped(ns).await
    }

    fn launch(ns: &Namespace, flags: &[&str], path: &str) -> Self {
        let [address, metrics] = [(); 2].map(|()| SocketAddr::from(([127, 0, 0, 1], free_port())));
        let process = Process::spawn(
            &format!("traefik-{ns}-{}", address.port()),
            ns.cluster()
                .command(repository().join("tests/lab/traefik"))
                .env("PATH", path)
                .args([address.to_string(), metrics.to_string()])
                .arg(format!("--providers.kubernetesingress.namespaces={ns}"))
                .arg(format!("--providers.kubernetescrd.namespaces={ns}"))
                .args(flags),
        );
        Self {
            address,
            metrics: Some(metrics),
            target: None,
            process: Some(process),
        }
    }

    /// Returns once Prometheus scrapes it, as often as it does the pods of `ns`.
    pub async fn scraped(mut self, ns: &Namespace) -> Self {
        let interval = ns.name().ends_with("-30s").then(|| secs(30));
        self.target = Some(ScrapeTarget::add("traefik", self.instance(), interval).await);
        self
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The `instance` label of its series.
    pub fn instance(&self) -> SocketAddr {
        self.metrics.expect("a Traefik process of the test's own")
    }

    /// The status of one request.
    pub async fn get(&self, host: &str, path: &str) -> Result<u16, String> {
        let request = async { Connection::open(self.address).await?.get(host, path).await };
        match tokio::time::timeout(secs(10), request).await {
            Ok(result) => result.map_err(|error| error.to_string()),
            Err(_) => Err("no answer".into()),
        }
    }

    /// Waits until the sample service answers under `host`.
    pub async fn wait_for_route(&self, host: &str) {
        eventually(&format!("Traefik serves {host}"), secs(90), async || {
            let status = self.get(host, "/healthz").await?;
            ensure(status == 200, status)
        })
        .await;
    }
}
