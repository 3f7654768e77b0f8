use serde_json::json;

use super::{
    Audience, Message, PolicySeries, Severity, Stage, notices, status::StatusDraft,
    write_due::is_due,
};
use crate::decide::{
    Action, Assessment, ChangeRecords, Fleet, IngressState, LimiterState, Observation, Plan,
    RouteState,
    law::{Episode, PlannedLimit, Proposal, Record, RouteVitals, Shortfall},
};
use crate::policy::{
    ConditionType, Limit, LimitKind, Mode, PolicyStatus, Priority, Problem, Reason,
    StarvationPolicy, UnixTime, Verdict,
};

mod audit;
mod diagnosis;

fn at(second: f64) -> UnixTime {
    UnixTime::from_secs(second)
}

fn healthy(message: &str) -> PolicyStatus {
    PolicyStatus {
        verdict: Verdict::Healthy,
        message: message.into(),
        updated_at: Some(at(0.0).into()),
        ..PolicyStatus::default()
    }
}

#[test]
fn news_is_written_at_once_and_drift_the_more_rarely_the_more_policies_there_are() {
    let (stored, mut draft) = (healthy(""), healthy("Latency 101 ms"));
    let due = |draft: &_, now, policies| is_due((&stored, draft), None, at(now), policies, 1.0);
    assert!(!due(&draft, 299.0, 1) && due(&draft, 300.0, 1));
    assert!(!due(&draft, 1499.0, 1000) && due(&draft, 1500.0, 1000));
    draft.vitals.insert("served".into(), 24.0);
    assert!(due(&draft, 10.0, 1) && !due(&draft, 1499.0, 1000));
    draft.verdict = Verdict::Slow;
    assert!(due(&draft, 0.0, 1000));
}

#[test]
fn the_start_of_a_deadline_and_a_clock_that_went_back_are_written_at_once() {
    // A deadline matters only during an episode, or while a remedy is in place.
    let stored = PolicyStatus {
        verdict: Verdict::Shedding,
        ..healthy("")
    };
    let mut draft = stored.clone();
    let due = |draft: &_, now| is_due((&stored, draft), None, at(now), 1000, 1.0);
    draft.record = serde_json::json!({"usual": {"seconds": 0.1}});
    assert!(!due(&draft, 0.0) && due(&draft, -600.0));
    draft.record["deadlines"]["doubtedSince"] = 0.into();
    assert!(due(&draft, 0.0));
}

#[test]
fn a_finished_action_soon_leaves_the_message() {
    let message = Message {
        evidence: "Latency is 99 ms.".into(),
        action: String::new(),
        advice: String::new(),
    };
    let done = healthy(&message.to_string());
    let due = |stored| is_due((&healthy(stored), &done), Some(&message), at(10.0), 1, 1.0);
    assert!(due("Latency is 101 ms. unstarve is lifting the limit."));
    assert!(!due("Latency is 101 ms."));
}

#[test]
fn a_condition_s_time_moves_only_with_its_status() {
    let ready_after = |stored: &PolicyStatus, now, holds, problem: Problem| {
        let mut draft = StatusDraft::new(stored, at(now));
        draft.set_condition(
            ConditionType::Ready,
            Some(holds),
            problem.reason,
            &problem.message,
        );
        draft.status
    };
    let first = ready_after(
        &PolicyStatus::default(),
        1.0,
        false,
        Problem::new(Reason::NoData, "first"),
    );
    let second = ready_after(
        &first,
        2.0,
        false,
        Problem::new(Reason::QueryFailed, "é".repeat(2000)),
    );
    let ready = &second.conditions[0];
    assert_eq!(ready.last_transition_time, at(1.0).into());
    assert_eq!(
        (ready.reason.as_str(), ready.message.len()),
        ("QueryFailed", 1000)
    );
    let third = ready_after(&second, 3.0, true, Problem::new(Reason::Enforcing, ""));
    assert_eq!(third.conditions[0].last_transition_time, at(3.0).into());
}

#[test]
fn the_figures_of_a_slow_policy_are_refreshed() {
    let slow = |message| PolicyStatus {
        verdict: Verdict::Slow,
        ..healthy(message)
    };
    let statuses = (&slow("295 are waiting"), &slow("2049 are waiting"));
    let due = |now, policies| is_due(statuses, None, at(now), policies, 1.5);
    assert!(!due(9.0, 1) && due(10.0, 1));
    assert!(!due(99.0, 1000) && due(100.0, 1000));
}

/// What one pass saw and planned, for a starving workload with 3 replicas and two routes.
struct Pass {
    policy: StarvationPolicy,
    seen: Observation,
    proposal: Proposal,
    record: Record,
    spent_budget: Option<u32>,
}

fn in_flight(per_counter: u32) -> Limit {
    Limit {
        kind: LimitKind::Concurrency,
        per_counter,
    }
}

impl Pass {
    fn new(mode: Mode) -> Self {
        let spec = json!({"targetRef": {"kind": "Deployment", "name": "orders"}});
        let (fleet, limiter) = (
            Fleet {
                wanted: 3,
                ..Fleet::default()
            },
            LimiterState::default(),
        );
        let mut pass = Self {
            policy: StarvationPolicy::new("orders", serde_json::from_value(spec).unwrap()),
            seen: Observation::without_cluster(
                at(0.0),
                mode,
                ChangeRecords::default(),
                Default::default(),
                fleet,
                limiter,
            ),
            proposal: Proposal {
                verdict: Verdict::Starving,
                replicas: Some(7),
                limit: Some(PlannedLimit {
                    written: in_flight(15),
                    total: 38.0,
                }),
                route_limits: [("/quote".into(), 4)].into(),
                ..Proposal::default()
            },
            record: Record::default(),
            spent_budget: None,
        };
        pass.add_route("/quote", 3.0, Some(8.0));
        pass.add_route("/item", 36.0, None);
        pass
    }

    fn ingress(&mut self) -> &mut IngressState {
        let service = self.seen.service.as_mut().unwrap();
        service.ingress.as_mut().unwrap().as_mut().unwrap()
    }

    fn add_route(&mut self, name: &str, offered: f64, limit: Option<f64>) {
        let (name, offered) = (name.to_owned(), Some(offered));
        self.ingress().routes.push(RouteState {
            name: name.clone(),
            group: Some(name.clone()),
            counters: 1,
            priority: Priority::Normal,
            latency_objective: None,
        });
        self.proposal.routes.push(RouteVitals {
            name,
            offered,
            limit,
            ..RouteVitals::default()
        });
    }

    fn put_in_force(&mut self, for_quote: u32) {
        self.ingress().limiter.in_force = Some(in_flight(15));
        self.ingress().route_limits = [("/quote".into(), for_quote)].into();
    }

    fn after(&self, before: &PolicyStatus, actions: &[Action]) -> PolicyStatus {
        self.at_second(0.0, before, actions)
    }

    fn at_second(&self, second: f64, before: &PolicyStatus, actions: &[Action]) -> PolicyStatus {
        let plan = Plan {
            assessment: Assessment::Made(Box::new(self.proposal.clone())),
            spent_budget: self.spent_budget,
            ..Plan::unchanged(ChangeRecords::default())
        };
        let mut draft = StatusDraft::new(before, at(second));
        draft.report(&self.policy.spec, &self.seen, &plan, &self.record, None);
        draft.record_actions(before, actions);
        draft.status
    }

    fn first(&self) -> PolicyStatus {
        self.after(&PolicyStatus::default(), &[])
    }
}

#[test]
fn a_policy_that_the_operator_overrules_only_proposes_and_says_why() {
    let status = Pass::new(Mode::Observe).first();
    assert_eq!(
        (status.mode, status.replicas),
        (Some(Mode::Observe), Some(3))
    );
    assert_eq!(status.proposed.as_deref(), Some("scale to 7, limit /quote"));
    assert!(status.actions.is_empty() && status.routes.iter().all(|route| route.limit.is_none()));
    let ready = status.condition(ConditionType::Ready).unwrap();
    assert!(ready.reason == "Observing" && ready.message.contains("enforce: false"));

    let enforced = Pass::new(Mode::Enforce).after(&status, &[]);
    assert_eq!(
        (enforced.proposed, enforced.proposed_limit, enforced.notes),
        (None, None, vec![])
    );

    let mut draft = StatusDraft::new(&status, at(1.0));
    draft.released(&Problem::new(Reason::Released, "no operator"));
    let left = draft.status;
    assert_eq!(
        (left.verdict, left.proposed, left.routes),
        (Verdict::Unknown, None, vec![])
    );
}

#[test]
fn the_fleet_s_budget_is_not_taken_for_the_policy_s_maximum() {
    let mut pass = Pass::new(Mode::Enforce);
    pass.proposal.shortfall = Some(Shortfall::AtMaximum {
        needed: 13,
        maximum: 7,
    });
    pass.spent_budget = Some(4);
    let status = pass.first();
    assert_eq!(
        status.reason(ConditionType::ScalingLimited),
        Some(Reason::FleetBudget)
    );
    assert!(status.message.contains("maxAddedReplicas") && !status.message.contains("maxReplicas"));
}

#[test]
fn routes_show_the_limit_in_force_and_a_quiet_limited_one_stays_among_many() {
    let mut pass = Pass::new(Mode::Enforce);
    (0..100).for_each(|number| pass.add_route(&format!("/{number}"), 10.0, None));
    pass.put_in_force(6);
    let routes = pass.first().routes;
    let shown = |index: usize| (&*routes[index].name, routes[index].limit);
    assert_eq!(routes.len(), 20);
    assert_eq!(
        [shown(0), shown(19)],
        [("/item", None), ("/quote", Some(12.0))]
    );
}

#[test]
fn the_workload_hears_of_an_episode_s_turns_and_not_of_each_number() {
    let mut pass = Pass::new(Mode::Enforce);
    let mut status = PolicyStatus::default();
    let mut workload_events = |pass: &Pass, actions: &[Action]| {
        let next = pass.after(&status, actions);
        let mut notices_sent = notices((&status, &next), Stage::Running, actions);
        status = next;
        notices_sent
            .retain(|notice| matches!(notice.audience, Audience::Workload | Audience::Both));
        Vec::from_iter(notices_sent.into_iter().map(|notice| notice.reason)).join(" ")
    };
    pass.record.episodes.push(Episode::default());
    pass.put_in_force(4);
    let scaled = Action::CountSet(Box::default(), 7);
    assert_eq!(
        workload_events(&pass, &[scaled]),
        "EpisodeOpened Limited Scaled"
    );
    pass.put_in_force(5);
    assert_eq!(workload_events(&pass, &[Action::LimitWritten]), "");
    pass.proposal.verdict = Verdict::StuckPod;
    assert_eq!(
        workload_events(&pass, &[Action::Evicted("orders-a".into())]),
        "StuckPod Evicted"
    );
    pass.proposal.verdict = Verdict::Healthy;
    pass.record.episodes[0].end = Some(at(90.0));
    pass.ingress().limiter.in_force = None;
    assert_eq!(workload_events(&pass, &[]), "EpisodeEnded LimitLifted");

    let mut trial = Pass::new(Mode::Observe);
    trial.proposal.verdict = Verdict::StuckPod;
    trial.record.episodes.push(Episode::default());
    let mut notices_sent = notices(
        (&PolicyStatus::default(), &trial.first()),
        Stage::Running,
        &[],
    );
    notices_sent.retain(|notice| matches!(notice.audience, Audience::Workload | Audience::Both));
    assert_eq!(
        Vec::from_iter(notices_sent.iter().map(|notice| notice.severity)),
        [Severity::Normal]
    );
}

#[test]
fn a_status_that_has_not_been_judged_yet_is_no_warning() {
    let statuses = (&Pass::new(Mode::Enforce).first(), &PolicyStatus::default());
    let notices_sent = notices(statuses, Stage::Running, &[]);
    assert!(notices_sent.is_empty(), "{notices_sent:?}");
}

#[test]
fn the_rejected_share_outlasts_one_second_s_chance_and_is_absent_when_unmeasured() {
    let (mut pass, mut series) = (Pass::new(Mode::Enforce), PolicySeries::default());
    pass.proposal.explanation.demand = Some(40.0);
    let mut share_after = |seconds: std::ops::Range<u32>, rejected| {
        pass.proposal.vitals.rejected = rejected;
        for second in seconds {
            series.show(
                &pass.policy,
                &pass.first(),
                Some(&pass.proposal),
                at(second.into()),
            );
        }
        series.traffic.and_then(|traffic| traffic.rejected_share())
    };
    assert_eq!(share_after(1..10, Some(0.0)), Some(0.0));
    assert!(share_after(10..11, Some(10.0)).unwrap() < 0.05);
    assert!((share_after(11..60, Some(10.0)).unwrap() - 0.25).abs() < 0.01);
    assert_eq!(share_after(60..61, None), None);
}

#[test]
fn a_status_is_stored_without_nulls_and_reads_the_same() {
    let mut record = Record::default();
    record.episodes.push(Episode::default());
    assert!(json!(record).to_string().contains("null"));
    let stored = json!(PolicyStatus {
        record: json!(record),
        ..healthy("")
    });
    assert!(!stored.to_string().contains("null"), "{stored}");
    assert_eq!(Record::read(&stored["record"]), record);
}
