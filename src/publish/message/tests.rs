use fastrand::Rng;
use regex::Regex;

use super::Message;
use crate::decide::law::{
    self, CauseFigures, Finding, Harm, PlannedLimit, Proposal, Queues, RouteVitals, ScaleInDelay,
    Shortfall, StuckPods, StuckRemedy, WaitSource,
};
use crate::policy::{Cause, Limit, LimitKind, Runtime, Signal, UnixTime, Verdict};

fn proposal(verdict: Verdict, finding: Finding, latency: f64) -> Proposal {
    let mut proposal = Proposal {
        verdict,
        ..Proposal::default()
    };
    proposal.vitals.latency = Some(latency);
    let facts = &mut proposal.explanation;
    (facts.finding, facts.latency_objective, facts.enforcing) = (finding, Some(2.0), true);
    facts.resources.cpu = Some(0.01);
    proposal
}

fn in_flight(total: u32) -> Option<PlannedLimit> {
    let written = Limit {
        kind: LimitKind::Concurrency,
        per_counter: total,
    };
    Some(PlannedLimit {
        written,
        total: total.into(),
    })
}

fn message(proposal: &Proposal) -> String {
    Message::for_runtime(proposal, Some(Runtime::Gunicorn)).to_string()
}

#[test]
fn rejections_come_first_with_their_route_and_the_pods_are_counted_by_their_queues() {
    let mut proposal = proposal(Verdict::Shedding, Finding::Within, 1.5);
    (proposal.explanation.rejected, proposal.vitals.queue_wait) = (Some(25.0), Some(1.1));
    let facts = &mut proposal.explanation;
    (facts.shedding, facts.demand) = (true, Some(40.0));
    facts.queues = Queues {
        source: Some(WaitSource::Probes),
        measured: 5,
        waiting: ["a", "b", "c", "d"].map(String::from).into(),
    };
    facts.cause = Some(Cause::MoreTraffic);
    facts.cause_figures = Some(CauseFigures {
        route: Some("/quote".into()),
        usual: 5.0,
        measured: 30.0,
    });
    proposal.limit = in_flight(38);
    let route = |name: &str, rejected, limit| RouteVitals {
        name: name.into(),
        rejected: Some(rejected),
        limit: Some(limit),
        ..RouteVitals::default()
    };
    proposal.routes = vec![route("/item", 0.0, 30.0), route("/quote", 25.0, 8.0)];
    assert_eq!(
        message(&proposal),
        "63% of requests are rejected (25 of 40 a second, on /quote). For the rest, latency is \
         1.5 s, within the 2 s objective. Requests wait 1.1 s for a worker in 4 of 5 measured \
         pods. Traffic to /quote rose from 5 to 30 requests a second. CPU is at 1%. unstarve is \
         limiting the requests in flight by route (/quote to 8 and /item to 30). Find out who \
         sends the extra requests to /quote."
    );

    proposal.queue_ms = Some(500);
    proposal.route_limits = [("/item".into(), crate::policy::SPARED)].into();
    let with_sidecar = message(&proposal);
    let expected = "unstarve is limiting traffic to 38 requests in flight (except for /item).";
    assert!(with_sidecar.contains(expected), "{with_sidecar}");
}

#[test]
fn a_percentile_and_a_route_s_own_objective_are_named() {
    let mut proposal = proposal(Verdict::Slow, Finding::Over(Harm::Latency), 3.3);
    let opens = |proposal: &Proposal, words: &str| {
        assert!(
            message(proposal).starts_with(words),
            "{}",
            message(proposal)
        );
    };
    proposal.explanation.late_route = Some("/quote".into());
    opens(
        &proposal,
        "The latency of /quote is 3.3 s, over its 2 s objective",
    );
    proposal.explanation.percentile = Some((99.9, 0.08));
    opens(
        &proposal,
        "8% of requests to /quote take longer than its 2 s objective (p99.9 allows 0.1%)",
    );
    proposal.verdict = Verdict::Healthy;
    let facts = &mut proposal.explanation;
    (facts.finding, facts.late_route, facts.percentile) =
        (Finding::Within, None, Some((95.0, 0.01)));
    opens(&proposal, "Latency at p95 is within the 2 s objective.");
}

#[test]
fn a_stuck_pod_is_named_with_what_happens_to_it() {
    let mut proposal = proposal(Verdict::StuckPod, Finding::Within, 0.05);
    for (remedy, action) in [
        (StuckRemedy::Evict("a".into()), "is asking to evict a"),
        (
            StuckRemedy::NotAllowed,
            "evicts no pod, because the policy allows no eviction. Take a stack dump",
        ),
        (
            StuckRemedy::AwaitReplacement,
            "is waiting for a replacement to be ready",
        ),
        (
            StuckRemedy::BudgetSpent { left: 90.0 },
            "evicts no pod for 2 min more, because eviction.maxPerHour is used up",
        ),
    ] {
        proposal.stuck = Some(StuckPods {
            pods: vec!["a".into()],
            remedy,
        });
        let wanted = format!("Pod a is stuck with no free worker. unstarve {action}");
        assert!(
            message(&proposal).starts_with(&wanted),
            "{}",
            message(&proposal)
        );
    }
}

#[test]
fn slowness_with_no_measured_queue_says_how_to_get_a_measurement() {
    let mut proposal = proposal(Verdict::Slow, Finding::Over(Harm::Latency), 3.3);
    for (source, advice) in [
        (None, "unstarve.io/probe-port"),
        (Some(WaitSource::Probes), "unstarve.io/probe-path"),
        (Some(WaitSource::Runtime), "The runtime reports no queue"),
    ] {
        proposal.explanation.queues.source = source;
        assert!(
            message(&proposal).contains(advice),
            "{}",
            message(&proposal)
        );
    }
}

#[test]
fn a_message_gives_the_harm_then_the_action_then_the_next_step() {
    let mut proposal = proposal(Verdict::Starving, Finding::Over(Harm::Latency), 5.0);
    let facts = &mut proposal.explanation;
    (facts.resources.cpu, facts.current_replicas) = (None, 2);
    facts.cause = Some(Cause::SlowerRequests);
    (proposal.replicas, proposal.limit) = (Some(3), in_flight(1));
    proposal.shortfall = Some(Shortfall::AtMaximum {
        needed: 4,
        maximum: 3,
    });
    assert_eq!(
        message(&proposal),
        "Latency is 5 s, over the 2 s objective. Requests take longer than usual to complete. \
         unstarve is scaling from 2 to 3 replicas and limiting traffic to 1 request in flight. \
         The service needs 4 replicas and may have only 3. Raise scaling.maxReplicas. Look at \
         what the service calls."
    );
}

fn pick<T: Clone>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())].clone()
}

/// A random value from a hundredth of `usual` to a hundred times `usual`. The value is often very
/// near `usual`, and sometimes missing.
fn around(rng: &mut Rng, usual: f64) -> Option<f64> {
    let spread = pick(rng, &[0.01, 0.3, 2.0]);
    (rng.u8(..5) > 0).then(|| usual * 10_f64.powf(spread * (2.0 * rng.f64() - 1.0)))
}

fn names(rng: &mut Rng, prefix: &str, most: usize) -> Vec<String> {
    let length = pick(rng, &[1, 20, 250]);
    let name = |number| format!("{prefix}{number}{}", "x".repeat(length));
    (0..rng.usize(1..=most)).map(name).collect()
}

/// Makes a proposal whose verdict fits its finding. The figures are independent of each other, as
/// each is measured over its own period.
fn random_proposal(rng: &mut Rng) -> Proposal {
    use Verdict::*;
    let harms = [
        Harm::Latency,
        Harm::QueueWait,
        Harm::Stalled,
        Harm::NoReadyPod,
    ];
    let over = Finding::Over(pick(rng, &harms));
    let blind = pick(
        rng,
        &[Finding::NoData(Signal::Latency), Finding::ScaledToZero],
    );
    let fine = pick(rng, &[Finding::Within, Finding::Within, Finding::Idle]);
    let starved = pick(
        rng,
        &[Starving, CpuBound, MemoryBound, NodeBound, DependencyBound],
    );
    let (sheds, any) = (rng.bool(), pick(rng, &[over, fine, blind]));
    let (verdict, finding, shedding) = pick(
        rng,
        &[
            (Healthy, fine, false),
            (Healthy, over, sheds),
            (Slow, over, sheds),
            (Shedding, fine, true),
            (starved, fine, true),
            (starved, over, sheds),
            (StuckPod, any, sheds),
            (Unknown, blind, sheds),
        ],
    );
    let mut proposal = proposal(verdict, finding, 0.0);
    let objective = pick(rng, &[0.25, 1.0, 1.25, 2.0, 12.5]);
    let vitals = &mut proposal.vitals;
    (vitals.latency, vitals.queue_wait) = (around(rng, objective), around(rng, objective));
    (proposal.explanation.rejected, vitals.queue) = (around(rng, 10.0), around(rng, 20.0));
    let facts = &mut proposal.explanation;
    (facts.shedding, facts.demand) = (shedding, around(rng, 40.0));
    facts.latency_objective = Some(objective);
    facts.queue_objective = rng.bool().then_some(objective);
    facts.percentile = rng
        .bool()
        .then(|| (pick(rng, &[50.0, 95.0, 99.99]), rng.f64().powi(3)));
    facts.late_route = (finding == over && rng.bool()).then(|| names(rng, "/", 1).remove(0));
    [
        facts.enforcing,
        facts.calm,
        facts.has_limit,
        facts.is_blocked,
        facts.has_autoscaler,
        facts.has_extra_replicas,
    ] = [(); 6].map(|()| rng.bool());
    let causes = [Cause::MoreTraffic, Cause::SlowerRequests, Cause::FewerPods];
    facts.cause = rng.bool().then(|| pick(rng, &causes));
    facts.cause_figures = around(rng, 5.0).map(|measured| CauseFigures {
        route: rng.bool().then(|| names(rng, "/", 1).remove(0)),
        usual: 2.0,
        measured,
    });
    facts.current_replicas = rng.u32(1..9);
    facts.bound = rng.bool().then_some(law::DependencyBound {
        since: UnixTime::EPOCH,
        served: 27.0,
        tried_replicas: 5,
        replicas: 3,
    });
    facts.scale_in_delay =
        (!shedding && rng.bool()).then_some(ScaleInDelay::MixedRevisions { left: 90.0 });
    facts.queues = Queues {
        source: pick(
            rng,
            &[None, Some(WaitSource::Probes), Some(WaitSource::Runtime)],
        ),
        measured: 5,
        waiting: names(rng, "pod-", 5).split_off(1),
    };
    proposal.replicas = rng.bool().then(|| rng.u32(1..9));
    proposal.shortfall = rng.bool().then_some(Shortfall::AtMaximum {
        needed: 13,
        maximum: 9,
    });
    proposal.limit = in_flight(rng.u32(1..200)).filter(|_| rng.bool());
    for name in names(rng, "/", 6).into_iter().skip(1) {
        let (rejected, limit) = (around(rng, 5.0), around(rng, 8.0));
        proposal.routes.push(RouteVitals {
            name,
            rejected,
            limit,
            ..RouteVitals::default()
        });
    }
    let pods = names(rng, "pod-", 5);
    let remedy = pick(
        rng,
        &[
            StuckRemedy::Evict(pods[0].clone()),
            StuckRemedy::NotAllowed,
            StuckRemedy::AwaitReplacement,
            StuckRemedy::BudgetSpent { left: 600.0 },
        ],
    );
    proposal.stuck = (verdict == StuckPod).then_some(StuckPods { pods, remedy });
    proposal
}

#[test]
fn no_message_contradicts_its_verdict_its_figures_or_its_mode() {
    let pattern = |text: &str| Regex::new(text).unwrap();
    let alarm =
        pattern("over (the|its)|longer than|rejected|limiting|would limit|bottleneck|stuck");
    let action = pattern("unstarve is ");
    let rejections = pattern(r"^((under )?[\d.]+% of requests are rejected|Requests are rejected)");
    let relation = pattern(r"is ([\d.]+) (m?s), (over|above|within) \w+ ([\d.]+) (m?s) objective");
    let share = pattern(r"([\d.]+)% of requests are rejected \(([\d.,]+) of ([\d.,]+) ");
    let late = pattern(r"([\d.]+)% of requests (?:to \S+ )?take longer .* allows ([\d.]+)%");
    let full = pattern(r"(\d+) of 5 measured pods");
    let garbled = pattern(r"NaN|\binf\b|^[^A-Z0-9]|, [,.]|  |;|[^.]\.\.[^.]|[^.]$|unmeasured");
    let number = |text: &str| text.replace(',', "").parse::<f64>().unwrap();
    let seconds = |value: &str, unit: &str| number(value) / if unit == "ms" { 1000.0 } else { 1.0 };
    let runtimes = [
        Runtime::DotNet,
        Runtime::Tomcat,
        Runtime::Gunicorn,
        Runtime::PhpFpm,
        Runtime::Node,
    ];
    let mut compared = [0; 4];
    for seed in 0..5000 {
        let rng = &mut Rng::with_seed(seed);
        let (proposal, runtime) = (random_proposal(rng), pick(rng, &runtimes));
        let (facts, verdict) = (&proposal.explanation, proposal.verdict);
        let text = Message::for_runtime(&proposal, Some(runtime)).to_string();
        let holds =
            |is_so: bool, rule: &str| assert!(is_so, "{rule}: seed {seed}, {verdict}: {text}");

        holds(!garbled.is_match(&text), "is whole sentences");
        holds(text.len() <= 1000, "fits in an event");
        holds(
            verdict != Verdict::Healthy || !alarm.is_match(&text),
            "Healthy raises no alarm",
        );
        holds(
            facts.enforcing || !action.is_match(&text),
            "claims no action that is only proposed",
        );
        holds(
            !facts.enforcing || !text.contains("would "),
            "Enforce does not just propose",
        );
        holds(
            runtime == Runtime::DotNet || !text.to_lowercase().contains("work items"),
            "has no word of .NET's",
        );
        let is_rejecting =
            facts.shedding && !matches!(verdict, Verdict::Healthy | Verdict::Unknown);
        let opening = text.replacen("Under", "under", 1);
        holds(
            rejections.is_match(&opening) == is_rejecting,
            "opens with rejections",
        );
        if verdict != Verdict::Healthy && !is_rejecting {
            holds(
                !text.contains(" within "),
                "tells of harm, not of its absence",
            );
        }
        if let Some(stuck) = &proposal.stuck {
            holds(
                (text.contains(&stuck.pods[0][..5]) || text.len() > 700) && text.contains("evict"),
                "names the pod and the remedy",
            );
        }
        if let Some(found) = relation.captures(&text) {
            let is_over = seconds(&found[1], &found[2]) > seconds(&found[4], &found[5]);
            holds(is_over == (&found[3] != "within"), "compares rightly");
            compared[0] += 1;
        }
        if let Some(found) = share.captures(&text) {
            holds(
                number(&found[1]) <= 100.0 && number(&found[2]) <= number(&found[3]),
                "rejects no more than comes",
            );
            compared[1] += 1;
        }
        if let Some(found) = late.captures(&text) {
            holds(
                number(&found[1]) > number(&found[2]),
                "more are late than may be",
            );
            compared[2] += 1;
        }
        if let Some(found) = full.captures(&text) {
            holds(
                number(&found[1]) == facts.queues.waiting.len() as f64,
                "counts the pods that have a queue",
            );
            compared[3] += 1;
        }
    }
    assert!(compared.iter().all(|count| *count > 50), "{compared:?}");
}
