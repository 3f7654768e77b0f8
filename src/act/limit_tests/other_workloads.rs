//! A limit spares the other workloads behind the same object.

use super::{route_names::world, *};

pub const OBJECTS: &str = "
{kind: Service, metadata: {name: orders}, spec: {selector: {app: orders}}}
---
{kind: Service, metadata: {name: public}, spec: {selector: {app: orders, tier: web}}}
---
{kind: Service, metadata: {name: cart}, spec: {selector: {app: cart}}}
---
kind: IngressRoute
metadata: {name: web}
spec:
  routes:
    - {match: a, services: [{name: orders}]}
    - {match: b, services: [{name: cart}]}
    - {match: c, services: [{name: public}]}
---
kind: HTTPRoute
metadata: {name: web}
spec:
  rules: [{backendRefs: [{name: orders}]}, {backendRefs: [{name: cart}]}, {backendRefs: [{name: public}]}]
---
kind: Ingress
metadata: {name: web}
spec:
  rules:
    - http: {paths: [{path: /, backend: {service: {name: orders}}}, {path: /cart, backend: {service: {name: cart}}}]}
";

#[test]
fn an_object_that_can_only_be_limited_whole_gets_no_limit() {
    for (provider, kind) in [
        ("Traefik", "Ingress"),
        ("IngressNginx", "Ingress"),
        ("EnvoyGateway", "HTTPRoute"),
    ] {
        let mut world = world(provider, &format!("{{kind: {kind}, name: web}}"), OBJECTS);
        let before = world.snapshot();
        let problem = world
            .try_reach(DesiredLimit::InForce(in_flight(12)))
            .unwrap_err();
        assert_eq!(problem.reason, Reason::RouteUnsuitable);
        assert!(problem.message.contains("Service cart"), "{problem}");
        assert_eq!(world.snapshot(), before);
    }
}
