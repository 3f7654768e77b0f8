//! The report as JSON. Its field names are a public contract.

use serde::Serialize;
use serde_json::Value;

use super::advice::Advice;
use super::timeline::{gravest, thinned};
use super::{Clock, Point, Report};
use crate::decide::law::Episode;
use crate::policy::{BlockedFrame, Cause, EpisodeRoute, Seconds, UnixTime, Verdict};

const MOST_POINTS: usize = 2000;

#[derive(Serialize)]
pub struct Document<'a, Head> {
    #[serde(flatten)]
    head: Head,
    episodes: Vec<EpisodeJson>,
    actions: Vec<ActionJson<'a>>,
    advice: &'a [Advice],
    notes: &'a [String],
    changes: Vec<ChangeJson<'a>>,
    points: Vec<PointJson<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EpisodeJson {
    start: Value,
    end: Value,
    /// It had not ended, so `end` is only where the report does.
    ongoing: bool,
    verdict: Verdict,
    peak_replicas: u32,
    peak_offered: Option<f64>,
    peak_latency: Option<Seconds>,
    cpu: Option<f64>,
    cause: Option<Cause>,
    routes: Vec<EpisodeRoute>,
    threads: Option<f64>,
    stuck_pods: Vec<String>,
    blocked_in: Vec<BlockedFrame>,
    stacks: Option<String>,
}

impl EpisodeJson {
    pub fn new(episode: &Episode, clock: Clock, until: UnixTime) -> Self {
        let episode = episode.clone();
        Self {
            start: clock.json(episode.start),
            end: clock.json(episode.end.unwrap_or(until)),
            ongoing: episode.end.is_none(),
            verdict: episode.verdict,
            peak_replicas: episode.peak_replicas,
            peak_offered: episode.peak_offered,
            peak_latency: episode.peak_latency,
            cpu: episode.cpu,
            cause: episode.cause,
            routes: episode.routes,
            threads: episode.threads,
            stuck_pods: episode.stuck_pods,
            blocked_in: episode.blocked_in,
            stacks: episode.stacks,
        }
    }
}

#[derive(Serialize)]
struct ActionJson<'a> {
    time: Value,
    reason: &'a str,
    message: &'a str,
}

#[derive(Serialize)]
struct ChangeJson<'a> {
    time: Value,
    verdict: Verdict,
    message: &'a str,
}

#[derive(Serialize)]
struct PointJson<'a> {
    time: Value,
    #[serde(flatten)]
    point: &'a Point,
}

/// The fields of `head`, which are the command's own, followed by those that all reports share.
pub fn document<Head: Serialize>(report: &Report, head: Head) -> Document<'_, Head> {
    let time = |at| report.clock.json(at);
    let episodes = report.episodes.iter();
    let episodes = episodes.map(|it| EpisodeJson::new(it, report.clock, report.until));
    let actions = report.deeds.iter().map(|deed| ActionJson {
        time: time(deed.at),
        reason: &deed.reason,
        message: &deed.message,
    });
    let changes = report.timeline.changes.iter().map(|change| ChangeJson {
        time: time(change.at),
        verdict: change.verdict,
        message: &change.message,
    });
    let points = &report.timeline.points;
    let points = thinned(points, MOST_POINTS).into_iter().filter_map(gravest);
    let points = points.map(|point| PointJson {
        time: time(point.at),
        point,
    });
    Document {
        head,
        episodes: episodes.collect(),
        actions: actions.collect(),
        advice: &report.advice,
        notes: &report.notes,
        changes: changes.collect(),
        points: points.collect(),
    }
}
