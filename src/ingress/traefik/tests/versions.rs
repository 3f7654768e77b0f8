//! What is written suits the proxy that is installed.

use super::*;

/// Where the reference goes, and the character after its namespace.
fn attached(mut world: World) -> (&'static str, char) {
    world.limit(in_flight(12));
    let places = [("Service", ON_SERVICE), ("Ingress", ON_INGRESS)].into_iter();
    let found = places.filter_map(|(kind, key)| {
        let reference = world.annotation(kind, "orders", key).as_str()?;
        Some((kind, reference.chars().nth("shop".len())?))
    });
    let found: Vec<_> = found.collect();
    assert_eq!(found.len(), 1, "{found:?}");
    found[0]
}

#[test]
fn traefiks_pods_say_where_the_reference_goes_and_how_it_is_spelt() {
    const SAFE: &str = "--providers.kubernetescrd.safeNaming=true";
    for (image, arguments, expected) in [
        ("docker.io/traefik:v3.7.11", "", ("Service", '-')),
        (
            "rancher/mirrored-library-traefik:3.10.0",
            SAFE,
            ("Service", '_'),
        ),
        (
            "local:5000/hardened-traefik:v3.7.19-build1@sha256:00",
            "",
            ("Service", '-'),
        ),
        ("traefik:v3.6.13", "", ("Ingress", '-')),
        (
            "traefik:v3.6.20",
            "--providers.kubernetesCRD.safeNaming",
            ("Ingress", '_'),
        ),
        (
            "traefik:2.11",
            "--providers.kubernetescrd.safenaming false",
            ("Ingress", '-'),
        ),
        ("traefik:latest", "", ("Ingress", '-')),
        ("traefik@sha256:37", SAFE, ("Ingress", '_')),
        ("traefik/traefik-hub:v3.19.0", "", ("Ingress", '-')),
    ] {
        let mut world = super::world("Service");
        run(&mut world, image, arguments);
        assert_eq!(attached(world), expected, "{image} {arguments}");
    }
}

#[test]
fn the_oldest_pod_that_serves_the_route_counts_and_with_none_the_ingress_is_used() {
    let old = |namespaces: &str| {
        let env = [
            ("KUBERNETESCRD", "true"),
            ("KUBERNETESINGRESS_NAMESPACES", namespaces),
        ];
        let env = env.map(
            |(name, value)| json!({"name": format!("TRAEFIK_PROVIDERS_{name}"), "value": value}),
        );
        json!({"name": "traefik", "image": "traefik:v3.6.1", "env": env})
    };
    for (namespaces, place) in [("web,shop", "Ingress"), ("web", "Service")] {
        let mut world = super::world("Service");
        world.configure("traefik: {serviceMiddlewares: true}");
        run_pod(&mut world, "old", old(namespaces));
        assert_eq!(attached(world).0, place);
    }
    for (setting, place) in [("null", "Ingress"), ("true", "Service")] {
        let mut world = super::world("Service");
        world.configure(&format!(
            "traefik: {{pods: {{namespace: edge}}, otherNamespaces: [], safeNaming: false, serviceMiddlewares: {setting}}}"
        ));
        assert_eq!(attached(world).0, place);
    }
}

#[test]
fn settings_that_would_break_the_route_are_named_before_any_incident() {
    for (kind, image, argument, words) in [
        (
            "Ingress",
            "traefik:v3.7.1",
            "--providers.kubernetescrd.labelSelector=team=a",
            "labelSelector",
        ),
        (
            "IngressRoute",
            "traefik:v3.7.1",
            "--providers.kubernetescrd.labelSelector=team",
            "labelSelector",
        ),
        (
            "Service",
            "traefik:v3.7.1",
            "--providers.kubernetescrd.namespaces=web",
            "kubernetesCRD",
        ),
        (
            "Ingress",
            "traefik:v2.11.0",
            "--providers.kubernetesingress.crossProviderNamespaces=web",
            "crossProviderNamespaces",
        ),
        ("HTTPRoute", "traefik:v2.11.0", "", "older than 3.0"),
    ] {
        let mut world = super::world(kind);
        run(&mut world, image, argument);
        let (before, problem) = (world.snapshot(), world.inspect().unwrap_err());
        assert!(problem.message.contains(words), "{problem}");
        assert_eq!(
            world.try_reach(DesiredLimit::InForce(in_flight(12))),
            Err(problem)
        );
        assert_eq!(world.snapshot(), before);
    }
    let mut world = super::world("Ingress");
    run(
        &mut world,
        "traefik:v3.7.1",
        "--providers.kubernetescrd.labelSelector=team!=a",
    );
    assert!(world.inspect().is_ok());
    let args = [
        "--providers.kubernetesingress",
        "--providers.kubernetescrd.safeNaming",
    ];
    run_pod(
        &mut world,
        "new",
        json!({"name": "traefik", "image": "traefik:v3.7.11", "args": args}),
    );
    assert!(world.inspect().unwrap_err().message.contains("safeNaming"));
}

#[test]
fn an_ingress_that_traefik_reads_as_nginxs_takes_no_limit() {
    for kind in ["Ingress", "Service"] {
        let mut world = super::world(kind);
        run(
            &mut world,
            "traefik:v3.7.1",
            "--providers.kubernetesingressnginx",
        );
        assert!(world.inspect().unwrap().problem.is_none());
        world.apply("{kind: Ingress, metadata: {name: orders}, spec: {ingressClassName: nginx}}");
        let problem = world.inspect().map_or_else(Some, |state| state.problem);
        assert_eq!(problem.unwrap().reason, Reason::RouteUnsuitable, "{kind}");
    }
}
