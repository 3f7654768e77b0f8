//! The table of episodes.

use super::{Column, Point, Report, Table, timeline::gravest};
use crate::decide::law::Episode;
use crate::policy::{Cause, Verdict};
use crate::publish::units;

impl Report {
    /// The stretches that a chart shades and no episode covers, such as `Slow` ones and those that a
    /// status has forgotten. Each has its peaks, as an episode does.
    pub(super) fn other_stretches(&self) -> Vec<Episode> {
        let is_covered = |point: &Point| {
            let covers =
                |it: &Episode| it.start <= point.at && it.end.is_none_or(|end| point.at <= end);
            self.episodes.iter().any(covers)
        };
        // One overload may pass through several verdicts.
        let class = |point: &Point| match point.verdict {
            Verdict::Healthy => None,
            _ if is_covered(point) => None,
            verdict if verdict.is_starved() => Some(Verdict::Starving),
            verdict => Some(verdict),
        };
        let (points, mut next) = (&self.timeline.points, 0);
        let runs = points.chunk_by(|a, b| class(a) == class(b));
        let stretch = |run: &[Point]| {
            next += run.len();
            class(&run[0])?;
            let peak =
                |figure: fn(&Point) -> Option<f64>| run.iter().filter_map(figure).reduce(f64::max);
            Some(Episode {
                start: run[0].at,
                end: points.get(next).map(|it| it.at),
                verdict: gravest(run)?.verdict,
                peak_replicas: run.iter().filter_map(|it| it.replicas).max().unwrap_or(0),
                peak_offered: peak(|it| it.vitals.offered),
                peak_latency: peak(|it| it.vitals.latency),
                cpu: peak(|it| it.vitals.cpu),
                ..Episode::default()
            })
        };
        runs.filter_map(stretch).collect()
    }

    /// A column that no episode has a figure for is left out. So is the cause, unless `is_wide`.
    pub(super) fn episode_table(&self, episodes: &[Episode], is_wide: bool) -> Table {
        let lasted = |episode: &Episode| match episode.end {
            Some(end) => units::span(end - episode.start),
            None => format!("{} so far", units::span(self.until - episode.start)),
        };
        let cause = |episode: &Episode| match episode.cause {
            _ if !self.episodes.contains(episode) => Some("no episode on record"),
            Some(Cause::MoreTraffic) => Some("more traffic"),
            Some(Cause::SlowerRequests) => Some("slower requests"),
            Some(Cause::FewerPods) => Some("fewer pods"),
            None => None,
        };
        let columns: [Column<Episode>; 8] = [
            ("Start", &|e| Some(self.clock.moment(e.start))),
            ("Lasted", &|e| Some(lasted(e))),
            ("Verdict", &|e| Some(e.verdict.to_string())),
            ("Traffic", &|e| e.peak_offered.map(units::rate)),
            ("Latency", &|e| e.peak_latency.map(units::duration)),
            ("Pods", &|e| {
                (e.peak_replicas > 0).then(|| e.peak_replicas.to_string())
            }),
            ("CPU", &|e| e.cpu.map(units::percent)),
            ("Cause", &|e| cause(e).filter(|_| is_wide).map(String::from)),
        ];
        Table::without_empty_columns(episodes, &columns)
    }
}
