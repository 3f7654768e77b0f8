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
