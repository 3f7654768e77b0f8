use axum::http::StatusCode;
use serde_json::json;

use super::support::*;
use crate::metrics::direct::Direct;
use crate::metrics::{ContainerLimits, PodLimits, Subject};
use crate::policy::Signal::{Cpu, Memory, NodeCpu};
use crate::policy::SourceName::MetricsApi;

/// With an API server that has metrics-server's answer, or that status.
async fn reading(status: StatusCode) -> Direct {
    let usage = |name, cpu, memory| json!({"name": name, "usage": {"cpu": cpu, "memory": memory}});
    let pod = json!({
        "metadata": {"name": "pod-0"},
        "timestamp": "2026-01-01T00:00:00Z",
        "window": "15.02s",
        "containers": [usage("agent", "0", "1Ki"), usage("app", "490000000n", "256Mi")],
    });
    let body = match status {
        StatusCode::OK => json!({"items": [pod]}),
        _ => json!({"kind": "Status", "status": "Failure", "code": status.as_u16()}),
    };
    let server = Server::start(LOOPBACK, move |_, request| {
        let body = match request.uri().path() {
            "/apis/metrics.k8s.io/v1beta1/namespaces/shop/pods" => body.clone(),
            "/apis/metrics.k8s.io/v1beta1/nodes/node-0" => json!({
                "timestamp": "2026-01-01T00:00:00Z",
                "window": "20s",
                "usage": {"cpu": "3420m", "memory": "1Gi"},
            }),
            "/api/v1/nodes/node-0" => {
                json!({"status": {"allocatable": {"cpu": "3800m", "memory": "8Gi", "pods": "110"}}})
            }
            _ => json!({}),
        };
        std::future::ready((status, body.to_string()))
    });
    let url = format!("http://{}", server.await.address);
    #[expect(deprecated, reason = "ring is the provider that the operator uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = kube::Client::try_from(kube::Config::new(url.parse().unwrap()));
    Direct::new(CONFIG, Some(client.unwrap()))
}

#[tokio::test]
async fn the_application_is_measured_against_the_limit_that_binds_it() {
    let (direct, policy) = (
        reading(StatusCode::OK).await,
        policy("orders", "queueObjective: 1s"),
    );
    for (own, of_pods, share) in [
        (Some(0.5), None, 0.98),
        (Some(2.0), Some(0.7), 0.7),
        (None, Some(1.0), 0.49),
    ] {
        let subject = Subject {
            pods: vec!["pod-0".into()],
            container: Some("agent".into()),
            cpu_limit: Some(1.0),
            other_containers: vec![ContainerLimits {
                name: "app".into(),
                cpu_limit: own,
                memory_limit: Some(f64::from(1 << 30)),
            }],
            pod_cpu_limit: of_pods,
            ..Subject::default()
        };
        let measured = read_until(&direct, &policy, &subject, |measured| {
            of_pod(measured, Cpu, 0).is_some()
        })
        .await;
        assert!((of_pod(&measured, Cpu, 0).unwrap() - share).abs() < 1e-9);
        assert_eq!(of_pod(&measured, Memory, 0), Some(0.25));
    }
}

#[tokio::test]
async fn a_pod_is_measured_against_its_own_limits() {
    let (direct, policy) = (
        reading(StatusCode::OK).await,
        policy("orders", "queueObjective: 1s"),
    );
    let own = PodLimits {
        containers: vec![ContainerLimits {
            name: "app".into(),
            cpu_limit: Some(2.0),
            memory_limit: None,
        }],
        cpu_limit: None,
    };
    let subject = Subject {
        pods: vec!["pod-0".into()],
        container: Some("app".into()),
        cpu_limit: Some(0.5),
        pod_cpu_limit: Some(0.5),
        own_limits: [("pod-0".into(), own)].into(),
        ..Subject::default()
    };
    let has_cpu = |measured: &_| of_pod(measured, Cpu, 0).is_some();
    let measured = read_until(&direct, &policy, &subject, has_cpu).await;
    assert!((of_pod(&measured, Cpu, 0).unwrap() - 0.245).abs() < 1e-9);
}

#[tokio::test]
async fn a_nodes_cpu_is_read_while_urgent_and_is_absent_where_it_cannot_be() {
    let subject = Subject {
        pods: vec!["pod-0".into()],
        nodes: vec![
            ("pod-1".into(), "unknown".into()),
            ("pod-0".into(), "node-0".into()),
        ],
        ..Subject::default()
    };
    let policy = policy("orders", "queueObjective: 1s");
    let direct = reading(StatusCode::OK).await;
    make_urgent(&direct, &policy, &subject);
    let has_node = |measured: &_| of_pod(measured, NodeCpu, 0).is_some();
    let measured = read_until(&direct, &policy, &subject, has_node).await;
    assert!((of_pod(&measured, NodeCpu, 0).unwrap() - 0.9).abs() < 1e-9);
    assert_eq!(of_pod(&measured, NodeCpu, 1), None);

    let direct = reading(StatusCode::FORBIDDEN).await;
    make_urgent(&direct, &policy, &subject);
    let is_refused = |measured: &_| says(measured, MetricsApi, "may not list");
    let measured = read_until(&direct, &policy, &subject, is_refused).await;
    assert!(!measured.readings.signals.contains_key(&NodeCpu));
}

#[tokio::test]
async fn without_the_api_cpu_is_unknown_and_the_status_says_what_would_supply_it() {
    for (status, advice) in [
        (StatusCode::NOT_FOUND, "helm install metrics-server"),
        (StatusCode::FORBIDDEN, "may not list"),
        (StatusCode::SERVICE_UNAVAILABLE, "does not answer"),
    ] {
        let (direct, policy) = (
            reading(status).await,
            policy("orders", "queueObjective: 1s"),
        );
        let subject = with_pods(Subject::default(), [endpoint(LOOPBACK, &[])]);
        let measured = read_until(&direct, &policy, &subject, |measured| {
            says(measured, MetricsApi, advice)
        })
        .await;
        assert_eq!(of_pod(&measured, Cpu, 0), None);
    }
}
