//! A policy gets no series of another namespace's objects.

use super::*;
use crate::metrics::{RouteSelector, Scrapes, Subject};

const HASH: &str = "0123456789abcdef0123";
/// What the namespace `shop-staging` has.
const NEIGHBOUR: &str = "
{kind: Service, metadata: {namespace: shop-staging, name: cart, creationTimestamp: '2026-02-01T00:00:00Z'}}
---
{kind: IngressRoute, metadata: {namespace: shop-staging, name: web}}
---
{kind: HTTPRoute, metadata: {namespace: shop-staging, name: web}}
---
{kind: TraefikService, metadata: {namespace: shop-staging, name: split}}
---
kind: Ingress
metadata: {namespace: shop-staging, name: web}
spec: {defaultBackend: {service: {name: cart, port: {number: 80}}}}
";

fn world(kind: &str, name: &str, objects: &str) -> World {
    let spec =
        format!("ingress: {{provider: Traefik, targetRefs: [{{kind: {kind}, name: {name}}}]}}");
    let mut world = World::new(&spec, objects);
    run(&mut world, "traefik:v3.7.1", "");
    world
}

/// Whether the policy gets the series with that value of Traefik's label `service`.
fn reads(world: &World, service: &str) -> bool {
    let (context, spec) = (world.context(&world.store), &world.policy.spec);
    let ingress = spec.ingress.as_ref().unwrap();
    let (preset, backends) = (
        crate::ingress::series(ingress.provider).unwrap(),
        world.providers.backends(&context),
    );
    let selector = RouteSelector::new(preset, "shop", "orders", &ingress.target_refs, &backends)
        .in_detail(spec, &world.providers.route_labels(&context));
    let mut scrapes = Scrapes::new(preset);
    let (proxy, service) = (scrapes.proxy("traefik", ""), service.to_owned());
    let label = |name| if name == "service" { &*service } else { "" };
    scrapes.add(
        proxy,
        "traefik_service_request_duration_seconds_count",
        &label,
        Vec::new(),
    );
    !scrapes.find(&selector).is_empty()
}

#[test]
fn no_name_in_ones_own_namespace_reaches_the_series_of_a_neighbour() {
    let to_port = |service, port| {
        format!(
            "{{kind: Ingress, metadata: {{name: staging-web}}, spec: {{rules: [{{http: {{paths: [
               {{backend: {{service: {{name: {service}, port: {{name: '{port}'}}}}}}}}]}}}}]}}}}"
        )
    };
    let to_balancer = "{kind: IngressRoute, metadata: {name: staging-web},
                        spec: {routes: [{services: [{kind: TraefikService, name: staging-split}]}]}}";
    let only_a_default = "{kind: Ingress, metadata: {name: staging-web}, spec: {defaultBackend: {service: {name: orders}}}}";
    let nothing = "{kind: Service, metadata: {name: orders}}";
    for (kind, objects, series) in [
        (
            "Ingress",
            &*to_port("staging-cart", "80"),
            "shop-staging-cart-80@kubernetes",
        ),
        (
            "Ingress",
            &to_port("staging", "cart-80"),
            "shop-staging-cart-80@kubernetes",
        ),
        (
            "Ingress",
            &to_port("cart", "80"),
            "shop-staging-web-cart-80@kubernetesingressnginx",
        ),
        ("Ingress", only_a_default, "default-backend@kubernetes"),
        (
            "IngressRoute",
            nothing,
            &format!("shop-staging-web-{HASH}@kubernetescrd"),
        ),
        (
            "IngressRoute",
            to_balancer,
            "shop-staging-split@kubernetescrd",
        ),
        (
            "HTTPRoute",
            nothing,
            "httproute-shop-staging-web-gw-edge-wrr@kubernetesgateway",
        ),
    ] {
        let mut world = world(kind, "staging-web", objects);
        assert!(reads(&world, series), "{series}");
        world.apply(NEIGHBOUR);
        assert!(!reads(&world, series), "{series}");
    }
}

#[test]
fn of_two_services_with_one_name_in_traefik_the_older_has_the_series() {
    const SERIES: &str = "shop-staging-cart-80@kubernetes";
    let mut world = world("Service", "staging-cart", NEIGHBOUR);
    assert!(!reads(&world, SERIES));
    for (month, is_older) in [(3, false), (1, true)] {
        world.apply(&format!(
            "{{kind: Service, metadata: {{name: staging-cart, creationTimestamp: '2026-0{month}-01T00:00:00Z'}}}}"
        ));
        assert_eq!(reads(&world, SERIES), is_older);
        let context = world.context(&world.store);
        let subject = Subject {
            backends: world.providers.backends(&context),
            ..Subject::default()
        };
        let cause = world.providers.why_no_series(&context, &subject);
        assert_eq!(
            cause.map(|cause| cause.reason),
            (!is_older).then_some(Reason::AmbiguousRoute)
        );
    }
}

#[test]
fn a_neighbour_whose_name_starts_ones_own_takes_no_series_away() {
    let neighbour = "{kind: Service, metadata: {namespace: shop-orders, name: v2}}";
    let world = world("Service", "orders", neighbour);
    assert!(reads(&world, "shop-orders-80@kubernetes"));
}

#[test]
fn a_backend_in_another_namespace_is_read_only_with_consent() {
    const GATEWAYS: &str = "bank-pay-http-80@kubernetesgateway";
    let route = "{kind: HTTPRoute, metadata: {name: web},
                  spec: {rules: [{backendRefs: [{namespace: bank, name: pay, port: 80}]}]}}";
    let mut gateway = world("HTTPRoute", "web", route);
    assert!(!reads(&gateway, GATEWAYS));
    for (resolved, generation, is_read) in
        [("False", 1, false), ("True", 0, false), ("True", 1, true)]
    {
        gateway.apply(&format!(
            "{{kind: HTTPRoute, metadata: {{name: web}}, status: {{parents: [{{
               controllerName: traefik.io/gateway-controller, conditions: [
                 {{type: Accepted, status: 'True', observedGeneration: {generation}}},
                 {{type: ResolvedRefs, status: '{resolved}', observedGeneration: {generation}}}]}}]}}}}"
        ));
        assert_eq!(reads(&gateway, GATEWAYS), is_read);
    }

    const INGRESSES: &str = "bank-pay-80@kubernetes";
    let route = format!(
        "{{kind: IngressRoute, metadata: {{name: web}}, spec: {{routes: [{{services: [{{name: {INGRESSES}}}]}}]}}}}"
    );
    let mut world = world("IngressRoute", "web", &route);
    assert!(!reads(&world, INGRESSES));
    run(
        &mut world,
        "traefik:v3.7.1",
        "--providers.kubernetescrd.allowCrossNamespace",
    );
    assert!(reads(&world, INGRESSES));
}

#[test]
fn traefik_neither_limits_nor_measures_the_rules_of_another_workload() {
    for (kind, list, series) in [
        ("IngressRoute", "routes", "shop_web_INDEX_lb@kubernetescrd"),
        (
            "HTTPRoute",
            "rules",
            "httproute-shop-web-gw-shop-edge-ep-web-INDEX-wrr@kubernetesgateway",
        ),
    ] {
        let mut world = route_names::world(
            "Traefik",
            &format!("{{kind: {kind}, name: web}}"),
            other_workloads::OBJECTS,
        );
        world.limit(in_flight(12));
        for (index, is_own) in [true, false, true].into_iter().enumerate() {
            let rule = world.object(kind, "web")["spec"][list][index].to_string();
            assert_eq!(rule.contains(OWN), is_own, "{rule}");
            assert_eq!(
                reads(&world, &series.replace("INDEX", &index.to_string())),
                is_own
            );
        }
        let state = world.inspect().unwrap();
        assert_eq!(
            (state.routes.len(), state.limiter.counters_per_proxy),
            (2, 2)
        );
    }
}
