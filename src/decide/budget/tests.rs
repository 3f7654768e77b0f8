use super::*;
use crate::policy::Verdict;

fn claim(held: u32, wanted: u32, harm: f64) -> BudgetRequest {
    BudgetRequest {
        held,
        wanted,
        harm,
        is_fixed: false,
    }
}

fn allowances<const N: usize>(size: u32, claims: [BudgetRequest; N]) -> [u32; N] {
    std::array::from_fn(|own| allowance(size, &claims, own))
}

#[test]
fn the_worst_hit_are_served_first() {
    let claims = [claim(0, 4, 2.0), claim(0, 4, 9.0), claim(0, 4, 3.0)];
    assert_eq!(allowances(6, claims), [0, 4, 2]);
    assert_eq!(allowances(0, claims), [0, 0, 0]);
    assert_eq!(allowances(u32::MAX, claims), [4, 4, 4]);
}

#[test]
fn a_holder_yields_only_to_one_hit_much_harder_who_waits_until_it_has() {
    let holder = claim(4, 4, 2.0);
    assert_eq!(allowances(4, [holder, claim(0, 3, 2.9)]), [4, 0]);
    assert_eq!(allowances(4, [holder, claim(0, 3, 3.1)]), [1, 0]);
    assert_eq!(allowances(4, [claim(1, 4, 2.0), claim(0, 3, 3.1)]), [1, 3]);
    assert_eq!(
        allowances(4, [BudgetRequest::fixed(4), claim(0, 3, 99.0)]),
        [4, 0]
    );
    let unharmed = [claim(0, 3, 0.6), claim(4, 4, 0.1)];
    assert_eq!(allowances(4, unharmed), [0, 4]);
}

#[test]
fn under_a_lowered_budget_the_least_hit_give_back() {
    assert_eq!(allowances(5, [claim(4, 4, 2.0), claim(4, 4, 3.0)]), [1, 4]);
}

/// Services on one budget, whose passes come in any order.
struct Fleet {
    size: u32,
    claims: Vec<BudgetRequest>,
    own: usize,
}

impl Budget for Fleet {
    fn size(&self) -> u32 {
        self.size
    }

    fn grant(&mut self, claim: BudgetRequest) -> u32 {
        self.claims[self.own] = claim;
        allowance(self.size, &self.claims, self.own)
    }
}

#[test]
fn replicas_settle_with_the_worst_hit_though_they_cure_the_harm_and_readings_are_noisy() {
    for seed in 0..5 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut fleet = Fleet {
            size: 8,
            claims: vec![BudgetRequest::fixed(0); 10],
            own: 0,
        };
        let mut standings = vec![BudgetMemory::default(); 10];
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
            let counts = (held[own], if asks { 3 } else { held[own] });
            let facts = (&Settings::default(), &proposal, &Record::default());
            fleet.own = own;
            let now = UnixTime::from_secs(1e6 + second);
            (held[own], _) = standings[own].ask(&mut fleet, counts, facts, now);
            fleet.claims[own].held = held[own].max(counts.0);
            assert!(held.iter().sum::<u32>() <= 8, "seed {seed}: {held:?}");
            late_changes += u32::from(second > 80.0 && held[own] != counts.0);
        }
        assert_eq!((&held[8..], late_changes), (&[3, 3][..], 0), "seed {seed}");
    }
}
