//! Limits at Traefik, carried out on objects in memory.

mod backends;
mod groups;
mod routers;
mod safe_references;
mod tenants;
mod trial;
mod trust;
mod versions;

use std::sync::Arc;

use parking_lot::Mutex;

use crate::act::limit_tests::*;

pub const ON_SERVICE: &str = "traefik.ingress.kubernetes.io/service.middlewares";
pub const ON_INGRESS: &str = "traefik.ingress.kubernetes.io/router.middlewares";

const INGRESS_CLASS: &str = "
kind: IngressClass
metadata: {namespace: '', name: traefik, annotations: {meta.helm.sh/release-namespace: traefik}}
spec: {controller: traefik.io/ingress-controller}
";

const ROUTES: &str = "
{kind: Service, metadata: {name: orders}, spec: {selector: {app: orders}}}
---
kind: Ingress
metadata: {name: orders}
spec:
  rules:
    - http:
        paths:
          - {path: /a, backend: {service: {name: orders, port: {number: 80}}}}
          - {path: /b, backend: {service: {name: orders, port: {number: 80}}}}
---
kind: IngressRoute
metadata: {name: orders}
spec:
  routes:
    - {match: a, services: [{name: orders}], middlewares: [{name: auth}]}
    - {match: b, services: [{name: orders}]}
---
kind: HTTPRoute
metadata: {name: orders}
spec:
  rules:
    - {matches: [{path: a}, {path: b}], backendRefs: [{name: orders, port: 80}]}
    - {filters: [{type: RequestRedirect}]}
";

pub fn spec(kind: &str) -> String {
    let target = format!("{{kind: {kind}, name: orders}}");
    format!("{{ingress: {{provider: Traefik, targetRefs: [{target}]}}, rateLimit: {{}}}}")
}

pub fn world(kind: &str) -> World {
    let mut world = World::new(&spec(kind), ROUTES);
    run(&mut world, "traefik:v3.7.1", "");
    world
}

/// Makes that Traefik's one pod, with the providers on and `more` arguments.
pub fn run(world: &mut World, image: &str, more: &str) {
    let providers = "--providers.kubernetescrd --providers.kubernetesingress --providers.kubernetesgateway=true";
    let args: Vec<_> = providers
        .split(' ')
        .chain(more.split_whitespace())
        .collect();
    run_pod(
        world,
        "traefik",
        json!({"name": "traefik", "image": image, "args": args}),
    );
}

pub fn run_pod(world: &mut World, name: &str, container: Value) {
    let metadata = json!({"namespace": "traefik", "name": name});
    let pod = json!({"kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}});
    world.apply(&pod.to_string());
    world.apply(INGRESS_CLASS);
    bind_default_account(world, "traefik");
}

/// Gives the pods of `namespace` rights in the whole cluster, as Traefik's chart does.
fn bind_default_account(world: &mut World, namespace: &str) {
    world.apply(&format!(
        "{{kind: ClusterRoleBinding, metadata: {{namespace: '', name: {namespace}}},
          subjects: [{{kind: ServiceAccount, namespace: {namespace}, name: default}}]}}"
    ));
}

/// One whose settings are in a file, so that the admin has to state them.
pub fn run_unreadable(world: &mut World) {
    run(world, "traefik:v3.7.1", "--configFile=/traefik.yaml");
    world.configure("traefik: {safeNaming: false}");
}

fn annotate(world: &mut World, kind: &str, key: &str, value: Value) {
    let metadata = json!({"name": "orders", "annotations": {key: value}});
    world.apply(&json!({"kind": kind, "metadata": metadata}).to_string());
}

#[test]
fn every_kind_of_route_is_limited_and_left_as_it_was() {
    for (kind, counters) in [
        ("Service", 1),
        ("Ingress", 2),
        ("IngressRoute", 2),
        ("HTTPRoute", 2),
    ] {
        let mut world = world(kind);
        let before = world.snapshot();
        for limit in [in_flight(12), per_second(90)] {
            world.limit(limit);
            let limiter = world.inspect().unwrap().limiter;
            assert_eq!(
                (limiter.in_force, limiter.counters_per_proxy),
                (Some(limit), counters)
            );
            assert!(world.object(kind, "orders").to_string().contains(OWN));
        }
        let spec = &world.object("Middleware", OWN)["spec"];
        assert_eq!(spec["rateLimit"]["average"], 90);
        assert!(
            spec.get("inFlightReq").is_none(),
            "two types break the route"
        );
        world.reach(DesiredLimit::Released);
        assert_eq!(world.snapshot(), before);
        assert!(world.undo.is_empty());
    }
}

#[test]
fn from_standby_a_limit_takes_no_time_and_a_new_number_one_write() {
    let mut world = world("Service");
    world.reach(DesiredLimit::Standby);
    assert_eq!(world.in_force(), None);
    world.now += 10.0;
    assert_eq!(world.limit(in_flight(12)), 0.0);
    let (writes, undo) = (world.writes, world.undo.clone());
    world.limit(in_flight(12));
    world.limit(in_flight(20));
    assert_eq!((world.writes, &world.undo), (writes + 1, &undo));
}

#[test]
fn the_garbage_collector_never_gets_the_middleware() {
    let mut world = world("Service");
    world.reach(DesiredLimit::Standby);
    let metadata = json!({"name": OWN, "ownerReferences": [{"apiVersion": "v1", "kind": "A", "name": "a", "uid": "1"}]});
    world.apply(&json!({"kind": "Middleware", "metadata": metadata}).to_string());
    world.reach(DesiredLimit::Standby);
    assert_eq!(
        world.object("Middleware", OWN)["metadata"]["ownerReferences"],
        json!([])
    );
}

#[test]
fn zero_is_never_written() {
    let mut world = world("Service");
    world.limit(in_flight(0));
    assert_eq!(
        world.object("Middleware", OWN)["spec"]["inFlightReq"]["amount"],
        1
    );
}

#[test]
fn the_users_middlewares_stay_even_if_added_meanwhile() {
    let mut world = world("Ingress");
    annotate(&mut world, "Ingress", ON_INGRESS, json!("a@file, b@file"));
    world.limit(in_flight(12));
    let attached = format!("a@file, b@file,shop-{OWN}@kubernetescrd");
    assert_eq!(*world.annotation("Ingress", "orders", ON_INGRESS), attached);
    annotate(
        &mut world,
        "Ingress",
        ON_INGRESS,
        json!(attached + ",c@file"),
    );
    assert_eq!(world.inspect().unwrap().revert, None);
    world.reach(DesiredLimit::Standby);
    let left = world.annotation("Ingress", "orders", ON_INGRESS);
    assert_eq!(left, "a@file, b@file,c@file");
}

#[test]
fn without_service_middlewares_only_ingresses_of_that_service_alone_are_limited() {
    let mut world = world("Service");
    world.configure("traefik: {serviceMiddlewares: false}");
    world.apply(
        "{kind: Ingress, metadata: {name: mixed}, spec: {defaultBackend: {service: {name: web}},
          rules: [{http: {paths: [{backend: {service: {name: orders}}}]}}]}}",
    );
    world.limit(in_flight(12));
    assert!(world.annotation("Service", "orders", ON_SERVICE).is_null());
    assert!(
        world
            .annotation("Ingress", "orders", ON_INGRESS)
            .is_string()
    );
    assert!(world.annotation("Ingress", "mixed", ON_INGRESS).is_null());
    let problem = world.inspect().unwrap().problem.unwrap();
    assert!(problem.message.contains("Ingress mixed"), "{problem}");
}

#[test]
fn a_middleware_that_is_deleted_by_force_is_recreated_or_else_detached() {
    let mut world = world("Service");
    world.limit(in_flight(12));
    world.delete("Middleware", OWN);
    let next_write = |world: &mut World| {
        let step = world.step(&world.store, DesiredLimit::InForce(in_flight(12)));
        let Ok(Step::Do { undo, writes, .. }) = step else {
            panic!("{step:?}");
        };
        world.undo = undo;
        writes[0].kind.kind
    };
    assert_eq!(next_write(&mut world), "Middleware");
    // That write was refused.
    assert_eq!(next_write(&mut world), "Service");
}

#[test]
fn a_revert_names_the_manager_and_is_not_in_force() {
    let mut world = world("Service");
    world.limit(in_flight(12));
    annotate(&mut world, "Service", ON_SERVICE, Value::Null);
    assert_eq!(world.in_force(), None);
    assert_eq!(world.inspect().unwrap().revert.unwrap().manager, "person");
    world.limit(in_flight(12));
    assert_eq!(world.inspect().unwrap().revert, None);

    let loosen = "spec: {inFlightReq: {amount: 999}}";
    world.apply(&format!(
        "{{kind: Middleware, metadata: {{name: {OWN}}}, {loosen}}}"
    ));
    assert_eq!(world.in_force(), None);
    assert_eq!(world.inspect().unwrap().revert.unwrap().manager, "person");
}

#[test]
fn what_is_missing_is_named() {
    let reason = |world: &World| world.inspect().unwrap_err().reason;
    let mut world = world("Ingress");
    world.store.unlistable = Some(("Middleware", Reason::CrdMissing));
    assert_eq!(reason(&world), Reason::CrdMissing);
    world.reach(DesiredLimit::Standby);
    world.store.unlistable = None;

    world.configure("traefik: {enabled: false}");
    assert_eq!(reason(&world), Reason::ProviderDisabled);
    world.configure("{}");

    world.edit_policy(
        "ingress: {targetRefs: [{kind: Ingress, name: orders}, {kind: Ingress, name: typo}]}",
    );
    world.limit(in_flight(12));
    assert_eq!(world.in_force(), Some(in_flight(12)));
    assert!(
        world
            .inspect()
            .unwrap()
            .problem
            .unwrap()
            .message
            .contains("Ingress typo")
    );
    world.delete("Ingress", "orders");
    assert_eq!(reason(&world), Reason::RouteNotFound);

    world.edit_policy(&spec("Service"));
    assert_eq!(
        world.inspect().unwrap().problem.unwrap().reason,
        Reason::RouteUnsuitable
    );
}

#[test]
fn the_middleware_stays_while_a_route_cannot_be_checked() {
    let mut world = world("HTTPRoute");
    world.limit(in_flight(12));
    world.store.unlistable = Some(("HTTPRoute", Reason::Forbidden));
    assert_eq!(
        world.try_reach(DesiredLimit::Released).unwrap_err().reason,
        Reason::Forbidden
    );
    assert!(world.object("Middleware", OWN).is_object());
}

#[test]
fn names_suit_traefik_and_never_collide() {
    let name = |namespace: &str, name: &str| {
        let (namespace, name) = (namespace.into(), name.into());
        crate::policy::PolicyKey { namespace, name }.own_name()
    };
    assert_eq!(name("shop", "orders"), OWN);
    assert!(name("shop", "a.b--c").starts_with("unstarve-a-b-c-"));
    assert_ne!(name("shop", "a.b"), name("shop", "a-b"));
    assert!(name("shop", &"a".repeat(253)).len() <= 63);
}

#[test]
fn a_record_of_the_first_release_is_still_undone() {
    let mut world = world("Service");
    let before = world.snapshot();
    annotate(
        &mut world,
        "Service",
        ON_SERVICE,
        json!(format!("shop-{OWN}@kubernetescrd")),
    );
    world.apply(&format!("{{kind: Middleware, metadata: {{name: {OWN}}}}}"));
    let stored = format!(
        "
objects:
  - {{kind: Middleware, name: {OWN}, role: Created, stage: InPlace, since: &t '1970-01-02T00:00:00.000000Z'}}
  - {{kind: Service, name: orders, role: Attached, stage: Writing, since: *t}}
trial: {{since: *t, way: &way {{safeNaming: false, onService: true}}, isLastWay: false, hasPassed: true, unroutedBefore: 0.5}}
setback: {{cause: why, at: *t, retryAt: *t, generation: 1, failedWays: [*way]}}"
    );
    world.undo = serde_json::from_value(yaml(&stored)).unwrap();
    world.edit_policy("{ingress: null, rateLimit: null}");
    world.reach(DesiredLimit::Released);
    assert_eq!(world.snapshot(), before);
    assert!(world.undo.is_empty());
}

#[test]
fn a_release_opens_the_limit_before_it_touches_a_route() {
    let mut world = world("Service");
    world.limit(in_flight(12));
    let Ok(Step::Do { writes, .. }) = world.step(&world.store, DesiredLimit::Released) else {
        panic!("nothing is released");
    };
    assert!(world.store.perform(&writes[0]));
    let amount = &world.object("Middleware", OWN)["spec"]["inFlightReq"]["amount"];
    assert!(amount.as_u64().unwrap() > 100_000, "{amount}");
}

#[test]
fn a_deploy_that_reaches_the_cache_in_mid_step_is_not_undone() {
    for reads in 0..60 {
        let mut world = world("IngressRoute");
        world.try_reach(DesiredLimit::Standby).unwrap();
        world.now += 10.0;
        let earlier = Box::new(world.store.clone());
        world.apply(
            "{kind: IngressRoute, metadata: {name: orders},
              spec: {routes: [{match: c, services: [{name: orders}]}]}}",
        );
        let seen = MemoryObjects {
            earlier: Some((earlier, Arc::new(Mutex::new(reads)))),
            ..world.store.clone()
        };
        let step = world.step(&seen, DesiredLimit::InForce(in_flight(5)));
        if let Step::Do { writes, .. } = step.unwrap() {
            writes
                .iter()
                .for_each(|write| _ = world.store.perform(write));
        }
        let routes = &world.object("IngressRoute", "orders")["spec"]["routes"];
        assert_eq!(routes[0]["match"], "c", "after {reads} reads");
    }
}

#[test]
fn a_saved_route_loses_its_reference_and_keeps_those_of_others() {
    let mut world = world("IngressRoute");
    let others = "shop-auth@kubernetescrd,shop-unstarve-cart-0123abcd@kubernetescrd";
    let annotations = json!({ON_SERVICE: format!("{others},shop-{OWN}@kubernetescrd")});
    let metadata = json!({"name": "orders", "annotations": annotations});
    world.apply(&json!({"kind": "Service", "metadata": metadata}).to_string());
    world.reach(DesiredLimit::Standby);
    assert_eq!(world.annotation("Service", "orders", ON_SERVICE), others);
}

#[test]
fn the_middleware_stays_until_every_kind_of_route_has_been_looked_through() {
    let mut world = world("IngressRoute");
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

#[test]
fn a_route_from_which_a_gitops_tool_would_remove_the_limit_is_noted_before_any_episode() {
    for (kind, is_noted) in [
        ("IngressRoute", true),
        ("HTTPRoute", true),
        ("Ingress", false),
    ] {
        let mut world = world(kind);
        let has_note = |world: &World| {
            let warning = format!("Argo CD manages {kind} orders");
            let notes = world.inspect().unwrap().notes;
            notes.iter().any(|note| note.starts_with(&warning))
        };
        assert!(!has_note(&world));
        annotate(
            &mut world,
            kind,
            "argocd.argoproj.io/tracking-id",
            json!("shop"),
        );
        assert_eq!(has_note(&world), is_noted, "{kind}");
        world.edit_policy("rateLimit: null");
        assert!(!has_note(&world));
    }
}
