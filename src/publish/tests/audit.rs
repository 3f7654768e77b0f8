//! What is on record in `status.actions` and in events.

use super::*;
use crate::publish::Notice;

/// The notices that become events.
fn events(before: &PolicyStatus, after: &PolicyStatus, stage: Stage) -> Vec<Notice> {
    let mut all = notices((before, after), stage, &[]);
    all.retain(|notice| notice.audience != Audience::Log);
    all
}

/// Changes the limit of `/quote` every two seconds, and then lifts it. Gives the last status and
/// the events.
fn long_episode(changes: u32) -> (PolicyStatus, Vec<Notice>) {
    let mut pass = Pass::new(Mode::Enforce);
    pass.put_in_force(4);
    let evicted = [Action::Evicted("orders-a".into())];
    let (mut status, mut sent) = (pass.after(&PolicyStatus::default(), &evicted), Vec::new());
    for step in 1..=changes + 1 {
        pass.put_in_force(4 + step);
        pass.ingress().limiter.in_force.take_if(|_| step > changes);
        let next = pass.at_second(f64::from(2 * step), &status, &[]);
        sent.extend(events(&status, &next, Stage::Running));
        status = next;
    }
    (status, sent)
}

fn messages(status: &PolicyStatus) -> Vec<&str> {
    Vec::from_iter(status.actions.iter().map(|action| &*action.message))
}

#[test]
fn the_history_lists_every_change_of_the_limit() {
    assert_eq!(
        messages(&long_episode(2).0),
        [
            "Limited traffic to 38 in flight (/quote 8)",
            "Evicted the stuck pod orders-a",
            "Changed the limit to 38 in flight (/quote 10), then to 38 in flight (/quote 12)",
            "Lifted the limit of 38 in flight",
        ]
    );
}

#[test]
fn a_long_episode_has_each_change_in_one_of_few_events_and_pushes_no_action_out() {
    const CHANGES: u32 = 400;
    let (status, sent) = long_episode(CHANGES);
    assert!(sent.len() < CHANGES as usize / 8, "{}", sent.len());
    let changed = sent.iter().filter(|notice| notice.reason == "LimitChanged");
    let steps = changed.flat_map(|notice| notice.note.split("(/quote ").skip(1));
    let steps = steps.map(|step| step.split_once(')').unwrap().0.parse::<u32>().unwrap());
    assert!(steps.eq((5..CHANGES + 5).map(|number| 2 * number)));

    let messages = messages(&status);
    assert_eq!(messages.len(), 20);
    assert!(messages[1].starts_with("Evicted") && messages[2].contains("in several steps to"));

    let steps = (1..=30).map(|to| Action::CountSet(Box::default(), to));
    let scaled = Pass::new(Mode::Enforce).after(&status, &Vec::from_iter(steps));
    assert!(scaled.actions.len() == 20 && scaled.actions[19].message.ends_with("to 30 replicas"));
}

#[test]
fn a_total_that_follows_the_number_of_proxies_is_on_record() {
    let mut pass = Pass::new(Mode::Enforce);
    pass.proposal.routes.clear();
    pass.put_in_force(4);
    let first = pass.first();
    pass.proposal.limit.as_mut().unwrap().total = 45.0;
    let second = pass.after(&first, &[]);
    assert_eq!(messages(&second)[1], "Changed the limit to 45 in flight");
    assert_eq!(pass.after(&second, &[]).actions, second.actions);
}

#[test]
fn a_healthy_policy_writes_no_events_from_its_creation_on() {
    let mut pass = Pass::new(Mode::Enforce);
    pass.proposal = Proposal::default();
    let blank = PolicyStatus::default();
    let mut waiting = StatusDraft::new(&pass.first(), at(0.0));
    waiting.set_condition(ConditionType::Ready, Some(false), Reason::NoData, "none");
    let waiting = waiting.status;
    pass.proposal.verdict = Verdict::Healthy;
    let well = pass.after(&waiting, &[]);
    for (before, after, stage) in [
        (&blank, &waiting, Stage::Starting),
        (&waiting, &well, Stage::Starting),
        (&blank, &well, Stage::Running),
        (&well, &pass.after(&well, &[]), Stage::Running),
    ] {
        let sent = events(before, after, stage);
        assert!(sent.is_empty(), "{sent:?}");
    }
    // A later loss of data is reported, and so is its end.
    assert_eq!(events(&well, &waiting, Stage::Running).len(), 2);
    assert_eq!(events(&waiting, &well, Stage::Running).len(), 2);
}

#[test]
fn a_standing_limit_that_follows_a_healthy_service_writes_no_events() {
    let mut pass = Pass::new(Mode::Enforce);
    pass.proposal.verdict = Verdict::Healthy;
    pass.put_in_force(4);
    let mut status = pass.first();
    for step in 1..5 {
        pass.put_in_force(4 + step);
        let next = pass.at_second(f64::from(600 * step), &status, &[]);
        assert!(events(&status, &next, Stage::Running).is_empty());
        status = next;
    }
    assert_eq!(status.actions.len(), 5);
}
