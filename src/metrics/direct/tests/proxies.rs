use std::future::pending;
use std::time::{Duration, Instant};

use super::support::*;
use crate::ingress;
use crate::metrics::direct::client::Fetched;
use crate::metrics::direct::page::Wanted;
use crate::metrics::direct::proxies::{counters::Counters, own_answers::AnswerRates};
use crate::metrics::traffic::{RouteSelector, Scrapes};
use crate::metrics::{Source, Subject};
use crate::policy::ProviderName::{EnvoyGateway, Traefik};
use crate::policy::Signal::*;
use crate::policy::{Limit, LimitKind, Reason, SourceName, UnixTime};

fn two_services(seconds: f64) -> String {
    traefik_service("orders", seconds, 20.0, 0.4) + &traefik_service("carts", seconds, 50.0, 0.4)
}

fn entry_point(status: u16, count: f64) -> String {
    format!("traefik_entrypoint_requests_total{{code=\"{status}\",entrypoint=\"web\"}} {count}\n")
}

#[tokio::test]
async fn traffic_is_summed_over_proxies_and_each_is_asked_once_for_all_policies() {
    let one = Server::paging(LOOPBACK, two_services).await;
    let other = Server::paging(LOOPBACK, two_services).await;
    let (direct, subject) = (direct(), through(Traefik, &[&one, &other]));
    let started = Instant::now();
    for index in 0..50 {
        direct.read(
            &behind("Traefik", "Service", &format!("idle{index}"), ""),
            &subject,
        );
    }
    for (name, rate) in [("orders", 40.0), ("carts", 100.0)] {
        let policy = behind("Traefik", "Service", name, "");
        let measured = read_until(&direct, &policy, &subject, |measured| {
            is_near(measured, Served, rate)
                && is_near(measured, Latency, 0.4)
                && whole(measured, Proxies) == Some(2.0)
        })
        .await;
        assert_eq!((measured.problem, measured.pending), (None, false));
    }
    let rounds = started.elapsed().div_duration_f64(CONFIG.interval) + 1.0;
    assert!(one.requests() as f64 <= rounds, "{}", one.requests());

    let idle = behind("Traefik", "Service", "idle0", "");
    let measured = read_until(&direct, &idle, &subject, |measured| !measured.pending).await;
    assert_eq!(measured.problem.as_ref().unwrap().reason, Reason::NoData);
    assert_eq!(whole(&measured, Admitted), None);
}

#[tokio::test]
async fn a_proxy_that_hangs_or_talks_nonsense_holds_up_no_other() {
    let sound = Server::paging(LOOPBACK, two_services).await;
    let hung = Server::start(LOOPBACK, |_, _| pending::<()>()).await;
    let garbled = "traefik_service_request_duration_seconds_count{";
    let garbled = Server::start(LOOPBACK, move |_, _| async move { garbled }).await;
    let subject = through(Traefik, &[&hung, &garbled, &sound]);
    let policy = behind("Traefik", "Service", "orders", "");
    let measured = read_until(&direct(), &policy, &subject, |measured| {
        is_near(measured, Served, 20.0) && says(measured, SourceName::Proxies, "of 3 proxies")
    })
    .await;
    assert_eq!(whole(&measured, Proxies), Some(1.0));
    assert!(hung.requests() < sound.requests());
}

#[tokio::test]
async fn a_costly_page_is_read_less_often_and_the_status_says_so() {
    let started = Instant::now();
    let slow = Server::start(LOOPBACK, move |_, _| async move {
        tokio::time::sleep(Duration::from_millis(60)).await;
        two_services(started.elapsed().as_secs_f64())
    });
    let subject = through(Traefik, &[&slow.await]);
    let policy = behind("Traefik", "Service", "orders", "");
    let measured = read_until(&direct(), &policy, &subject, |measured| {
        says(measured, SourceName::Proxies, "5% of a core")
    })
    .await;
    assert!(measured.readings.interval >= 20.0 * 0.06);
}

#[tokio::test]
async fn the_entry_points_rejections_are_a_policys_only_if_no_other_could_cause_them() {
    let page = |seconds| two_services(seconds) + &entry_point(429, 80.0 * seconds);
    let proxy = Server::paging(LOOPBACK, page).await;
    let limited = |per_counter| Subject {
        limit: Some(Limit {
            kind: LimitKind::Concurrency,
            per_counter,
        }),
        ..through(Traefik, &[&proxy])
    };
    let [orders, carts] = ["orders", "carts"].map(|name| behind("Traefik", "Service", name, ""));
    let direct = direct();
    direct.read(&carts, &limited(1000));
    read_until(&direct, &orders, &limited(8), |measured| {
        is_near(measured, Rejected, 80.0) && is_near(measured, Offered, 100.0)
    })
    .await;
    assert_eq!(whole(&direct.read(&carts, &limited(1000)), Rejected), None);

    direct.read(&carts, &limited(20));
    let measured = direct.read(&orders, &limited(8));
    assert_eq!(
        [Rejected, Offered].map(|signal| whole(&measured, signal)),
        [None; 2]
    );
}

#[tokio::test]
async fn requests_that_find_no_ready_pod_are_traffic() {
    let page =
        |seconds| traefik_service("orders", 9.0, 20.0, 0.4) + &entry_point(503, 120.0 * seconds);
    let proxy = Server::paging(LOOPBACK, page).await;
    let down = Subject {
        has_no_ready_pod: true,
        ..through(Traefik, &[&proxy])
    };
    let policy = behind("Traefik", "Service", "orders", "");
    let measured = read_until(&direct(), &policy, &down, |measured| {
        is_near(measured, Admitted, 120.0)
    })
    .await;
    assert_eq!(whole(&measured, Served), Some(0.0));
}

#[test]
fn envoys_latency_is_known_between_two_flushes_of_its_histograms() {
    let preset = ingress::series(EnvoyGateway).unwrap();
    let wanted: Wanted = preset.metrics().into_iter().collect();
    let policy = behind("EnvoyGateway", "HTTPRoute", "orders", "");
    let references = &policy.spec.ingress.unwrap().target_refs;
    let routes = RouteSelector::new(preset, "shop", "orders", references, &[]);
    let mut counters = Counters::default();
    for second in 100..120 {
        let (total, flushed) = (20 * second, 20 * (second / 5 * 5));
        let lines = [
            ("total", total),
            ("xx", total),
            ("time_count", flushed),
            ("time_sum", 400 * flushed),
        ];
        let cluster = r#"{envoy_cluster_name="httproute/shop/orders/rule/0"}"#;
        let lines = lines
            .map(|(measured, n)| format!("envoy_cluster_upstream_rq_{measured}{cluster} {n}\n"));
        let (page, at) = (
            page(&lines.concat(), &wanted).unwrap(),
            UnixTime::from_secs(second.into()),
        );
        counters.advance(Fetched { page, at }).unwrap();
        let mut scrapes = Scrapes::new(preset);
        counters.add_to(preset, "envoy", &mut scrapes, &mut AnswerRates::default());
        let latency = scrapes
            .traffic(&routes, &scrapes.find(&routes), at)
            .sample(Latency);
        let latency = latency.map_or(f64::NAN, |entry| entry.value);
        assert!(
            second < 105 || (latency - 0.4).abs() < 1e-6,
            "{latency} at {second}"
        );
    }
}

#[tokio::test]
#[ignore = "needs the lab's network: run make test"]
async fn a_sidecar_counts_every_request_into_its_pod_and_none_that_leaves() {
    let page = |seconds: f64| {
        let series = |reporter: &str, service: &str, rate: f64| {
            let labels = format!(
                r#"{{reporter="{reporter}",source_workload="cart",destination_service="{service}.shop.svc.cluster.local",response_code="200"}}"#
            );
            format!(
                "istio_request_duration_milliseconds_count{labels} {}\n",
                rate * seconds
            )
        };
        // The pod calls its own Service, an older Service takes the label, and many others are called.
        let outbound = (0..3_000).map(|index| series("source", &format!("other{index}"), 1.0));
        series("source", "orders", 0.0)
            + &series("destination", "orders-headless", 20.0)
            + &outbound.collect::<String>()
    };
    let listener = tokio::net::TcpListener::bind((lab_ip(), 15090))
        .await
        .unwrap();
    let started = Instant::now();
    let router = axum::Router::new().fallback(async move || page(started.elapsed().as_secs_f64()));
    tokio::spawn(axum::serve(listener, router).into_future());
    let application = Server::paging(lab_ip(), |_| String::new()).await;
    let sidecars = Subject {
        ingress: ingress::series(crate::policy::ProviderName::Istio),
        proxies: crate::metrics::Proxies::Sidecars,
        ..Subject::default()
    };
    let subject = with_pods(sidecars, [application.endpoint()]);
    let policy = behind("Istio", "Service", "orders", "");
    read_until(&direct(), &policy, &subject, |measured| {
        whole(measured, Admitted) > Some(0.0)
    })
    .await;
}
