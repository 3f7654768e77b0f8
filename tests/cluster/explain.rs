//! `unstarve explain`, on variants of the real .NET service.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::*;

fn policy(remedies: &str) -> String {
    format!(
        "
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata: {{name: orders}}
spec:
  targetRef: {{kind: Deployment, name: orders}}
  latencyObjective: 2s
  runtime: DotNet
  ingress: {{provider: Traefik, targetRefs: [{{kind: Service, name: orders}}]}}
  {remedies}
"
    )
}

async fn explain(ns: &Namespace, flags: &[&str]) -> Result<String, String> {
    ns.unstarve(&[&["explain", "orders", "-n", ns.name()], flags].concat())
        .await
}

async fn from_status(ns: &Namespace) -> Result<Value, String> {
    Ok(serde_json::from_str(&explain(ns, &["-o", "json"]).await?).unwrap())
}

async fn with_history(ns: &Namespace) -> Result<Value, String> {
    // Each try costs Prometheus several range queries, so the tries are spaced out.
    tokio::time::sleep(secs(5)).await;
    let url = prometheus_url();
    let flags = ["-o", "json", "--since", "4m", "--prometheus-url", &url];
    Ok(serde_json::from_str(&explain(ns, &flags).await?).unwrap())
}

fn advice<'a>(report: &'a Value, topic: &str) -> Option<&'a Value> {
    let mut advice = report["advice"].as_array().unwrap().iter();
    advice.find(|advice| advice["topic"] == topic)
}

fn figure(report: &Value, topic: &str, name: &str) -> Result<f64, String> {
    let figure = advice(report, topic).and_then(|advice| advice["figures"][name].as_f64());
    figure.ok_or(format!("no {topic} in {}", report["advice"]))
}

fn points_with(report: &Value, name: &str, least: f64) -> usize {
    let points = report["points"].as_array().unwrap().iter();
    points
        .filter(|point| point[name].as_f64() >= Some(least))
        .count()
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn repeated_outbound_calls_are_pointed_out_and_a_single_call_is_not() {
    let dependency = Dependency::start(Duration::from_millis(20), None).await;
    let (chatty, plain) = tokio::join!(Namespace::new("chatty"), Namespace::new("plain"));
    let prometheus = ["--prometheus-url", &prometheus_url()];
    let _operator = Operator::start_with(&[&chatty, &plain], &prometheus).await;
    let start = async |ns: &Namespace, calls: u32| {
        // The service has spare capacity, so that a slow start on a busy machine does not starve
        // it.
        let orders = Orders::new()
            .replicas(1)
            .env("THREADS", 64)
            .env("CALLS", calls);
        orders.env("DEPENDENCY", dependency.url()).deploy(ns).await;
        ns.apply(&policy("")).await;
        Load::to(ns).phase(1, secs(5)).phase(10, secs(180)).start()
    };
    let _loads = tokio::join!(start(&chatty, 5), start(&plain, 1));

    let measured = async |ns: &Namespace| {
        eventually("calls are measured", secs(150), async || {
            let report = with_history(ns).await?;
            let points = points_with(&report, "outboundCalls", 1.0);
            ensure(points >= 7, points).map(|()| report)
        })
        .await
    };
    let (chatty, plain) = (measured(&chatty).await, measured(&plain).await);
    let calls = figure(&chatty, "OutboundCalls", "callsPerRequest").unwrap();
    assert!((3.5..6.5).contains(&calls), "{calls}");
    assert_eq!(advice(&plain, "OutboundCalls"), None);
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn blocking_is_shown_with_its_breaking_point_and_async_code_is_left_in_peace() {
    let (ns, awaiting) = tokio::join!(Namespace::new("blocking"), Namespace::new("awaiting"));
    let prometheus = ["--prometheus-url", &prometheus_url()];
    let operator = Operator::start_with(&[&ns, &awaiting], &prometheus).await;
    let _scraped = ScrapeTarget::add(ns.name(), operator.address(), None).await;
    let traefik = Traefik::start(&ns).await;
    // One pod of 8 threads held for 400 ms serves 20 a second.
    let orders = Orders::new().replicas(1);
    orders.deploy_behind(&ns, &traefik).await;
    orders.env("ASYNC", 1).deploy(&awaiting).await;
    ns.apply(&policy("rateLimit: {}")).await;
    awaiting.apply(&policy("")).await;
    let spike = |load: Load| load.phase(8, secs(30)).phase(40, secs(240)).start();
    let _loads = (
        spike(Load::to(&ns).through(&traefik)),
        spike(Load::to(&awaiting)),
    );

    // The estimate of the capacity takes some seconds to settle.
    let report = eventually("the breaking point is known", secs(150), async || {
        tokio::time::sleep(secs(2)).await;
        let report = from_status(&ns).await?;
        let breaks_at = figure(&report, "BreakingPoint", "breakingPoint")
            .map_err(|error| format!("{error}, after {}", report["episodes"]))?;
        ensure((15.0..24.0).contains(&breaks_at), breaks_at).map(|()| report)
    })
    .await;
    assert_eq!(report["episodes"][0]["verdict"], "Starving");
    assert_eq!(report["episodes"][0]["ongoing"], true);
    // The kubelet's figures of CPU trail those of the proxy and the pods.
    let cpu = eventually("the episode's CPU is known", secs(60), async || {
        figure(&from_status(&ns).await?, "BlockingCost", "cpu")
    })
    .await;
    assert!(cpu < 0.4, "{cpu}");

    let report = eventually("threads are seen held", secs(90), async || {
        let report = with_history(&ns).await?;
        figure(&report, "ThreadsHeld", "threads").map(|_| report)
    })
    .await;
    assert_eq!(figure(&report, "ThreadsHeld", "threads"), Ok(8.0));
    let mut points = report["points"].as_array().unwrap().iter();
    assert!(points.any(|point| point["limit"]["kind"] == "Concurrency"));

    let page = lab_dir().join("explain.html");
    let flags = [&prometheus[..], &["--html", page.to_str().unwrap()]].concat();
    let text = explain(&ns, &flags).await.unwrap();
    println!("{text}");
    assert!(text.contains("dotnet-stack") && text.contains("rejected"));
    let charts = std::fs::read_to_string(page).unwrap();
    assert_eq!(charts.matches("<svg").count(), 7);

    let report = with_history(&awaiting).await.unwrap();
    assert!(points_with(&report, "inFlight", 10.0) >= 3, "{report}");
    assert_eq!(report["advice"], serde_json::json!([]));
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn whatever_is_missing_is_named() {
    let ns = Namespace::new("explain").await;
    ns.cluster().install_policy_crd().await;
    let error = explain(&ns, &[]).await.unwrap_err();
    assert!(error.contains("there is no policy orders"), "{error}");

    ns.apply(&policy("")).await;
    let slip = ns.unstarve(&["explain", "order", "-n", ns.name()]).await;
    assert!(slip.unwrap_err().contains("which has orders"));
    let error = explain(&ns, &[]).await.unwrap_err();
    assert!(error.contains("is the operator running"), "{error}");

    let _operator = Operator::start(&ns).await;
    ns.wait_for(
        "StarvationPolicy",
        "orders",
        "not ready",
        secs(60),
        |policy| condition(policy, "Ready")["status"] == "False",
    )
    .await;
    let text = explain(&ns, &[]).await.unwrap();
    assert!(
        text.contains("Unknown") && text.contains("Not ready"),
        "{text}"
    );

    let (broken, _server) = serve(axum::Router::new()).await;
    let flags = ["--prometheus-url", &format!("http://{broken}")];
    let error = explain(&ns, &flags).await;
    assert!(error.unwrap_err().contains("cannot read the history"));

    ns.apply(&policy("").replace("Traefik", "PodProxy")).await;
    let text = explain(&ns, &flags).await.unwrap();
    assert!(text.contains("There are no charts"), "{text}");
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_status_tells_its_story_until_nobody_refreshes_it() {
    let ns = Namespace::new("story").await;
    ns.apply(&policy("eviction: {}")).await;
    let ago = |seconds: f64| {
        (Timestamp::now() - secs(seconds))
            .strftime("%FT%TZ")
            .to_string()
    };
    let write = async |status: Value| {
        let patch = json!({"status": status}).to_string();
        let arguments = [
            "patch",
            "starve",
            "orders",
            "--subresource=status",
            "--type=merge",
            "-p",
            &patch,
        ];
        ns.kubectl(&arguments).await.unwrap();
    };
    write(json!({
        "verdict": "StuckPod",
        "message": "Pod orders-1 is stuck.",
        "updatedAt": ago(0.0),
        "observedGeneration": 1,
        "notes": ["The buckets are too coarse."],
        "routes": [{"name": "/quote", "latency": 6, "offered": 3, "rejected": 1, "limit": 8}, {"name": "/item", "offered": 36}],
        "episodes": [
            {
                "start": ago(3600.0), "end": ago(3400.0), "verdict": "Starving", "peakReplicas": 7,
                "cause": "SlowerRequests", "threads": 12, "stacks": "from orders-0",
                "routes": [{"name": "/quote", "threads": 11, "usualHold": 0.5, "hold": 6, "usualRate": 3, "rate": 3}],
                "blockedIn": [{"frame": "QuoteClient.Fetch", "under": "Task.Result", "count": 11}],
            },
            {"start": ago(60.0), "verdict": "StuckPod", "peakReplicas": 3, "stuckPods": ["orders-1"]},
        ],
        "actions": [
            {"at": ago(3590.0), "reason": "Limited", "message": "Limited /quote to 8"},
            {"at": ago(50.0), "reason": "EvictionRefused", "message": "The budget orders needs 3 pods"},
        ],
    }))
    .await;
    let in_one_line = |text: String| Vec::from_iter(text.split_whitespace()).join(" ");
    let page = lab_dir().join("story.html");
    let text = explain(&ns, &["--html", page.to_str().unwrap()])
        .await
        .unwrap();
    println!("{text}");
    let (text, page) = (in_one_line(text), std::fs::read_to_string(page).unwrap());
    for expected in [
        "Traffic was flat; /quote went from 500 ms to 6 s and held 11 of 12 threads; 11 were blocked in QuoteClient.Fetch, under Task.Result.",
        "Limited /quote to 8",
        "The budget orders needs 3 pods. A PodDisruptionBudget",
        &format!("kubectl delete pod -n {ns} orders-1"),
        "The buckets are too coarse.",
    ] {
        assert!(
            text.contains(expected) && page.contains(expected),
            "no {expected} in {text}"
        );
    }
    assert!(
        text.contains("/quote 6 s 3/s 1/s 8 /item - 36/s - -"),
        "{text}"
    );

    write(json!({"updatedAt": ago(600.0)})).await;
    let one = explain(&ns, &[]).await.unwrap();
    let all = ns.unstarve(&["explain", "-n", ns.name()]).await.unwrap();
    assert!(
        one.contains("orders: Unknown") && !one.contains("kubectl delete"),
        "{one}"
    );
    for text in [one, all] {
        assert!(
            text.contains("Nobody has refreshed this status for 10m"),
            "{text}"
        );
    }
}
