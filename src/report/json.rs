//! The report as JSON. The field names are documented in `docs/cli.md`.

use serde::Serialize;
use serde_json::{Value, json};

use super::advice::Advice;
use super::timeline::{TimelineEntry, most_severe, thinned};
use super::{Clock, Point, Report};
use crate::decide::law::Episode;
use crate::policy::{BlockedFrame, Cause, EpisodeRoute, EpisodeTotals, Seconds, UnixTime, Verdict};

const MOST_POINTS: usize = 2000;

#[derive(Serialize)]
struct Document<'a, Head> {
    #[serde(flatten)]
    head: Head,
    episodes: Vec<EpisodeJson>,
    actions: Vec<Value>,
    advice: &'a [Advice],
    notes: &'a [String],
    changes: Vec<Timed<'a, TimelineEntry>>,
    points: Vec<Timed<'a, Point>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EpisodeJson {
    start: Value,
    end: Value,
    /// The episode had not ended, so `end` is the end of the report.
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
    rejected_requests: Option<f64>,
    added_replica_seconds: Option<f64>,
    totals: Option<EpisodeTotals>,
}

impl EpisodeJson {
    pub fn new(episode: &Episode, clock: Clock, until: UnixTime) -> Self {
        let episode = episode.clone();
        // A simulation has no moments for the totals, and its result has exact figures.
        let totals = episode.totals.filter(|_| clock == Clock::Utc);
        let totals = totals.map(|totals| totals.rounded());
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
            rejected_requests: totals.as_ref().and_then(EpisodeTotals::rejected_requests),
            added_replica_seconds: totals.as_ref().map(|totals| totals.added_replica_seconds),
            totals,
        }
    }
}

/// An item's fields, after its time in the report's format.
#[derive(Serialize)]
struct Timed<'a, T> {
    time: Value,
    #[serde(flatten)]
    item: &'a T,
}

/// Makes a document with the command's own fields, `head`, followed by the fields that all reports
/// share.
pub fn document<Head: Serialize>(report: &Report, head: Head) -> impl Serialize {
    let time = |at| report.clock.json(at);
    let episodes = report.episodes.iter();
    let episodes = episodes.map(|episode| EpisodeJson::new(episode, report.clock, report.until));
    let actions = report.actions.iter().map(|action| json!({"time": time((&action.at).into()), "reason": action.reason, "message": action.message}));
    let changes = report.timeline.changes.iter().map(|item| Timed {
        time: time(item.at),
        item,
    });
    let points = &report.timeline.points;
    let points = thinned(points, MOST_POINTS)
        .into_iter()
        .filter_map(most_severe);
    let points = points.map(|item| Timed {
        time: time(item.at),
        item,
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
