//! Numbers as a person would say them.

use crate::policy::Seconds;

/// Whole from 10 up, with thousands separated; two significant digits below.
pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        10.0.. => return grouped(value),
        1.0.. => 1,
        _ => 2,
    };
    let text = format!("{value:.decimals$}");
    text.trim_end_matches('0').trim_end_matches('.').into()
}

fn grouped(value: f64) -> String {
    let mut text = format!("{value:.0}");
    let first_digit = usize::from(value < 0.0);
    for at in (first_digit + 1..text.len().saturating_sub(2))
        .rev()
        .step_by(3)
    {
        text.insert(at, ',');
    }
    text
}

pub fn rate(per_second: f64) -> String {
    format!("{}/s", number(per_second))
}

pub fn percent(share: f64) -> String {
    match share * 100.0 {
        percent @ ..1.0 => format!("{}%", number(percent)),
        percent => format!("{percent:.0}%"),
    }
}

pub fn latency(seconds: Seconds) -> String {
    if seconds > 0.0 && seconds < 0.9995 {
        format!("{} ms", number(seconds * 1e3))
    } else {
        format!("{} s", number(seconds))
    }
}

/// The two largest units, as in `2m30s` or `3d4h`.
pub fn span(seconds: Seconds) -> String {
    let seconds = seconds.round() as u64;
    let (large, large_unit, small, small_unit) = match seconds {
        ..60 => return format!("{seconds}s"),
        60..3600 => (seconds / 60, 'm', seconds % 60, 's'),
        3600..86_400 => (seconds / 3600, 'h', seconds % 3600 / 60, 'm'),
        _ => (seconds / 86_400, 'd', seconds % 86_400 / 3600, 'h'),
    };
    match small {
        0 => format!("{large}{large_unit}"),
        _ => format!("{large}{large_unit}{small}{small_unit}"),
    }
}

/// "1 replica", "7 replicas".
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
