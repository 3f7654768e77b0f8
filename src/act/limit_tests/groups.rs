//! Groups of routes with limits of their own, under every provider that has them.

use super::{route_names::world, *};

pub fn groups(world: &World) -> Vec<(Option<String>, u32)> {
    let routes = world.inspect().unwrap().routes.into_iter();
    routes.map(|route| (route.group, route.counters)).collect()
}

pub fn count(world: &World, kind: &str) -> usize {
    let keys = world.store.objects.keys();
    keys.filter(|key| key[0] == kind && key[1] == "shop")
        .count()
}

#[test]
fn the_groups_objects_are_bounded_and_found_with_no_record() {
    let rule = |index| json!({"name": format!("r{index}"), "matches": [{"path": {"value": format!("/{index}")}}], "backendRefs": [{"name": "orders"}]});
    let rules: Value = (0..30).map(rule).collect();
    for (provider, kind, own) in [
        ("Traefik", "HTTPRoute", "Middleware"),
        ("EnvoyGateway", "HTTPRoute", "BackendTrafficPolicy"),
        ("EnvoyGateway", "GRPCRoute", "BackendTrafficPolicy"),
    ] {
        let route = json!({"kind": kind, "metadata": {"name": "web"}, "spec": {"rules": rules}});
        let mut world = world(
            provider,
            &format!("{{kind: {kind}, name: web}}"),
            &route.to_string(),
        );
        world.edit_policy("ingress: {routes: [{name: r9, priority: Low}]}");
        let before = world.snapshot();
        let all: Vec<_> = groups(&world)
            .into_iter()
            .filter_map(|group| group.0)
            .collect();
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
