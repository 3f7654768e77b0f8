//! A limit is found from the objects alone.

use super::*;
use crate::policy::limit_undo::{Role, Stage};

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
fn an_entry_of_a_kind_that_no_provider_has_does_not_hold_up_the_release() {
    let mut world = traefik::world("Service");
    let before = world.snapshot();
    world.limit(in_flight(12));
    let key = ("TCPRoute", "orders", Role::Attached);
    world.undo.set_stage(key, Stage::InPlace, world.now);
    world.reach(DesiredLimit::Released);
    assert_eq!(world.snapshot(), before);
    assert!(world.undo.is_empty());
}
