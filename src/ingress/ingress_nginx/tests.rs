use crate::{
    act::limit_tests::{traffic::watch, *},
    policy::Signal::{Admitted, Rejected},
};

const RPS: &str = "nginx.ingress.kubernetes.io/limit-rps";

fn world() -> World {
    World::new(
        "{ingress: {provider: IngressNginx, targetRefs: [{kind: Ingress, name: orders}]},
          rateLimit: {perClient: true}}",
        "{kind: Ingress, metadata: {name: orders}}",
    )
}

fn set_rps(world: &mut World, value: &str) {
    let metadata = json!({"name": "orders", "annotations": {RPS: value}});
    world.apply(&json!({"kind": "Ingress", "metadata": metadata}).to_string());
}

#[test]
fn beside_the_users_rate_only_connections_are_limited() {
    let mut world = world();
    set_rps(&mut world, "50");
    assert_eq!(
        world.inspect().unwrap().limiter.only,
        Some(LimitKind::Concurrency)
    );
    world.limit(per_second(5));
    assert_eq!(world.annotation("Ingress", "orders", RPS), "50");
    world.edit_policy("rateLimit: {by: Rate}");
    assert_eq!(world.inspect().unwrap_err().reason, Reason::LimitConflict);
}

#[test]
fn the_users_rate_is_tightened_never_loosened_and_their_last_word_stands() {
    let mut world = world();
    set_rps(&mut world, "50");
    world.edit_policy("rateLimit: {patchExisting: true}");
    let before = world.snapshot();
    for (wanted, written) in [(5, "5"), (80, "50"), (7, "7")] {
        world.limit(per_second(wanted));
        assert_eq!(world.annotation("Ingress", "orders", RPS), written);
    }
    world.reach(DesiredLimit::Standby);
    assert_eq!(world.snapshot(), before);

    world.limit(per_second(5));
    set_rps(&mut world, "60");
    assert_eq!(world.inspect().unwrap().revert.unwrap().manager, "person");
    world.limit(per_second(5));
    world.reach(DesiredLimit::Released);
    assert_eq!(world.annotation("Ingress", "orders", RPS), "60");
}

#[test]
fn a_damaged_note_is_removed_and_harms_nothing_else() {
    let mut world = world();
    let before = world.snapshot();
    for note in [
        "{",
        r#"{"before": 1, "after": [2]}"#,
        r#"{"before": 1, "after": {"metadata": {}}}"#,
    ] {
        let metadata = json!({"name": "orders", "annotations": {"unstarve.io/undo": note}});
        world.apply(&json!({"kind": "Ingress", "metadata": metadata}).to_string());
        world.limit(in_flight(3));
        world.reach(DesiredLimit::Released);
        assert_eq!(world.snapshot(), before);
    }
}

#[test]
fn a_limit_that_rejects_nothing_is_reported() {
    for (admitted, rejected, is_reported) in
        [(100.0, 0.0, true), (100.0, 20.0, false), (6.0, 0.0, false)]
    {
        let mut world = world();
        world.limit(per_second(5));
        let signals = [(Admitted, admitted), (Rejected, rejected)];
        assert_eq!(watch(&mut world, 15.0, Some(100.0), &signals), None);
        let problem = watch(&mut world, 30.0, Some(100.0), &signals);
        assert_eq!(problem.is_some(), is_reported, "{admitted} {rejected}");
    }
}
