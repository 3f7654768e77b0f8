use super::*;
use crate::policy::Verdict;

fn request(held: u32, wanted: u32, harm: f64) -> BudgetRequest {
    BudgetRequest {
        held,
        wanted,
        harm,
        is_fixed: false,
    }
}

fn allowances<const N: usize>(size: u32, requests: [BudgetRequest; N]) -> [u32; N] {
    std::array::from_fn(|own| allowance(size, &requests, own))
}

#[test]
fn the_worst_hit_are_served_first() {
    let requests = [request(0, 4, 2.0), request(0, 4, 9.0), request(0, 4, 3.0)];
    assert_eq!(allowances(6, requests), [0, 4, 2]);
    assert_eq!(allowances(0, requests), [0, 0, 0]);
    assert_eq!(allowances(u32::MAX, requests), [4, 4, 4]);
}

#[test]
fn a_holder_yields_only_to_one_hit_much_harder_who_waits_until_it_has() {
    let holder = request(4, 4, 2.0);
    assert_eq!(allowances(4, [holder, request(0, 3, 2.9)]), [4, 0]);
    assert_eq!(allowances(4, [holder, request(0, 3, 3.1)]), [1, 0]);
    assert_eq!(
        allowances(4, [request(1, 4, 2.0), request(0, 3, 3.1)]),
        [1, 3]
    );
    assert_eq!(
        allowances(4, [BudgetRequest::fixed(4), request(0, 3, 99.0)]),
        [4, 0]
    );
    let unharmed = [request(0, 3, 0.6), request(4, 4, 0.1)];
    assert_eq!(allowances(4, unharmed), [0, 4]);
}

#[test]
fn under_a_lowered_budget_the_least_hit_give_back() {
    assert_eq!(
        allowances(5, [request(4, 4, 2.0), request(4, 4, 3.0)]),
        [1, 4]
    );
}

/// Services on one budget, whose passes come in any order.
struct SharedBudget {
    size: u32,
    requests: Vec<BudgetRequest>,
    own: usize,
}

impl Budget for SharedBudget {
    fn size(&self) -> u32 {
        self.size
    }

    fn grant(&mut self, request: BudgetRequest) -> u32 {
        self.requests[self.own] = request;
        allowance(self.size, &self.requests, self.own)
    }
}

#[test]
fn replicas_settle_with_the_worst_hit_though_they_cure_the_harm_and_readings_are_noisy() {
    for seed in 0..5 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut budget = SharedBudget {
            size: 8,
            requests: vec![BudgetRequest::fixed(0); 10],
            own: 0,
        };
        let mut memories = vec![BudgetMemory::default(); 10];
        let (mut held, mut late_changes) = ([0; 10], 0);
        for step in 0..9000 {
            let (own, second) = (random.usize(..10), f64::from(step) / 10.0);
            // The worst two are hit last.
            let (latency, onset) = if own < 8 { (2.0, 0.0) } else { (9.0, 40.0) };
            let is_hit = second >= onset;
            let mut proposal = Proposal {
                verdict: [Verdict::Healthy, Verdict::Starving][usize::from(is_hit)],
                ..Proposal::default()
            };
            let cured = latency / f64::from(1 + held[own]) * (0.9 + 0.2 * random.f64());
            proposal.vitals.latency = Some(cured);
            proposal.vitals.ready_pods = 2;
            proposal.explanation.latency_objective = Some(1.0);
            let asks = is_hit && random.bool();
            let (before, wanted) = (held[own], if asks { 3 } else { held[own] });
            let (settings, record) = (Settings::default(), Record::default());
            budget.own = own;
            let now = UnixTime::from_secs(1e6 + second);
            let memory = &mut memories[own];
            let harm = memory.update_harm(before, &settings, &proposal, &record, now);
            let grant = memory.request(&mut budget, before, wanted, harm, proposal.verdict, now);
            held[own] = grant.replicas;
            budget.requests[own].held = held[own].max(before);
            assert!(held.iter().sum::<u32>() <= 8, "seed {seed}: {held:?}");
            late_changes += u32::from(second > 80.0 && held[own] != before);
        }
        assert_eq!((&held[8..], late_changes), (&[3, 3][..], 0), "seed {seed}");
    }
}
