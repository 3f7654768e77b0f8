//! One scenario run twice: under the policy, and with nothing done.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{deeds, setup::Setup};
use crate::policy::{LimitWhen, Verdict};
use crate::publish::Message;
use crate::publish::units::{count, duration, exact_duration, number};
use crate::report::advice::{Eviction, Facts, advise};
use crate::report::{Clock, Point, Report, Table, Timeline};
use crate::simulate::{self, Frame, START, Simulation, Totals};

/// Arrivals are random, so a single second says little.
const SMOOTHING: usize = 5;

pub struct Comparison {
    setup: Setup,
    guarded: Simulation,
    unguarded: Simulation,
}

impl Comparison {
    pub fn run(setup: Setup) -> Self {
        Self {
            guarded: simulate::run(&setup.scenario, &setup.settings),
            unguarded: simulate::run_unaided(&setup.scenario),
            setup,
        }
    }

    pub fn report(&self) -> Report {
        let Setup {
            scenario, settings, ..
        } = &self.setup;
        let (timeline, record) = (self.timeline(), &self.guarded.record);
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
            deeds: (self.guarded.frames.windows(2))
                .flat_map(|two| deeds::between(&two[0], &two[1]))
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
            "result": result(&self.guarded),
            "doingNothing": result(&self.unguarded),
        })
    }

    pub fn headline(&self) -> String {
        let [with, without] =
            [&self.guarded, &self.unguarded].map(|it| share(it.totals.good, &it.totals));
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
        let scale = (settings.scaling.as_ref())
            .map(|it| format!("scale to {}", count(it.max_replicas as usize, "replica")));
        let limit = settings
            .limiting
            .as_ref()
            .map(|_| match self.limit_stands() {
                true => "keep a limit armed at the ingress".to_owned(),
                false => "limit traffic at the ingress".to_owned(),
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
        let sentences: Vec<_> = sentences.into_iter().filter(|it| !it.is_empty()).collect();
        sentences.join(". ") + ". The service is simulated; the decisions are the operator's own."
    }

    fn table(&self) -> Table {
        let both = [&self.unguarded.totals, &self.guarded.totals];
        let shares = |name: &str, part: fn(&Totals) -> f64| {
            let cells = both.map(|totals| share(part(totals), totals));
            [name.to_owned()].into_iter().chain(cells).collect()
        };
        let objective = exact_duration(self.setup.scenario.objective);
        let costs = both.map(|totals| number(totals.cost));
        let requests = format!("Of {} requests", number(self.guarded.totals.requests));
        let mut rows = vec![shares(
            &format!("Good: answered within {objective}"),
            |it| it.good,
        )];
        let paths = self.setup.scenario.paths();
        for (index, path) in paths.iter().enumerate().filter(|_| paths.len() > 1) {
            let both = [&self.unguarded, &self.guarded].map(|it| &it.paths[index]);
            let cells = both.map(|totals| share(totals.good, totals));
            rows.push(
                [format!("  of those to {}", path.path)]
                    .into_iter()
                    .chain(cells)
                    .collect(),
            );
        }
        rows.extend([
            shares("Answered late", |it| it.slow),
            shares("Rejected at once", |it| it.rejected),
            shares("Timed out or failed", |it| it.failed),
            ["Cost in replica-seconds".into()]
                .into_iter()
                .chain(costs)
                .collect(),
        ]);
        let evictions = self
            .guarded
            .frames
            .last()
            .map_or(0, |frame| frame.evictions);
        rows.extend(
            (evictions > 0).then(|| vec!["Pods evicted".into(), "0".into(), evictions.to_string()]),
        );
        Table {
            head: vec![requests, "Doing nothing".into(), "With unstarve".into()],
            rows,
        }
    }

    /// Traffic is what really happened. The other figures are what the operator could see.
    fn timeline(&self) -> Timeline {
        let mut timeline = Timeline::default();
        // The simulated Prometheus starts empty, as a real one does not.
        let frames = self.guarded.frames.iter().enumerate();
        for (index, frame) in frames.skip_while(|(_, it)| it.proposal.verdict == Verdict::Unknown) {
            let recent = |simulation: &Simulation, figure: fn(&Frame) -> f64| {
                let frames = &simulation.frames[(index + 1).saturating_sub(SMOOTHING)..=index];
                Some(frames.iter().map(figure).sum::<f64>() / frames.len() as f64)
            };
            let mut point = Point {
                replicas: Some(frame.wanted),
                limit: frame.proposal.limit.map(Into::into),
                good: recent(&self.guarded, |frame| frame.traffic.good),
                good_doing_nothing: recent(&self.unguarded, |frame| frame.traffic.good),
                ..Point::new(frame.at, &frame.proposal)
            };
            point.vitals.offered = recent(&self.guarded, |frame| frame.traffic.requests);
            point.vitals.rejected = recent(&self.guarded, |frame| frame.traffic.rejected);
            let before = &self.guarded.frames[index.saturating_sub(1)];
            let acted = !deeds::between(before, frame).is_empty();
            timeline.push(
                point,
                Message::for_runtime(&frame.proposal, self.setup.runtime),
                acted,
            );
        }
        timeline
    }
}

fn share(part: f64, totals: &Totals) -> String {
    format!("{:.1}%", 100.0 * part / totals.requests.max(1.0))
}
