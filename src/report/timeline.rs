//! A workload's figures and verdicts over time.

use serde::Serialize;

use crate::decide::law::{PlannedLimit, Proposal, Vitals};
use crate::policy::{LimitKind, UnixTime, Verdict};

#[derive(Debug, Default)]
pub struct Timeline {
    /// Oldest first.
    pub points: Vec<Point>,
    pub changes: Vec<TimelineEntry>,
}

/// One moment. A figure that was not measured is `None`, and is drawn as a gap.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Point {
    #[serde(skip)]
    pub at: UnixTime,
    pub verdict: Verdict,
    #[serde(flatten)]
    pub vitals: Vitals,
    pub replicas: Option<u32>,
    pub limit: Option<LimitTotal>,
    /// What a plan proposed without applying it, as in a replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proposed_replicas: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proposed_limit: Option<LimitTotal>,
    /// The requests a second that were answered within the objective. Only a simulation has this
    /// figure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub good: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub good_doing_nothing: Option<f64>,
}

/// A limit as a total for the service.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct LimitTotal {
    pub kind: LimitKind,
    pub total: f64,
}

impl From<PlannedLimit> for LimitTotal {
    fn from(limit: PlannedLimit) -> Self {
        Self {
            kind: limit.written.kind,
            total: limit.total,
        }
    }
}

/// A moment at which the verdict changed or unstarve acted, with the message of that moment.
#[derive(Debug, Serialize)]
pub struct TimelineEntry {
    #[serde(skip)]
    pub at: UnixTime,
    pub verdict: Verdict,
    pub message: String,
}

impl Point {
    pub fn new(at: UnixTime, proposal: &Proposal) -> Self {
        Self {
            at,
            verdict: proposal.verdict,
            vitals: proposal.vitals,
            ..Self::default()
        }
    }
}

impl Timeline {
    /// Appends a point. The message is recorded only if the verdict has changed or unstarve has
    /// acted.
    pub fn push(&mut self, point: Point, message: impl ToString, acted: bool) {
        if acted || self.points.last().map(|last| last.verdict) != Some(point.verdict) {
            self.changes.push(TimelineEntry {
                at: point.at,
                verdict: point.verdict,
                message: message.to_string(),
            });
        }
        self.points.push(point);
    }

    pub fn between(&self, from: UnixTime, to: UnixTime) -> &[Point] {
        let first = self.points.partition_point(|point| point.at < from);
        let end = self.points.partition_point(|point| point.at <= to);
        &self.points[first..end.max(first)]
    }
}

/// The first and the last moment, if they differ.
pub fn extent(points: &[Point]) -> Option<(UnixTime, UnixTime)> {
    Some((points.first()?.at, points.last()?.at)).filter(|(from, to)| from < to)
}

/// Divides the points into `count` slices of equal duration. A slice that would be empty gets the
/// preceding point.
pub fn slices(points: &[Point], count: usize) -> impl Iterator<Item = &[Point]> {
    extent(points).into_iter().flat_map(move |(from, to)| {
        let edge = move |index: usize| match from + (to - from) * index as f64 / count as f64 {
            _ if index == count => points.len(),
            edge => points.partition_point(|point| point.at < edge),
        };
        (0..count).map(move |index| {
            let end = edge(index + 1).max(1);
            &points[edge(index).min(end - 1)..end]
        })
    })
}

/// Groups the points into at most `most` slices. If there are few enough points, each is its own
/// slice.
pub fn thinned(points: &[Point], most: usize) -> Vec<&[Point]> {
    if points.len() <= most {
        return points.chunks(1).collect();
    }
    let mut slices: Vec<_> = slices(points, most).collect();
    slices.dedup_by_key(|slice| slice[slice.len() - 1].at);
    slices
}

/// The point with the most severe verdict, and of those the point with the highest latency.
pub fn most_severe(points: &[Point]) -> Option<&Point> {
    let latency = |point: &Point| point.vitals.latency.unwrap_or(0.0);
    points.iter().max_by(|a, b| {
        let by_verdict = severity(a.verdict).cmp(&severity(b.verdict));
        by_verdict.then(latency(a).total_cmp(&latency(b)))
    })
}

/// Ranks verdicts. A higher number is more severe.
pub fn severity(verdict: Verdict) -> u8 {
    match verdict {
        Verdict::Healthy => 0,
        Verdict::Unknown => 1,
        Verdict::Slow => 2,
        Verdict::Shedding => 3,
        Verdict::Starving
        | Verdict::CpuBound
        | Verdict::MemoryBound
        | Verdict::NodeBound
        | Verdict::StuckPod => 4,
        Verdict::DependencyBound => 5,
    }
}

/// The verdicts that occur, each once.
pub fn verdicts(points: &[Point]) -> std::collections::BTreeSet<Verdict> {
    points.iter().map(|point| point.verdict).collect()
}
