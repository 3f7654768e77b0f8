//! Moments and spans as they are typed on the command line.

use anyhow::ensure;
use k8s_openapi::jiff::{Span, SpanRelativeTo, Timestamp};

use crate::policy::{Seconds, UnixTime};
use crate::report::Clock;

/// The longest range. The whole timeline is held in memory, which takes about 200 MB with scrapes
/// every 5 s.
const MOST_DAYS: f64 = 31.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeArg {
    At(UnixTime),
    Ago(Seconds),
}

impl TimeArg {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if let Ok(moment) = text.parse::<Timestamp>() {
            return Ok(Self::At(UnixTime::from_secs(moment.as_second() as f64)));
        }
        if text == "now" {
            return Ok(Self::Ago(0.0));
        }
        let span = text.strip_prefix("now-").unwrap_or(text).parse::<Span>();
        let span = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        span.map(|span| Self::Ago(span.as_secs_f64().abs())).or(Err(
            "expected a time with its zone, such as 2026-01-06T14:00:00Z, or how long ago, such \
             as 90m or 7d",
        ))
    }

    fn resolve(self, now: UnixTime) -> UnixTime {
        match self {
            Self::At(moment) => moment,
            Self::Ago(span) => now - span,
        }
    }
}

/// Resolves both ends of a range and checks them. An end in the future is moved to now.
pub fn range(from: TimeArg, to: TimeArg) -> anyhow::Result<(UnixTime, UnixTime)> {
    let now = now();
    let (from, to) = (from.resolve(now), to.resolve(now).min(now));
    let range = Clock::Utc.range(from, to);
    ensure!(from < now, "the range starts in the future");
    ensure!(from < to, "the range must start before it ends: {range}");
    ensure!(
        to - from <= MOST_DAYS * 86_400.0,
        "the range is longer than the limit of {MOST_DAYS} days: {range}"
    );
    Ok((from, to))
}

pub fn now() -> UnixTime {
    UnixTime::now().floor()
}

#[cfg(test)]
mod tests {
    use super::{TimeArg, UnixTime};

    #[test]
    fn times_are_absolute_or_relative() {
        for text in ["2026-01-01T00:00:00Z", "2026-01-01 01:00:00+01:00"] {
            assert_eq!(
                TimeArg::parse(text),
                Ok(TimeArg::At(UnixTime::from_secs(1_767_225_600.0))),
                "{text}"
            );
        }
        for text in ["7d", "1w", "-7d", "now-7d", "6d24h", "7 days ago"] {
            assert_eq!(TimeArg::parse(text), Ok(TimeArg::Ago(604_800.0)), "{text}");
        }
        for text in ["", "7", "yesterday", "2026-01-01T00:00:00", "1mo", "now+1h"] {
            assert!(TimeArg::parse(text).is_err(), "{text}");
        }
    }
}
