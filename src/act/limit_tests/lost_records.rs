//! A limit is found from the objects alone.

use super::*;

const PROVIDERS: [&str; 3] = [
    "{ingress: {provider: EnvoyGateway, targetRefs: [{kind: HTTPRoute, name: orders}]}}",
    "{ingress: {provider: Istio, targetRefs: [{kind: Service, name: orders}]}}",
    "{ingress: {provider: IngressNginx, targetRefs: [{kind: Ingress, name: orders}]}}",
];

#[test]
fn every_providers_limit_is_undone_with_no_record_and_another_spec() {
    let traefik = ["Service", "Ingress", "IngressRoute", "HTTPRoute"].map(traefik::spec);
    for spec in traefik.iter().map(String::as_str).chain(PROVIDERS) {
        for version in ["traefik:v3.7.1", "traefik:v3.6.12"] {
            let mut world = traefik::world("Service");
            traefik::run(&mut world, version, "");
            world.edit_policy(spec);
            let before = world.snapshot();
            world.limit(in_flight(12));
            assert_ne!(world.snapshot(), before, "{spec}");
            world.undo = LimitUndo::default();
            world.edit_policy("{ingress: null, rateLimit: null}");
            world.reach(DesiredLimit::Released);
            assert_eq!(world.snapshot(), before, "{spec}");
        }
    }
}

#[test]
fn a_saved_route_loses_its_reference_and_keeps_those_of_others() {
    let mut world = traefik::world("IngressRoute");
    let others = "shop-auth@kubernetescrd,shop-unstarve-cart-0123abcd@kubernetescrd";
    let annotations = json!({traefik::ON_SERVICE: format!("{others},shop-{OWN}@kubernetescrd")});
    let metadata = json!({"name": "orders", "annotations": annotations});
    world.apply(&json!({"kind": "Service", "metadata": metadata}).to_string());
    world.reach(DesiredLimit::Standby);
    assert_eq!(
        world.annotation("Service", "orders", traefik::ON_SERVICE),
        others
    );
}

#[test]
fn the_middleware_stays_until_every_kind_of_route_has_been_looked_through() {
    let mut world = traefik::world("IngressRoute");
    world.limit(in_flight(12));
    world.undo = LimitUndo::default();
    world.store.unlistable = Some(("IngressRoute", Reason::CacheNotSynced));
    while let Ok(Step::Do { undo, writes, .. }) = world.step(&world.store, DesiredLimit::Released) {
        world.undo = undo;
        assert!(writes.iter().all(|write| world.store.perform(write)));
    }
    let amount = &world.object("Middleware", OWN)["spec"]["inFlightReq"]["amount"];
    assert!(amount.as_u64() > Some(100_000), "{amount}");
}
