//! A stand-in for sources that fail, or that check credentials.

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::json;

use super::custom::asking;
use super::support::*;
use crate::metrics::{Measurements, Prometheus, Source};
use crate::policy::Signal::Latency;
use crate::policy::{Reading, Reason};

fn scalar() -> String {
    json!({"status": "success", "data": {"resultType": "scalar", "result": [now().as_secs(), "0.5"]}})
        .to_string()
}

fn vector(series: &str, count: usize) -> String {
    let result = vec![series; count].join(",");
    format!(r#"{{"status":"success","data":{{"resultType":"vector","result":[{result}]}}}}"#)
}

/// Gives this reply to the policy's query, and a sound one to all others.
async fn answered(status: u16, reply: String) -> Measurements {
    let answer = async move |request: String| match request.starts_with("query=mine") {
        true => (StatusCode::from_u16(status).unwrap(), reply),
        false => (StatusCode::OK, vector("", 0)),
    };
    let url = serve(axum::Router::new().fallback(answer)).await;
    inspect(&source(&url, ""), &asking(Latency, "mine"))
        .await
        .measurements
}

#[tokio::test]
async fn each_back_ends_errors_keep_their_cause() {
    let error =
        |kind, error| json!({"status": "error", "errorType": kind, "error": error}).to_string();
    let (series, long) = (r#"{"metric":{},"value":[1,"1"]}"#, "x".repeat(3 << 20));
    for (status, reply, reason, cause) in [
        (
            503,
            "<html>\nupstream down".into(),
            Reason::SourceUnavailable,
            "503 Service Unavailable: <html> upstream down",
        ),
        (
            429,
            error("too_many_requests", "slow down"),
            Reason::SourceUnavailable,
            "slow down",
        ),
        (
            413,
            error("too_large_entry", "too big"),
            Reason::QueryFailed,
            "too big",
        ),
        (
            422,
            error("422", "cannot parse"),
            Reason::QueryFailed,
            "cannot parse",
        ),
        (
            401,
            "no org id".into(),
            Reason::SourceUnauthorized,
            "no org id",
        ),
        (
            404,
            String::new(),
            Reason::SourceUnavailable,
            "check the path",
        ),
        (
            302,
            String::new(),
            Reason::SourceUnavailable,
            "redirects are not followed",
        ),
        (
            200,
            "<html>Sign in".into(),
            Reason::SourceUnavailable,
            "not from a Prometheus",
        ),
        (
            200,
            "[".repeat(100_000),
            Reason::SourceUnavailable,
            "not from a Prometheus",
        ),
        (
            200,
            scalar()[..40].into(),
            Reason::SourceUnavailable,
            "not from a Prometheus",
        ),
        (
            200,
            vector(r#"{"metric":{},"value":[1,"one"]}"#, 1),
            Reason::SourceUnavailable,
            "malformed",
        ),
        (
            200,
            vector(r#"{"metric":{},"histogram":[1,{}]}"#, 1),
            Reason::QueryFailed,
            "histogram_quantile",
        ),
        (
            200,
            vector(series, 5001),
            Reason::QueryFailed,
            "limit of 5000 series",
        ),
        (200, long.clone(), Reason::QueryFailed, "limit of 2 MiB"),
        (
            500,
            long[..1 << 20].into(),
            Reason::SourceUnavailable,
            "xxx…",
        ),
    ] {
        let measurements = answered(status, reply).await;
        assert_eq!(measurements.readings.signals[&Latency], Reading::Failed);
        assert_eq!(measurements.reason(), Some(reason), "{cause}");
        let message = measurements.message();
        assert!(
            message.contains(cause) && message.ends_with(r#"is mine{namespace="shop"}"#),
            "{message}"
        );
        assert!(message.len() < 1000);
    }
}

#[tokio::test]
async fn a_partial_answer_is_marked_but_a_remark_on_style_is_not() {
    for (field, partial) in [
        (
            r#""warnings":["No StoreAPIs matched for this query"]"#,
            true,
        ),
        (r#""isPartial":true"#, true),
        (r#""isPartial":false,"warnings":null"#, false),
        (
            r#""warnings":["PromQL info: metric might not be a counter"]"#,
            false,
        ),
        (r#""infos":["anything"]"#, false),
    ] {
        let measurements = answered(200, scalar().replacen('{', &format!("{{{field},"), 1)).await;
        assert_eq!(
            (measurements.value(Latency), measurements.readings.partial),
            (Some(0.5), partial)
        );
    }
}

#[tokio::test]
async fn a_query_that_is_too_long_is_not_sent() {
    let url = serve(axum::Router::new().fallback(async || scalar())).await;
    for (query, pod_count) in [("1+".repeat(2048) + "1", 1), ("$pods".repeat(800), 100)] {
        let (poller, policy) = (poller(&url, ""), asking(Latency, &query));
        let measurements = read_until(&poller, &policy, &pods(pod_count), |o| !o.pending).await;
        assert!(
            measurements.message().contains("longer than the limit"),
            "{measurements:?}"
        );
    }
}

#[tokio::test]
async fn the_prefix_headers_and_parameters_reach_the_source() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let answer = async move |uri: Uri, headers: HeaderMap, body: String| {
        log.lock().push((uri, headers, body));
        scalar()
    };
    let url = serve(axum::Router::new().fallback(answer)).await + "/prometheus/";
    let settings = "headers: {X-Scope-OrgID: shop}, params: {dedup: 'true', nocache: ''}";
    inspect(&source(&url, settings), &asking(Latency, "1")).await;

    let seen = seen.lock();
    assert!(!seen.is_empty());
    for (uri, headers, body) in &*seen {
        assert_eq!(uri, "/prometheus/api/v1/query");
        assert_eq!(headers["x-scope-orgid"], "shop");
        assert!(body.contains("&partial_response=false") && body.contains("&dedup=true"));
        assert!(!body.contains("nocache"));
    }
}

#[tokio::test]
async fn a_source_that_refuses_the_default_parameters_is_asked_without_them() {
    let refusals = Arc::new(Mutex::new(0));
    let count = refusals.clone();
    let answer = async move |request: String| {
        let error = |message| json!({"error": {"code": 400, "message": message}}).to_string();
        if request.contains("partial_response") {
            *count.lock() += 1;
            return (
                StatusCode::BAD_REQUEST,
                error(r#"Unknown name "partial_response""#),
            );
        }
        match request.starts_with("query=broken") {
            true => (StatusCode::BAD_REQUEST, error("cannot parse")),
            false => (StatusCode::OK, scalar()),
        }
    };
    let source = source(&serve(axum::Router::new().fallback(answer)).await, "");
    let sound = inspect(&source, &asking(Latency, "1")).await.measurements;
    assert_eq!((sound.value(Latency), *refusals.lock()), (Some(0.5), 1));
    let broken = inspect(&source, &asking(Latency, "broken")).await;
    assert_eq!(broken.measurements.reason(), Some(Reason::QueryFailed));
    assert!(broken.measurements.message().contains(": cannot parse."));
}

#[tokio::test]
async fn rotated_credentials_are_used_and_never_shown() {
    let basic = "basicAuth: {username: me, passwordFile: FILE}";
    // A file may come from an editor that adds a byte order mark and CRLF.
    for (settings, wanted, refused) in [
        ("bearerTokenFile: FILE", "Bearer secret-B", "secret-A"),
        ("headerFiles: {Authorization: FILE}", "secret-B", "secret-A"),
        (basic, "Basic bWU6c2VjcmV0LUI=", "bWU6c2VjcmV0LUE="),
    ] {
        let answer = async move |headers: HeaderMap| match &headers["authorization"] {
            given if given == wanted => (StatusCode::OK, scalar()),
            given => (StatusCode::FORBIDDEN, format!("{given:?} has expired")),
        };
        let url = serve(axum::Router::new().fallback(answer)).await;
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("credential");
        let source = source(&url, &settings.replace("FILE", file.to_str().unwrap()));
        let read = async || inspect(&source, &asking(Latency, "1")).await.measurements;

        assert!(read().await.message().contains("cannot read"));
        std::fs::write(&file, "secret-A").unwrap();
        let measurements = read().await;
        assert_eq!(measurements.reason(), Some(Reason::SourceUnauthorized));
        assert!(measurements.message().contains("[hidden]"));
        assert!(!format!("{measurements:?}").contains(refused));

        std::fs::write(&file, "\u{feff}secret-B\r\n").unwrap();
        eventually("the new one is used", async || {
            read().await.problem.is_none()
        })
        .await;
    }
}

#[tokio::test]
async fn a_password_in_the_address_is_not_shown() {
    let url = format!("http://me:hunter2@{}", free_address());
    let measurements = inspect(&source(&url, ""), &asking(Latency, "1"))
        .await
        .measurements;
    assert_eq!(measurements.reason(), Some(Reason::SourceUnavailable));
    assert!(
        measurements.message().contains("refused")
            && !format!("{measurements:?}").contains("hunter2")
    );
}

#[tokio::test]
async fn a_tenant_gets_only_what_the_admin_allows() {
    let url = serve(axum::Router::new().fallback(async || scalar())).await;
    let mut policy = asking(Latency, "1");
    for (settings, cause) in [
        ("allowedNamespaces: [bank]", "allowedNamespaces"),
        ("allowCustomQueries: false", "remove metrics.queries"),
    ] {
        let measurements = poller(&url, settings).read(&policy, &pods(1));
        assert_eq!(measurements.reason(), Some(Reason::SourceNotAllowed));
        assert!(measurements.message().contains(cause) && measurements.readings.signals.is_empty());
    }
    let poller = poller(&url, "allowedNamespaces: [shop]");
    assert_eq!(poller.read(&policy, &pods(1)).reason(), None);
    policy.spec.metrics.source = Some("other".into());
    assert_eq!(
        poller.read(&policy, &pods(1)).reason(),
        Some(Reason::SourceNotFound)
    );
}

#[tokio::test]
async fn a_query_that_hangs_holds_up_no_other() {
    let answer = async |request: String| {
        if request.contains("hangs") {
            std::future::pending::<()>().await;
        }
        scalar()
    };
    let url = serve(axum::Router::new().fallback(answer)).await;
    let sources = [("default", "timeout: 1h"), ("impatient", "timeout: 200ms")];
    let sources = sources.map(|(name, settings)| (name.to_owned(), config(&url, settings)));
    let poller = Prometheus::new(sources.into()).unwrap();
    let mut hanging = asking(Latency, "hangs");
    for index in 0..50 {
        hanging.metadata.name = Some(format!("hanging-{index}"));
        assert!(poller.read(&hanging, &pods(1)).pending);
    }
    read_until(&poller, &asking(Latency, "1"), &pods(1), |o| {
        o.value(Latency).is_some()
    })
    .await;
    assert!(poller.read(&hanging, &pods(1)).pending);

    hanging.spec.metrics.source = Some("impatient".into());
    let measurements = read_until(&poller, &hanging, &pods(1), |measurements| {
        !measurements.pending
    })
    .await;
    assert!(measurements.message().contains("no answer within 200ms"));
}
