//! What `simulate`, `replay` and `explain` show: one report, as text, JSON or a web page.

pub mod advice;
mod chart;
mod clock;
mod episodes;
pub mod html;
pub mod json;
mod panels;
mod story;
pub mod terminal;
mod timeline;
pub mod units;
mod words;

#[cfg(test)]
mod tests;

pub use clock::Clock;
pub use timeline::{LimitTotal, Point, Timeline, gravity};
pub use words::Words;

use self::advice::Advice;
use crate::decide::law::Episode;
use crate::policy::{Runtime, Seconds, UnixTime, Verdict};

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

#[derive(Debug, Default)]
pub struct Table {
    /// Empty for a list of names and values.
    pub head: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

/// A heading, and what an item has under it.
pub type Column<'a, T> = (&'a str, &'a dyn Fn(&T) -> Option<String>);

impl Table {
    /// A column that no item has a cell in is left out.
    pub fn of<T>(items: &[T], columns: &[Column<T>]) -> Self {
        let columns = columns.iter();
        let columns: Vec<_> = columns
            .filter(|(_, cell)| items.iter().any(|it| cell(it).is_some()))
            .collect();
        let row = |item| {
            let cells = columns.iter().map(|(_, cell)| cell(item));
            cells.map(|cell| cell.unwrap_or("-".into())).collect()
        };
        Self {
            head: columns.iter().map(|(name, _)| name.to_string()).collect(),
            rows: items.iter().map(row).collect(),
        }
    }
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
    fn words(&self) -> Words {
        Words::of(self.runtime)
    }
}
