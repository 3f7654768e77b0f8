//! The history as one web page.

use maud::html;

use super::History;
use crate::report::Clock;
use crate::report::html::{badge, page, prose, table};

pub fn render(history: &History) -> String {
    let (ready, not_ready) = (history.ready(), history.not_ready());
    let body = html! {
        h1 { (history.title) }
        p.note { (Clock::Utc.range(history.from, history.until)) }
        p { (history.summary()) }
        @for note in &history.notes { p.note { (prose(note)) } }
        div.scrolls { (table(&history.overview())) }
        @if !not_ready.is_empty() {
            h2 { "Not ready for Enforce" }
            @for (message, names) in &not_ready {
                div.advice {
                    p { strong { (names.join(", ")) } }
                    p { (prose(message)) }
                }
            }
        }
        @if !ready.is_empty() {
            h2 { "Ready for Enforce" }
            p { (ready.join(", ")) }
        }
        @for (index, policy) in history.with_episodes().enumerate() {
            @if index == 0 { h2 { "Episodes" } }
            h3 { (policy.name()) }
            div.scrolls {
                table.history {
                    @for episode in &policy.episodes {
                        tr {
                            td { (Clock::Utc.moment(episode.start)) }
                            td { (history.lasted(episode)) }
                            td { (badge(episode.verdict)) }
                            td { (policy.describe(episode)) }
                        }
                    }
                }
            }
        }
    };
    page(&history.title, body)
}
