//! The report as text of 80 columns. No information depends on colour.

use super::{
    Clock, Point, Report,
    panels::{Line, PANELS, Panel},
    story,
    text::{BOLD, DIM, WIDTH, printable, verdict_style, wrap},
    timeline::{extent, most_severe, slices, verdicts},
};
use crate::policy::{UnixTime, Verdict};
use crate::publish::units;
use crate::runtimes::Words;

const LABEL_WIDTH: usize = 9;
const COLUMNS: usize = 58;
const MOST_CHANGES: usize = 12;
const MOST_STORIES: usize = 5;

pub fn render(report: &Report) -> String {
    let mut title = format!("{BOLD}{}{BOLD:#}", printable(&report.title));
    if let Some(verdict) = report.verdict {
        let style = verdict_style(verdict).bold();
        title += &format!(": {style}{verdict}{style:#}");
    }
    let advice = report.advice.iter().map(|advice| {
        let finding = wrap(&advice.finding, 2);
        format!("* {BOLD}{finding}{BOLD:#}\n  {}", wrap(&advice.action, 2))
    });
    let notes = report.notes.iter();
    let notes = notes.map(|note| format!("{DIM}{}{DIM:#}", wrap(note, 0)));
    let sections = [
        vec![title, wrap(&report.summary, 0)],
        report.table.report_lines(),
        report.routes.report_lines(),
        strips(report),
        headed("Timeline", changes(report)),
        headed(
            "Episodes, at their peaks",
            report.episode_table(&report.episodes, false).report_lines(),
        ),
        headed("Why", stories(report)),
        headed("What was done", actions(report)),
        headed("Advice", advice.collect()),
        notes.collect(),
    ];
    join(&sections)
}

/// Puts a blank line between the sections that are not empty.
pub(super) fn join(sections: &[Vec<String>]) -> String {
    let sections = sections.iter().filter(|lines| !lines.is_empty());
    let sections: Vec<_> = sections.map(|lines| lines.join("\n") + "\n").collect();
    sections.join("\n")
}

pub(super) fn headed(heading: &str, mut lines: Vec<String>) -> Vec<String> {
    if !lines.is_empty() {
        lines.insert(0, format!("{BOLD}{heading}{BOLD:#}"));
    }
    lines
}

/// Draws a row of bars for each figure and a row of verdicts, under one time axis.
fn strips(report: &Report) -> Vec<String> {
    let points = &report.timeline.points;
    let Some((from, to)) = extent(points) else {
        return Vec::new();
    };
    let mut axis = String::new();
    for (at, label) in report.clock.ticks(from, to, 5) {
        let column = ((at as f64 - from.as_secs()) / (to - from) * COLUMNS as f64).round() as usize;
        axis = format!("{axis:column$}|{label}");
    }
    let zone = if report.clock == Clock::Utc {
        "UTC"
    } else {
        ""
    };
    let mut lines = vec![format!("{DIM}{zone:LABEL_WIDTH$}{axis}{DIM:#}")];
    for panel in &PANELS {
        let rows = panel.lines.iter();
        lines.extend(rows.filter_map(|line| strip(panel, line, points, report.words())));
    }

    let marked = |verdict| {
        let (letter, style) = (letter(verdict), verdict_style(verdict));
        format!("{style}{letter}{style:#}")
    };
    let marks = slices(points, COLUMNS).filter_map(most_severe);
    let marks: String = marks.map(|point| marked(point.verdict)).collect();
    lines.push(format!("{:LABEL_WIDTH$}{marks}", "verdict"));
    let key = verdicts(points).into_iter();
    let key = key.map(|verdict| format!("{} {DIM}{verdict}{DIM:#}", marked(verdict)));
    let key: Vec<_> = key.collect();
    for key in key.chunks(5) {
        lines.push(format!("{:LABEL_WIDTH$}{}", "", key.join("  ")));
    }
    let key = "_ is zero; a blank is no data";
    lines.push(format!("{:LABEL_WIDTH$}{DIM}{key}{DIM:#}", ""));
    lines
}

fn strip(panel: &Panel, line: &Line, points: &[Point], words: &Words) -> Option<String> {
    const BARS: [char; 9] = ['_', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let (name, peak) = (line.row?.text(words), line.peak(points)?);
    // Rows of one panel share a scale, so that served can be read against offered.
    let peaks = panel.lines.iter().filter(|line| line.row.is_some());
    let top = (peaks.filter_map(|line| line.peak(points))).fold(panel.least_top, f64::max);
    let bar = |value: f64| match (value / top * 8.0).round() as usize {
        0 if value > 0.0 => BARS[1],
        height => BARS[height.min(8)],
    };
    let bars = slices(points, COLUMNS).map(|column| line.peak(column).map_or(' ', bar));
    let (bars, peak): (String, _) = (bars.collect(), (panel.format)(peak));
    Some(format!(
        "{name:LABEL_WIDTH$.LABEL_WIDTH$}{bars} {DIM}max {peak}{DIM:#}"
    ))
}

/// Writes a time and a text. After a long date, a text that does not fit starts on the next line.
fn dated(report: &Report, at: UnixTime, text: &str) -> String {
    let moment = report.clock.moment(at);
    match report.clock {
        Clock::Utc if moment.len() + 2 + text.len() > WIDTH => {
            format!("{moment}\n    {}", wrap(text, 4))
        }
        _ => format!("{moment}  {}", wrap(text, moment.len() + 2)),
    }
}

fn stories(report: &Report) -> Vec<String> {
    let episodes = &report.episodes[report.episodes.len().saturating_sub(MOST_STORIES)..];
    let sentences = episodes.iter().filter_map(|episode| {
        let stacks = episode
            .stacks
            .iter()
            .map(|stacks| format!("Stacks: {stacks}"));
        let sentences = Vec::from_iter(
            story::summarise(episode, report.words())
                .into_iter()
                .chain(report.outcome(episode))
                .chain(stacks),
        );
        (!sentences.is_empty()).then(|| dated(report, episode.start, &sentences.join(" ")))
    });
    sentences.collect()
}

/// Lists the actions, unless the report has a timeline, whose messages already include them.
fn actions(report: &Report) -> Vec<String> {
    let actions = report
        .actions
        .iter()
        .filter(|_| report.timeline.changes.is_empty());
    actions
        .map(|action| dated(report, (&action.at).into(), &action.message))
        .collect()
}

/// Lists the changes of the timeline. Of many changes, only the first and the last few are shown.
fn changes(report: &Report) -> Vec<String> {
    let changes = report.timeline.changes.iter().map(|change| {
        let (moment, verdict) = (report.clock.moment(change.at), change.verdict.to_string());
        let style = verdict_style(change.verdict);
        let head = format!("{moment}  {style}{verdict}{style:#}");
        // A date leaves too little room for the message on the same line.
        if report.clock == Clock::Utc {
            return format!("{head}\n    {}", wrap(&change.message, 4));
        }
        let gap = 2 + "Starving".len().saturating_sub(verdict.len());
        let message = wrap(&change.message, moment.len() + 2 + verdict.len() + gap);
        format!("{head}{:gap$}{message}", "")
    });
    let mut lines: Vec<_> = changes.collect();
    if lines.len() > MOST_CHANGES + 1 {
        let middle = MOST_CHANGES / 2..lines.len() - MOST_CHANGES / 2;
        let left_out = units::count(middle.len(), "more change");
        let gap = format!("{DIM}... {left_out}; -o json has them all{DIM:#}");
        lines.splice(middle, [gap]);
    }
    lines
}

fn letter(verdict: Verdict) -> char {
    match verdict {
        Verdict::Healthy => '.',
        Verdict::Starving => 'S',
        Verdict::CpuBound => 'C',
        Verdict::MemoryBound => 'M',
        Verdict::NodeBound => 'N',
        Verdict::Slow => '~',
        Verdict::Shedding => 'x',
        Verdict::DependencyBound => 'D',
        Verdict::StuckPod => 'P',
        Verdict::Unknown => '?',
    }
}
