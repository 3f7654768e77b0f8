//! The history as text.

use super::{History, PolicyHistory};
use crate::report::Clock;
use crate::report::terminal::{headed, join};
use crate::report::text::{BOLD, DIM, printable, verdict_style, wrap};

pub fn render(history: &History) -> String {
    let (title, range) = (
        printable(&history.title),
        Clock::Utc.range(history.from, history.until),
    );
    let mut sections = vec![
        vec![
            format!("{BOLD}{title}{BOLD:#}"),
            range,
            wrap(&history.summary(), 0),
        ],
        history.overview().report_lines(),
    ];
    sections.extend(
        history
            .with_episodes()
            .map(|policy| episodes(history, policy)),
    );
    let not_ready = history.not_ready().into_iter().map(|(message, names)| {
        let names = wrap(&names.join(", "), 2);
        format!("* {BOLD}{names}{BOLD:#}\n  {}", wrap(message, 2))
    });
    let ready = Some(wrap(&history.ready().join(", "), 0)).filter(|names| !names.is_empty());
    let notes = history.notes.iter();
    sections.extend([
        headed("Not ready for Enforce", not_ready.collect()),
        headed("Ready for Enforce", Vec::from_iter(ready)),
        (notes.map(|note| format!("{DIM}{}{DIM:#}", wrap(note, 0)))).collect(),
    ]);
    join(&sections)
}

fn episodes(history: &History, policy: &PolicyHistory) -> Vec<String> {
    let lines = policy.episodes.iter().map(|episode| {
        let (start, lasted) = (Clock::Utc.moment(episode.start), history.lasted(episode));
        let (verdict, style) = (episode.verdict, verdict_style(episode.verdict));
        let text = wrap(&policy.describe(episode), 4);
        format!("{start}  {style}{verdict}{style:#} for {lasted}\n    {text}")
    });
    headed(&printable(policy.name()), lines.collect())
}
