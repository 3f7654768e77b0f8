//! The promises, tried on seeded random services. Each may be broken in a stated share of them.
//!
//! `SIMULATE_SERVICES` and `SIMULATE_SEED` say how many, and from which seed. The first
//! `SIMULATE_SHRINK` breaches of each promise are made as plain as they can be.

mod case;
mod draws;
mod generator;
mod promises;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use crate::simulate::Totals;
use case::Case;
use draws::Draws;
use generator::generate;
use promises::{Judgement, PROMISES, Promise, Trial};

/// What an ordinary test run has time for.
const QUICK_SERVICES: u64 = 200;

/// No service may have so many points fewer good requests than with no operator.
const WORST_LOSS: f64 = 10.0;

type Generator = fn(&Draws) -> Case;

struct Outcome {
    seed: u64,
    judgements: [Judgement; PROMISES.len()],
    /// With the operator, and without.
    totals: [Totals; 2],
    /// Points of good requests that the operator has cost it.
    loss: f64,
}

fn setting(name: &str, default: u64) -> u64 {
    let parse = |text: String| {
        text.parse()
            .unwrap_or_else(|_| panic!("{name} is no whole number: {text}"))
    };
    std::env::var(name).map_or(default, parse)
}

/// On all cores, in order.
fn map_in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        let results = turns.map_while(|index| Some((index, work(items.get(index)?))));
        results.collect::<Vec<_>>()
    };
    let mut results: Vec<_> = thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(take_turns)).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap())
            .collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

fn judge(seed: u64, generate: Generator) -> Outcome {
    let trial = Trial::play(generate(&Draws::new(seed)));
    Outcome {
        seed,
        judgements: PROMISES.map(|(_, _, judge)| judge(&trial)),
        loss: trial.loss().unwrap_or(0.0),
        totals: [trial.guarded.totals, trial.unaided.totals],
    }
}

/// Makes one choice after another plain, and keeps each that leaves the case failing.
fn shrink(mut draws: Draws, fails: impl Fn(&Draws) -> bool) -> Draws {
    generate(&draws);
    for name in draws.unusual().into_iter().rev() {
        let plainer = draws.with_plain(name);
        if fails(&plainer) {
            draws = plainer;
        }
    }
    draws
}

/// With files that `unstarve simulate scenario.yaml -f policy.yaml` takes.
fn describe_breach(
    generate: Generator,
    seed: u64,
    (name, _, judge): Promise,
    how: &str,
    shrinks: bool,
) -> String {
    let breach = |draws: &Draws| judge(&Trial::play(generate(draws)))?.err();
    let (mut draws, mut heading) = (Draws::new(seed), format!("{name}, seed {seed}: {how}"));
    if shrinks {
        draws = shrink(draws, |draws| breach(draws).is_some());
        heading += &format!("\n# shrunk: {}", breach(&draws).unwrap());
    }
    let case = generate(&draws);
    let (scenario, policy) = (case.scenario_yaml(), case.policy);
    format!("## {heading}\n# scenario.yaml\n{scenario}# policy.yaml\n{policy}")
}

fn summary(outcomes: &[Outcome]) -> String {
    let mean = |of: &dyn Fn(&Outcome) -> Option<f64>| {
        let values: Vec<_> = outcomes.iter().filter_map(of).collect();
        values.iter().sum::<f64>() / values.len() as f64
    };
    let [with, without] =
        [0, 1].map(|side| 100.0 * mean(&|outcome| outcome.totals[side].good_share()));
    let cost = mean(&|outcome| Some(outcome.totals[0].cost / outcome.totals[1].cost));
    let mut lines = vec![format!(
        "{} services: {with:.2}% good against {without:.2}% with no operator, at {cost:.3} times the cost",
        outcomes.len()
    )];
    for (index, (name, ..)) in PROMISES.iter().enumerate() {
        let judged = outcomes
            .iter()
            .filter(|outcome| outcome.judgements[index].is_some());
        let broken = judged
            .clone()
            .filter(|outcome| outcome.judgements[index] != Some(Ok(())));
        let seeds: Vec<_> = broken.map(|outcome| outcome.seed).collect();
        let (count, first) = (seeds.len(), &seeds[..seeds.len().min(12)]);
        lines.push(format!(
            "{name:18} broken in {count} of {} {first:?}",
            judged.count()
        ));
    }
    let worst = outcomes
        .iter()
        .max_by(|one, other| one.loss.total_cmp(&other.loss));
    lines.extend(worst.map(|worst| {
        format!(
            "the worst loss is {:.1} points, seed {}",
            worst.loss, worst.seed
        )
    }));
    lines.join("\n")
}

#[test]
fn random_services_get_what_is_promised() {
    check_promises(generate, QUICK_SERVICES);
}

#[test]
fn random_services_behind_sidecars_get_what_is_promised() {
    check_promises(|draws| generate(draws).behind_sidecar(), QUICK_SERVICES / 2);
}

fn check_promises(generate: Generator, services: u64) {
    let first = setting("SIMULATE_SEED", 1);
    let seeds: Vec<_> = (first..first + setting("SIMULATE_SERVICES", services)).collect();
    let shrunk = setting("SIMULATE_SHRINK", 0);
    let outcomes = map_in_parallel(&seeds, |seed| judge(*seed, generate));

    let mut breaches = Vec::new();
    for (index, promise) in PROMISES.into_iter().enumerate() {
        let broken = (outcomes.iter())
            .filter_map(|outcome| Some((outcome.seed, outcome.judgements[index].clone()?.err()?)));
        breaches.extend(
            broken
                .zip(0..)
                .map(|((seed, how), nth)| (seed, promise, how, nth < shrunk)),
        );
    }
    let reports = map_in_parallel(&breaches, |(seed, promise, how, shrinks)| {
        describe_breach(generate, *seed, *promise, how, *shrinks)
    });
    println!("{}\n{}", reports.join("\n"), summary(&outcomes));
    for (index, (name, allowed_percent, _)) in PROMISES.into_iter().enumerate() {
        let judged = outcomes
            .iter()
            .filter_map(|outcome| outcome.judgements[index].as_ref());
        let broken = judged
            .clone()
            .filter(|judgement| judgement.is_err())
            .count() as f64;
        let allowed = allowed_percent / 100.0 * judged.count() as f64;
        // A law that keeps the rate passes on nineteen sets of seeds out of twenty, or more.
        assert!(
            broken <= (allowed + 2.0 * allowed.sqrt()).ceil(),
            "{name} is broken in over {allowed_percent}%"
        );
    }
    assert!(outcomes.iter().all(|outcome| outcome.loss <= WORST_LOSS));
}

#[test]
fn a_printed_case_reads_back_as_it_was_drawn() {
    for seed in 1..=200 {
        let case = generate(&Draws::new(seed));
        assert_eq!(super::scenario(&case.scenario_yaml()), case.scenario);
        assert_eq!(
            case.settings().scaling.is_some(),
            case.policy.contains("scaling")
        );
    }
}

#[test]
fn shrinking_keeps_only_what_a_failure_needs() {
    let fails = |draws: &Draws| generate(draws).scenario.hpa.is_some();
    let draws = shrink((1..).map(Draws::new).find(fails).unwrap(), fails);
    let scenario = generate(&draws).scenario;
    assert!(scenario.hpa.is_some() && scenario.other_paths.is_empty());
    assert_eq!((scenario.replicas, scenario.threads), (2, 8));
}
