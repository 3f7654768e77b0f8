//! A new reference is taken back if the traffic shows that it has broken the route.

use super::*;
use crate::{
    act::limit_tests::traffic::watch,
    policy::Signal::{self, *},
};

const NOT_FOUND: &[(Signal, f64)] = &[(Offered, 0.0), (Latency, f64::NAN), (Unrouted, 40.0)];

fn limited() -> World {
    let mut world = world("Service");
    run_unreadable(&mut world);
    world.limit(in_flight(12));
    world
}

#[test]
fn each_way_that_breaks_the_route_is_taken_back_and_the_next_one_tried() {
    let mut world = limited();
    for (kind, key) in [("Service", ON_SERVICE), ("Ingress", ON_INGRESS)] {
        let reference = format!("shop-{OWN}@kubernetescrd");
        assert_eq!(*world.annotation(kind, "orders", key), reference);
        watch(&mut world, 15.0, Some(100.0), NOT_FOUND);
        assert_eq!(world.limit(in_flight(12)), 0.0);
        assert!(world.annotation(kind, "orders", key).is_null());
        assert!(world.inspect().unwrap_err().message.contains("404"));
        world.now += 5.0;
        world.limit(in_flight(12));
    }
    assert_eq!(world.inspect().unwrap_err().reason, Reason::LimitTakenBack);
    world.edit_policy("latencyObjective: 3s");
    world.limit(in_flight(12));
    assert_eq!(world.in_force(), Some(in_flight(12)));
}

#[test]
fn a_route_that_is_gone_for_another_reason_keeps_its_limit() {
    let others_404s = [(Offered, 30.0), (Latency, 60.0), (Unrouted, 40.0)];
    for (why, after, ready_for, signals) in [
        ("no pod is ready", 60.0, None, NOT_FOUND),
        ("a pod has only just recovered", 60.0, Some(12.0), NOT_FOUND),
        (
            "the 404s are older than the limit",
            5.0,
            Some(100.0),
            NOT_FOUND,
        ),
        (
            "the 404s are another route's",
            15.0,
            Some(100.0),
            &others_404s,
        ),
        ("nothing is measured", 60.0, Some(100.0), &[]),
        ("a short lull", 15.0, Some(100.0), &[(Admitted, 0.0)]),
    ] {
        let mut world = limited();
        watch(&mut world, after, ready_for, signals);
        assert!(world.inspect().is_ok(), "{why}");
    }
}

#[test]
fn only_requests_that_began_well_after_the_limit_prove_the_route() {
    for (after, latency, is_proof) in [(45.0, 0.4, true), (45.0, 50.0, false), (15.0, 0.4, false)] {
        let mut world = limited();
        let traffic = [(Offered, 50.0), (Latency, latency)];
        watch(&mut world, after, Some(100.0), &traffic);
        watch(&mut world, 60.0, Some(100.0), NOT_FOUND);
        assert_eq!(world.inspect().is_ok(), is_proof, "{after} {latency}");
    }
}

#[test]
fn a_burst_that_ends_amid_other_hosts_404s_is_no_lost_route() {
    let mut world = limited();
    let traffic = [(Admitted, 50.0), (Latency, 0.4), (Unrouted, 5.0)];
    watch(&mut world, 0.0, Some(100.0), &traffic);
    watch(&mut world, 15.0, Some(100.0), &traffic);
    watch(
        &mut world,
        60.0,
        Some(100.0),
        &[(Admitted, 0.0), (Unrouted, 6.0)],
    );
    assert!(world.inspect().is_ok());
}

#[test]
fn a_long_silence_counts_even_without_404s() {
    for (signal, cause) in [(Admitted, "another route"), (Unrouted, "no longer reports")] {
        let mut world = limited();
        watch(&mut world, 35.0, Some(100.0), &[(signal, 0.0)]);
        assert!(world.inspect().unwrap_err().message.contains(cause));
    }
}
