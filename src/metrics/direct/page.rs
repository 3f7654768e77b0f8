//! A metrics page in the text format, cut down to the metrics that are wanted as it arrives.
//!
//! Most of a page is histogram buckets, so lines are dropped by name before they are parsed.
//! A line that is too long is skipped, and a metric with too many series is left out whole, because
//! a sum of some of its series would mislead. Neither costs the rest of the page.

use std::collections::{BTreeMap, BTreeSet};

use prometheus_scraper::borrowed::{LabelPair, MetricValue};
use prometheus_scraper::{TextFormat, text_parse_family};
use regex::bytes::Regex;

use super::quota::Reservation;

const LONGEST_LINE: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct PageLimits {
    pub bytes: usize,
    /// The limit on the wanted lines alone.
    pub kept_bytes: usize,
    pub series: usize,
}

impl PageLimits {
    /// For a page that a tenant controls.
    pub const POD: Self = Self {
        bytes: 8 << 20,
        kept_bytes: 512 << 10,
        series: 2_000,
    };
    pub const PROXY: Self = Self {
        bytes: 256 << 20,
        kept_bytes: 64 << 20,
        series: 400_000,
    };
}

/// No message quotes the page, which may hold secrets.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum PageError {
    #[error("is larger than {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("has more than {series} series, or {} KiB, of the metrics that are read", .bytes >> 10)]
    TooManySeries { series: usize, bytes: usize },
    #[error("is not in Prometheus's text format")]
    Malformed,
}

/// Selects the lines of a page that are kept.
#[derive(Debug, Default)]
pub struct Wanted {
    /// The sorted names of the metrics whose lines are all wanted.
    names: Vec<String>,
    /// Further metrics, of which only the lines that match are wanted.
    marked: Option<(Vec<String>, Regex)>,
}

impl<T: Into<String>> FromIterator<T> for Wanted {
    fn from_iter<I: IntoIterator<Item = T>>(names: I) -> Self {
        let mut names: Vec<_> = names.into_iter().map(Into::into).collect();
        names.sort();
        names.dedup();
        Self {
            names,
            marked: None,
        }
    }
}

impl Wanted {
    /// Adds the series of `metrics` that have one of `marks` anywhere in their labels.
    pub fn and_where_marked(
        self,
        metrics: impl Iterator<Item = String>,
        marks: &BTreeSet<String>,
    ) -> Self {
        let literals: Vec<_> = marks.iter().map(|mark| regex::escape(mark)).collect();
        let any = (!marks.is_empty()).then(|| Regex::new(&literals.join("|")));
        Self {
            marked: any.and_then(Result::ok).map(|any| (metrics.collect(), any)),
            ..self
        }
    }

    fn has_line(&self, line: &[u8]) -> bool {
        let (name, rest) = line.split_at(name_in(line).len());
        (self
            .names
            .binary_search_by(|known| known.as_bytes().cmp(name)))
        .is_ok()
            || self.marked.as_ref().is_some_and(|(metrics, any)| {
                metrics.iter().any(|known| known.as_bytes() == name) && any.is_match(rest)
            })
    }
}

fn name_in(line: &[u8]) -> &[u8] {
    &line[..memchr::memchr3(b'{', b' ', b'\t', line).unwrap_or(line.len())]
}

/// A histogram's sum and count are of no use without each other, so they are left out together.
fn family_of(line: &[u8]) -> &[u8] {
    let name = name_in(line);
    (name.strip_suffix(b"_sum").or(name.strip_suffix(b"_count"))).unwrap_or(name)
}

pub struct PageReader<'a> {
    wanted: &'a Wanted,
    limits: PageLimits,
    kept: Vec<u8>,
    /// The start of a line that the last chunk cut. It stops growing once the line is too long.
    unfinished: Vec<u8>,
    left_out: BTreeSet<Vec<u8>>,
    bytes: usize,
    series: usize,
}

impl<'a> PageReader<'a> {
    pub fn new(wanted: &'a Wanted, limits: PageLimits) -> Self {
        Self {
            wanted,
            limits,
            kept: Vec::new(),
            unfinished: Vec::new(),
            left_out: BTreeSet::new(),
            bytes: 0,
            series: 0,
        }
    }

    pub fn push(&mut self, chunk: &[u8]) -> Result<(), PageError> {
        self.bytes += chunk.len();
        if self.bytes > self.limits.bytes {
            return Err(PageError::TooLarge(self.limits.bytes));
        }
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', chunk) {
            let line = &chunk[start..end];
            start = end + 1;
            if self.unfinished.is_empty() {
                self.take_line(line);
            } else {
                self.continue_line(line);
                self.end_line();
            }
        }
        self.continue_line(&chunk[start..]);
        Ok(())
    }

    fn continue_line(&mut self, piece: &[u8]) {
        let room = LONGEST_LINE + 1 - self.unfinished.len();
        self.unfinished
            .extend_from_slice(&piece[..piece.len().min(room)]);
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.unfinished);
        self.take_line(&line);
    }

    fn take_line(&mut self, line: &[u8]) {
        if line.len() > LONGEST_LINE {
            return;
        }
        let line = line.trim_ascii();
        if !self.wanted.has_line(line) || self.left_out.contains(family_of(line)) {
            return;
        }
        self.keep(line);
        while self.series > self.limits.series || self.kept.len() > self.limits.kept_bytes {
            self.leave_out_largest_family();
        }
    }

    fn keep(&mut self, line: &[u8]) {
        self.series += 1;
        self.kept.extend_from_slice(line);
        self.kept.push(b'\n');
    }

    /// Size means series or bytes, whichever of the two limits has been passed.
    fn leave_out_largest_family(&mut self) {
        let kept = std::mem::take(&mut self.kept);
        let lines = || {
            kept.split(|byte| *byte == b'\n')
                .filter(|line| !line.is_empty())
        };
        let has_too_many = self.series > self.limits.series;
        let mut sizes = BTreeMap::<&[u8], usize>::new();
        for line in lines() {
            let size = if has_too_many { 1 } else { line.len() };
            *sizes.entry(family_of(line)).or_default() += size;
        }
        let largest = sizes.into_iter().max_by_key(|(_, size)| *size);
        let (largest, _) = largest.unwrap_or_default();
        self.series = 0;
        for line in lines().filter(|line| family_of(line) != largest) {
            self.keep(line);
        }
        self.left_out.insert(largest.to_vec());
    }

    pub fn allocated_bytes(&self) -> usize {
        self.kept.capacity() + self.unfinished.capacity()
    }

    pub fn finish(mut self) -> Result<Page, PageError> {
        self.end_line();
        if self.kept.is_empty() && !self.left_out.is_empty() {
            let (series, bytes) = (self.limits.series, self.limits.kept_bytes);
            return Err(PageError::TooManySeries { series, bytes });
        }
        let text = String::from_utf8(self.kept).map_err(|_| PageError::Malformed)?;
        Ok(Page {
            text: text.into(),
            left_out: self.left_out,
            _memory: None,
        })
    }
}

#[derive(Debug, Default)]
pub struct Page {
    /// The wanted lines. They stay as text, which takes far less memory than parsed series.
    text: Box<str>,
    left_out: BTreeSet<Vec<u8>>,
    _memory: Option<Reservation>,
}

#[derive(Debug)]
pub struct Series<'a> {
    pub name: &'a str,
    pub labels: Vec<LabelPair<'a>>,
    pub value: f64,
}

impl Page {
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Keeps a reservation of memory for as long as the page exists.
    pub(super) fn hold(&mut self, memory: Reservation) {
        self._memory = Some(memory);
    }

    /// The metrics that had too many series.
    pub fn left_out(&self) -> &BTreeSet<Vec<u8>> {
        &self.left_out
    }

    pub fn series(&self) -> impl Iterator<Item = Result<Series<'_>, PageError>> {
        let lines = self.text.lines();
        lines.map(|line| Series::parse(line).ok_or(PageError::Malformed))
    }
}

impl<'a> Series<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut family = text_parse_family(line, TextFormat::Prometheus).ok()?;
        let metric = family.metric.pop()?;
        let MetricValue::Untyped(number) = metric.value else {
            return None;
        };
        Some(Self {
            name: line.get(..family.name.len())?,
            labels: metric.label,
            value: number.as_f64(),
        })
    }

    /// A label's value, which is empty if the label is absent, as in PromQL.
    pub fn label(&self, name: &str) -> &str {
        let found = self.labels.iter().find(|label| label.name == name);
        found.map_or("", |label| &label.value)
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels
            .iter()
            .map(|label| (&*label.name, &*label.value))
    }
}
