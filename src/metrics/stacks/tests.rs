use std::net::IpAddr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::{
    Router,
    body::Body,
    http::HeaderMap,
    response::{IntoResponse, Redirect},
    routing::get,
};

use super::*;
use crate::metrics::direct::tests::support::{endpoint, lab_ip};

const DOTNET: &str = include_str!("../../runtimes/dotnet/stacks.json");

async fn capture(port: &str, pods: Vec<PodEndpoint>) -> Capture {
    let pods = ["a", "b"].into_iter().zip(pods);
    let request = StackRequest {
        namespace: "shop".into(),
        runtime: Runtime::DotNet,
        port: Port::Name(port.into()),
        pods: pods.map(|(name, pod)| (name.into(), pod.into())).collect(),
    };
    StackReader::default().capture(request).await
}

async fn serve(ip: IpAddr, router: Router) -> PodEndpoint {
    let listener = tokio::net::TcpListener::bind((ip, 0)).await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(axum::serve(listener, router).into_future());
    endpoint(ip, &[("diag", port)])
}

/// Serves `/stacks` at the lab's address, because a pod may not have a loopback address.
async fn pod<R: IntoResponse + 'static>(answer: fn(HeaderMap) -> R) -> PodEndpoint {
    let stacks = get(async move |headers| answer(headers));
    let router = Router::new().route("/stacks", stacks);
    serve(lab_ip(), router.fallback(async || DOTNET)).await
}

#[tokio::test]
async fn nothing_is_sent_to_an_undeclared_port_the_nodes_network_or_loopback() {
    static REQUESTS: AtomicUsize = AtomicUsize::new(0);
    let count = async || REQUESTS.fetch_add(1, Relaxed).to_string();
    let pod = serve([127, 0, 0, 1].into(), Router::new().fallback(count)).await;
    let on_node = PodEndpoint {
        uses_host_network: true,
        ..pod.clone()
    };
    for (port, pod, cause) in [
        ("admin", pod.clone(), "which the pod does not declare"),
        ("diag", on_node, "hostNetwork"),
        ("diag", pod, "not an address that a pod may have"),
    ] {
        let origin = capture(port, vec![pod]).await.origin;
        assert!(origin.contains(cause), "{origin}");
    }
    assert_eq!(REQUESTS.load(Relaxed), 0);
}

#[tokio::test]
#[ignore = "needs the lab: run make test"]
async fn two_pods_are_added_up_and_one_that_hangs_costs_only_its_own_part() {
    // Without that header dotnet-monitor answers in plain text.
    let sound = pod(|headers| match headers["accept"] == "application/json" {
        true => DOTNET,
        false => "Thread: (0x68C0)",
    });
    let sound = sound.await;
    let both = capture("diag", vec![sound.clone(), sound.clone()]).await;
    assert_eq!(both.origin, "from a and b");
    assert_eq!(both.blocked_in[0].count, 6);

    let hung = Router::new().fallback(std::future::pending::<()>);
    let one = capture("diag", vec![serve(lab_ip(), hung).await, sound]).await;
    assert_eq!(one.origin, "from b; none from a: no answer within 5 s");
    assert_eq!(one.blocked_in[0].count, 3);
}

#[tokio::test]
#[ignore = "needs the lab: run make test"]
async fn a_bad_answer_is_explained_and_never_quoted() {
    let endless = |_| {
        let chunk = Ok::<_, std::convert::Infallible>(vec![b' '; 1 << 20]);
        Body::from_stream(futures::stream::repeat(chunk))
    };
    for (pod, cause) in [
        (
            pod(|_| (StatusCode::UNAUTHORIZED, "secret")).await,
            "sends no credentials",
        ),
        (
            pod(|_| (StatusCode::BAD_REQUEST, "secret")).await,
            "CallStacks:Enabled",
        ),
        (pod(|_| Redirect::to("/secret")).await, "HTTP 303"),
        (
            pod(|_| r#"{"stacks": "secret"}"#).await,
            "not the JSON of dotnet-monitor",
        ),
        (pod(|_| r#"{"stacks": []}"#).await, "no thread of the pool"),
        (pod(endless).await, "over 16 MiB"),
    ] {
        let Capture { blocked_in, origin } = capture("diag", vec![pod]).await;
        assert!(
            origin.contains(cause) && !origin.contains("secret"),
            "{origin}"
        );
        assert_eq!(blocked_in, []);
    }
}

#[tokio::test]
async fn a_namespace_that_stalls_holds_only_its_own_permit() {
    use futures::FutureExt;
    let (permits, shop) = (Permits::default(), "shop".into());
    let held = permits.take(&shop).await;
    let mut queued = Vec::from_iter((0..10).map(|_| Box::pin(permits.take(&shop))));
    assert!(queued.iter_mut().all(|next| next.now_or_never().is_none()));
    assert!(permits.take(&"bank".into()).now_or_never().is_some());
    drop(held);
    assert!(queued.remove(0).now_or_never().is_some());
}
