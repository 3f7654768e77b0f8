use crate::act::limit_tests::*;

fn world() -> World {
    World::new(
        "{ingress: {provider: Istio, targetRefs: [{kind: Service, name: orders}]}, rateLimit: {}}",
        "{kind: Service, metadata: {name: orders}, spec: {selector: {app: orders}}}",
    )
}

#[test]
fn the_meshs_defaults_and_the_destination_rules_pool_are_kept() {
    let mut world = world();
    world.apply(
        "
kind: Sidecar
metadata: {name: default, namespace: istio-system}
spec: {egress: [{hosts: [./*]}], outboundTrafficPolicy: {mode: REGISTRY_ONLY}}
---
kind: DestinationRule
metadata: {name: all}
spec: {host: '*.local', trafficPolicy: {connectionPool: {tcp: {maxConnections: 1}}}}
---
kind: DestinationRule
metadata: {name: orders}
spec: {host: orders, trafficPolicy: {connectionPool: {tcp: {maxConnections: 9}, http: {http2MaxRequests: 30}}}}
---
{kind: Sidecar, metadata: {name: web}, spec: {workloadSelector: {labels: {app: web}}}}",
    );
    let before = world.snapshot();
    world.limit(in_flight(8));
    let expected = "
workloadSelector: {labels: {app: orders}}
egress: [{hosts: [./*]}]
outboundTrafficPolicy: {mode: REGISTRY_ONLY}
inboundConnectionPool: {tcp: {maxConnections: 9}, http: {http2MaxRequests: 8}}";
    assert_eq!(world.object("Sidecar", OWN)["spec"], yaml(expected));
    assert!(world.inspect().unwrap().limiter.per_pod);
    world.limit(in_flight(80));
    assert_eq!(world.in_force(), Some(in_flight(30)));
    world.reach(DesiredLimit::Standby);
    assert_eq!(world.snapshot(), before);
}

#[test]
fn the_workloads_own_sidecar_is_tightened_on_every_port_and_restored() {
    let mut world = world();
    world.apply(
        "{kind: Sidecar, metadata: {name: theirs}, spec: {workloadSelector: {labels: {app: orders}},
          ingress: [{port: {number: 80}, connectionPool: {http: {http2MaxRequests: 99}}}]}}",
    );
    assert_eq!(world.inspect().unwrap_err().reason, Reason::LimitConflict);
    world.edit_policy("rateLimit: {patchExisting: true}");
    let before = world.snapshot();
    world.limit(in_flight(8));
    let spec = &world.object("Sidecar", "theirs")["spec"];
    assert_eq!(spec["inboundConnectionPool"]["http"]["http2MaxRequests"], 8);
    assert_eq!(
        spec["ingress"][0]["connectionPool"]["http"]["http2MaxRequests"],
        8
    );
    world.reach(DesiredLimit::Released);
    assert_eq!(world.snapshot(), before);
}

#[test]
fn what_cannot_be_kept_is_refused() {
    for (object, reason) in [
        (
            "{kind: Sidecar, metadata: {name: team}, spec: {workloadSelector: {labels: {team: a}}}}",
            Reason::LimitConflict,
        ),
        (
            "{kind: DestinationRule, metadata: {name: orders}, spec: {host: orders.shop.svc.cluster.local,
              trafficPolicy: {portLevelSettings: [{connectionPool: {}}]}}}",
            Reason::LimitConflict,
        ),
        (
            "{kind: Service, metadata: {name: orders}, spec: {selector: null}}",
            Reason::RouteUnsuitable,
        ),
    ] {
        let mut world = world();
        world.edit_policy("rateLimit: {patchExisting: true}");
        world.apply(object);
        assert_eq!(world.inspect().unwrap_err().reason, reason, "{object}");
    }
}

#[test]
fn another_policys_limit_is_not_in_the_way() {
    let mut world = world();
    world.apply(
        "{kind: Sidecar, spec: {workloadSelector: {labels: {name: cart}}},
          metadata: {name: unstarve-cart-1, annotations: {unstarve.io/limit: 4 in flight}}}",
    );
    world.limit(in_flight(8));
    assert_eq!(world.in_force(), Some(in_flight(8)));
}

#[test]
fn of_two_destination_rules_for_a_host_the_one_with_a_traffic_policy_is_kept() {
    let mut world = world();
    world.apply(
        "
{kind: DestinationRule, metadata: {name: a}, spec: {host: orders, subsets: []}}
---
{kind: DestinationRule, metadata: {name: b}, spec: {host: orders, trafficPolicy: {connectionPool: {tcp: {maxConnections: 9}}}}}",
    );
    world.limit(in_flight(8));
    let pool = &world.object("Sidecar", OWN)["spec"]["inboundConnectionPool"];
    assert_eq!(pool["tcp"]["maxConnections"], 9);
}
