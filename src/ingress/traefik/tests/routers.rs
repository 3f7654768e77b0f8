//! The names of Traefik's routers lead back to the user's routes.

use crate::{
    act::limit_tests::route_names::{expect_labels, names, world},
    policy::Priority,
};

#[test]
fn an_ingress_routes_rules_are_known_by_hash_and_with_safe_naming_by_index() {
    let route = "
kind: IngressRoute
metadata: {name: test.route}
spec:
  routes:
    - {match: 'Host(`foo.com`) && !PathPrefix(`/bar`)', services: [{name: orders}]}
    - {match: 'Host(`foo.com`) && PathPrefix(`/bar`)', services: [{name: orders}]}
    - {match: '(PathRegexp(\"^/(a|b)\") || Path(`/c`, `/d`))', services: [{name: orders}]}
    - {match: 'Path(`/img`)', services: [{name: pictures}]}
";
    let mut world = world("Traefik", "{kind: IngressRoute, name: test.route}", route);
    assert_eq!(names(&world), ["/", "/bar", "^/(a|b)", "/img"]);
    assert!(world.inspect().unwrap().notes[0].starts_with("/img seems to lead to another"));
    expect_labels(
        &world,
        &[
            (
                "shop-test-route-6b204d94623b3df4370c@kubernetescrd",
                Some("/bar"),
            ),
            (
                "web-shop-test-route-6b204d94623b3df4370c@kubernetescrd",
                Some("/bar"),
            ),
            ("shop_test.route_1@kubernetescrd", Some("/bar")),
            ("shop_test.route_0_lb@kubernetescrd", Some("/")),
            ("shop_test.route_10@kubernetescrd", None),
        ],
    );
    world.edit_policy("ingress: {routes: [{path: /d, priority: Low, latencyObjective: 20s}]}");
    let route = world.inspect().unwrap().routes.remove(2);
    assert_eq!(
        (route.priority, route.latency_objective),
        (Priority::Low, Some(20.0))
    );
}
