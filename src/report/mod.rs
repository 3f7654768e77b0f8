//! The report that `simulate`, `replay` and `explain` show, as text, JSON or a web page.

pub mod advice;
mod chart;
mod clock;
mod episodes;
pub mod history;
pub mod html;
pub mod json;
mod panels;
mod story;
mod table;
pub mod terminal;
pub mod text;
mod timeline;
mod totals;

#[cfg(test)]
mod tests;

pub use clock::Clock;
pub use table::{Column, Table};
pub use timeline::{LimitTotal, Point, Timeline, severity};

use self::advice::Advice;
use crate::decide::law::Episode;
use crate::policy::{ActionStatus, Runtime, Seconds, UnixTime, Verdict};
use crate::runtimes::{self, Words};

#[derive(Debug, Default)]
pub struct Report {
    pub title: String,
    /// The current verdict. A replay and a simulation have none.
    pub verdict: Option<Verdict>,
    /// What the reader should know first.
    pub summary: String,
    pub table: Table,
    /// The traffic of each route, if the proxies count routes separately.
    pub routes: Table,
    pub runtime: Option<Runtime>,
    pub clock: Clock,
    /// The last moment that the report covers.
    pub until: UnixTime,
    pub latency_objective: Option<Seconds>,
    pub timeline: Timeline,
    /// Oldest first.
    pub episodes: Vec<Episode>,
    /// Oldest first.
    pub actions: Vec<ActionStatus>,
    pub advice: Vec<Advice>,
    /// What the report cannot know, or could not read.
    pub notes: Vec<String>,
}

impl Report {
    fn words(&self) -> &'static Words {
        runtimes::words(self.runtime)
    }

    /// What an episode's remedies cost. A replay and a simulation report that in their own ways.
    fn outcome(&self, episode: &Episode) -> Option<String> {
        self.verdict.and(totals::outcome(episode))
    }
}
