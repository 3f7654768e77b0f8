//! What `simulate`, `replay` and `explain` show: one report, as text, JSON or a web page.

pub mod advice;
mod chart;
mod clock;
mod episodes;
pub mod html;
pub mod json;
mod panels;
mod story;
mod table;
pub mod terminal;
pub mod text;
mod timeline;

#[cfg(test)]
mod tests;

pub use clock::Clock;
pub use table::{Column, Table};
pub use timeline::{LimitTotal, Point, Timeline, gravity};

use self::advice::Advice;
use crate::decide::law::Episode;
use crate::policy::{Runtime, Seconds, UnixTime, Verdict};
use crate::runtimes::{self, Words};

#[derive(Debug, Default)]
pub struct Report {
    pub title: String,
    /// The verdict now, if there is a now.
    pub verdict: Option<Verdict>,
    /// What the reader should know first.
    pub summary: String,
    pub table: Table,
    /// The traffic of each route, where they are told apart.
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
    pub deeds: Vec<Deed>,
    pub advice: Vec<Advice>,
    /// What the report cannot know, or could not read.
    pub notes: Vec<String>,
}

/// Something that unstarve did.
#[derive(Clone, Debug)]
pub struct Deed {
    pub at: UnixTime,
    /// That of its event.
    pub reason: String,
    pub message: String,
}

impl Report {
    fn words(&self) -> &'static Words {
        runtimes::words(self.runtime)
    }
}
