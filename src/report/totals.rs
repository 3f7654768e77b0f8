//! Says what the remedies of episodes have cost, or what they would have been.

use crate::decide::law::Episode;
use crate::policy::{EpisodeTotals, LimitKind, Mode};
use crate::publish::units::{listed, number, span};

/// The totals of some episodes, added up.
pub struct Cost {
    counted_rejections: f64,
    pub are_rejections_complete: bool,
    replica_seconds: f64,
    are_replicas_complete: bool,
}

impl Cost {
    /// Gives `None` if each of the episodes was only observed.
    pub fn of<'a>(episodes: impl IntoIterator<Item = &'a Episode>) -> Option<Self> {
        let all = episodes.into_iter().map(|episode| episode.totals.as_ref());
        let all = all.filter(|totals| totals.is_none_or(|totals| totals.mode == Mode::Enforce));
        let all: Vec<_> = all.collect();
        let sum =
            |figure: fn(&EpisodeTotals) -> f64| all.iter().copied().flatten().map(figure).sum();
        (!all.is_empty()).then(|| Self {
            counted_rejections: sum(|totals| totals.counted_rejections.round()),
            are_rejections_complete: (all.iter())
                .all(|totals| totals.and_then(EpisodeTotals::rejected_requests).is_some()),
            replica_seconds: sum(|totals| totals.added_replica_seconds),
            are_replicas_complete: all.iter().all(Option::is_some),
        })
    }

    pub fn rejected(&self) -> String {
        amount(self.counted_rejections, self.are_rejections_complete)
    }

    pub fn replica_minutes(&self) -> String {
        amount(self.replica_seconds / 60.0, self.are_replicas_complete)
    }

    pub fn describe(&self) -> String {
        let (rejected, minutes) = (self.rejected(), self.replica_minutes());
        format!("Rejected requests: {rejected}. Added replica-minutes: {minutes}.")
    }
}

fn amount(counted: f64, is_complete: bool) -> String {
    match is_complete {
        true => number(counted),
        false if counted > 0.0 => format!("at least {}", number(counted)),
        false => "unknown".into(),
    }
}

/// Says what an episode's remedies cost or would have been. An earlier release stored neither.
pub fn outcome(episode: &Episode) -> Option<String> {
    let totals = episode.totals.as_ref()?;
    let Some(cost) = Cost::of([episode]) else {
        return Some(would_have(totals));
    };
    let mut text = cost.describe();
    if !cost.are_rejections_complete {
        let uncounted = span(totals.uncounted_seconds.ceil());
        text += &format!(" The limit's rejections could not be counted for {uncounted}.");
    }
    if totals.counting {
        text += " These totals are not final.";
    }
    Some(text)
}

fn would_have(totals: &EpisodeTotals) -> String {
    let limit = totals.proposed_limit.map(|limit| {
        let unit = match limit.kind {
            LimitKind::Concurrency => "in flight",
            LimitKind::Rate => "a second",
        };
        format!("limited the requests to {} {unit}", number(limit.total))
    });
    let remedies = [
        (totals.proposed_replicas).map(|replicas| format!("scaled to {replicas} replicas")),
        limit,
        totals.proposed_eviction.then(|| "evicted a pod".into()),
    ];
    match listed(remedies.into_iter().flatten()) {
        none if none.is_empty() => "In Enforce, unstarve would have changed nothing.".into(),
        remedies => format!("In Enforce, unstarve would have {remedies}."),
    }
}
