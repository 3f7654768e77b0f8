//! Groups of routes with numbers of their own.

use super::{
    route_names::{HTTP_ROUTE, SERVICE, ingress, world},
    traefik::{ON_INGRESS, ON_SERVICE},
    *,
};
use crate::policy::marks::group_name;

const POLICY: &str = "BackendTrafficPolicy";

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

fn groups(world: &World) -> Vec<(Option<String>, u32)> {
    let routes = world.inspect().unwrap().routes.into_iter();
    routes.map(|it| (it.group, it.counters)).collect()
}

fn count(world: &World, kind: &str) -> usize {
    let keys = world.store.objects.keys();
    keys.filter(|key| key[0] == kind && key[1] == "shop")
        .count()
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
    let reference = |world: &World, it| world.annotation("Ingress", it, ON_INGRESS).clone();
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
    let names = [1, 2].map(|it| rules[it]["filters"][0]["extensionRef"]["name"].clone());
    assert_eq!(names, [json!(OWN), json!(group_name(OWN, "write"))]);

    // The first release must find only objects in the record that it can undo.
    let stored = json!(world.undo);
    assert!(
        !stored["objects"].to_string().contains("unstarve-route-"),
        "{stored}"
    );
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
fn the_groups_objects_are_bounded_and_found_with_no_record() {
    let rule = |index| json!({"name": format!("r{index}"), "matches": [{"path": {"value": format!("/{index}")}}], "backendRefs": [{"name": "orders"}]});
    let rules: Value = (0..30).map(rule).collect();
    for (provider, kind, own) in [
        ("Traefik", "HTTPRoute", "Middleware"),
        ("EnvoyGateway", "HTTPRoute", POLICY),
        ("EnvoyGateway", "GRPCRoute", POLICY),
    ] {
        let route = json!({"kind": kind, "metadata": {"name": "web"}, "spec": {"rules": rules}});
        let mut world = world(
            provider,
            &format!("{{kind: {kind}, name: web}}"),
            &route.to_string(),
        );
        world.edit_policy("ingress: {routes: [{name: r9, priority: Low}]}");
        let before = world.snapshot();
        let all: Vec<_> = groups(&world).into_iter().filter_map(|it| it.0).collect();
        world.route_limits = all.iter().map(|group| (group.clone(), 0)).collect();
        world.limit(in_flight(12));
        let state = world.inspect().unwrap();
        assert_eq!((count(&world, own), state.route_limits.len()), (17, 16));
        assert_eq!(state.route_limits[&all[9]], 1);
        assert!(state.notes[0].contains("at most 16"));

        world.undo = LimitUndo::default();
        world.edit_policy("{ingress: null, rateLimit: null}");
        world.reach(DesiredLimit::Released);
        assert_eq!(world.snapshot(), before);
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
    assert!(
        !json!(world.undo)["objects"]
            .to_string()
            .contains("GRPCRoute")
    );
    world.reach(DesiredLimit::Released);
    assert_eq!(world.snapshot(), before);
    traefik::run(&mut world, "traefik:v3.1.0", "");
    assert!(
        world
            .inspect()
            .unwrap_err()
            .message
            .contains("older than 3.2")
    );
}

/// The rules that a policy names, with `*` for the whole route, and its number.
fn covered(world: &World, name: &str) -> (Vec<String>, u64) {
    let spec = &world.object(POLICY, name)["spec"];
    let targets = spec["targetRefs"].as_array().unwrap().iter();
    let rules = targets.map(|it| it["sectionName"].as_str().unwrap_or("*").into());
    (
        rules.collect(),
        spec["circuitBreaker"]["maxParallelRequests"]
            .as_u64()
            .unwrap(),
    )
}

#[test]
fn envoy_gateways_rules_get_policies_that_never_share_a_target_and_keep_the_gateways_limits() {
    let mut world = world("EnvoyGateway", "{kind: HTTPRoute, name: web}", HTTP_ROUTE);
    envoy_gateway::on_gateway(
        &mut world,
        "circuitBreaker: {maxConnections: 7, maxParallelRequests: 50}",
    );
    let [quote, rest] = ["/quote", "HTTPRoute web"].map(|it| group_name(OWN, it));
    world.plan_routes(&[("/quote", 80)]);
    assert_eq!(world.limit(in_flight(12)), 0.0);
    assert_eq!(covered(&world, OWN), (vec!["*".into()], 12));
    assert_eq!(covered(&world, &quote), (vec!["quote".into()], 50));
    assert_eq!(
        world.object(POLICY, &quote)["spec"]["circuitBreaker"]["maxConnections"],
        7
    );

    world.plan_routes(&[("/quote", 3), ("HTTPRoute web", 20)]);
    world.limit(in_flight(12));
    assert_eq!(covered(&world, OWN), (vec!["write".into()], 12));
    assert_eq!(covered(&world, &rest), (vec!["*".into()], 20));
    let state = world.inspect().unwrap();
    assert_eq!(
        (state.limiter.in_force, &state.route_limits),
        (Some(in_flight(12)), &world.route_limits)
    );

    let renamed = HTTP_ROUTE.replace("name: quote", "name: price");
    for (name, reason, route, is_refusal) in [
        (&rest, "Invalid", HTTP_ROUTE, true),
        (&rest, "Conflicted", HTTP_ROUTE, false),
        (&quote, "TargetNotFound", &renamed, false),
    ] {
        world.apply(route);
        let generation = &world.object(POLICY, name)["metadata"]["generation"];
        let condition = json!({"type": "Accepted", "status": "False", "reason": reason, "observedGeneration": generation});
        let status = json!({"status": {"ancestors": [{"conditions": [condition]}]}});
        world.store.put([POLICY, "shop", name], &status);
        assert_eq!(world.inspect().unwrap().refusal.is_some(), is_refusal);
    }
    world.reach(DesiredLimit::Standby);
    assert_eq!(count(&world, POLICY), 0);
}

#[test]
fn a_rule_gets_no_policy_before_envoy_gateway_1_6_nor_under_one_of_the_users() {
    let mut world = world("EnvoyGateway", "{kind: HTTPRoute, name: web}", HTTP_ROUTE);
    world.store.spec_schema = Some("properties: {mergeType: {}, rateLimit: {required: [type]}}");
    assert_eq!(groups(&world), vec![(Some("HTTPRoute web".into()), 1); 4]);
    assert!(world.inspect().unwrap().notes[0].contains("1.6"));
    world.plan_routes(&[("HTTPRoute web", 3)]);
    world.limit(in_flight(12));
    assert_eq!(covered(&world, OWN), (Vec::new(), 12));
    assert_eq!(world.inspect().unwrap().route_limits, world.route_limits);

    world.store.spec_schema = None;
    world.edit_policy("rateLimit: {patchExisting: true}");
    for (section, without) in [("quote", 1), ("null", 4)] {
        world.apply(&format!(
            "{{kind: {POLICY}, metadata: {{name: theirs}},
              spec: {{targetRefs: [{{kind: HTTPRoute, name: web, sectionName: {section}}}]}}}}"
        ));
        assert_eq!(
            groups(&world).iter().filter(|it| it.0.is_none()).count(),
            without
        );
    }
}
