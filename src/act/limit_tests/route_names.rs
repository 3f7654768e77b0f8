//! Routes get the names that the user knows, and the proxies' labels lead back to them.

use super::*;
use crate::policy::Priority;

pub fn world(provider: &str, targets: &str, objects: &str) -> World {
    let ingress = format!("{{provider: {provider}, targetRefs: [{targets}]}}");
    let mut world = World::new(&format!("{{ingress: {ingress}, rateLimit: {{}}}}"), objects);
    traefik::run(&mut world, "traefik:v3.7.1", "");
    world.are_routes_apart = Some(true);
    world
}

/// Each entry is a host, a path and a Service.
pub fn ingress(name: &str, paths: &[[&str; 3]]) -> String {
    let rule = |[host, path, service]: &[&str; 3]| {
        let backend = json!({"service": {"name": service, "port": {"number": 80}}});
        json!({"host": host, "http": {"paths": [{"path": path, "backend": backend}]}})
    };
    let spec = json!({"rules": paths.iter().map(rule).collect::<Value>()});
    format!(
        "{}\n---\n",
        json!({"kind": "Ingress", "metadata": {"name": name}, "spec": spec})
    )
}

pub const SERVICE: &str = "{kind: Service, metadata: {name: orders}}";
pub const HTTP_ROUTE: &str = "
kind: HTTPRoute
metadata: {name: web}
spec:
  parentRefs: [{name: edge, namespace: infra}]
  rules:
    - {filters: [{type: RequestRedirect}]}
    - {name: quote, matches: [{path: {value: /quote}}, {path: {value: /price}}], backendRefs: [{name: orders}]}
    - {name: write, matches: [{path: {value: /cart}, method: POST}], backendRefs: [{name: orders}]}
    - {matches: [{path: {value: /cart}}], backendRefs: [{name: orders}]}
    - {backendRefs: [{name: orders}]}
status:
  parents:
    - parentRef: {name: edge, namespace: infra}
      controllerName: traefik.io/gateway-controller
      conditions: [{type: Accepted, status: 'True'}]
";

pub fn names(world: &World) -> Vec<String> {
    let routes = world.inspect().unwrap().routes.into_iter();
    routes.map(|route| route.name).collect()
}

#[track_caller]
pub fn expect_labels(world: &World, expected: &[(&str, Option<&str>)]) {
    let labels = world.providers.route_labels(&world.context(&world.store));
    let provider = world.policy.spec.ingress.as_ref().unwrap().provider;
    for (value, route) in expected {
        let found = crate::ingress::series(provider)
            .unwrap()
            .route_names
            .route_of(value, &labels);
        assert_eq!(found, *route, "{value}");
    }
}

#[test]
fn a_path_is_one_route_under_all_hosts_and_entry_points_of_its_ingress() {
    let first = [
        ["a.example", "/", "orders"],
        ["a.example", "/quote", "orders"],
        ["b.example", "/quote", "orders"],
        ["a.example", "/a-b", "orders"],
        ["a.example", "/a/b", "orders"],
        ["a.example", "/img", "pictures"],
    ];
    let objects =
        ingress("web", &first) + &ingress("admin", &[["c.example", "/", "orders"]]) + SERVICE;
    for targets in [
        "{kind: Service, name: orders}",
        "{kind: Ingress, name: admin}, {kind: Ingress, name: web}",
    ] {
        let world = world("Traefik", targets, &objects);
        assert_eq!(
            names(&world),
            ["c.example/", "a.example/", "/quote", "/a-b", "/a/b"]
        );
        expect_labels(
            &world,
            &[
                ("shop-web-a-example@kubernetes", Some("a.example/")),
                ("shop-web-a-example-quote@kubernetes", Some("/quote")),
                (
                    "websecure-shop-web-b-example-quote@kubernetes",
                    Some("/quote"),
                ),
                (
                    "shop-web-a-example-a-b-7055b9c59016e1ceaaf1@kubernetes",
                    Some("/a-b"),
                ),
                (
                    "shop-web-a-example-a-b-66969cc7a2c94c75e30f@kubernetes",
                    Some("/a/b"),
                ),
                ("shop-web-a-example-img@kubernetes", None),
                ("workshop-web-a-example@kubernetes", None),
            ],
        );
    }
    let nginx = world("IngressNginx", "{kind: Ingress, name: web}", &objects);
    expect_labels(
        &nginx,
        &[("b.example/quote", Some("/quote")), ("a.example/img", None)],
    );
}

#[test]
fn a_gateway_routes_rules_are_known_by_index() {
    const LAST: &str = "/cart (HTTPRoute web)";
    let grpc = "{kind: GRPCRoute, metadata: {name: web}, spec: {rules: [
        {matches: [{method: {service: shop.Orders, method: Quote}}], backendRefs: [{name: orders}]}]}}";
    let objects = format!("{HTTP_ROUTE}---\n{grpc}");
    let targets = "{kind: HTTPRoute, name: web}, {kind: GRPCRoute, name: web}";
    let traefik = world("Traefik", targets, &objects);
    let cart = LAST.replace(')', ", rule 3)");
    assert_eq!(
        names(&traefik),
        ["/quote", "write", &cart, "/", "/shop.Orders/Quote"]
    );
    let router =
        |rest| format!("httproute-shop-web-gw-gw-system-edge-ep-web-8000-{rest}@kubernetesgateway");
    expect_labels(
        &traefik,
        &[
            (&router("1-0123456789abcdef0123"), Some("/quote")),
            (&router("2-svc-shop-orders-1"), Some("write")),
            (&router("4-wrr"), Some("/")),
            (&router("5-wrr"), None),
            (
                &router("0-wrr").replace("httproute", "grpcroute"),
                Some("/shop.Orders/Quote"),
            ),
        ],
    );
    expect_labels(
        &world("EnvoyGateway", targets, &objects),
        &[
            ("httproute/shop/web/rule/1", Some("/quote")),
            ("httproute/shop/web/rule/2/backend/1", Some("write")),
            ("httproute/shop/web/rule/10", None),
            ("grpcroute/shop/web/rule/0", Some("/shop.Orders/Quote")),
        ],
    );
}

#[test]
fn an_entry_that_means_no_route_is_named_and_the_rest_is_limited() {
    let mut world = world("Traefik", "{kind: HTTPRoute, name: web}", HTTP_ROUTE);
    world.edit_policy(
        "ingress: {routes: [{path: /cart, priority: Low}, {name: write, priority: High}, {path: /qoute}]}",
    );
    world.limit(in_flight(12));
    let state = world.inspect().unwrap();
    let priorities: Vec<_> = state.routes.iter().map(|route| route.priority).collect();
    assert_eq!(
        priorities[..3],
        [Priority::Normal, Priority::High, Priority::Low]
    );
    assert_eq!(state.limiter.in_force, Some(in_flight(12)));
    let problem = state.problem.unwrap();
    assert_eq!(problem.reason, Reason::RouteNotFound);
    for words in [
        "has path /qoute,",
        "path /quote, path /price, name quote, path /cart",
    ] {
        assert!(problem.message.contains(words), "{problem}");
    }
}

#[test]
fn what_a_set_up_cannot_do_for_single_routes_is_noted() {
    let two = [["a", "/", "orders"], ["a", "/quote", "orders"]];
    let shared = ingress("web", &[two[0], two[1], ["a", "/img", "pictures"]]) + SERVICE;
    let (one, two) = (
        ingress("web", &two[1..]) + SERVICE,
        ingress("web", &two) + SERVICE,
    );
    let (service, named) = (
        "{kind: Service, name: orders}",
        "{kind: Ingress, name: web}",
    );
    let istio = "{kind: Service, metadata: {name: orders}, spec: {selector: {app: orders}}}";
    for (provider, target, objects, are_apart, words) in [
        ("Traefik", service, &*two, false, "addRoutersLabels=true"),
        (
            "Traefik",
            service,
            &two,
            true,
            "move one of them to an Ingress of its own",
        ),
        (
            "Traefik",
            service,
            &shared,
            true,
            "also leads to Service pictures",
        ),
        ("Traefik", service, &one, true, "is the only route"),
        ("IngressNginx", named, &two, true, "has no effect"),
        ("Istio", service, istio, true, "has no effect"),
        (
            "EnvoyGateway",
            "{kind: HTTPRoute, name: web}",
            HTTP_ROUTE,
            true,
            "give each rule a name",
        ),
    ] {
        let mut world = world(provider, target, objects);
        world.edit_policy("ingress: {routes: [{path: /quote, priority: Low}]}");
        world.measure_routes(are_apart, false);
        let state = world.inspect().unwrap();
        assert!(
            state.notes.len() == 1 && state.notes[0].contains(words),
            "{:?}",
            state.notes
        );
        assert_eq!(state.problem, None);
        assert!(are_apart || state.routes.is_empty());
    }
}
