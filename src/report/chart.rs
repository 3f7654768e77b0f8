//! Draws one panel as SVG. Only numbers and times go into the SVG, so no user's text needs
//! escaping.

use plotters::{coord::combinators::BindKeyPoints, prelude::*};

use super::panels::{GREY, INK, Line, Panel, shade};
use super::timeline::{extent, severity, thinned};
use super::{Clock, Point};
use crate::policy::{Seconds, UnixTime, Verdict};

const SIZE: (u32, u32) = (1000, 124);
/// The margins to the left and to the right of the time axis, in pixels.
const MARGINS: (u32, u32) = (64, 24);
/// Longer histories are thinned to this many columns.
const COLUMNS: usize = 600;

/// Converts a share of the time axis to a percentage of the chart's width.
pub fn position(share: f64) -> f64 {
    let axis = f64::from(SIZE.0 - MARGINS.0 - MARGINS.1);
    100.0 * (f64::from(MARGINS.0) + share * axis) / f64::from(SIZE.0)
}

pub fn draw(
    panel: &Panel,
    points: &[Point],
    clock: Clock,
    objective: Option<Seconds>,
    action_times: &[UnixTime],
) -> anyhow::Result<String> {
    let mut svg = String::new();
    let Some((from, to)) = extent(points) else {
        return Ok(svg);
    };
    let top = 1.08 * panel.top(points, objective);
    let ticks = clock.ticks(from, to, 10);
    let moments = ticks.iter().map(|(at, _)| *at).collect();
    let (from, to) = (from.as_secs() as i64, to.as_secs().ceil() as i64);

    let canvas = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
    let mut chart = ChartBuilder::on(&canvas)
        .margin_top(6)
        .margin_right(MARGINS.1)
        .x_label_area_size(20)
        .y_label_area_size(MARGINS.0)
        .build_cartesian_2d((from..to).with_key_points(moments), 0.0..top)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .light_line_style(TRANSPARENT)
        .bold_line_style(GREY.mix(0.18))
        .axis_style(GREY.mix(0.5))
        .set_all_tick_mark_size(3)
        .label_style(
            ("sans-serif", 14)
                .into_font()
                .color(&RGBColor(90, 100, 115)),
        )
        .y_labels(4)
        .y_label_formatter(&|value| (panel.format)(*value))
        .x_label_formatter(&|at| {
            let tick = ticks.iter().find(|(tick, _)| tick == at);
            tick.map(|(_, label)| label.clone()).unwrap_or_default()
        })
        .draw()?;

    chart.draw_series(bands(points).into_iter().map(|(verdict, start, end)| {
        let corners = [(start.as_secs() as i64, 0.0), (end.as_secs() as i64, top)];
        Rectangle::new(corners, shade(verdict).mix(0.16).filled())
    }))?;
    for at in action_times.iter().map(|at| at.as_secs() as i64) {
        chart.draw_series([PathElement::new([(at, 0.0), (at, top)], INK.mix(0.35))])?;
    }
    if let Some(objective) = objective {
        let level = [(from, objective), (to, objective)];
        chart.draw_series(DashedLineSeries::new(level, 6, 4, GREY.into()))?;
    }
    for line in panel.lines {
        let width = if points.len() > COLUMNS { 1 } else { 2 };
        let style = line.colour.stroke_width(width);
        for stroke in strokes(line, points) {
            let stroke: Vec<_> = stroke
                .iter()
                .map(|(at, y)| (at.as_secs() as i64, y.min(top)))
                .collect();
            match stroke[..] {
                [alone] => chart.draw_series([Circle::new(alone, 2, style.filled())])?,
                _ if line.dashed => {
                    chart.draw_series(DashedLineSeries::new(stroke, 5, 4, style))?
                }
                _ => chart.draw_series(LineSeries::new(stroke, style))?,
            };
        }
    }
    canvas.present()?;
    drop(chart);
    drop(canvas);
    Ok(svg)
}

/// Splits a line into its unbroken parts. Each column keeps its lowest and its highest value, so
/// that no peak or dip is lost. A column with no value breaks the line.
pub fn strokes(line: &Line, points: &[Point]) -> Vec<Vec<(UnixTime, f64)>> {
    let mut strokes = vec![Vec::new()];
    for column in thinned(points, COLUMNS) {
        let values = || {
            column
                .iter()
                .filter_map(|point| Some((point.at, line.value(point)?)))
        };
        let low = values().min_by(|a, b| a.1.total_cmp(&b.1));
        let high = values().max_by(|a, b| a.1.total_cmp(&b.1));
        let mut extremes: Vec<_> = low.into_iter().chain(high).collect();
        extremes.sort_by(|a, b| a.0.total_cmp(&b.0));
        extremes.dedup();
        match strokes.last_mut() {
            Some(stroke) if !extremes.is_empty() => stroke.extend(extremes),
            _ => strokes.push(Vec::new()),
        }
    }
    strokes.retain(|stroke| !stroke.is_empty());
    strokes
}

/// The periods to shade: each verdict other than `Healthy`, with its start and its end. A column
/// takes its most severe verdict, so that an episode of a minute still shows in a week's chart.
pub fn bands(points: &[Point]) -> Vec<(Verdict, UnixTime, UnixTime)> {
    let mut bands: Vec<(Verdict, UnixTime, UnixTime)> = Vec::new();
    for column in thinned(points, COLUMNS / 2) {
        let verdicts = column.iter().map(|point| point.verdict);
        let verdict = verdicts
            .max_by_key(|verdict| severity(*verdict))
            .unwrap_or_default();
        let (start, end) = (column[0].at, column[column.len() - 1].at);
        match bands.last_mut() {
            Some(band) if band.0 == verdict => band.2 = end,
            previous => {
                if let Some(band) = previous {
                    band.2 = start;
                }
                bands.push((verdict, start, end));
            }
        }
    }
    bands.retain(|band| band.0 != Verdict::Healthy);
    bands
}
