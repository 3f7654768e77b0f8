//! A route refers to the Middleware only while every proxy that serves the route is known to load it.

use super::{route_names::ingress, *};
use crate::policy::marks::group_name;

const KINDS: [&str; 4] = ["Service", "Ingress", "IngressRoute", "HTTPRoute"];

#[track_caller]
pub fn assert_only_scales(world: &mut World, words: &str) {
    let (before, problem) = (world.snapshot(), world.inspect().unwrap_err());
    assert_eq!(problem.reason, Reason::RouteUnsuitable);
    assert!(problem.message.contains(words), "{problem}");
    assert_eq!(
        world.try_reach(DesiredLimit::InForce(in_flight(12))),
        Err(problem)
    );
    assert_eq!(world.snapshot(), before);
}

#[track_caller]
pub fn assert_limits(world: &mut World) {
    world.limit(in_flight(12));
    assert_eq!(world.in_force(), Some(in_flight(12)));
}

/// A second Traefik, which reads only the Middlewares with its label.
fn run_internal(world: &mut World, ingress_option: &str) {
    let args = [
        "--providers.kubernetescrd.labelSelector=traefik=internal",
        &format!("--providers.kubernetesingress.{ingress_option}"),
    ];
    let container = json!({"name": "traefik", "image": "traefik:v3.7.1", "args": args});
    let metadata = json!({"namespace": "inner", "name": "traefik"});
    let pod = json!({"kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}});
    world.apply(&pod.to_string());
    bind_default_account(world, "inner");
}

fn add_internal_ingress(world: &mut World) {
    let object = ingress("internal", &[["staff", "/", "orders"]]);
    world.apply(object.trim_end_matches("---\n"));
    world.apply(
        "{kind: Ingress, metadata: {name: internal, labels: {traefik: internal}},
          spec: {ingressClassName: internal}}",
    );
}

fn referring(world: &World) -> Vec<&'static str> {
    let places = [
        ("the Service", "Service", "orders", ON_SERVICE),
        ("public", "Ingress", "orders", ON_INGRESS),
        ("internal", "Ingress", "internal", ON_INGRESS),
    ];
    let found = places.into_iter();
    let found = found.filter(|(_, kind, name, key)| world.annotation(kind, name, key).is_string());
    found.map(|(label, ..)| label).collect()
}

#[test]
fn a_traefik_whose_settings_cannot_be_seen_gets_no_reference_until_the_admin_states_them() {
    for kind in KINDS {
        for arguments in [
            "--configFile=/traefik.yaml",
            "--providers.kubernetescrd.labelSelector=$(SELECTOR)",
        ] {
            let mut world = world(kind);
            run(&mut world, "traefik:v3.7.1", arguments);
            assert_only_scales(&mut world, "providers.traefik.safeNaming");
            world.configure("traefik: {safeNaming: true}");
            assert_limits(&mut world);
        }
        let mut world = world(kind);
        world.configure("traefik: {pods: {namespace: edge}}");
        assert_only_scales(&mut world, "pods.namespace to traefik");
        world.store.is_confined = true;
        assert_only_scales(&mut world, "no pod of Traefik is seen");
        world.configure("traefik: {safeNaming: true}");
        assert_only_scales(&mut world, "runs with safeNaming=false");
    }
}

#[test]
fn a_second_traefik_that_would_not_load_the_middleware_never_sees_a_reference() {
    for option in ["labelSelector=traefik=internal", "ingressClass=internal"] {
        let mut world = world("Service");
        run_internal(&mut world, option);
        assert_limits(&mut world);
        assert_eq!(referring(&world), ["the Service"]);

        add_internal_ingress(&mut world);
        assert_limits(&mut world);
        assert_eq!(referring(&world), ["public"]);
        let message = world.inspect().unwrap().problem.unwrap().message;
        assert!(
            message.contains("Ingress internal") && message.contains("namespace inner"),
            "{message}"
        );
    }
}

#[test]
fn the_admin_decides_where_further_traefiks_are_looked_for() {
    let mut world = world("Ingress");
    run_internal(&mut world, "allowEmptyServices");
    assert_only_scales(&mut world, "namespace inner");
    world.store.is_confined = true;
    world.configure("traefik: {otherNamespaces: [inner]}");
    assert_only_scales(&mut world, "namespace inner");
    world.store.is_confined = false;
    world.configure("traefik: {otherNamespaces: []}");
    assert_limits(&mut world);
}

#[test]
fn an_operator_that_may_not_search_the_cluster_leaves_an_ingress_of_a_second_class_alone() {
    let mut world = world("Service");
    world.store.is_confined = true;
    add_internal_ingress(&mut world);
    assert_limits(&mut world);
    assert_eq!(referring(&world), ["public"]);
    world.configure("traefik: {otherNamespaces: []}");
    assert_limits(&mut world);
    assert_eq!(referring(&world), ["the Service"]);
}

#[test]
fn a_gateway_route_gets_no_filter_in_a_namespace_with_two_dashes() {
    let mut world = world("HTTPRoute");
    world.policy.metadata.namespace = Some("pr--7".into());
    world.apply(
        "{kind: HTTPRoute, metadata: {namespace: pr--7, name: orders},
          spec: {rules: [{backendRefs: [{name: orders}]}]}}",
    );
    assert_only_scales(&mut world, "with -- in its name");
    run(
        &mut world,
        "traefik:v3.7.11",
        "--providers.kubernetescrd.safeNaming",
    );
    assert_limits(&mut world);
}

#[test]
fn a_gateway_route_gets_a_filter_only_if_traefik_has_accepted_it_on_every_gateway() {
    const TRAEFIK: &str = "traefik.io/gateway-controller";
    let report = |gateway, controller, status| {
        let conditions = json!([{"type": "Accepted", "status": status}]);
        json!({"parentRef": {"name": gateway}, "controllerName": controller, "conditions": conditions})
    };
    let mut world = world("HTTPRoute");
    let set_second = |world: &mut World, second| {
        let route = json!({
            "kind": "HTTPRoute",
            "metadata": {"name": "orders"},
            "spec": {"parentRefs": [{"name": "old"}, {"name": "new", "namespace": "shop"}]},
            "status": {"parents": [report("old", TRAEFIK, "True"), second]},
        });
        world.apply(&route.to_string());
    };
    for second in [
        report(
            "new",
            "gateway.envoyproxy.io/gatewayclass-controller",
            "True",
        ),
        report("new", TRAEFIK, "False"),
        report("gone", TRAEFIK, "True"),
    ] {
        set_second(&mut world, second);
        assert_only_scales(&mut world, "Gateway shop/new");
    }
    // Traefik 3.7.1 also accepts a route on another proxy's Gateway.
    set_second(&mut world, report("new", TRAEFIK, "True"));
    let set_class = |world: &mut World, gateway, class| {
        let spec = json!({"gatewayClassName": class});
        world.apply(
            &json!({"kind": "Gateway", "metadata": {"name": gateway}, "spec": spec}).to_string(),
        );
    };
    set_class(&mut world, "old", "traefik");
    assert_only_scales(&mut world, "the class of its other Gateways");
    set_class(&mut world, "new", "envoy");
    assert_only_scales(&mut world, "the class of its other Gateways");
    set_class(&mut world, "new", "traefik");
    assert_limits(&mut world);
}

#[test]
fn a_middleware_with_the_same_name_in_traefik_takes_the_limit_off() {
    let group = group_name(OWN, "Ingress orders");
    for (namespace, name) in [
        ("shop-unstarve", &OWN["unstarve-".len()..]),
        ("shop", &OWN.replace('-', ".")),
        ("shop-unstarve", &group["unstarve-".len()..]),
    ] {
        let mut world = world("Ingress");
        world.apply(&format!(
            "{{kind: Middleware, metadata: {{namespace: shop-eu, name: {OWN}}}}}"
        ));
        assert_limits(&mut world);
        world.apply(&format!(
            "{{kind: Middleware, metadata: {{namespace: {namespace}, name: {name}}}}}"
        ));
        let problem = world
            .try_reach(DesiredLimit::InForce(in_flight(12)))
            .unwrap_err();
        assert!(problem.message.contains(name), "{problem}");
        assert!(referring(&world).is_empty());
    }
}

#[test]
fn the_waits_follow_traefiks_throttling_even_once_the_record_is_lost() {
    let mut world = world("Ingress");
    let throttles =
        "--providers.providersThrottleDuration=6 --providers.kubernetescrd.throttleDuration=1500ms";
    run(&mut world, "traefik:v3.7.1", throttles);
    assert!(world.limit(in_flight(12)) > 7.5);
    world.undo = LimitUndo::default();
    world.edit_policy("{ingress: null, rateLimit: null}");
    assert!(world.reach(DesiredLimit::Released) > 7.5);

    for duration in ["1m", "soon"] {
        let mut world = super::world("Ingress");
        let throttle = format!("--providers.kubernetesingress.throttleDuration={duration}");
        run(&mut world, "traefik:v3.7.1", &throttle);
        assert_only_scales(&mut world, "throttleDuration");
    }
}

#[test]
fn a_deletion_waits_until_no_route_refers_to_the_middleware() {
    for kind in KINDS {
        let mut world = world(kind);
        let before = world.snapshot();
        let metadata = |world: &World| world.object("Middleware", OWN)["metadata"].clone();
        world.reach(DesiredLimit::Standby);
        assert!(metadata(&world)["finalizers"].is_null());
        world.limit(in_flight(20));
        world.store.request_deletion(["Middleware", "shop", OWN]);
        assert_limits(&mut world);

        world.reach(DesiredLimit::Standby);
        assert!(metadata(&world)["deletionTimestamp"].is_string());
        world.now += 10.0;
        world.reach(DesiredLimit::Standby);
        world.reach(DesiredLimit::Standby);
        let recreated = metadata(&world);
        assert!(recreated.is_object() && recreated["deletionTimestamp"].is_null());

        assert_limits(&mut world);
        world.store.request_deletion(["Middleware", "shop", OWN]);
        world.undo = LimitUndo::default();
        world.reach(DesiredLimit::Released);
        assert_eq!(world.snapshot(), before);
    }
}

#[test]
fn an_operator_with_only_roles_sets_no_finalizer() {
    let mut world = world("Ingress");
    world.store.is_confined = true;
    assert_limits(&mut world);
    assert!(world.object("Middleware", OWN)["metadata"]["finalizers"].is_null());
}
