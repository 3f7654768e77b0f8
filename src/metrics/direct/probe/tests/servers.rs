//! Probes of real servers.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{Method, StatusCode, header};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::RwLock;
use tokio::time::{sleep, timeout};

use crate::metrics::direct::context::Context;
use crate::metrics::direct::probe::clock::Clock;
use crate::metrics::direct::probe::pod::Target;
use crate::metrics::direct::probe::request::Address;
use crate::metrics::direct::probe::schedule::Schedule;
use crate::metrics::direct::probe::{DEFAULT_PATH, Prober, Shared, calm_period};
use crate::metrics::direct::tests::support::*;
use crate::metrics::direct::{Direct, DirectConfig};
use crate::metrics::{Measurements, ProbeTarget, Source, Sources, Subject};
use crate::policy::HttpVersion::{self, Http1, Http2};
use crate::policy::{
    HttpPort, PodEndpoint, PodProbes, PolicyKey, Reason, Signal, SourceName, UnixTime,
};

/// A prober of a server on loopback. It bypasses the check that refuses such an address for a pod.
struct LoopbackProber {
    prober: Prober,
    context: Arc<Context>,
    _endpoint: Arc<PodEndpoint>,
}

impl LoopbackProber {
    fn at(socket: SocketAddr, version: HttpVersion) -> Self {
        let context = Arc::new(Context::new(CONFIG.interval));
        let key = PolicyKey::of(&policy("orders", "queueObjective: 1s"));
        let prober = Prober::start(&context, Shared::start(), key.into());
        let endpoint = Arc::new(endpoint(socket.ip(), &[]));
        let path = DEFAULT_PATH.into();
        let target = Target {
            pod: "pod-0".into(),
            incarnation: 0,
            address: Address {
                socket,
                path,
                version,
            },
            endpoint: Arc::downgrade(&endpoint),
        };
        prober.runner.update(|schedule| {
            schedule.calm_period = calm_period(None);
            schedule.set_targets(vec![target]);
        });
        Self {
            prober,
            context,
            _endpoint: endpoint,
        }
    }

    async fn until<T>(&self, found: impl Fn(&Schedule, Option<PodProbes>) -> Option<T>) -> T {
        let runner = &self.prober.runner;
        let look = || {
            let schedule = runner.schedule.lock();
            let reading = schedule.readings(runner.shared.clock.now()).remove("pod-0");
            found(&schedule, reading)
        };
        for _ in 0..3000 {
            if let Some(found) = look() {
                return found;
            }
            sleep(Duration::from_millis(20)).await;
        }
        panic!("the probes never showed what was expected");
    }

    async fn answer(&self) {
        self.until(|_, reading| reading?.answers.pop()).await;
    }
}

#[tokio::test]
async fn a_probe_is_one_get_that_any_status_answers_and_follows_no_redirect() {
    let elsewhere = Server::paging(LOOPBACK, |_| String::new()).await;
    for status in [302, 401, 404, 500] {
        let (seen, location) = (Arc::new(Mutex::new(None)), elsewhere.url());
        let record = seen.clone();
        let pod = Server::start(LOOPBACK, move |_, request| {
            *record.lock() = Some(request.into_parts().0);
            let headers = [(header::LOCATION, location.clone())];
            async move { (StatusCode::from_u16(status).unwrap(), headers) }
        });
        LoopbackProber::at(pod.await.address, Http1).answer().await;
        let request = seen.lock().take().unwrap();
        assert_eq!(
            (request.method, request.uri.path()),
            (Method::GET, DEFAULT_PATH)
        );
        let names = Vec::from_iter(request.headers.keys().map(|name| name.as_str()));
        assert_eq!(names, ["host", "user-agent", "connection"]);
        assert!(
            request.headers["user-agent"]
                .as_bytes()
                .starts_with(b"unstarve/")
        );
    }
    assert_eq!(elsewhere.requests(), 0);
}

#[tokio::test]
async fn a_held_pool_shows_as_open_probes_and_then_as_waits() {
    let pool = Arc::new(RwLock::new(()));
    let threads = pool.clone();
    let pod = Server::start(LOOPBACK, move |_, _| {
        let threads = threads.clone();
        async move { drop(threads.read().await) }
    });
    let loopback = LoopbackProber::at(pod.await.address, Http1);
    loopback.answer().await;
    let woken = || timeout(Duration::from_secs(30), loopback.context.updates.take());
    woken().await.unwrap();

    let held = pool.write().await;
    let is_old = |since: &UnixTime| UnixTime::now() - *since > 2.5;
    loopback
        .until(|_, reading| reading?.open_since.filter(is_old))
        .await;
    woken().await.unwrap();
    drop(held);
    let answers =
        loopback.until(|_, reading| reading.filter(|probes| probes.silent_since.is_none()));
    let longest = answers
        .await
        .answers
        .iter()
        .map(|answer| answer.wait)
        .fold(0.0, f64::max);
    let clock = &loopback.prober.runner.shared.clock;
    // On a machine that stalls the test itself, the stall is rightly left out.
    assert!(longest > 2.4 || clock.now().stalled > Duration::from_millis(100));
}

#[tokio::test]
async fn either_version_of_http_is_found_whatever_the_port_is_called() {
    let listener = TcpListener::bind((LOOPBACK, 0)).await.unwrap();
    let only_http2 = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut connection = h2::server::handshake(stream).await.ok()?;
                while let Some(Ok((request, mut reply))) = connection.accept().await {
                    assert_eq!(request.uri().path(), DEFAULT_PATH);
                    let response = http::Response::builder().status(415).body(());
                    reply.send_response(response.unwrap(), true).ok()?;
                }
                Some(())
            });
        }
    });
    let only_http1 = Server::paging(LOOPBACK, |_| String::new()).await.address;
    for (socket, version) in [
        (only_http2, Http2),
        (only_http2, Http1),
        (only_http1, Http2),
    ] {
        LoopbackProber::at(socket, version).answer().await;
    }
}

#[tokio::test]
async fn a_connection_that_is_closed_is_neither_an_answer_nor_a_wait() {
    let listener = TcpListener::bind((LOOPBACK, 0)).await.unwrap();
    let loopback = LoopbackProber::at(listener.local_addr().unwrap(), Http1);
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    let clock = &loopback.prober.runner.shared.clock;
    let found =
        loopback.until(|schedule, reading| Some((schedule.obstacle(clock.now())?, reading)));
    let (obstacle, reading) = found.await;
    assert!(obstacle.contains("closes the connection"), "{obstacle}");
    assert_eq!(reading, None);
}

#[tokio::test]
async fn the_clock_notices_a_stall_before_its_heartbeat_runs_again() {
    let clock = Clock::start();
    let before = clock.now();
    std::thread::sleep(Duration::from_millis(400));
    assert!(clock.now().running_since(before) <= Duration::from_millis(50));
    sleep(Duration::from_millis(100)).await;
    assert!(clock.now().stalled_since(before) >= Duration::from_millis(350));
}

fn probed(endpoint: PodEndpoint, path: Option<&str>) -> Subject {
    let target = ProbeTarget {
        pod: "pod-0".into(),
        incarnation: 0,
        port: Ok(HttpPort {
            number: endpoint.ports[0].number,
            version: Http1,
        }),
        endpoint: endpoint.into(),
        path: path.map(Box::from),
    };
    Subject {
        probe_targets: vec![target],
        ..Subject::default()
    }
}

#[tokio::test]
async fn the_rules_for_requests_to_pods_hold_for_probes() {
    let pod = Server::paging(LOOPBACK, |_| String::new()).await;
    let on_host = PodEndpoint {
        uses_host_network: true,
        ..pod.endpoint()
    };
    let policy = policy("orders", "queueObjective: 1s");
    for (subject, words) in [
        (probed(pod.endpoint(), None), "not an address"),
        (probed(on_host, None), "hostNetwork"),
        (probed(pod.endpoint(), Some("/a\r\nb: c")), "plain path"),
        (probed(pod.endpoint(), Some("//host/")), "plain path"),
        (Subject::default(), "owns no pod"),
    ] {
        let measured = direct().read(&policy, &subject);
        assert!(says(&measured, SourceName::Probes, words), "{words}");
        let problem = measured.problem.unwrap();
        assert!(problem.reason == Reason::NoData && problem.message.contains(words));
        assert!(!measured.pending);
    }
    let turned_off = Direct::new(
        DirectConfig {
            probe: false,
            ..CONFIG
        },
        None,
    );
    let measured = turned_off.read(&policy, &probed(pod.endpoint(), None));
    assert!(says(&measured, SourceName::Probes, "direct.probe"));
    assert_eq!(
        measured.problem.unwrap().reason,
        Reason::ObjectiveUnmeasured
    );
}

#[tokio::test]
#[ignore = "needs the lab's network: run make test"]
async fn probes_alone_measure_a_queue_objective_with_or_without_a_prometheus() {
    let pod = Server::start(lab_ip(), |_, request| async move {
        assert_eq!(request.uri().path(), "/ping");
    });
    let subject = probed(pod.await.endpoint(), Some("/ping"));
    let down = Server::start(LOOPBACK, |_, _| async { StatusCode::BAD_GATEWAY }).await;
    let server = serde_yaml::from_str(&format!("url: http://{}", down.address)).unwrap();
    for servers in [[].into(), [("default".into(), server)].into()] {
        let sources = Sources::new(CONFIG, servers, None).unwrap();
        for spec in ["queueObjective: 1s", "queueObjective: 1s, runtime: Tomcat"] {
            let is_probed = |measured: &Measurements| !measured.readings.probes.is_empty();
            let measured = read_until(&sources, &policy("orders", spec), &subject, is_probed).await;
            assert_eq!((&measured.problem, measured.pending), (&None, false));
            assert_eq!(
                status(&measured, SourceName::Probes).signals,
                [Signal::QueueWait]
            );
        }
    }
}
