//! A call chain and its incidents. Traefik sends requests to `storefront` (FastAPI), whose path `/`
//! calls `inventory` (threaded gunicorn on a ClusterIP), which queries PostgreSQL for 0.5 s. Both
//! services are deployed from the examples.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;
use std::time::Duration;

use kube::api::ListParams;
use serde::Deserialize;
use serde_json::{Value, json};

use super::http::Connection;
use super::postgres::{self, Session};
use super::{
    CHEAP_PATH, Load, Namespace, Operator, Record, Tally, Traefik, eventually, is_probed,
    load_image, repository, secs,
};

pub const OUTER: &str = "storefront";
pub const INNER: &str = "inventory";
pub const CHAIN_REPLICAS: u64 = 2;

/// Requests a second. Two pods of the inner service can answer 16.
const CALM_RATE: f64 = 4.0;
const SPIKE_RATE: f64 = 28.0;
const CHEAP_RATE: f64 = 2.0;
/// The seconds that a pod takes to start, so that a spike is not over before a limit is needed.
const START_UP: u32 = 12;
/// The seconds of the load in which the incident lasts. The operator learns the usual traffic before.
const INCIDENT: Range<u32> = 20..80;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChainIncident {
    Spike,
    LockedTable,
    /// One pod of this service stops answering.
    HungPod(&'static str),
}

pub struct Chain {
    operator: Option<Operator>,
    traefik: Traefik,
    database: IpAddr,
    pub ns: Namespace,
}

/// The state of both services, once a second.
pub struct ChainSample {
    pub at: Duration,
    pub outer: ServiceSample,
    pub inner: ServiceSample,
    pub sessions_waiting: u32,
}

pub struct ServiceSample {
    pub replicas: u64,
    /// The policy's status, which is null with no operator.
    pub status: Value,
}

pub struct ChainReport {
    /// The samples that were taken while the incident lasted.
    pub samples: Vec<ChainSample>,
    pub hung_pod: Option<String>,
    record: Record,
}

/// The objects of an example, with the lab's image in place of its own.
fn example(file: &str, name: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(repository().join("examples").join(file)).unwrap();
    let text = text.replace("registry.example.com", "lab.local");
    let documents = serde_yaml::Deserializer::from_str(&text);
    let mut objects = Vec::from_iter(documents.map(|text| Value::deserialize(text).unwrap()));
    for object in &mut objects {
        assert_eq!(object["metadata"]["name"], name);
        match object["kind"].as_str().unwrap() {
            "Deployment" => {
                object["spec"]["replicas"] = json!(CHAIN_REPLICAS);
                let pod = &mut object["spec"]["template"]["spec"];
                // A hung pod never stops by itself.
                pod["terminationGracePeriodSeconds"] = json!(8);
                pod["containers"][0]["resources"] = json!({"requests": {"cpu": "20m"}});
                pod["containers"][0]["startupProbe"]["initialDelaySeconds"] = json!(START_UP);
                // The operator reads the pods itself, so the lab's Prometheus is spared the work.
                let annotations = &mut object["spec"]["template"]["metadata"]["annotations"];
                if let Some(annotations) = annotations.as_object_mut() {
                    annotations.remove("prometheus.io/scrape");
                }
            }
            "Ingress" => {
                let paths = &mut object["spec"]["rules"][0]["http"]["paths"];
                let mut cheap = paths[0].clone();
                cheap["path"] = json!(CHEAP_PATH);
                paths.as_array_mut().unwrap().push(cheap);
            }
            "StarvationPolicy" => {
                (object["spec"]["mode"], object["spec"]["eviction"]) =
                    (json!("Enforce"), json!({}));
            }
            _ => {}
        }
    }
    objects
}

fn objects(are_policies: bool) -> impl Iterator<Item = Value> {
    let all = [
        example("gunicorn-threads.yaml", INNER),
        example("runtime-fastapi.yaml", OUTER),
    ];
    (all.into_iter().flatten())
        .filter(move |object| (object["kind"] == "StarvationPolicy") == are_policies)
}

/// The name and the address of one pod of a Deployment.
async fn a_pod_of(ns: &Namespace, app: &str) -> (String, IpAddr) {
    let selector = ListParams::default().labels(&format!("app={app}"));
    let pod = json!(ns.api("Pod").await.list(&selector).await.unwrap().items[0]);
    let address = pod["status"]["podIP"].as_str().unwrap().parse().unwrap();
    (pod["metadata"]["name"].as_str().unwrap().into(), address)
}

impl Chain {
    const HOST: &str = "storefront.example.com";

    /// Returns once a request passes through the whole chain. No operator runs yet.
    pub async fn deploy(prefix: &str) -> Self {
        let ns = Namespace::new(prefix).await;
        postgres::apply(&ns).await;
        for name in [INNER, OUTER] {
            load_image(&["server", name]).await;
        }
        for object in objects(false) {
            ns.apply(&object.to_string()).await;
        }
        let traefik = Traefik::with_router_metrics(&ns);
        for name in ["postgres", INNER, OUTER] {
            ns.wait_until_ready(name).await;
        }
        let (_, database) = a_pod_of(&ns, "postgres").await;
        let mut session = eventually("PostgreSQL accepts sessions", secs(60), async || {
            Session::open(database)
                .await
                .map_err(|error| error.to_string())
        })
        .await;
        session
            .query("CREATE TABLE stock AS SELECT 7 AS amount")
            .await;
        eventually("a request passes the chain", secs(90), async || {
            let status = traefik.get(Self::HOST, "/").await?;
            super::ensure(status == 200, status)
        })
        .await;
        Self {
            operator: None,
            traefik,
            database,
            ns,
        }
    }

    /// Starts an operator, and applies the examples' policies with every remedy allowed.
    pub async fn guard(&mut self) {
        let page = format!("http://{}/metrics", self.traefik.instance());
        let config = json!({"providers": {"traefik": {"metricsUrls": [page]}}});
        self.operator = Some(Operator::start_with_config(&self.ns, &config.to_string()).await);
        let _calm = self.callers().phase(CALM_RATE, secs(300)).start();
        for policy in objects(true) {
            self.ns.apply(&policy.to_string()).await;
        }
        let is_healthy =
            |policy: &Value| policy["status"]["verdict"] == "Healthy" && is_probed(policy);
        for name in [INNER, OUTER] {
            (self
                .ns
                .wait_for("StarvationPolicy", name, "healthy", secs(120), is_healthy))
            .await;
        }
    }

    fn callers(&self) -> Load {
        Load::to_host(self.traefik.address(), Self::HOST).beside(CHEAP_PATH, CHEAP_RATE)
    }

    pub async fn play(&self, incident: ChainIncident) -> ChainReport {
        let [start, end] = [INCIDENT.start, INCIDENT.end].map(secs);
        let rate = match incident {
            ChainIncident::Spike => SPIKE_RATE,
            _ => CALM_RATE,
        };
        let load = self.callers().phase(CALM_RATE, start);
        let load = load.phase(rate, end - start).start();
        let mut locking = Session::open(self.database).await.unwrap();
        let mut counting = Session::open(self.database).await.unwrap();
        tokio::time::sleep(start.saturating_sub(load.elapsed())).await;

        let mut hung_pod = None;
        match incident {
            ChainIncident::Spike => {}
            // The lock is held until its session closes.
            ChainIncident::LockedTable => drop(locking.query("BEGIN; LOCK TABLE stock").await),
            ChainIncident::HungPod(app) => {
                let (name, address) = a_pod_of(&self.ns, app).await;
                let mut pod = Connection::open(SocketAddr::new(address, 8080))
                    .await
                    .unwrap();
                assert_eq!(pod.get(app, "/hang").await.unwrap(), 200);
                hung_pod = Some(name);
            }
        }
        let mut samples = Vec::new();
        while load.elapsed() < end {
            let waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'";
            samples.push(ChainSample {
                at: load.elapsed() - start,
                outer: self.sample(OUTER).await,
                inner: self.sample(INNER).await,
                sessions_waiting: counting.query(waiting).await.parse().unwrap(),
            });
            tokio::time::sleep(secs(1)).await;
        }
        drop(locking);
        ChainReport {
            samples,
            hung_pod,
            record: load.finish().await,
        }
    }

    async fn sample(&self, name: &str) -> ServiceSample {
        let status = match self.operator {
            Some(_) => self.ns.policy(name).await["status"].take(),
            None => Value::Null,
        };
        let replicas = self.ns.replicas(name).await;
        ServiceSample { replicas, status }
    }
}

impl ChainReport {
    /// The requests to `path` that were sent from this many seconds into the incident.
    pub fn requests(&self, path: &str, from: u32) -> Tally {
        self.record
            .of_path(path)
            .during(secs(INCIDENT.start + from)..)
    }

    pub fn most<T: Ord>(&self, figure: impl Fn(&ChainSample) -> T) -> T {
        self.samples.iter().map(figure).max().unwrap()
    }

    pub fn ever(&self, holds: impl Fn(&ChainSample) -> bool) -> bool {
        self.samples.iter().any(holds)
    }
}

impl ServiceSample {
    pub fn says(&self, text: &str) -> bool {
        (self.status["message"].as_str()).is_some_and(|message| message.contains(text))
    }
}

/// Displays as the requests' outcomes, and one line for each change of a service.
impl fmt::Display for ChainReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for path in ["/", CHEAP_PATH] {
            writeln!(f, "{path}: {}", self.requests(path, 0))?;
        }
        writeln!(
            f,
            "sessions waiting: {}",
            self.most(|sample| sample.sessions_waiting)
        )?;
        let mut last = [String::new(), String::new()];
        for sample in &self.samples {
            let services = [(OUTER, &sample.outer), (INNER, &sample.inner)];
            for ((name, service), last) in services.into_iter().zip(&mut last) {
                let [verdict, message] = ["verdict", "message"]
                    .map(|field| service.status[field].as_str().unwrap_or("-"));
                let line = format!("{name:<10} {} pods  {verdict}: {message}", service.replicas);
                if line != *last {
                    writeln!(f, "{:3}s  {line}", sample.at.as_secs())?;
                }
                *last = line;
            }
        }
        Ok(())
    }
}
