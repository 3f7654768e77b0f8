use serde_json::json;

use super::*;

/// What Spring Boot 3.5 answered on Java 17, with all 8 of Tomcat's threads blocked.
const SPRING_BOOT: &str = include_str!("threaddump.json");

/// One thread, whose frames are `class#method` from the innermost.
fn jvm_thread(frames: &[&str]) -> Vec<String> {
    let frames = frames.iter().map(|frame| {
        let (class, method) = frame.split_once('#').unwrap();
        json!({"className": class, "methodName": method})
    });
    let thread = json!({"threadState": "WAITING", "stackTrace": Vec::from_iter(frames)});
    STACK_FORMAT.summarize(&json!({"threads": [thread]}).to_string())
}

const JETTY: &str = "org.eclipse.jetty.server.Server#handle";

#[test]
fn tomcats_busy_threads_are_counted_and_idle_and_background_threads_are_not() {
    let wanted = [
        "4 QuoteClient.fetch under RestTemplate.getForObject",
        "2 Stock.reserve under synchronized",
        "1 Reports.render under CompletableFuture.join",
        "1 Stock.reserve under CompletableFuture.join",
    ];
    assert_eq!(STACK_FORMAT.summarize(SPRING_BOOT), wanted);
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
    assert_eq!(STACK_FORMAT.summarize(&answer), wanted);
}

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
        let mut pod = PodEndpoint {
            ip: [192, 0, 2, 1].into(),
            secondary_ip: None,
            uses_host_network: false,
            sidecar_port_name: None,
            ports: [].into(),
            annotations: Default::default(),
        };
        pod.annotations.port = port.map(Into::into);
        pod.annotations.path = Some(path.into());
        assert_eq!((STACK_FORMAT.path)(&pod, 8081), wanted);
    }
}
