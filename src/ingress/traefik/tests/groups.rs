//! Groups of routes with numbers of their own.

use super::{ON_INGRESS, ON_SERVICE, run};
use crate::{
    act::limit_tests::{
        groups::{count, groups},
        route_names::{HTTP_ROUTE, SERVICE, ingress, world},
        *,
    },
    policy::marks::group_name,
};

fn two_ingresses() -> World {
    let objects = ingress(
        "slow",
        &[["a", "/quote", "orders"], ["b", "/quote", "orders"]],
    ) + &ingress("web", &[["a", "/", "orders"], ["a", "/cart", "orders"]])
        + SERVICE;
    let mut world = world("Traefik", "{kind: Service, name: orders}", &objects);
    world.reach(DesiredLimit::Standby);
    world.now += 10.0;
    world
}

/// Takes the steps that need no waiting.
fn begin(world: &mut World, limit: Limit) {
    while let Ok(Step::Do { undo, writes, .. }) =
        world.step(&world.store, DesiredLimit::InForce(limit))
    {
        world.undo = undo;
        assert!(writes.iter().all(|write| world.store.perform(write)));
    }
}

#[test]
fn a_services_paths_are_counted_apart_if_the_metrics_are_and_never_moved_in_an_episode() {
    let is_on_service = |world: &World| {
        let on_service = world
            .annotation("Service", "orders", ON_SERVICE)
            .is_string();
        assert_ne!(
            on_service,
            world.annotation("Ingress", "web", ON_INGRESS).is_string()
        );
        on_service
    };
    let mut world = two_ingresses();
    for (are_apart, is_in_episode, expected) in [
        (false, true, true),
        (true, true, true),
        (true, false, false),
        (false, true, false),
    ] {
        world.measure_routes(are_apart, is_in_episode);
        assert_eq!(world.limit(in_flight(12)), 0.0);
        assert_eq!(is_on_service(&world), expected);
        if are_apart && expected {
            assert_eq!(groups(&world), vec![(None, 1); 3]);
        }
    }
    world.measure_routes(true, true);
    let (slow, web) = (
        Some("Ingress slow".to_owned()),
        Some("Ingress web".to_owned()),
    );
    assert_eq!(groups(&world), [(slow, 2), (web.clone(), 1), (web, 1)]);

    world.edit_policy("rateLimit: {maxRequestsPerSecond: 50}");
    world.limit(in_flight(12));
    assert!(is_on_service(&world), "a ceiling is a total");
    world.edit_policy("rateLimit: {maxRequestsPerSecond: null}");

    world.apply(
        &ingress("mixed", &[["c", "/x", "orders"], ["c", "/y", "pictures"]]).replace("---", ""),
    );
    world.limit(in_flight(12));
    assert!(is_on_service(&world), "another Service must not be limited");
}

#[test]
fn the_common_limit_is_in_force_at_once_and_a_group_follows_when_it_may() {
    let mut world = two_ingresses();
    world.measure_routes(true, false);
    world.plan_routes(&[("Ingress slow", 3), ("gone", 5)]);
    begin(&mut world, in_flight(12));
    let state = world.inspect().unwrap();
    assert_eq!(
        (state.limiter.in_force, state.route_limits.len()),
        (Some(in_flight(12)), 0)
    );

    assert_eq!(world.limit(in_flight(12)), 3.0);
    let name = group_name(OWN, "Ingress slow");
    let reference =
        |world: &World, ingress| world.annotation("Ingress", ingress, ON_INGRESS).clone();
    assert_eq!(
        reference(&world, "slow"),
        format!("shop-{name}@kubernetescrd")
    );
    assert_eq!(
        reference(&world, "web"),
        format!("shop-{OWN}@kubernetescrd")
    );

    let (writes, undo) = (world.writes, world.undo.clone());
    world.plan_routes(&[("Ingress slow", 40)]);
    world.limit(in_flight(12));
    assert_eq!((world.writes, &world.undo), (writes + 1, &undo));
    assert_eq!(
        world.object("Middleware", &name)["spec"]["inFlightReq"]["amount"],
        40
    );
    let state = world.inspect().unwrap();
    assert_eq!(
        (state.limiter.in_force, state.revert),
        (Some(in_flight(12)), None)
    );
    assert_eq!(state.route_limits, world.route_limits);

    world.plan_routes(&[]);
    assert!(world.limit(in_flight(12)) >= 5.0);
    assert_eq!(reference(&world, "slow"), reference(&world, "web"));
    assert_eq!(count(&world, "Middleware"), 1);
}

#[test]
fn a_group_with_a_priority_stands_by_and_has_its_number_at_once() {
    let mut world = world("Traefik", "{kind: HTTPRoute, name: web}", HTTP_ROUTE);
    world.edit_policy("ingress: {routes: [{name: write, priority: High}]}");
    let before = world.snapshot();
    world.reach(DesiredLimit::Standby);
    assert_eq!((count(&world, "Middleware"), world.in_force()), (2, None));
    world.now += 10.0;
    world.plan_routes(&[("write", 30)]);
    assert_eq!(world.limit(per_second(5)), 0.0);
    assert_eq!(world.inspect().unwrap().route_limits, world.route_limits);
    let rules = &world.object("HTTPRoute", "web")["spec"]["rules"];
    let names = [1, 2].map(|index| rules[index]["filters"][0]["extensionRef"]["name"].clone());
    assert_eq!(names, [json!(OWN), json!(group_name(OWN, "write"))]);

    world.reach(DesiredLimit::Released);
    assert_eq!(world.snapshot(), before);
    assert!(world.undo.is_empty());
}

#[test]
fn a_deploy_that_drops_or_loosens_a_groups_limit_is_a_revert() {
    let mut world = world("Traefik", "{kind: HTTPRoute, name: web}", HTTP_ROUTE);
    world.plan_routes(&[("/quote", 3)]);
    let name = group_name(OWN, "/quote");
    let loosened = format!(
        "{{kind: Middleware, metadata: {{name: {name}}}, spec: {{inFlightReq: {{amount: 99}}}}}}"
    );
    for deployed in [HTTP_ROUTE, &loosened] {
        world.limit(in_flight(12));
        assert_eq!(world.inspect().unwrap().revert, None);
        world.apply(deployed);
        let state = world.inspect().unwrap();
        assert!(
            state.revert.is_some() && state.route_limits.is_empty(),
            "{state:?}"
        );
    }
}

#[test]
fn traefik_limits_a_grpc_route_with_one_number() {
    let route = HTTP_ROUTE.replace("HTTPRoute", "GRPCRoute");
    let mut world = world("Traefik", "{kind: GRPCRoute, name: web}", &route);
    let before = world.snapshot();
    world.limit(in_flight(12));
    assert!(world.object("GRPCRoute", "web").to_string().contains(OWN));
    assert_eq!(groups(&world), vec![(None, 1); 4]);
    world.reach(DesiredLimit::Released);
    assert_eq!(world.snapshot(), before);
    run(&mut world, "traefik:v3.1.0", "");
    assert!(
        world
            .inspect()
            .unwrap_err()
            .message
            .contains("older than 3.2")
    );
}
