//! A scenario's good requests and replicas over time, one line for each contender.

use std::path::Path;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use crate::result::{STEP_SECONDS, Step, Trial};
use crate::support::Scenario;

const FONT: &str = "sans-serif";

struct Line<'a> {
    label: &'a str,
    style: ShapeStyle,
    points: Vec<(f64, f64)>,
}

pub fn draw(path: &Path, scenario: &Scenario, trials: &[&Trial]) -> Result<()> {
    let page = SVGBackend::new(path, (900, 560)).into_drawing_area();
    page.fill(&WHITE)?;
    let page = page.titled(
        &format!("{}: {}", scenario.name, scenario.summary),
        (FONT, 22),
    )?;
    let (upper, lower) = page.split_vertically(330);

    let offered = Line {
        label: "Offered",
        style: BLACK.stroke_width(1),
        points: points(trials[0], |step| Step::rate(step.tally.offered())),
    };
    let good = trials
        .iter()
        .map(|trial| line(trial, |step| Step::rate(step.tally.good)));
    panel(
        &upper,
        "Good requests a second",
        [offered].into_iter().chain(good).collect(),
        true,
    )?;
    let replicas = trials
        .iter()
        .map(|trial| line(trial, |step| step.state.wanted as f64));
    panel(&lower, "Replicas wanted", replicas.collect(), false)?;
    Ok(page.present()?)
}

fn points(trial: &Trial, value: fn(&Step) -> f64) -> Vec<(f64, f64)> {
    let point = |step: &Step| (f64::from(step.start + STEP_SECONDS), value(step));
    trial.steps.iter().map(point).collect()
}

/// The colours are Okabe and Ito's, which colour-blind readers can tell apart.
fn line(trial: &Trial, value: fn(&Step) -> f64) -> Line<'_> {
    let (label, colour) = match trial.contender.as_str() {
        "none" => ("No autoscaler", RGBColor(153, 153, 153)),
        "queue" => ("Queue HPA", RGBColor(230, 159, 0)),
        "tuned" => ("Tuned HPA", RGBColor(213, 94, 0)),
        "starving" => ("unstarve, Starving", RGBColor(0, 114, 178)),
        "always" => ("unstarve, Always", RGBColor(0, 158, 115)),
        "both" => ("unstarve, with Prometheus too", RGBColor(86, 180, 233)),
        "prometheus" => ("unstarve, Prometheus alone", RGBColor(0, 0, 0)),
        other => (other, RGBColor(204, 121, 167)),
    };
    Line {
        label,
        style: colour.stroke_width(2),
        points: points(trial, value),
    }
}

fn panel(
    area: &DrawingArea<SVGBackend, Shift>,
    title: &str,
    lines: Vec<Line>,
    legend: bool,
) -> Result<()> {
    let all = lines.iter().flat_map(|line| &line.points);
    let (right, top) = all.fold((1.0, 1.0), |(right, top), (x, y)| {
        (x.max(right), y.max(top))
    });
    let mut chart = ChartBuilder::on(area)
        .margin(8)
        .margin_right(24)
        .x_label_area_size(if legend { 20 } else { 42 })
        .y_label_area_size(56)
        .build_cartesian_2d(0.0..right, 0.0..top * 1.05)?;
    let whole = |value: &f64| format!("{value:.0}");
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.08))
        .label_style((FONT, 15))
        .y_labels(7)
        .x_label_formatter(&whole)
        .y_label_formatter(&|value| format!("{value}"))
        .x_desc(if legend { "" } else { "Seconds" })
        .y_desc(title)
        .draw()?;
    for Line {
        label,
        style,
        points,
    } in lines
    {
        let series = chart.draw_series(LineSeries::new(points, style))?;
        series
            .label(label)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
    }
    if legend {
        let mut labels = chart.configure_series_labels();
        labels
            .position(SeriesLabelPosition::UpperLeft)
            .label_font((FONT, 15))
            .draw()?;
    }
    Ok(())
}
