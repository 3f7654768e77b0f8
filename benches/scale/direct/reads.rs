//! How often each page is read.

use std::{sync::Mutex, time::Instant};

pub struct Reads(Mutex<Vec<Option<Span>>>);

/// The reads of one page. Its rate comes from the gaps between reads, so the edges of the window do
/// not distort it.
#[derive(Clone, Copy)]
struct Span {
    first: Instant,
    last: Instant,
    gaps: u32,
}

/// In reads a second, over the pages that were read at least twice.
pub struct Rates {
    pub mean: f64,
    pub highest: f64,
    /// How many pages were not read at all.
    pub unread: usize,
}

impl Reads {
    pub fn of(pages: usize) -> Self {
        Self(Mutex::new(vec![None; pages]))
    }

    pub fn count(&self, page: usize, now: Instant) {
        let span = &mut self.0.lock().unwrap()[page];
        *span = Some(Span {
            first: span.map_or(now, |span| span.first),
            last: now,
            gaps: span.map_or(0, |span| span.gaps + 1),
        });
    }

    /// Starts the count anew.
    pub fn take(&self) -> Rates {
        let mut pages = self.0.lock().unwrap();
        let read: Vec<_> = pages.iter_mut().filter_map(Option::take).collect();
        let rates: Vec<_> = (read.iter().filter(|span| span.gaps > 0))
            .map(|span| f64::from(span.gaps) / (span.last - span.first).as_secs_f64())
            .collect();
        Rates {
            mean: rates.iter().fold(0.0, |sum, rate| sum + rate) / rates.len().max(1) as f64,
            highest: rates.into_iter().fold(0.0, f64::max),
            unread: pages.len() - read.len(),
        }
    }
}
