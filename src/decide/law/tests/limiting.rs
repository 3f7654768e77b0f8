use super::*;

fn limit_writes(plans: &[Proposal]) -> usize {
    plans
        .windows(2)
        .filter(|pair| {
            pair[0].limit.map(|limit| limit.written) != pair[1].limit.map(|limit| limit.written)
        })
        .count()
}

/// Offers 1,000 a second through 3 proxies, each with 2 counters of which the operator expects 1.
fn admitted_under_budget(budget: f64) -> f64 {
    let mut rig = Rig::new();
    *rig.limiting() = LimitSettings {
        when: LimitWhen::Always,
        by: LimitBy::Rate,
        min_rate: budget,
        max_rate: Some(budget),
    };
    rig.play(600.0, |rig| {
        let admitted = rig
            .limit_of_each()
            .map_or(1000.0, |each| (6.0 * each).min(1000.0));
        rig.healthy();
        rig.set_traffic(1000.0, admitted);
        rig.set(Signal::Proxies, 3.0);
    });
    6.0 * rig.limit_of_each().unwrap()
}

impl Rig {
    fn limit_of_each(&self) -> Option<f64> {
        self.seen
            .limit_in_force()
            .map(|limit| limit.per_counter.into())
    }
}

#[test]
fn a_budget_is_a_total_over_proxies_and_routes() {
    let admitted = admitted_under_budget(100.0);
    assert!((90.0..=105.0).contains(&admitted), "{admitted}");
}

#[test]
fn a_budget_of_one_is_never_written_as_zero() {
    assert_eq!(admitted_under_budget(1.0), 6.0);
}

#[test]
fn a_small_wobble_causes_no_writes() {
    for by in [LimitBy::Concurrency, LimitBy::Rate] {
        let mut rig = Rig::new();
        (rig.limiting().when, rig.limiting().by) = (LimitWhen::Always, by);
        rig.knows(4.0, true);
        rig.play(60.0, Rig::healthy_with_traffic);
        let plans = rig.play(500.0, |rig| {
            let wobble = if rig.now.as_secs() % 10.0 == 0.0 {
                1.02
            } else {
                0.98
            };
            rig.healthy();
            rig.set(Signal::Latency, 0.1 * wobble);
            rig.set_traffic(100.0 * wobble, 100.0 * wobble);
        });
        assert!(rig.limit().is_some());
        assert_eq!(limit_writes(&plans), 0);
    }
}

#[test]
fn a_standing_limit_is_not_set_until_the_pools_have_been_seen_full() {
    let mut rig = Rig::new();
    rig.limiting().when = LimitWhen::Always;
    assert_no_action(&rig.play(600.0, Rig::healthy_with_traffic));
    rig.play(20.0, Rig::starved_with_traffic);
    rig.play(900.0, Rig::healthy_with_traffic);
    assert_eq!(
        (rig.last().verdict, rig.limit().is_some()),
        (Verdict::Healthy, true)
    );
}

#[test]
fn health_checks_do_not_set_the_baseline_for_real_traffic() {
    let mut rig = Rig::new();
    rig.limiting().when = LimitWhen::Always;
    rig.play(600.0, |rig| {
        rig.healthy();
        rig.set(Signal::Latency, 0.002);
        rig.set_traffic(0.4, 0.4);
    });
    rig.play(30.0, Rig::healthy_with_traffic);
    assert!(rig.usual_service_time() > 0.07);
}

#[test]
fn another_limiters_rejections_are_not_taken_for_unmet_demand() {
    let mut rig = Rig::new();
    rig.limiting().when = LimitWhen::Always;
    let plans = rig.play(600.0, |rig| {
        rig.healthy();
        rig.set_traffic(150.0, 100.0);
        rig.set(Signal::Rejected, 50.0);
    });
    assert!(
        plans
            .iter()
            .all(|plan| plan.verdict == Verdict::Healthy && plan.replicas.is_none())
    );
}

#[test]
fn a_limit_without_a_count_of_rejections_still_leads_to_scaling() {
    let mut rig = Rig::new();
    rig.seen.limiter.as_mut().unwrap().only = Some(LimitKind::Rate);
    let script = |demand: f64| {
        move |rig: &mut Rig| {
            let capacity = 25.0 * f64::from(rig.seen.fleet.ready());
            let admitted = rig
                .limit_of_each()
                .map_or(demand, |limit| limit.min(demand));
            if admitted > capacity {
                rig.starved()
            } else {
                rig.healthy()
            }
            rig.set(Signal::Admitted, admitted);
            rig.set(Signal::Served, admitted.min(capacity));
        }
    };
    rig.play(60.0, script(60.0));
    rig.play(900.0, script(300.0));
    assert_eq!(
        (rig.last().verdict, rig.last().vitals.served),
        (Verdict::Healthy, Some(300.0)),
        "{:?}",
        replica_writes(&rig.plans)
    );
}

#[test]
fn a_proxy_that_reloads_is_written_seldom() {
    let mut rig = Rig::new();
    rig.seen.limiter.as_mut().unwrap().write_gap = 30.0;
    rig.play(60.0, Rig::healthy_with_traffic);
    let writes = limit_writes(&rig.play(120.0, Rig::starved_with_traffic));
    assert!((1..=4).contains(&writes), "{writes}");
}

#[test]
fn a_new_process_takes_up_the_limit_and_lifts_it_after_recovery() {
    let mut rig = Rig::new();
    rig.play(60.0, Rig::healthy_with_traffic);
    rig.play(10.0, Rig::starved_with_traffic);
    let limit = rig.limit();
    rig.restart();
    rig.tick();
    assert!(limit.is_some() && rig.limit() == limit);

    rig.play(600.0, Rig::healthy_with_traffic);
    assert_eq!((rig.wanted(), rig.limit()), (4, None));
}

#[test]
fn a_cap_under_which_callers_go_on_timing_out_is_cut() {
    let mut rig = Rig::new();
    rig.settings.scaling = None;
    rig.play(60.0, Rig::healthy_with_traffic);
    let failing = |rig: &mut Rig| {
        rig.starved();
        rig.set_traffic(200.0, 30.0);
        rig.set(Signal::Admitted, 60.0);
    };
    rig.play(10.0, failing);
    let first = rig.limit().unwrap();
    rig.play(40.0, failing);
    assert!(rig.limit().unwrap() <= first / 2, "{:?}", rig.limit());
}

#[test]
fn new_pods_widen_a_cap_no_further_than_demand_could_use() {
    let mut rig = Rig::new();
    rig.play(60.0, Rig::healthy_with_traffic);
    rig.play(10.0, Rig::starved_with_traffic);
    rig.scale(20, PodState::Ready);
    rig.play(INTERVAL, Rig::starved_with_traffic);
    // Were 200 requests a second to wait out the whole objective, 200 would be in flight.
    assert!(rig.limit().unwrap() < 160, "{:?}", rig.limit());
}

#[test]
fn a_cap_is_cut_to_the_threads_that_exist_though_the_smallest_pools_are_silent() {
    let mut rig = Rig::new();
    rig.settings.scaling = None;
    let threads = |index| if index == 0 { 40.0 } else { 4.0 };
    rig.play(60.0, |rig| {
        rig.healthy_with_traffic();
        rig.set_pods(Signal::Threads, |index, _| Some(threads(index)));
    });
    rig.play(300.0, |rig| {
        rig.set(Signal::Latency, 3.0);
        rig.set_traffic(200.0, 100.0);
        rig.set_waits(|_| Some(2.9));
        rig.set_pods(Signal::Threads, |index, _| (index == 0).then(|| threads(0)));
    });
    let cap = rig.limit().unwrap();
    assert!((52..=56).contains(&cap), "{cap}");
}
