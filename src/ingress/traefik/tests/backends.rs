//! What is found behind a route.

use super::*;

fn world(kind: &str, spec: &str, balancers: &[(&str, &str)]) -> World {
    let mut world = World::new(
        &format!("ingress: {{provider: Traefik, targetRefs: [{{kind: {kind}, name: web}}]}}"),
        &format!("{{kind: {kind}, metadata: {{name: web}}, spec: {spec}}}"),
    );
    world.configure("traefik: {allowCrossNamespace: true}");
    for (name, spec) in balancers {
        let (namespace, name) = name.split_once('/').unwrap_or(("shop", name));
        world.apply(&format!(
            "{{kind: TraefikService, metadata: {{namespace: {namespace}, name: {name}}}, spec: {spec}}}"
        ));
    }
    world
}

fn to_balancer(balancers: &[(&str, &str)]) -> World {
    let spec = "{routes: [{services: [{kind: TraefikService, name: split}]}]}";
    world("IngressRoute", spec, balancers)
}

fn found(world: &World) -> Vec<String> {
    let backends = world.providers.backends(&world.context(&world.store));
    let describe = |backend: crate::metrics::Backend| {
        let namespace = backend.namespace.map(|name| name + "/").unwrap_or_default();
        let port = backend
            .port
            .map(|port| format!(":{port}"))
            .unwrap_or_default();
        format!("{:?} {namespace}{}{port}", backend.role, backend.service)
    };
    backends.into_iter().map(describe).collect()
}

#[test]
fn balancers_of_every_type_are_followed_through_namespaces_and_circles() {
    let world = to_balancer(&[
        (
            "split",
            "{weighted: {services: [{name: orders-stable, port: http}, {kind: TraefikService, name: copy, namespace: edge}]}}",
        ),
        (
            "edge/copy",
            "{mirroring: {kind: TraefikService, name: spare, mirrors: [{name: orders-shadow, port: 80}]}}",
        ),
        (
            "edge/spare",
            "{failover: {service: {name: orders-far, port: 81}, fallback: {kind: TraefikService, name: hash, namespace: shop}}}",
        ),
        (
            "hash",
            "{highestRandomWeight: {services: [{name: orders-canary, port: 80}, {kind: TraefikService, name: split}]}}",
        ),
    ]);
    let expected = [
        "Balancer edge/copy",
        "Balancer hash",
        "Balanced orders-canary:80",
        "Balanced edge/orders-far:81",
        "Balanced orders-stable:http",
        "Balancer edge/spare",
        "Balancer split",
    ];
    assert_eq!(found(&world), expected);
}

#[test]
fn a_mirror_counts_for_a_workload_that_is_nothing_else() {
    let spec = "{mirroring: {name: legacy, port: 80, mirrors: [{name: orders, port: 80}]}}";
    let found = found(&to_balancer(&[("split", spec)]));
    assert!(found.contains(&"Balanced orders:80".into()), "{found:?}");
}

#[test]
fn a_balancer_that_cannot_be_read_is_said_to_be_so() {
    for reason in [Reason::Forbidden, Reason::CrdMissing] {
        let mut world = to_balancer(&[("split", "{}")]);
        world.store.unlistable = Some(("TraefikService", reason));
        assert_eq!(found(&world), ["Unread split"]);
        assert!(world.inspect().unwrap().problem.is_none());
    }
}

#[test]
fn a_long_chain_is_cut_short() {
    let mut world = to_balancer(&[]);
    for link in 0..120 {
        let name = if link == 0 {
            "split".into()
        } else {
            format!("n{link}")
        };
        world.apply(&format!(
            "{{kind: TraefikService, metadata: {{name: {name}}}, spec: {{mirroring: {{kind: TraefikService, name: n{}}}}}}}",
            link + 1
        ));
    }
    assert_eq!(found(&world).len(), 100);
}

#[test]
fn each_kind_of_route_gives_what_traefik_accepts_of_it() {
    let balancers = [
        (
            "split",
            "{weighted: {services: [{name: orders, port: 80}]}}",
        ),
        ("carts", "{weighted: {services: [{name: cart, port: 80}]}}"),
    ];
    let balanced = &["Balanced orders:80", "Balancer split"][..];
    for (kind, spec, expected) in [
        (
            "IngressRoute",
            "{routes: [{services: [{name: orders-a, port: 80}, {name: orders-b, port: web}]},
                       {services: [{kind: TraefikService, name: carts}]}]}",
            &["Direct orders-a:80", "Direct orders-b:web"][..],
        ),
        (
            "IngressRoute",
            "{routes: [{services: [{kind: TraefikService, name: vm@file}, {kind: TraefikService, name: api@internal}]}]}",
            &["OtherProvider vm@file"],
        ),
        (
            "HTTPRoute",
            "{rules: [{backendRefs: [{group: traefik.io, kind: TraefikService, name: split}]}]}",
            balanced,
        ),
        (
            "HTTPRoute",
            "{rules: [{backendRefs: [{kind: TraefikService, name: shop-split@kubernetescrd}]}]}",
            balanced,
        ),
        (
            "Ingress",
            "{rules: [{http: {paths: [{backend: {resource: {kind: Bucket, name: files}}},
                                      {backend: {service: {name: orders, port: {name: http}}}}]}}]}",
            &["Direct orders:http"],
        ),
        (
            "Ingress",
            "{defaultBackend: {service: {name: orders, port: {number: 80}}}}",
            &["Direct orders:80", "CatchAll orders:80"],
        ),
    ] {
        assert_eq!(found(&world(kind, spec, &balancers)), expected, "{spec}");
    }
}

#[test]
fn a_route_that_hands_on_to_others_has_their_backends() {
    let mut world = world(
        "IngressRoute",
        "{parentRefs: [{name: child}], routes: [{match: a}]}",
        &[],
    );
    world.apply(
        "{kind: IngressRoute, metadata: {name: child},
          spec: {parentRefs: [{name: web}], routes: [{match: b}, {services: [{name: orders, port: 80}]}]}}",
    );
    assert_eq!(found(&world), ["ChildRoute child", "Direct orders:80"]);
}

#[test]
fn another_namespace_is_read_only_if_traefik_may_route_to_it() {
    for (allowed, expected) in [(false, 0), (true, 1)] {
        let spec = "{routes: [{services: [{name: api, namespace: far, port: 80}]}]}";
        let mut world = world("IngressRoute", spec, &[]);
        world.configure("{}");
        let option = format!("--providers.kubernetescrd.allowCrossNamespace={allowed}");
        run(&mut world, "traefik:v3.7.1", &option);
        assert_eq!(found(&world).len(), expected);
    }
}
