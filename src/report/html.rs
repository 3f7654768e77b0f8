//! The report as one web page that needs no network and runs no script.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use plotters::style::RGBColor;

use super::panels::{GREY, PANELS, Panel, shade};
use super::timeline::{extent, verdicts};
use super::{Column, Point, Report, Table, chart, story};
use crate::decide::law::Episode;
use crate::policy::{ActionStatus, EpisodeRoute, UnixTime, Verdict};
use crate::publish::units;

const MOST_CLOSE_UPS: usize = 5;
const MOST_PERIODS: usize = 200;
const MOST_CHANGES: usize = 500;

pub fn render(report: &Report) -> anyhow::Result<String> {
    let changes = &report.timeline.changes;
    let left_out = changes.len().saturating_sub(MOST_CHANGES);
    let body = html! {
        header {
            div {
                h1 {
                    (report.title)
                    @if let Some(verdict) = report.verdict { " " (badge(verdict)) }
                }
                p { (report.summary) }
            }
            (table(&report.table))
        }
        @if !report.routes.rows.is_empty() { (table(&report.routes)) }
        (charts(report, &report.timeline.points)?)
        @for note in &report.notes { p.note { (prose(note)) } }
        (episodes(report)?)
        @if !report.actions.is_empty() {
            h2 { "What was done" }
            table.actions {
                @for (index, action) in report.actions.iter().enumerate() {
                    tr {
                        td { span.mark { (index + 1) } }
                        td { (report.clock.moment((&action.at).into())) }
                        td { (action.message) }
                    }
                }
            }
        }
        @if !report.advice.is_empty() {
            h2 { "Advice" }
            @for advice in &report.advice {
                div.advice {
                    p { strong { (advice.finding) } }
                    p { (prose(&advice.action)) }
                }
            }
        }
        @if !changes.is_empty() {
            h2 { "Timeline" }
            @if left_out > 0 {
                p.note { "Left out: " (units::count(left_out, "earlier change")) "." }
            }
            table.changes {
                @for change in &changes[left_out..] {
                    tr {
                        td { (report.clock.moment(change.at)) }
                        td { (badge(change.verdict)) }
                        td { (change.message) }
                    }
                }
            }
        }
    };
    Ok(page(&report.title, body))
}

pub(super) fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy"
                    content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) " · unstarve" }
                style { (PreEscaped(include_str!("report.css"))) }
            }
            body {
                (body)
                footer { "unstarve " (env!("CARGO_PKG_VERSION")) }
            }
        }
    };
    page.into_string()
}

/// The table of episodes and other shaded periods, followed by the details of the latest episodes.
fn episodes(report: &Report) -> anyhow::Result<Markup> {
    let mut rows = report.periods_without_episode();
    let left_out = rows.len().saturating_sub(MOST_PERIODS);
    let lasted = |episode: &Episode| episode.end.unwrap_or(report.until) - episode.start;
    rows.sort_by(|a, b| lasted(b).total_cmp(&lasted(a)));
    rows.truncate(MOST_PERIODS);
    let others = if rows.is_empty() {
        ""
    } else {
        " and other shaded stretches"
    };
    rows.extend(report.episodes.iter().cloned());
    rows.sort_by(|a, b| a.start.total_cmp(&b.start));
    Ok(html! {
        @if !rows.is_empty() {
            h2 { "Episodes" (others) ", at their peaks" }
            (table(&report.episode_table(&rows, true)))
        }
        @if left_out > 0 { p.note { "Left out: the " (left_out) " shortest." } }
        @for episode in report.episodes.iter().rev().take(MOST_CLOSE_UPS) {
            (causes(report, episode))
            (close_up(report, episode)?)
        }
    })
}

fn causes(report: &Report, episode: &Episode) -> Markup {
    let (words, story) = (report.words(), story::summarise(episode, report.words()));
    let outcome = report.outcome(episode);
    let held = format!("Held, in {}", words.threads);
    let routes: [Column<EpisodeRoute>; 6] = [
        ("Route", &|route| Some(route.name.clone())),
        (&held, &|route| {
            story::threads_held(route, episode.threads).map(units::number)
        }),
        ("For each request", &|route| route.hold.map(units::duration)),
        ("Usually", &|route| route.usual_hold.map(units::duration)),
        ("Traffic", &|route| Some(units::rate(route.rate))),
        ("Usually", &|route| route.usual_rate.map(units::rate)),
    ];
    html! {
        @if story.is_some() || outcome.is_some() || episode.stacks.is_some() {
            section.episode {
                h3 { (report.clock.moment(episode.start)) " " (badge(episode.verdict)) }
                @if let Some(story) = story { p { (story) } }
                @if let Some(outcome) = outcome { p { (outcome) } }
                (table(&Table::without_empty_columns(&episode.routes, &routes)))
                @if episode.stuck_pods.len() > 1 {
                    p { "Stuck:" @for pod in &episode.stuck_pods { " " code { (pod) } } }
                }
                @if !episode.blocked_in.is_empty() {
                    table.frames {
                        tr { th { "Blocked" } th { "In" } th { "Under" } }
                        @for frame in &episode.blocked_in {
                            tr {
                                td { (frame.count) }
                                td { code { (frame.frame) } }
                                td { @if let Some(under) = &frame.under { code { (under) } } }
                            }
                        }
                    }
                }
                @if let Some(stacks) = &episode.stacks { p.note { "Stacks: " (stacks) } }
            }
        }
    }
}

/// Places each action's number above the charts, at the action's time. Numbers that would overlap
/// go into further rows.
fn action_markers(report: &Report, from: UnixTime, to: UnixTime) -> Markup {
    const WIDTH: f64 = 2.1;
    const MOST_ROWS: usize = 4;
    let mut rows: Vec<Vec<(usize, f64, &ActionStatus)>> = Vec::new();
    for (index, action) in report.actions.iter().enumerate() {
        let at = UnixTime::from(&action.at);
        if !(from..=to).contains(&at) {
            continue;
        }
        let left = chart::position((at - from) / (to - from));
        let is_free = |row: &Vec<(_, f64, _)>| {
            row.last()
                .is_none_or(|(_, previous, _)| previous + WIDTH <= left)
        };
        let row = rows
            .iter()
            .position(is_free)
            .unwrap_or(rows.len().min(MOST_ROWS - 1));
        rows.resize_with(rows.len().max(row + 1), Vec::new);
        rows[row].push((index + 1, left, action));
    }
    html! {
        @for row in rows.iter().rev() {
            div.marks {
                @for (number, left, action) in row {
                    span.mark style={ "left:" (format!("{left:.2}")) "%" } title=(action.message) { (number) }
                }
            }
        }
    }
}

fn charts(report: &Report, points: &[Point]) -> anyhow::Result<Markup> {
    let Some((from, to)) = extent(points) else {
        return Ok(html! {});
    };
    Ok(html! {
        section.charts {
            div.key {
                span {
                    (report.clock.range(from, to)) ". A gap in a line is missing data, or no limit."
                    @if !report.actions.is_empty() { " Numbers mark what was done." }
                }
                span {
                    @for verdict in verdicts(points) {
                        @if verdict != Verdict::Healthy { " " (badge(verdict)) }
                    }
                }
            }
            (action_markers(report, from, to))
            @for panel in &PANELS { (figure(report, panel, points)?) }
        }
    })
}

fn figure(report: &Report, panel: &Panel, points: &[Point]) -> anyhow::Result<Markup> {
    let lines: Vec<_> = (panel.lines.iter())
        .filter_map(|line| Some((line, line.peak(points)?)))
        .collect();
    let objective = report.latency_objective.filter(|_| panel.shows_objective);
    let top = panel.top(points, objective);
    let moments = report
        .actions
        .iter()
        .map(|action| UnixTime::from(&action.at));
    let (from, to) = extent(points).unwrap_or_default();
    let moments: Vec<_> = moments.filter(|at| (from..=to).contains(at)).collect();
    Ok(html! {
        figure {
            figcaption {
                b { (panel.title) }
                @for (line, peak) in &lines {
                    span {
                        (swatch(line.colour, line.dashed)) (line.name.text(report.words()))
                        " " small { "max " ((panel.format)(*peak)) @if *peak > 1.08 * top { ", off the scale" } }
                    }
                }
                @if lines.is_empty() {
                    small { (panel.when_empty) }
                } @else if let Some(objective) = objective {
                    span { (swatch(GREY, true)) "objective " small { (units::duration(objective)) } }
                }
            }
            @if !lines.is_empty() {
                (PreEscaped(chart::draw(panel, points, report.clock, objective, &moments)?))
            }
        }
    })
}

/// Draws the charts again around an episode that is too short to see in the whole range.
fn close_up(report: &Report, episode: &Episode) -> anyhow::Result<Markup> {
    let (from, to) = extent(&report.timeline.points).unwrap_or_default();
    let end = episode.end.unwrap_or(to);
    let margin = ((end - episode.start) / 4.0).max(120.0);
    let points = report
        .timeline
        .between(episode.start - margin, end + margin);
    let is_small = extent(points).is_some_and(|(first, last)| last - first < (to - from) / 4.0);
    Ok(html! {
        @if is_small {
            details {
                summary { "Close-up of " (report.clock.moment(episode.start)) }
                (charts(report, points)?)
            }
        }
    })
}

pub(super) fn table(table: &Table) -> Markup {
    html! {
        @if !table.rows.is_empty() {
            table.figures[!table.head.is_empty()] {
                @if !table.head.is_empty() { tr { @for name in &table.head { th { (name) } } } }
                @for row in &table.rows { tr { @for cell in row { td { (cell) } } } }
            }
        }
    }
}

/// Renders text in which backticks mark code.
pub(super) fn prose(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

pub(super) fn badge(verdict: Verdict) -> Markup {
    html! { span.badge style={ "background:" (hex(shade(verdict))) "33" } { (verdict) } }
}

fn swatch(colour: RGBColor, dashed: bool) -> Markup {
    html! { i.dashed[dashed] style={ "border-color:" (hex(colour)) } {} }
}

fn hex(RGBColor(red, green, blue): RGBColor) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}
