//! Reads the query API's replies one series at a time, borrowing labels from the body.

use std::borrow::{Borrow, Cow};
use std::collections::BTreeMap;

use prometheus_http_query::response::Sample;
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::policy::UnixTime;

/// One series of a result. A scalar is given as a series with no labels.
#[derive(Default, Deserialize)]
pub struct Series<'a> {
    #[serde(borrow)]
    metric: BTreeMap<Text<'a>, Text<'a>>,
    value: Option<Sample>,
    #[serde(default)]
    values: Vec<Sample>,
    #[serde(default, borrow)]
    histograms: Vec<(f64, Histogram<'a>)>,
}

/// The totals of a native histogram.
#[derive(Deserialize)]
struct Histogram<'a> {
    count: &'a str,
    sum: &'a str,
}

#[derive(Clone, Copy)]
pub enum Total {
    Count,
    Sum,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Borrow<str> for Text<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl Series<'_> {
    /// The value of a label, which is empty if the label is absent, as in PromQL.
    pub fn label(&self, name: &str) -> &str {
        self.metric.get(name).map_or("", |text| &text.0)
    }

    /// When an instant query was evaluated, by the source's clock.
    pub(super) fn evaluated_at(&self) -> Option<UnixTime> {
        Some(UnixTime::from_secs(self.value.as_ref()?.timestamp()))
    }

    /// Times and values, oldest first.
    pub fn points(&self) -> impl Iterator<Item = (UnixTime, f64)> {
        (self.value.iter().chain(&self.values))
            .map(|point| (UnixTime::from_secs(point.timestamp()), point.value()))
    }

    /// The times and values of one total of a native histogram, oldest first.
    pub fn totals(&self, total: Total) -> impl Iterator<Item = (UnixTime, f64)> {
        self.histograms.iter().filter_map(move |(time, histogram)| {
            let value = match total {
                Total::Count => histogram.count,
                Total::Sum => histogram.sum,
            };
            Some((UnixTime::from_secs(*time), value.parse().ok()?))
        })
    }

    /// Lists the labels without their values, which may belong to another tenant.
    pub fn label_names(&self) -> String {
        let names = self.metric.keys().map(|name| &*name.0);
        names.collect::<Vec<_>>().join(", ")
    }
}

pub struct ReplyError {
    pub kind: FailureKind,
    pub cause: String,
}

pub enum FailureKind {
    Source,
    Credentials,
    Query,
}

impl FailureKind {
    fn because(self, cause: impl Into<String>) -> ReplyError {
        ReplyError {
            kind: self,
            cause: cause.into(),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Success<'a> {
    status: &'a str,
    #[serde(borrow)]
    data: Data<'a>,
    warnings: Option<Vec<String>>,
    /// VictoriaMetrics sets this in place of a warning.
    is_partial: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    result_type: &'a str,
    #[serde(borrow)]
    result: Option<Vec<&'a RawValue>>,
}

/// Calls `visit` with each series of a reply. Returns whether the result may be partial.
pub fn read(
    status: StatusCode,
    body: &[u8],
    most_series: usize,
    takes_histograms: bool,
    mut visit: impl FnMut(Series),
) -> Result<bool, ReplyError> {
    let success = serde_json::from_slice::<Success>(body)
        .ok()
        .filter(|reply| status.is_success() && reply.status == "success")
        .ok_or_else(|| failure(status, body))?;
    let malformed = |_| FailureKind::Source.because("the reply holds a malformed series");
    let result = success.data.result.unwrap_or_default();
    match (success.data.result_type, result.as_slice()) {
        ("scalar", [time, value]) => visit(Series {
            value: serde_json::from_str(&format!("[{time},{value}]")).map_err(malformed)?,
            ..Series::default()
        }),
        ("vector" | "matrix", all) if all.len() > most_series => {
            let cause = format!("the result has more than the limit of {most_series} series");
            return Err(FailureKind::Query.because(cause));
        }
        ("vector" | "matrix", all) => {
            for series in all {
                let series: Series = serde_json::from_str(series.get()).map_err(malformed)?;
                if series.points().next().is_none() && !takes_histograms {
                    return Err(FailureKind::Query.because(
                        "the result is a histogram; use histogram_quantile or histogram_avg",
                    ));
                }
                visit(series);
            }
        }
        (other, _) => return Err(FailureKind::Query.because(format!("the result is a {other}"))),
    }
    // Prometheus' remarks on a query's style say nothing about missing data.
    let mut warnings = success.warnings.iter().flatten();
    Ok(success.is_partial == Some(true) || warnings.any(|w| !w.starts_with("PromQL ")))
}

fn failure(status: StatusCode, body: &[u8]) -> ReplyError {
    #[derive(Deserialize)]
    struct Failure {
        error: Stated,
    }
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stated {
        Text(String),
        /// The form that Google's managed service uses.
        Object {
            message: String,
        },
    }
    let stated = serde_json::from_slice::<Failure>(body).map(|failure| match failure.error {
        Stated::Text(message) | Stated::Object { message } => message,
    });
    let kind = match status.as_u16() {
        401 | 403 => FailureKind::Credentials,
        400 | 413 | 422 if stated.is_ok() => FailureKind::Query,
        _ => FailureKind::Source,
    };
    let cause = match (stated, status.as_u16()) {
        (Ok(error), 400 | 422) => error,
        (Ok(error), _) => format!("HTTP {status}: {error}"),
        (_, 200..300) => "the reply is not from a Prometheus query API".into(),
        (_, 300..400) => format!("HTTP {status}; redirects are not followed"),
        (_, 404) => format!("HTTP {status}; check the path in the source's url"),
        _ => format!("HTTP {status}: {}", String::from_utf8_lossy(body)),
    };
    kind.because(cause)
}
