//! One scenario run twice: under the policy, and with nothing done.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{actions, setup::Setup};
use crate::policy::{LimitWhen, Verdict};
use crate::publish::Message;
use crate::publish::units::{count, duration, exact_duration, number};
use crate::report::advice::{Eviction, Facts, advise};
use crate::report::{Clock, Point, Report, Table, Timeline};
use crate::simulate::{self, Frame, START, Simulation, Totals};

/// Traffic is averaged over this many one-second frames, because arrivals are random.
const SMOOTHED_FRAMES: usize = 5;

pub struct Comparison {
    setup: Setup,
    with_policy: Simulation,
    doing_nothing: Simulation,
}

impl Comparison {
    pub fn run(setup: Setup) -> Self {
        Self {
            with_policy: simulate::run(&setup.scenario, &setup.settings),
            doing_nothing: simulate::run_unaided(&setup.scenario),
            setup,
        }
    }

    pub fn report(&self) -> Report {
        let Setup {
            scenario, settings, ..
        } = &self.setup;
        let (timeline, record) = (self.timeline(), &self.with_policy.record);
        let advice = advise(&Facts {
            runtime: self.setup.runtime,
            capacity: record.capacity(),
            replicas: Some(scenario.replicas),
            limit_stands: self.limit_stands(),
            eviction: (settings.evictions_per_hour).map_or(Eviction::Off, |_| Eviction::On),
            episodes: &record.episodes,
            points: &timeline.points,
            ..Facts::default()
        });
        let mut notes = self.setup.notes.clone();
        if scenario.retry_share > 0.0 || scenario.retries > 0 {
            notes.push("Each retry has an outcome too, so shares add up to more than 100%.".into());
        }
        Report {
            title: format!("Simulation: {}", scenario.name),
            summary: self.summary(),
            table: self.table(),
            runtime: self.setup.runtime,
            actions: (self.with_policy.frames.windows(2))
                .flat_map(|pair| actions::between(&pair[0], &pair[1]))
                .collect(),
            clock: Clock::Elapsed,
            until: START + scenario.duration,
            latency_objective: settings.latency_objective,
            timeline,
            episodes: record.episodes.clone(),
            advice,
            notes,
            ..Report::default()
        }
    }

    pub fn json(&self) -> Value {
        let paths = self.setup.scenario.paths();
        let result = |simulation: &Simulation| {
            let totals = simulation.totals;
            let by_path = paths.iter().zip(&simulation.paths);
            let by_path = by_path.map(|(path, totals)| (&path.path, totals.good_share()));
            json!({
                "requests": totals.requests,
                "good": totals.good,
                "slow": totals.slow,
                "rejected": totals.rejected,
                "failed": totals.failed,
                "goodShare": totals.good_share(),
                "replicaSeconds": totals.cost,
                "goodShareByPath": by_path.collect::<BTreeMap<_, _>>(),
                "restarts": simulation.frames.last().map(|frame| frame.restarts),
                "evictions": simulation.frames.last().map(|frame| frame.evictions),
            })
        };
        json!({
            "scenario": self.setup.scenario,
            "result": result(&self.with_policy),
            "doingNothing": result(&self.doing_nothing),
        })
    }

    pub fn headline(&self) -> String {
        let [with, without] = [&self.with_policy, &self.doing_nothing]
            .map(|simulation| share(simulation.totals.good, &simulation.totals));
        format!("In all, {with} of requests were good, against {without} doing nothing.")
    }

    fn limit_stands(&self) -> bool {
        let limiting = self.setup.settings.limiting.as_ref();
        limiting.is_some_and(|limiting| limiting.when == LimitWhen::Always)
    }

    fn summary(&self) -> String {
        let Setup {
            scenario, settings, ..
        } = &self.setup;
        let service = format!(
            "The service starts with {} of {}, and a request holds a thread for {}",
            count(scenario.replicas as usize, "pod"),
            count(scenario.threads as usize, "thread"),
            duration(scenario.call.at(START)),
        );
        let scale = (settings.scaling.as_ref()).map(|scaling| {
            format!(
                "scale to {}",
                count(scaling.max_replicas as usize, "replica")
            )
        });
        let limit = settings
            .limiting
            .as_ref()
            .map(|_| match self.limit_stands() {
                true => "keep a limit armed".to_owned(),
                false => "limit traffic".to_owned(),
            });
        let evict = settings
            .evictions_per_hour
            .map(|_| "evict a stuck pod".to_owned());
        let remedies: Vec<_> = scale.into_iter().chain(limit).chain(evict).collect();
        let policy = match remedies.join(" and ") {
            none if none.is_empty() => "The policy only detects".into(),
            remedies => format!("The policy may {remedies}"),
        };
        let sentences = [scenario.about.trim_end_matches('.'), &service, &policy];
        let sentences: Vec<_> = sentences
            .into_iter()
            .filter(|sentence| !sentence.is_empty())
            .collect();
        sentences.join(". ") + ". The service is simulated; the decisions are the operator's own."
    }

    fn table(&self) -> Table {
        let row = |name: &str, cell: &dyn Fn(&Simulation) -> String| {
            vec![
                name.into(),
                cell(&self.doing_nothing),
                cell(&self.with_policy),
            ]
        };
        let share_row = |name: &str, part: fn(&Totals) -> f64| {
            row(name, &|run| share(part(&run.totals), &run.totals))
        };
        let objective = exact_duration(self.setup.scenario.objective);
        let good = format!("Good: answered within {objective}");
        let mut rows = vec![share_row(&good, |totals| totals.good)];
        let paths = self.setup.scenario.paths();
        for (index, path) in paths.iter().enumerate().filter(|_| paths.len() > 1) {
            let good = |run: &Simulation| share(run.paths[index].good, &run.paths[index]);
            rows.push(row(&format!("  of those to {}", path.path), &good));
        }
        rows.extend([
            share_row("Answered late", |totals| totals.slow),
            share_row("Rejected at once", |totals| totals.rejected),
            share_row("Timed out or failed", |totals| totals.failed),
            row("Cost in replica-seconds", &|run| number(run.totals.cost)),
        ]);
        let evictions = |run: &Simulation| run.frames.last().map_or(0, |frame| frame.evictions);
        if evictions(&self.with_policy) > 0 {
            rows.push(row("Pods evicted", &|run| evictions(run).to_string()));
        }
        let requests = format!("Of {} requests", number(self.with_policy.totals.requests));
        Table {
            head: vec![requests, "Doing nothing".into(), "With unstarve".into()],
            rows,
        }
    }

    /// Builds the timeline. The traffic in it is the simulation's true traffic, and the other
    /// figures are those that the operator measured.
    fn timeline(&self) -> Timeline {
        let mut timeline = Timeline::default();
        // The first frames have no verdict and are skipped, because the simulated sources start
        // without samples.
        let frames = self.with_policy.frames.iter().enumerate();
        for (index, frame) in
            frames.skip_while(|(_, frame)| frame.proposal.verdict == Verdict::Unknown)
        {
            let recent = |simulation: &Simulation, figure: fn(&Frame) -> f64| {
                let frames =
                    &simulation.frames[(index + 1).saturating_sub(SMOOTHED_FRAMES)..=index];
                Some(frames.iter().map(figure).sum::<f64>() / frames.len() as f64)
            };
            let mut point = Point {
                replicas: Some(frame.wanted),
                limit: frame.proposal.limit.map(Into::into),
                good: recent(&self.with_policy, |frame| frame.traffic.good),
                good_doing_nothing: recent(&self.doing_nothing, |frame| frame.traffic.good),
                ..Point::new(frame.at, &frame.proposal)
            };
            point.vitals.offered = recent(&self.with_policy, |frame| frame.traffic.requests);
            point.vitals.rejected = recent(&self.with_policy, |frame| frame.traffic.rejected);
            let before = &self.with_policy.frames[index.saturating_sub(1)];
            let acted = !actions::between(before, frame).is_empty();
            timeline.push(
                point,
                Message::for_runtime(&frame.proposal, self.setup.runtime),
                acted,
            );
        }
        timeline
    }
}

/// Writes a share of all requests with one decimal, so that two close results can be compared.
fn share(part: f64, totals: &Totals) -> String {
    format!("{:.1}%", 100.0 * part / totals.requests.max(1.0))
}
