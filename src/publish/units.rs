//! How numbers, times and lists are written in messages and reports.

use crate::policy::Seconds;

const MOST_LISTED: usize = 3;
const LONGEST_NAME: usize = 63;

/// Writes a whole number from 10 up, as in `27,000`, and two significant digits below, as in `2.5`.
pub fn number(value: f64) -> String {
    let scale = match value.abs() {
        10.0.. => return with_thousands_separated(value.round()),
        1.0.. => 10.0,
        _ => 100.0,
    };
    // Adding zero turns -0 into 0.
    ((value * scale).round() / scale + 0.0).to_string()
}

fn with_thousands_separated(whole: f64) -> String {
    let mut text = whole.to_string();
    let first_digit = usize::from(whole < 0.0);
    let positions = first_digit + 1..text.len().saturating_sub(2);
    for position in positions.rev().step_by(3) {
        text.insert(position, ',');
    }
    text
}

pub fn rate(per_second: f64) -> String {
    format!("{}/s", number(per_second))
}

/// Writes a share of 1 as a percentage. A share that is above zero is never written as `0%`.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        percent if percent > 0.0 && percent < 0.05 => "under 0.1%".into(),
        percent @ ..1.0 => format!("{}%", number((percent * 10.0).round() / 10.0)),
        percent => format!("{}%", number(percent.round())),
    }
}

/// Writes a measured latency or wait, as in `400 ms` or `1.5 s`.
pub fn duration(seconds: Seconds) -> String {
    exact_duration(rounded_duration(seconds))
}

/// The value that [`duration`] shows.
pub fn rounded_duration(seconds: Seconds) -> Seconds {
    let scale = match seconds {
        ..1.0 => 1000.0,
        ..10.0 => 10.0,
        _ => 1.0,
    };
    (seconds * scale).round() / scale
}

/// Writes a time that the user has set, such as an objective, to the millisecond.
pub fn exact_duration(seconds: Seconds) -> String {
    let millis = (seconds * 1000.0).round();
    match millis < 1000.0 {
        true => format!("{millis} ms"),
        false => format!("{} s", millis / 1000.0),
    }
}

/// Writes the time until a deadline in whole minutes, rounded up.
pub fn minutes(seconds: Seconds) -> String {
    format!("{} min", (seconds / 60.0).ceil())
}

/// Writes how long something has lasted in its two largest units, as in `2m30s` or `3d4h`.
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

/// Writes a count and its noun, as in `1 replica` or `7 replicas`.
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Cuts the name of a pod or a route to a length that leaves room for the rest of a message.
pub fn short(name: &str) -> String {
    truncated(name, LONGEST_NAME)
}

/// Cuts `text` after `most` characters, and marks the cut with three dots.
pub fn truncated(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

/// Writes a list as `a, b and c`, and a longer list as `a, b, c and 4 more`.
pub fn listed(items: impl IntoIterator<Item = String>) -> String {
    let mut items: Vec<_> = items.into_iter().collect();
    if items.len() > MOST_LISTED {
        let rest = items.drain(MOST_LISTED..).count();
        items.push(format!("{rest} more"));
    }
    match items.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_have_few_digits_and_separated_thousands() {
        let numbers = [-0.001, 0.25, 3.04, 9.99, 62.5, 999.6, -27_000.0, 1e6];
        assert_eq!(
            numbers.map(number).join(" "),
            "0 0.25 3 10 63 1,000 -27,000 1,000,000"
        );
    }

    #[test]
    fn a_small_share_is_not_shown_as_zero() {
        assert_eq!(
            [0.0, 0.0001, 0.004, 0.034, 0.625].map(percent),
            ["0%", "under 0.1%", "0.4%", "3%", "63%"]
        );
    }

    #[test]
    fn measured_times_are_rounded_and_objectives_are_not() {
        assert_eq!(
            [0.0, 0.4, 0.9999, 5.04].map(duration),
            ["0 ms", "400 ms", "1 s", "5 s"]
        );
        assert_eq!(exact_duration(1.25), "1.25 s");
        let spans = [9.0, 60.0, 150.0, 3600.0, 100_000.0];
        assert_eq!(spans.map(span).join(" "), "9s 1m 2m30s 1h 1d3h");
    }
}
