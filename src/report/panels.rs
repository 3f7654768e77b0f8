//! The charts of a report, and the lines in each.

use plotters::style::RGBColor;

use super::{LimitTotal, Point};
use crate::policy::{LimitKind, Verdict};
use crate::publish::units;
use crate::runtimes::Words;

// These colours stay distinct for readers with the common kinds of colour blindness.
pub const INK: RGBColor = RGBColor(0x33, 0x41, 0x55);
const BLUE: RGBColor = RGBColor(0x00, 0x72, 0xb2);
const GREEN: RGBColor = RGBColor(0x00, 0x9e, 0x73);
const ORANGE: RGBColor = RGBColor(0xe6, 0x9f, 0x00);
const RED: RGBColor = RGBColor(0xd5, 0x3e, 0x1e);
const PURPLE: RGBColor = RGBColor(0x9b, 0x59, 0xb6);
pub const GREY: RGBColor = RGBColor(0x8a, 0x94, 0xa3);

pub struct Panel {
    pub title: &'static str,
    /// What to say in place of a chart with no lines.
    pub when_empty: &'static str,
    pub format: fn(f64) -> String,
    /// The axis reaches at least this value, so that a tiny value does not fill the chart.
    pub least_top: f64,
    pub shows_objective: bool,
    pub lines: &'static [Line],
}

impl Panel {
    /// The highest value that the panel's axis must show.
    pub fn top(&self, points: &[Point], objective: Option<f64>) -> f64 {
        let peak = |may_overflow| {
            let lines = self
                .lines
                .iter()
                .filter(|line| line.may_overflow == may_overflow);
            lines.filter_map(|line| line.peak(points)).reduce(f64::max)
        };
        let peaks = peak(false).or(peak(true)).into_iter().chain(objective);
        peaks.fold(self.least_top, f64::max)
    }
}

/// The name of a line or a row. Some names depend on the runtime's words.
#[derive(Clone, Copy)]
pub enum Label {
    Fixed(&'static str),
    Threads,
    WaitingForThread,
}

impl Label {
    pub fn text(self, words: &Words) -> String {
        match self {
            Self::Fixed(text) => text.into(),
            Self::Threads => words.threads.clone(),
            Self::WaitingForThread => format!("waiting for {}", words.a_thread),
        }
    }
}

pub struct Line {
    pub name: Label,
    /// The name of the line's row in the terminal. A line without one is drawn only on the web
    /// page.
    pub row: Option<Label>,
    pub colour: RGBColor,
    /// A dashed line shows something that did not happen, such as a proposal.
    pub dashed: bool,
    /// The line can be far higher than the others, so it does not set the scale and may be cut off.
    pub may_overflow: bool,
    value: fn(&Point) -> Option<f64>,
}

impl Line {
    const fn new(name: &'static str, colour: RGBColor, value: fn(&Point) -> Option<f64>) -> Self {
        Self::labelled(Label::Fixed(name), colour, value)
    }

    const fn labelled(name: Label, colour: RGBColor, value: fn(&Point) -> Option<f64>) -> Self {
        Self {
            name,
            row: None,
            colour,
            dashed: false,
            may_overflow: false,
            value,
        }
    }

    const fn row(mut self, name: &'static str) -> Self {
        self.row = Some(Label::Fixed(name));
        self
    }

    const fn dashed(mut self) -> Self {
        self.dashed = true;
        self
    }

    const fn may_overflow(mut self) -> Self {
        self.may_overflow = true;
        self
    }

    pub fn value(&self, point: &Point) -> Option<f64> {
        (self.value)(point).filter(|value| value.is_finite())
    }

    pub fn peak(&self, points: &[Point]) -> Option<f64> {
        let values = points.iter().filter_map(|point| self.value(point));
        values.reduce(f64::max)
    }
}

const DEFAULT_PANEL: Panel = Panel {
    title: "",
    when_empty: "not measured",
    format: units::number,
    least_top: 4.0,
    shows_objective: false,
    lines: &[],
};

pub const PANELS: [Panel; 7] = [
    Panel {
        title: "Traffic",
        format: units::rate,
        least_top: 1.0,
        lines: &[
            Line::new("offered", INK, |point| point.vitals.offered).row("offered"),
            Line::new("served", GREEN, |point| {
                point.vitals.served.filter(|_| point.good.is_none())
            })
            .row("served"),
            Line::new("good", GREEN, |point| point.good).row("good"),
            Line::new("rejected", ORANGE, |point| point.vitals.rejected).row("rejected"),
            Line::new("good, doing nothing", RED, |point| point.good_doing_nothing).dashed(),
        ],
        ..DEFAULT_PANEL
    },
    Panel {
        title: "Latency",
        format: units::duration,
        least_top: 0.01,
        shows_objective: true,
        lines: &[
            Line::new("as callers see it", BLUE, |point| point.vitals.latency).row("latency"),
            Line::labelled(Label::WaitingForThread, PURPLE, |point| {
                point.vitals.queue_wait
            })
            .may_overflow(),
        ],
        ..DEFAULT_PANEL
    },
    Panel {
        title: "Pool",
        lines: &[
            Line {
                row: Some(Label::Threads),
                ..Line::labelled(Label::Threads, BLUE, |point| point.vitals.threads)
            },
            Line::new("requests in flight", PURPLE, |point| point.vitals.in_flight),
        ],
        ..DEFAULT_PANEL
    },
    Panel {
        title: "Queue",
        lines: &[
            Line::labelled(Label::WaitingForThread, PURPLE, |point| point.vitals.queue)
                .row("queue"),
        ],
        ..DEFAULT_PANEL
    },
    Panel {
        title: "Usage",
        format: units::percent,
        least_top: 1.0,
        lines: &[
            Line::new("CPU", BLUE, |point| point.vitals.cpu).row("CPU"),
            Line::new("memory", GREY, |point| point.vitals.memory),
            Line::new("pool", PURPLE, |point| point.vitals.busy).row("pool use"),
        ],
        ..DEFAULT_PANEL
    },
    Panel {
        title: "Replicas",
        lines: &[
            Line::new("replicas", INK, |point| point.replicas.map(f64::from)).row("replicas"),
            Line::new("ready, if fewer", GREEN, |point| {
                (point.vitals.ready_pods < point.replicas?)
                    .then_some(point.vitals.ready_pods.into())
            }),
            Line::new("silent", RED, |point| {
                Some(f64::from(point.vitals.silent_pods)).filter(|pods| *pods > 0.0)
            }),
            Line::new("proposed", BLUE, |point| {
                point.proposed_replicas.map(f64::from)
            })
            .dashed(),
        ],
        ..DEFAULT_PANEL
    },
    Panel {
        title: "Limit",
        when_empty: "none known",
        lines: &[
            Line::new("in flight", ORANGE, |point| {
                total(point.limit, LimitKind::Concurrency)
            })
            .row("limit"),
            Line::new("a second", PURPLE, |point| {
                total(point.limit, LimitKind::Rate)
            })
            .row("limit/s"),
            Line::new("proposed, in flight", ORANGE, |point| {
                total(point.proposed_limit, LimitKind::Concurrency)
            })
            .dashed(),
            Line::new("proposed, a second", PURPLE, |point| {
                total(point.proposed_limit, LimitKind::Rate)
            })
            .dashed(),
        ],
        ..DEFAULT_PANEL
    },
];

fn total(limit: Option<LimitTotal>, kind: LimitKind) -> Option<f64> {
    limit
        .filter(|limit| limit.kind == kind)
        .map(|limit| limit.total)
}

pub fn shade(verdict: Verdict) -> RGBColor {
    match verdict {
        Verdict::Healthy => GREEN,
        Verdict::Starving => RED,
        Verdict::CpuBound => BLUE,
        Verdict::MemoryBound => RGBColor(0x8d, 0x5a, 0x2b),
        Verdict::NodeBound => RGBColor(0x56, 0xb4, 0xe9),
        Verdict::Slow => RGBColor(0xcc, 0x79, 0xa7),
        Verdict::Shedding => ORANGE,
        Verdict::DependencyBound => PURPLE,
        Verdict::StuckPod => RGBColor(0x00, 0x7a, 0x87),
        Verdict::Unknown => GREY,
    }
}
