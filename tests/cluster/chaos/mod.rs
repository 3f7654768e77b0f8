//! Random sequences of mishaps and deploys in mid-episode, against the real cluster and Traefik.
//!
//! Throughout, every deploy succeeds, every request is served or limited, and no caller without a
//! password passes the private route. Once calm, the user's objects
//! equal those of a twin namespace that got the same deploys and has no operator.

mod account;
mod comparison;
mod kubelet;
mod manifests;
mod player;
mod policy;
mod prober;
mod readings;
mod sequence;
mod takeover;
mod tools;
mod twins;

use std::sync::Mutex;
use std::time::Duration;
use std::{env, thread};

use account::Account;
use player::{Outcome, play};
use sequence::Sequence;
use tools::Tool;

fn setting(name: &str) -> Option<u64> {
    let value = env::var(name).ok()?;
    Some(value.parse().unwrap_or_else(|e| panic!("{name}: {e}")))
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build().unwrap().block_on(future)
}

/// On a thread of its own, so that a failure ends no other sequence.
fn play_apart(seed: u64, account: &Account) -> Option<Outcome> {
    let sequence = Sequence::new(seed);
    let played = thread::scope(|scope| {
        let builder = thread::Builder::new().name(format!("seed {seed}"));
        let thread = builder.spawn_scoped(scope, || block_on(play(&sequence, account)));
        thread.unwrap().join()
    });
    match &played {
        Ok(outcome) => println!("seed {seed} passed with {:?}: {outcome:?}", sequence.tool),
        Err(_) => println!("seed {seed} FAILED: {sequence}"),
    }
    played.ok()
}

/// `CHAOS_SEED` is the first seed, `CHAOS_SEQUENCES` their number, `CHAOS_PARALLEL` how many run at once.
#[test]
#[ignore = "needs a cluster: run make test"]
fn no_sequence_of_mishaps_breaks_a_route_or_a_deploy_or_leaves_a_trace() {
    let first = setting("CHAOS_SEED").unwrap_or(1);
    let count = setting("CHAOS_SEQUENCES").unwrap_or(Tool::ALL.len() as u64);
    let account = block_on(Account::install());
    let seeds = Mutex::new(first..first + count);
    let next = || seeds.lock().unwrap().next();
    let results = Mutex::new(Vec::new());
    thread::scope(|scope| {
        for _ in 0..setting("CHAOS_PARALLEL").unwrap_or(8) {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    let outcome = play_apart(seed, &account);
                    results.lock().unwrap().push((seed, outcome));
                }
            });
        }
    });

    let results = results.into_inner().unwrap();
    let passed: Vec<_> = results.iter().flat_map(|(_, outcome)| outcome).collect();
    let total = |count: fn(&Outcome) -> usize| passed.iter().map(|o| count(o)).sum::<usize>();
    let mut outages: Vec<Duration> = passed.iter().flat_map(|o| o.outages.clone()).collect();
    outages.sort();
    println!(
        "{} of {count} sequences from seed {first} passed: {} events, {} of them while something \
         was held and {} under limits by route; {} evictions; {} deploys; {} requests; \
         404s from a saved reference lasted {outages:.1?}",
        passed.len(),
        total(|outcome| outcome.events),
        total(|outcome| outcome.events_while_held),
        total(|outcome| outcome.events_while_limited_by_route),
        total(|outcome| outcome.evictions),
        total(|outcome| outcome.deploys),
        total(|outcome| outcome.requests),
    );
    let failed = results.iter().filter(|(_, outcome)| outcome.is_none());
    let failed: Vec<_> = failed
        .map(|(seed, _)| Sequence::new(*seed).to_string())
        .collect();
    assert!(
        failed.is_empty() && !passed.is_empty(),
        "play one again with CHAOS_SEED=SEED CHAOS_SEQUENCES=1:\n{}",
        failed.join("\n")
    );
}
