//! The table of episodes.

use super::{Column, Point, Report, Table, timeline::most_severe};
use crate::decide::law::Episode;
use crate::policy::{Cause, Verdict};
use crate::publish::units;

impl Report {
    /// The periods that a chart shades and that no episode covers, such as `Slow` periods and
    /// episodes that the status no longer lists. Each period is returned as an episode with its
    /// peaks.
    pub(super) fn periods_without_episode(&self) -> Vec<Episode> {
        let is_covered = |point: &Point| {
            let covers = |episode: &Episode| {
                episode.start <= point.at && episode.end.is_none_or(|end| point.at <= end)
            };
            self.episodes.iter().any(covers)
        };
        // All verdicts of starvation are one class, because one overload may pass through several
        // of them.
        let class = |point: &Point| match point.verdict {
            Verdict::Healthy => None,
            _ if is_covered(point) => None,
            verdict if verdict.is_starved() => Some(Verdict::Starving),
            verdict => Some(verdict),
        };
        let (points, mut next) = (&self.timeline.points, 0);
        let runs = points.chunk_by(|a, b| class(a) == class(b));
        let period = |run: &[Point]| {
            next += run.len();
            class(&run[0])?;
            let peak =
                |figure: fn(&Point) -> Option<f64>| run.iter().filter_map(figure).reduce(f64::max);
            Some(Episode {
                start: run[0].at,
                end: points.get(next).map(|point| point.at),
                verdict: most_severe(run)?.verdict,
                peak_replicas: run
                    .iter()
                    .filter_map(|point| point.replicas)
                    .max()
                    .unwrap_or(0),
                peak_offered: peak(|point| point.vitals.offered),
                peak_latency: peak(|point| point.vitals.latency),
                cpu: peak(|point| point.vitals.cpu),
                ..Episode::default()
            })
        };
        runs.filter_map(period).collect()
    }

    /// Makes the table of episodes, without the columns for which no episode has a figure.
    pub(super) fn episode_table(&self, episodes: &[Episode], shows_cause: bool) -> Table {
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
            ("Start", &|episode| Some(self.clock.moment(episode.start))),
            ("Lasted", &|episode| Some(lasted(episode))),
            ("Verdict", &|episode| Some(episode.verdict.to_string())),
            ("Traffic", &|episode| episode.peak_offered.map(units::rate)),
            ("Latency", &|episode| {
                episode.peak_latency.map(units::duration)
            }),
            ("Pods", &|episode| {
                (episode.peak_replicas > 0).then(|| episode.peak_replicas.to_string())
            }),
            ("CPU", &|episode| episode.cpu.map(units::percent)),
            ("Cause", &|episode| {
                cause(episode).filter(|_| shows_cause).map(String::from)
            }),
        ];
        Table::without_empty_columns(episodes, &columns)
    }
}
