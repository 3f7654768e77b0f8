use crate::{
    act::limit_tests::{
        groups::{count, groups},
        route_names::HTTP_ROUTE,
        *,
    },
    policy::marks::group_name,
};

const KIND: &str = "BackendTrafficPolicy";

fn world() -> World {
    World::new(
        "{ingress: {provider: EnvoyGateway, targetRefs: [{kind: HTTPRoute, name: orders}]}, rateLimit: {}}",
        "{kind: HTTPRoute, metadata: {name: orders, labels: {team: a}},
          spec: {parentRefs: [{name: edge, namespace: infra}], rules: [{backendRefs: [{name: orders}]}]}}",
    )
}

fn on_gateway(world: &mut World, settings: &str) {
    world.apply(&format!(
        "{{kind: {KIND}, metadata: {{name: edge, namespace: infra}},
          spec: {{targetRefs: [{{kind: Gateway, name: edge}}], {settings}}}}}"
    ));
}

fn on_route(world: &mut World, settings: &str) {
    world.apply(&format!(
        "{{kind: {KIND}, metadata: {{name: theirs}},
          spec: {{targetRefs: [{{kind: HTTPRoute, name: orders}}], {settings}}}}}"
    ));
}

#[test]
fn what_the_gateway_sets_is_kept_and_never_loosened() {
    let mut world = world();
    on_gateway(
        &mut world,
        "circuitBreaker: {maxConnections: 7, maxParallelRequests: 50},
         rateLimit: {local: {rules: [{clientSelectors: [a], limit: {requests: 1, unit: Hour}},
                                     {limit: {requests: 6000, unit: Minute}}]}}",
    );
    let spec = |world: &World| world.object(KIND, OWN)["spec"].clone();
    for (wanted, written) in [(20, 20), (80, 50)] {
        world.limit(in_flight(wanted));
        assert_eq!(spec(&world)["mergeType"], "StrategicMerge");
        assert_eq!(spec(&world)["circuitBreaker"]["maxConnections"], 7);
        assert_eq!(
            spec(&world)["circuitBreaker"]["maxParallelRequests"],
            written
        );
        assert_eq!(world.in_force(), Some(in_flight(written)));
    }
    world.limit(per_second(40));
    let rules = "[{clientSelectors: [a], limit: {requests: 1, unit: Hour}},
                  {limit: {requests: 40, unit: Second}}]";
    assert_eq!(spec(&world)["rateLimit"]["local"]["rules"], yaml(rules));
    assert!(spec(&world)["circuitBreaker"].is_null());
    world.limit(per_second(400));
    assert!(
        spec(&world)["rateLimit"].is_null(),
        "the Gateway's is tighter"
    );
    assert_eq!(world.in_force(), Some(per_second(100)));
}

#[test]
fn a_global_rate_limit_is_not_switched_off() {
    let mut world = world();
    on_gateway(&mut world, "rateLimit: {type: Global, global: {}}");
    assert_eq!(
        world.inspect().unwrap().limiter.only,
        Some(LimitKind::Concurrency)
    );
    world.edit_policy("rateLimit: {by: Rate}");
    assert_eq!(world.inspect().unwrap_err().reason, Reason::LimitConflict);
}

#[test]
fn the_routes_own_policy_is_tightened_only_with_leave() {
    let mut world = world();
    world.limit(in_flight(20));
    on_route(&mut world, "timeout: {http: {requestTimeout: 9s}}");
    // Being older, the operator's policy would win over the user's.
    let problem = world
        .try_reach(DesiredLimit::InForce(in_flight(20)))
        .unwrap_err();
    assert!(problem.message.contains("patchExisting"), "{problem}");
    assert!(world.object(KIND, OWN).is_null());

    let before = world.snapshot();
    world.edit_policy("rateLimit: {patchExisting: true}");
    for limit in [in_flight(20), per_second(30), in_flight(25)] {
        world.limit(limit);
        assert_eq!(world.in_force(), Some(limit));
    }
    let spec = &world.object(KIND, "theirs")["spec"];
    assert_eq!(spec["circuitBreaker"]["maxParallelRequests"], 25);
    assert!(spec["rateLimit"].is_null());
    world.reach(DesiredLimit::Standby);
    assert_eq!(world.snapshot(), before);
}

#[test]
fn edits_made_during_an_incident_survive_the_release() {
    let mut world = world();
    world.edit_policy("rateLimit: {patchExisting: true}");
    let rules = |rules: &str| format!("rateLimit: {{local: {{rules: [{rules}]}}}}");
    let (theirs, added) = (
        "{limit: {requests: 500, unit: Second}}",
        "{clientSelectors: [a]}",
    );
    on_route(&mut world, &rules(theirs));
    world.limit(per_second(30));
    on_route(
        &mut world,
        &rules(&format!(
            "{added}, {{limit: {{requests: 30, unit: Second}}}}"
        )),
    );
    world.reach(DesiredLimit::Released);
    let expected = yaml(&rules(&format!("{added}, {theirs}")));
    assert_eq!(
        world.object(KIND, "theirs")["spec"]["rateLimit"],
        expected["rateLimit"]
    );

    world.limit(in_flight(20));
    on_route(&mut world, "circuitBreaker: {maxConnections: 9}");
    world.reach(DesiredLimit::Released);
    let breaker = &world.object(KIND, "theirs")["spec"]["circuitBreaker"];
    assert_eq!(*breaker, json!({"maxConnections": 9}));
}

#[test]
fn a_policy_that_other_routes_share_is_never_touched() {
    for (targets, conflicts) in [
        (
            "targetSelectors: [{kind: HTTPRoute, matchLabels: {team: a}}]",
            true,
        ),
        (
            "targetSelectors: [{kind: HTTPRoute, matchLabels: {team: b}}]",
            false,
        ),
        (
            "targetRefs: [{kind: HTTPRoute, name: orders}, {kind: HTTPRoute, name: web}]",
            true,
        ),
    ] {
        let mut world = world();
        world.edit_policy("rateLimit: {patchExisting: true}");
        world.apply(&format!(
            "{{kind: {KIND}, metadata: {{name: all}}, spec: {{{targets}}}}}"
        ));
        assert_eq!(world.inspect().is_err(), conflicts, "{targets}");
    }
}

#[test]
fn a_limit_that_is_not_accepted_is_taken_back() {
    let mut world = world();
    world.limit(in_flight(20));
    let refuse = |world: &mut World, generation: u32| {
        world.apply(&format!(
            "{{kind: {KIND}, metadata: {{name: {OWN}}}, status: {{ancestors: [{{conditions: [
               {{type: Accepted, status: 'False', reason: Invalid, observedGeneration: {generation}}}]}}]}}}}"
        ));
    };
    refuse(&mut world, 0);
    assert_eq!(
        world.in_force(),
        Some(in_flight(20)),
        "an earlier version was refused"
    );
    refuse(&mut world, 1);
    traffic::watch(&mut world, 0.0, None, &[]);
    world.limit(in_flight(20));
    assert!(world.object(KIND, OWN).is_null());
    let problem = world.inspect().unwrap_err();
    assert_eq!(problem.reason, Reason::LimitTakenBack);
    assert!(problem.message.contains("Invalid"), "{problem}");
    world.now += 601.0;
    world.limit(in_flight(20));
    assert_eq!(world.in_force(), Some(in_flight(20)));
}

#[test]
fn backends_with_filters_have_a_breaker_each_and_the_busiest_is_not_starved() {
    for (backends, counters) in [
        ("{name: a}, {name: b}", 1),
        ("{name: a, filters: [{}]}, {name: b}", 2),
        (
            "{name: a, filters: [{}], weight: 5}, {name: b, weight: 95}",
            1,
        ),
    ] {
        let mut world = world();
        world.apply(&format!(
            "{{kind: HTTPRoute, metadata: {{name: orders}}, spec: {{rules: [{{backendRefs: [{backends}]}}]}}}}"
        ));
        let limiter = world.inspect().unwrap().limiter;
        assert_eq!(limiter.counters_per_proxy, counters, "{backends}");
    }
}

#[test]
fn a_route_on_a_listener_set_keeps_the_gateways_breaker() {
    let mut world = world();
    on_gateway(&mut world, "circuitBreaker: {maxConnections: 7}");
    world.apply(
        "
{kind: ListenerSet, metadata: {name: team}, spec: {parentRef: {name: edge, namespace: infra}}}
---
{kind: HTTPRoute, metadata: {name: orders}, spec: {parentRefs: [{kind: ListenerSet, name: team}]}}
---
kind: BackendTrafficPolicy
metadata: {name: listener, namespace: infra}
spec: {targetRefs: [{kind: Gateway, name: edge, sectionName: web}], circuitBreaker: {maxConnections: 1}}",
    );
    world.limit(in_flight(20));
    let breaker = &world.object(KIND, OWN)["spec"]["circuitBreaker"];
    assert_eq!(breaker["maxConnections"], 7);

    world.store.unlistable = Some(("ListenerSet", Reason::Forbidden));
    assert!(world.inspect().is_ok());
}

#[test]
fn a_gateways_error_page_in_a_config_map_forbids_the_merge() {
    for (body, is_limited) in [("valueRef: {name: pages}", false), ("inline: sorry", true)] {
        let mut world = world();
        on_gateway(
            &mut world,
            &format!("responseOverride: [{{response: {{body: {{{body}}}}}}}]"),
        );
        let result = world.try_reach(DesiredLimit::InForce(in_flight(20)));
        let reason = result.err().map(|problem| problem.reason);
        assert_eq!(reason, (!is_limited).then_some(Reason::LimitConflict));
        assert_eq!(world.object(KIND, OWN).is_object(), is_limited);
    }
}

#[test]
fn missing_series_are_put_down_to_the_pods_while_none_is_ready() {
    let world = world();
    for has_no_ready_pod in [true, false] {
        let subject = crate::metrics::Subject {
            has_no_ready_pod,
            ..Default::default()
        };
        let cause = world
            .providers
            .why_no_series(&world.context(&world.store), &subject);
        let names_pods = cause.is_some_and(|cause| cause.message.contains("no pod is ready"));
        assert_eq!(names_pods, has_no_ready_pod);
    }
}

/// The rules that a policy names, with `*` for the whole route, and its number.
fn covered(world: &World, name: &str) -> (Vec<String>, u64) {
    let spec = &world.object(KIND, name)["spec"];
    let targets = spec["targetRefs"].as_array().unwrap().iter();
    let rules = targets.map(|target| target["sectionName"].as_str().unwrap_or("*").into());
    (
        rules.collect(),
        spec["circuitBreaker"]["maxParallelRequests"]
            .as_u64()
            .unwrap(),
    )
}

#[test]
fn envoy_gateways_rules_get_policies_that_never_share_a_target_and_keep_the_gateways_limits() {
    let mut world = route_names::world("EnvoyGateway", "{kind: HTTPRoute, name: web}", HTTP_ROUTE);
    on_gateway(
        &mut world,
        "circuitBreaker: {maxConnections: 7, maxParallelRequests: 50}",
    );
    let [quote, rest] = ["/quote", "HTTPRoute web"].map(|group| group_name(OWN, group));
    world.plan_routes(&[("/quote", 80)]);
    assert_eq!(world.limit(in_flight(12)), 0.0);
    assert_eq!(covered(&world, OWN), (vec!["*".into()], 12));
    assert_eq!(covered(&world, &quote), (vec!["quote".into()], 50));
    assert_eq!(
        world.object(KIND, &quote)["spec"]["circuitBreaker"]["maxConnections"],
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
        let generation = &world.object(KIND, name)["metadata"]["generation"];
        let condition = json!({"type": "Accepted", "status": "False", "reason": reason, "observedGeneration": generation});
        let status = json!({"status": {"ancestors": [{"conditions": [condition]}]}});
        world.store.put([KIND, "shop", name], &status);
        assert_eq!(world.inspect().unwrap().refusal.is_some(), is_refusal);
    }
    world.reach(DesiredLimit::Standby);
    assert_eq!(count(&world, KIND), 0);
}

#[test]
fn a_rule_gets_no_policy_before_envoy_gateway_1_6_nor_under_one_of_the_users() {
    let mut world = route_names::world("EnvoyGateway", "{kind: HTTPRoute, name: web}", HTTP_ROUTE);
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
            "{{kind: {KIND}, metadata: {{name: theirs}},
              spec: {{targetRefs: [{{kind: HTTPRoute, name: web, sectionName: {section}}}]}}}}"
        ));
        assert_eq!(
            groups(&world)
                .iter()
                .filter(|group| group.0.is_none())
                .count(),
            without
        );
    }
}

#[test]
fn an_old_envoy_gateway_gets_only_its_own_fields_and_never_loses_the_gateways_settings() {
    let mut world = world();
    world.store.spec_schema = Some("properties: {rateLimit: {required: [type]}}");
    world.limit(per_second(20));
    let spec = &world.object("BackendTrafficPolicy", OWN)["spec"];
    assert_eq!(
        (&spec["mergeType"], &spec["rateLimit"]["type"]),
        (&Value::Null, &json!("Local"))
    );

    on_gateway(&mut world, "timeout: {http: {requestTimeout: 9s}}");
    let problem = world
        .try_reach(DesiredLimit::InForce(in_flight(20)))
        .unwrap_err();
    assert!(problem.message.contains("infra/edge"), "{problem}");
    assert!(world.object("BackendTrafficPolicy", OWN).is_null());
}
