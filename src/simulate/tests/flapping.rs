//! How often the verdict changes. Each change is a write of the status and an event.

use super::*;

fn verdicts(simulation: &Simulation) -> Vec<Verdict> {
    let frames = simulation.frames.iter();
    let all = frames.map(|frame| frame.proposal.verdict);
    let mut verdicts = Vec::from_iter(all.skip_while(|verdict| *verdict == Verdict::Unknown));
    verdicts.dedup();
    verdicts
}

#[test]
fn a_quiet_service_with_streams_stays_healthy() {
    let quiet = scenario(
        "{duration: 600, load: [[0, 0.02]], call: [[0, 0.05]],
          otherPaths: [{path: /hub, requests: Stream, load: [[0, 2]], call: [[0, 40]]}]}",
    );
    for scenario in seeds(&quiet, 3) {
        let simulation = run(&scenario, &scenario.default_settings());
        assert_eq!(verdicts(&simulation), [Verdict::Healthy]);
    }
}

#[test]
fn a_service_at_its_objective_settles_on_one_verdict() {
    let reports = scenario(
        "{duration: 900, load: [[0, 2]], call: [[0, 0.05]], objective: 1, callerTimeout: 30,
          otherPaths: [{path: /report, requests: Waiting, load: [[0, 0.25]], call: [[0, 10]]}]}",
    );
    for scenario in seeds(&reports, 3) {
        let verdicts = verdicts(&run(&scenario, &scenario.default_settings()));
        assert!(
            verdicts.contains(&Verdict::Slow) && verdicts.len() <= 6,
            "{verdicts:?}"
        );
    }
}

#[test]
fn an_incident_has_few_verdicts_and_is_not_healthy_while_its_episode_is_open() {
    for name in ["spike", "ceiling", "slowdep", "fulldep"] {
        for scenario in seeds(&built_in(name), 2) {
            let simulation = run(&scenario, &scenario.default_settings());
            let verdicts = verdicts(&simulation);
            assert!(verdicts.len() <= 10, "{name}: {verdicts:?}");
            let mut proposals = simulation.frames.iter().map(|frame| &frame.proposal);
            assert!(
                proposals.all(|plan| plan.explanation.calm || plan.verdict != Verdict::Healthy),
                "{name}"
            );
        }
    }
}
