//! A real Envoy with a cluster for each route, whose limits can be changed while it runs.

use std::path::PathBuf;
use std::process::Command;

use super::*;

const TYPES: &str = "type.googleapis.com/envoy";
const LIMITER: &str = "extensions.filters.http.local_ratelimit.v3.LocalRateLimit";

pub struct Envoy {
    pub address: SocketAddr,
    pub admin: SocketAddr,
    cluster: String,
    upstream: SocketAddr,
    folder: PathBuf,
    process: Option<Process>,
}

/// What a limit becomes in Envoy's configuration.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Limits {
    pub max_requests: Option<u64>,
    pub per_second: Option<u64>,
}

fn socket(address: SocketAddr) -> Value {
    json!({"socket_address": {"address": address.ip(), "port_value": address.port()}})
}

impl Envoy {
    pub async fn start(cluster: &str, upstream: SocketAddr, limits: Limits) -> Self {
        let (address, admin) = (loopback(), loopback());
        let name = format!("envoy-{}", address.port());
        let folder = lab_dir().join(&name);
        std::fs::create_dir(&folder).unwrap();
        let source = |file| json!({"path_config_source": {"path": folder.join(file)}});
        let manager = json!({
            "@type": format!("{TYPES}.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager"),
            "stat_prefix": "http",
            "rds": {"route_config_name": "routes", "config_source": source("routes.json")},
            "http_filters": [
                {"name": "limiter", "typed_config": {"@type": format!("{TYPES}.{LIMITER}"), "stat_prefix": "limiter"}},
                {"name": "router", "typed_config": {"@type": format!("{TYPES}.extensions.filters.http.router.v3.Router")}},
            ],
        });
        let bootstrap = json!({
            "node": {"id": name, "cluster": "lab"},
            "admin": {"address": socket(admin)},
            "dynamic_resources": {"cds_config": source("clusters.json")},
            "static_resources": {"listeners": [{
                "address": socket(address),
                "filter_chains": [{"filters": [{"name": "http", "typed_config": manager}]}],
            }]},
        });
        let mut envoy = Self {
            address,
            admin,
            cluster: cluster.to_owned(),
            upstream,
            folder,
            process: None,
        };
        envoy.set(limits);
        let mut command = Command::new("envoy");
        command.args([
            "--concurrency",
            "1",
            "--disable-hot-restart",
            "--log-level",
            "warn",
        ]);
        command.args(["--config-yaml", &bootstrap.to_string()]);
        envoy.process = Some(Process::spawn(&name, &mut command));
        wait_for_port(address).await;
        envoy
    }

    pub fn set(&self, limits: Limits) {
        self.set_routes(&[("/", self.cluster.clone(), limits)]);
    }

    /// Each has a prefix and a cluster. The first that matches is taken.
    pub fn set_routes(&self, all: &[(&str, String, Limits)]) {
        let endpoint = json!({"endpoint": {"address": socket(self.upstream)}});
        let (mut clusters, mut routes) = (Vec::new(), Vec::new());
        for (prefix, cluster, limits) in all {
            clusters.push(json!({
                "@type": format!("{TYPES}.config.cluster.v3.Cluster"),
                "name": cluster,
                "load_assignment": {"cluster_name": cluster, "endpoints": [{"lb_endpoints": [endpoint]}]},
                "circuit_breakers": {"thresholds": [{"max_requests": limits.max_requests}]},
            }));
            let mut route = json!({"match": {"prefix": prefix}, "route": {"cluster": cluster}});
            if let Some(rate) = limits.per_second {
                let always = json!({"default_value": {"numerator": 100}});
                route["typed_per_filter_config"]["limiter"] = json!({
                    "@type": format!("{TYPES}.{LIMITER}"),
                    "stat_prefix": "http_local_rate_limiter",
                    "token_bucket": {"max_tokens": rate, "tokens_per_fill": rate, "fill_interval": "1s"},
                    "filter_enabled": always,
                    "filter_enforced": always,
                });
            }
            routes.push(route);
        }
        let routes = json!([{
            "@type": format!("{TYPES}.config.route.v3.RouteConfiguration"),
            "name": "routes",
            "virtual_hosts": [{"name": "all", "domains": ["*"], "routes": routes}],
        }]);
        // Envoy reloads a file when another is moved over it.
        for (file, resources) in [("clusters.json", json!(clusters)), ("routes.json", routes)] {
            let draft = self.folder.join("draft");
            std::fs::write(&draft, json!({"resources": resources}).to_string()).unwrap();
            std::fs::rename(draft, self.folder.join(file)).unwrap();
        }
    }

    /// An operator's configuration, with the very request that a proxy's pod gets.
    pub fn read_directly(&self) -> String {
        let preset = include_str!("../../../src/ingress/envoy_gateway/series.yaml");
        let page = &serde_yaml::from_str::<Value>(preset).unwrap()["page"];
        let [path, query] = ["path", "query"].map(|key| page[key].as_str().unwrap());
        let urls = [format!("http://{}{path}?{query}", self.admin)];
        json!({"providers": {"envoyGateway": {"metricsUrls": urls}}}).to_string()
    }
}
