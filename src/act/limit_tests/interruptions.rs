//! Random wishes and edits of the policy, with the process stopping between any two writes, the
//! record lost, and the caches up to a second behind.

use super::*;
use crate::policy::marks::group_name;

const ROUTE_KINDS: [&str; 4] = ["Service", "Ingress", "IngressRoute", "HTTPRoute"];
/// Those of the routes of each kind.
const GROUPS: [&str; 3] = [
    "Ingress orders",
    "/ (IngressRoute orders, rule 0)",
    "/ (IngressRoute orders, rule 1)",
];
const TICK: Seconds = 0.5;
/// How long Traefik may go on seeing an object as it was.
const THROTTLE: Seconds = 2.0;

#[test]
fn no_route_points_at_a_missing_middleware_and_nothing_is_orphaned() {
    let others = [
        "{ingress: {provider: EnvoyGateway, targetRefs: [{kind: HTTPRoute, name: orders}]}}",
        "{ingress: {provider: Istio, targetRefs: [{kind: Service, name: orders}]}}",
        "{ingress: {provider: IngressNginx, targetRefs: [{kind: Ingress, name: orders}]}}",
        "{rateLimit: null}",
    ];
    let specs = [ROUTE_KINDS.map(traefik::spec), others.map(String::from)].concat();
    let groups = GROUPS.map(|group| group_name(OWN, group));
    let names = [&[OWN.to_owned()], &groups[..]].concat();
    let mut times_attached = vec![0; names.len()];
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = traefik::world("Service");
        let before = world.snapshot();
        let mut history = vec![world.store.clone(); 3];
        let mut last_seen = vec![(UnixTime::EPOCH, world.now); names.len()];
        let (mut desired, mut lag) = (DesiredLimit::Standby, 0);
        let is_forgetful = seed % 2 == 1;
        for _ in 0..200 {
            world.now += TICK;
            match random.u8(..40) {
                0 => world.edit_policy(random.choice(&specs).unwrap()),
                1 => desired = DesiredLimit::Released,
                2 => desired = DesiredLimit::Standby,
                3 => desired = DesiredLimit::InForce(in_flight(random.u32(..50))),
                4 => desired = DesiredLimit::InForce(per_second(random.u32(..50))),
                5 if is_forgetful => world.undo = LimitUndo::default(),
                6 => world.measure_routes(random.bool(), random.bool()),
                7..12 => {
                    let numbers = GROUPS.map(|group| (group, random.u32(..9)));
                    world.plan_routes(&numbers[random.usize(..2)..random.usize(1..4)]);
                }
                _ => {}
            }
            history.rotate_right(1);
            history[0] = world.store.clone();
            // A watch may fall behind, but never goes back.
            lag = random.usize(..3).min(lag + 1);
            if let Ok(Step::Do { undo, writes, .. }) = world.step(&history[lag], desired) {
                world.undo = undo;
                for write in &writes {
                    if random.u8(..4) == 0 || !world.store.perform(write) {
                        break;
                    }
                }
            }
            for (index, name) in names.iter().enumerate() {
                let refers = |kind| {
                    let mut route = world.object(kind, "orders").clone();
                    route["metadata"]["annotations"]["unstarve.io/holder"].take();
                    let text = route.to_string();
                    text.contains(&format!("\"{name}")) || text.contains(&format!("shop-{name}"))
                };
                let (last_attached, last_missing) = &mut last_seen[index];
                let middleware = world.object("Middleware", name);
                if ROUTE_KINDS.into_iter().any(refers) {
                    *last_attached = world.now;
                    times_attached[index] += 1;
                    let owners = &middleware["metadata"]["ownerReferences"];
                    assert!(owners[0].is_null(), "seed {seed}: it may be collected");
                }
                if middleware.is_null() {
                    *last_missing = world.now;
                }
                let margin = (*last_attached - *last_missing).abs();
                assert!(margin > THROTTLE, "seed {seed}, {name}: {:#?}", world.undo);
            }
        }
        world.reach(DesiredLimit::Released);
        assert_eq!(world.snapshot(), before, "seed {seed}");
        assert!(world.undo.is_empty(), "seed {seed}");
    }
    assert!(
        times_attached[0] > 500 && times_attached.iter().all(|times| *times > 10),
        "{times_attached:?}"
    );
}
