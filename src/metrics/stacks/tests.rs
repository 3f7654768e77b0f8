use std::net::IpAddr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::{
    Router,
    body::Body,
    http::HeaderMap,
    response::{IntoResponse, Redirect},
    routing::get,
};
use serde_json::json;

use super::*;
use crate::policy::DeclaredPort;

/// The frames of an ASP.NET Core 10 service's blocked threads, as the runtime gave them in the
/// process itself, in the shape of dotnet-monitor's `CallStackResult`.
const DOTNET: &str = include_str!("../../../tests/data/stacks/dotnet.json");
/// What Spring Boot 3.5 answered on Java 17, with all 8 of Tomcat's threads blocked.
const SPRING_BOOT: &str = include_str!("../../../tests/data/stacks/spring-boot.json");

fn lines(frames: &[BlockedFrame]) -> Vec<String> {
    let line = |it: &BlockedFrame| {
        let under = it.under.as_deref().unwrap_or("nothing");
        format!("{} {} under {under}", it.count, it.frame)
    };
    frames.iter().map(line).collect()
}

fn read(runtime: Runtime, answer: &str) -> Vec<String> {
    let waits = (Tool::of(runtime).unwrap().waits)(answer.as_bytes());
    lines(&tally::commonest(waits.unwrap()))
}

/// Each frame is `module!type!method`, and each thread runs a work item of the pool.
fn dotnet_answer(threads: &[&[&str]]) -> String {
    let dispatch = "System.Private.CoreLib.dll!System.Threading.ThreadPoolWorkQueue!Dispatch";
    let thread = |frames: &&[&str]| {
        let frames = frames.iter().chain([&dispatch]).map(|frame| {
            let parts: Vec<_> = frame.split('!').collect();
            json!({"moduleName": parts[0], "typeName": parts[1], "methodName": parts[2]})
        });
        json!({"frames": Vec::from_iter(frames)})
    };
    json!({"stacks": Vec::from_iter(threads.iter().map(thread))}).to_string()
}

#[test]
fn dotnets_pool_threads_are_counted_and_main_and_background_threads_are_not() {
    let wanted = [
        "3 QuoteClient.Fetch under Task.Result",
        "1 (inlined code) under Task.Wait",
        "1 QuoteClient.Refresh under GetAwaiter().GetResult()",
        "1 Reports.Render under Thread.Sleep",
        "1 Stock.ReserveAsync under SemaphoreSlim.Wait",
    ];
    assert_eq!(read(Runtime::DotNet, DOTNET), wanted);
    let version_7 = DOTNET.replace("typeName", "className");
    assert_eq!(read(Runtime::DotNet, &version_7), wanted);
}

#[test]
fn tomcats_busy_threads_are_counted_and_idle_and_background_threads_are_not() {
    let wanted = [
        "4 QuoteClient.fetch under RestTemplate.getForObject",
        "2 Stock.reserve under synchronized",
        "1 Reports.render under CompletableFuture.join",
        "1 Stock.reserve under CompletableFuture.join",
    ];
    assert_eq!(read(Runtime::Tomcat, SPRING_BOOT), wanted);
}

#[test]
fn generated_dotnet_names_are_those_of_the_source() {
    let query = "Npgsql.dll!Npgsql.NpgsqlCommand!ExecuteReader";
    let native = "[NativeFrame]![NativeFrame]![NativeFrame]";
    for (frame, wanted) in [
        (
            "Shop.Cart+<>c__DisplayClass3_0+<<Pay>b__0>d!MoveNext",
            "Cart.Pay",
        ),
        ("Shop.Cart!<Pay>g__Retry|3_0", "Cart.Pay"),
        ("Program+<>c!<<Main>$>b__0_11", "Program.Main"),
        (
            "Shop.Repo`1+Page[Shop.Order]!Load[System.Int32]",
            "Page.Load",
        ),
        ("Shop.Cart!get_Total", "Cart.Total"),
        ("Shop.Cart!System.IDisposable.Dispose", "Cart.Dispose"),
    ] {
        let answer = dotnet_answer(&[&[native, query, native, &format!("Shop.dll!{frame}")]]);
        let wanted = format!("1 {wanted} under NpgsqlCommand.ExecuteReader");
        assert_eq!(read(Runtime::DotNet, &answer), [wanted]);
    }
}

#[test]
fn springs_proxies_and_the_thread_that_takes_the_dump_are_passed_over() {
    let thread = |frames: &[&str]| {
        let server = "org.eclipse.jetty.server.Server#handle";
        let frames = frames.iter().chain([&server]).map(|frame| {
            let (class, method) = frame.split_once('#').unwrap();
            json!({"className": class, "methodName": method})
        });
        json!({"threadState": "RUNNABLE", "stackTrace": Vec::from_iter(frames)})
    };
    let threads = [
        thread(&[
            "sun.management.ThreadImpl#dumpThreads0",
            "shop.Auth#doFilter",
        ]),
        thread(&[
            "com.zaxxer.hikari.HikariDataSource#getConnection",
            "shop.Orders$$SpringCGLIB$$0#save",
            "shop.Cart$1#run",
        ]),
        thread(&["shop.Prices#compute"]),
    ];
    let wanted = [
        "1 Cart.run under HikariDataSource.getConnection",
        "1 Prices.compute under nothing",
    ];
    let answer = json!({"threads": threads}).to_string();
    assert_eq!(read(Runtime::Jetty, &answer), wanted);
}

#[test]
fn names_are_plain_and_bounded_in_length_and_number() {
    let tail = "x".repeat(10_000);
    let frames = (0..50).map(|n| format!("Shop.dll!A\u{1b}\n\u{202e}<b>{n}!{tail}"));
    let frames: Vec<_> = frames.collect();
    let threads: Vec<_> = frames.iter().map(|it| [it.as_str()]).collect();
    let threads: Vec<_> = threads.iter().map(|it| &it[..]).collect();
    let found = read(Runtime::DotNet, &dotnet_answer(&threads));
    assert_eq!(found.len(), 5);
    assert_eq!(found[0], format!("1 Ab0.{} under nothing", &tail[..116]));

    let many = vec![&["Shop.dll!A!B"][..]; json::MOST_THREADS + 1];
    let found = read(Runtime::DotNet, &dotnet_answer(&many));
    assert_eq!(found, ["10000 A.B under nothing"]);
}

fn endpoint(ip: IpAddr, number: u16) -> PodEndpoint {
    let name = Some("diag".into());
    PodEndpoint {
        ip,
        uses_host_network: false,
        ports: [DeclaredPort { name, number }].into(),
        annotations: Default::default(),
    }
}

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
    endpoint(ip, port)
}

/// At an address of the test's own that a pod could have.
async fn pod<R: IntoResponse + 'static>(answer: fn(HeaderMap) -> R) -> PodEndpoint {
    let stacks = get(async move |headers| answer(headers));
    let router = Router::new().route("/stacks", stacks);
    serve(lab_ip(), router.fallback(async || DOTNET)).await
}

fn lab_ip() -> IpAddr {
    let ip = std::env::var("LAB_HOST_IP").expect("the lab's address: run make test");
    ip.parse().unwrap()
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

/// One thread, whose frames are `class#method` from the innermost.
fn jvm_thread(frames: &[&str]) -> Vec<String> {
    let frames = frames.iter().map(|frame| {
        let (class, method) = frame.split_once('#').unwrap();
        json!({"className": class, "methodName": method})
    });
    let thread = json!({"threadState": "WAITING", "stackTrace": Vec::from_iter(frames)});
    read(Runtime::Jetty, &json!({"threads": [thread]}).to_string())
}

const JETTY: &str = "org.eclipse.jetty.server.Server#handle";

#[test]
fn an_application_under_a_vendors_name_and_a_pile_up_in_a_library_are_named() {
    let (park, query) = (
        "jdk.internal.misc.Unsafe#park",
        "org.postgresql.jdbc.PgStatement#execute",
    );
    let spring = "org.springframework.web.servlet.DispatcherServlet#doDispatch";
    let store = "com.netflix.shop.orders.OrderStore#load";
    for (frames, wanted) in [
        (
            &[
                park,
                query,
                store,
                "com.netflix.shop.web.Orders#get",
                spring,
                JETTY,
            ][..],
            "1 OrderStore.load under PgStatement.execute",
        ),
        (
            &[park, query, spring, JETTY],
            "1 PgStatement.execute under Unsafe.park",
        ),
        (
            &[park, spring, JETTY],
            "1 DispatcherServlet.doDispatch under Unsafe.park",
        ),
    ] {
        assert_eq!(jvm_thread(frames), [wanted]);
    }
    assert!(jvm_thread(&[park, "org.eclipse.jetty.server.ServerConnector#accept"]).is_empty());

    let frames = [
        "Npgsql.dll!Npgsql.NpgsqlCommand!ExecuteReader",
        "Microsoft.Shop.dll!Microsoft.Shop.OrderStore!Load",
        "Microsoft.AspNetCore.Routing.dll!EndpointMiddleware!Invoke",
    ];
    let found = read(Runtime::DotNet, &dotnet_answer(&[&frames]));
    assert_eq!(
        found,
        ["1 OrderStore.Load under NpgsqlCommand.ExecuteReader"]
    );
}

#[test]
fn generated_names_of_each_jvm_language_are_those_of_the_source() {
    let java = "Quotes#lambda$fetch$0 Outer$Quotes$1#fetch Outer$1Quotes#fetch";
    let kotlin = "Quotes#fetch$lambda$0 Quotes#fetch$lambda-0 Quotes#fetch$suspendImpl \
        Quotes#fetch-Zx9aB_c Quotes#access$fetch Quotes$Companion#fetch Quotes$DefaultImpls#fetch \
        Quotes$fetch$1#invokeSuspend Quotes$fetch$price$1#invoke Quotes$fetch$$inlined$map$1#emit";
    let scala = "Quotes$#fetch Quotes#$anonfun$fetch$1 Quotes#$anonfun$fetch$1$adapted \
        Quotes#fetch$$anonfun$1 Quotes$$anonfun$fetch$1#apply Quotes#shop$Quotes$$fetch \
        Quotes$$anon$1#fetch";
    let groovy = "Quotes$_fetch_closure1#doCall Quotes$_fetch_closure1$_closure2#doCall";
    let clojure = "Quotes$fetch#invokeStatic Quotes$fetch$fn__123#invoke";
    for frame in [java, kotlin, scala, groovy, clojure].join(" ").split(' ') {
        let found = jvm_thread(&[&format!("shop.{frame}"), JETTY]);
        assert_eq!(found, ["1 Quotes.fetch under nothing"], "{frame}");
    }
}

#[test]
fn the_thread_dump_is_beside_the_actuators_metrics_page() {
    for (port, path, wanted) in [
        (
            Some("8081"),
            "/management/prometheus",
            "/management/threaddump",
        ),
        (None, "/prometheus", "/threaddump"),
        (Some("15020"), "/stats/prometheus", "/actuator/threaddump"),
        (None, "/metrics", "/actuator/threaddump"),
        (None, "/heapdump?/prometheus", "/actuator/threaddump"),
    ] {
        let mut pod = endpoint([192, 0, 2, 1].into(), 8081);
        pod.annotations.port = port.map(Into::into);
        pod.annotations.path = Some(path.into());
        assert_eq!(
            (Tool::of(Runtime::Tomcat).unwrap().path)(&pod, 8081),
            wanted
        );
    }
}

#[tokio::test]
async fn a_namespace_that_stalls_holds_only_its_own_place() {
    use futures::FutureExt;
    let (places, shop) = (Places::default(), "shop".into());
    let held = places.take(&shop).await;
    let mut queued = Vec::from_iter((0..10).map(|_| Box::pin(places.take(&shop))));
    assert!(queued.iter_mut().all(|next| next.now_or_never().is_none()));
    assert!(places.take(&"bank".into()).now_or_never().is_some());
    drop(held);
    assert!(queued.remove(0).now_or_never().is_some());
}
