//! Summarises the causes of an episode in one sentence: the traffic, the routes, the pods and the
//! code.

use crate::decide::law::Episode;
use crate::policy::{BlockedFrame, Cause, EpisodeRoute};
use crate::publish::units::{duration, listed, number, rate};
use crate::runtimes::Words;

/// A figure within this factor of the usual one has not changed.
const NOTABLE_CHANGE: f64 = 1.3;
const MOST_ROUTES: usize = 3;
const MOST_FRAMES: usize = 2;

/// Gives `None` if nothing is known about the episode's causes.
pub fn summarise(episode: &Episode, words: &Words) -> Option<String> {
    let routes = episode.routes.iter().take(MOST_ROUTES);
    let routes =
        Vec::from_iter(routes.filter_map(|route| describe_route(route, episode.threads, words)));
    // A route's name keeps its case at the start of the sentence.
    let starts_with_route = cause(episode).is_none() && !routes.is_empty();
    let has_named_threads = routes.iter().any(|clause| clause.ends_with(&words.threads));
    let mut clauses = Vec::from_iter(cause(episode).map(String::from));
    clauses.extend(routes);
    clauses.extend(match episode.stuck_pods.len() {
        0 => None,
        1 => Some(format!("the pod {} was stuck", episode.stuck_pods[0])),
        _ => Some(format!(
            "the pods {} were stuck",
            listed(episode.stuck_pods.clone())
        )),
    });
    for (index, frame) in episode.blocked_in.iter().take(MOST_FRAMES).enumerate() {
        let is_noun_implied = index > 0 || has_named_threads;
        clauses.push(blocked(frame, (!is_noun_implied).then_some(words)));
    }

    let mut sentence = clauses.join("; ");
    if let Some(first) = sentence.get_mut(..1).filter(|_| !starts_with_route) {
        first.make_ascii_uppercase();
    }
    (!clauses.is_empty()).then(|| sentence + ".")
}

fn differs(usual: f64, then: f64) -> bool {
    usual.max(then) > NOTABLE_CHANGE * usual.min(then)
}

fn cause(episode: &Episode) -> Option<&'static str> {
    let is_flat = |route: &EpisodeRoute| {
        route
            .usual_rate
            .is_some_and(|usual| !differs(usual, route.rate))
    };
    Some(match episode.cause? {
        Cause::MoreTraffic => "traffic rose",
        // The clause on the stuck pods already says this.
        Cause::FewerPods if !episode.stuck_pods.is_empty() => return None,
        Cause::FewerPods => "fewer pods than usual were running",
        Cause::SlowerRequests
            if !episode.routes.is_empty() && episode.routes.iter().all(is_flat) =>
        {
            "traffic was flat"
        }
        Cause::SlowerRequests => "requests got slower",
    })
}

/// Says how a route changed and how many threads it held, or gives `None` if neither is known.
fn describe_route(route: &EpisodeRoute, pool: Option<f64>, words: &Words) -> Option<String> {
    let change = |usual: Option<f64>, then, format: fn(f64) -> String| {
        let usual = usual.filter(|usual| differs(*usual, then))?;
        Some(format!("from {} to {}", format(usual), format(then)))
    };
    let changes = [
        (route.hold).and_then(|hold| change(route.usual_hold, hold, duration)),
        change(route.usual_rate, route.rate, rate),
    ];
    let changes = Vec::from_iter(changes.into_iter().flatten()).join(", and ");
    let went = (!changes.is_empty()).then(|| format!("went {changes}"));
    let held = held(route, pool, words).map(|threads| format!("held {threads}"));
    let facts = Vec::from_iter(went.into_iter().chain(held)).join(" and ");
    (!facts.is_empty()).then(|| format!("{} {facts}", route.name))
}

/// The threads that a route held, up to the size of the pool.
///
/// An earlier release stored 0 for a route whose threads were not measured.
pub fn threads_held(route: &EpisodeRoute, pool: Option<f64>) -> Option<f64> {
    Some(route.threads?.min(pool.unwrap_or(f64::MAX))).filter(|threads| *threads > 0.0)
}

/// Writes the threads that a route held, as in `11 of 12 threads`, if they were measured.
pub fn held(route: &EpisodeRoute, pool: Option<f64>, words: &Words) -> Option<String> {
    let whole = |count: f64| number(if count < 1.0 { count } else { count.round() });
    let held = whole(threads_held(route, pool)?);
    Some(match pool {
        Some(pool) => format!("{held} of {} {}", whole(pool), words.threads),
        None => format!("{held} {}", words.threads),
    })
}

/// Writes how many threads were blocked in a frame. Without `words`, the noun is left out.
pub fn blocked(frame: &BlockedFrame, words: Option<&Words>) -> String {
    let (noun, verb) = match frame.count {
        1 => (words.map(|words| &words.thread), "was"),
        _ => (words.map(|words| &words.threads), "were"),
    };
    let noun = noun.map_or(String::new(), |noun| format!(" {noun}"));
    let under: String = frame
        .under
        .iter()
        .map(|caller| format!(", under {caller}"))
        .collect();
    format!(
        "{}{noun} {verb} blocked in {}{under}",
        frame.count, frame.frame
    )
}
