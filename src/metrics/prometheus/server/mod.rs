//! One Prometheus, or anything else that speaks its query API.

mod config;
mod connection;
mod error;
mod reply;
mod skew;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::Url;

pub use config::{DEFAULT_SOURCE, LabelNames, SourceConfig};
pub use error::{QueryError, shorten};
pub use reply::{Series, Total};

use crate::metrics::promql;
use crate::policy::{Problem, Reason, Seconds, UnixTime};
use connection::{Connection, Connector};
use error::root_cause;
use skew::ClockSkew;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// Parameters that make other back ends answer as Prometheus does. Prometheus and Mimir ignore
/// them.
const DEFAULT_PARAMS: [(&str, &str); 4] = [
    // Thanos would otherwise answer from only those stores that it can reach.
    ("partial_response", "false"),
    // VictoriaMetrics would do likewise.
    ("deny_partial_response", "1"),
    // VictoriaMetrics would hide the newest 30 s.
    ("latency_offset", "1ms"),
    // VictoriaMetrics would move the steps of a range to suit its cache.
    ("nocache", "1"),
];

#[derive(Clone)]
pub struct Server(Arc<ServerState>);

struct ServerState {
    name: String,
    /// The URL without credentials, for use in messages.
    address: String,
    config: SourceConfig,
    timeout: Duration,
    params: Vec<(&'static str, String)>,
    /// The entries of [`DEFAULT_PARAMS`] that the configuration does not replace.
    default_params: Vec<(&'static str, String)>,
    refuses_default_params: AtomicBool,
    connector: Connector,
    skew: Mutex<ClockSkew>,
}

/// The moments at which to evaluate a query.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    /// The present, by the source's clock.
    Now,
    At(UnixTime),
    Steps {
        start: UnixTime,
        step: Seconds,
        count: usize,
    },
}

impl When {
    pub fn count(self) -> usize {
        match self {
            Self::Now | Self::At(_) => 1,
            Self::Steps { count, .. } => count,
        }
    }

    /// Which step a point of the reply belongs to.
    pub fn index_of(self, time: UnixTime) -> Option<usize> {
        let Self::Steps { start, step, count } = self else {
            return Some(0);
        };
        let index = ((time - start) / step).round();
        (0.0..count as f64)
            .contains(&index)
            .then_some(index as usize)
    }
}

/// How large a reply may be.
#[derive(Clone, Copy)]
pub struct ReplyLimits {
    pub mebibytes: usize,
    pub series: usize,
    /// Whether the reply may hold native histograms.
    pub histograms: bool,
}

impl ReplyLimits {
    /// For the queries of presets, whose replies serve all policies at once.
    pub const SHARED: Self = Self {
        mebibytes: 64,
        series: 250_000,
        histograms: false,
    };
    pub const HISTOGRAMS: Self = Self {
        histograms: true,
        ..Self::SHARED
    };
    pub const CUSTOM: Self = Self {
        mebibytes: 2,
        series: 5_000,
        histograms: false,
    };
}

impl Server {
    /// Checks the settings. Files of credentials are first read by a query, so they may be missing
    /// at the start.
    pub fn new(name: &str, config: SourceConfig) -> Result<Self, Problem> {
        let invalid =
            |cause| Problem::new(Reason::InvalidSource, format!("source {name}: {cause}"));
        let mut url: Url = config.check().map_err(invalid)?;
        _ = url.set_username("");
        _ = url.set_password(None);

        let defaults = DEFAULT_PARAMS
            .into_iter()
            .filter(|(name, _)| !config.params.contains_key(*name))
            .map(|(name, value)| (name, value.to_owned()));
        // The client takes only static names, and a source lasts as long as the process.
        let given = (config.params.iter())
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| (&*name.clone().leak(), value.clone()));
        Ok(Self(Arc::new(ServerState {
            name: name.into(),
            address: url.as_str().trim_end_matches('/').into(),
            timeout: config.timeout.map_or(DEFAULT_TIMEOUT, Duration::from),
            params: given.collect(),
            default_params: defaults.collect(),
            refuses_default_params: AtomicBool::new(false),
            connector: Connector::default(),
            skew: Mutex::default(),
            config,
        })))
    }

    pub(super) fn name(&self) -> &str {
        &self.0.name
    }

    pub(super) fn config(&self) -> &SourceConfig {
        &self.0.config
    }

    pub(super) fn labels(&self) -> &LabelNames {
        &self.0.config.labels
    }

    /// How far the source's clock was ahead of the operator's at the last reply.
    pub(super) fn clock_skew(&self) -> Option<Seconds> {
        self.0.skew.lock().ahead()
    }

    /// The text between the braces of a preset's selector: `matchers`, and the source's own
    /// matchers.
    pub(super) fn scope(&self, matchers: impl IntoIterator<Item = String>) -> String {
        let own = (self.0.config.matchers.iter()).map(|(label, value)| {
            format!("{}=\"{}\"", promql::label(label), promql::string(value))
        });
        matchers
            .into_iter()
            .chain(own)
            .collect::<Vec<_>>()
            .join(",")
    }

    /// Calls `visit` with each series of the result. Returns whether the result may be partial.
    pub(super) async fn query(
        &self,
        query: &str,
        when: When,
        limits: ReplyLimits,
        mut visit: impl FnMut(Series),
    ) -> Result<bool, QueryError> {
        let connection = (self.0.connector.current(&self.0.config))
            .map_err(|cause| QueryError::Unauthorized(self.message(&cause)))?;
        let sent = Instant::now();
        let exchange = self.negotiate(&connection, query, when, limits);
        let (status, body) = tokio::time::timeout(self.0.timeout, exchange)
            .await
            .map_err(|_| self.unavailable(&format!("no answer within {:?}", self.0.timeout)))??;
        let mut exchanged = (when == When::Now).then(|| (UnixTime::now(), sent.elapsed()));
        let visit = |series: Series| {
            if let Some(((received, took), theirs)) = exchanged.take().zip(series.evaluated_at()) {
                (self.0.skew.lock()).note(theirs, received, took.as_secs_f64());
            }
            visit(series);
        };
        reply::read(status, &body, limits.series, limits.histograms, visit).map_err(|error| {
            let cause = shorten(&connection.redact(error.cause));
            match error.kind {
                reply::FailureKind::Source => self.unavailable(&cause),
                reply::FailureKind::Credentials => QueryError::Unauthorized(self.message(&cause)),
                reply::FailureKind::Query => QueryError::query(cause),
            }
        })
    }

    /// Sends the query. If the source refuses a default parameter, as Google's managed service
    /// does, this sends the query again without the defaults, and remembers to leave them out.
    async fn negotiate(
        &self,
        connection: &Connection,
        query: &str,
        when: When,
        limits: ReplyLimits,
    ) -> Result<(reqwest::StatusCode, Vec<u8>), QueryError> {
        let defaults = match self.0.refuses_default_params.load(Relaxed) {
            true => &[][..],
            false => &self.0.default_params,
        };
        let (status, body) = (self.exchange(connection, defaults, query, when, limits)).await?;
        let is_named = |(name, _): &(&str, String)| String::from_utf8_lossy(&body).contains(name);
        if status != reqwest::StatusCode::BAD_REQUEST || !defaults.iter().any(is_named) {
            return Ok((status, body));
        }
        let (status, body) = self.exchange(connection, &[], query, when, limits).await?;
        // Remember this only if it helped. The error may just have quoted a query that contains a
        // parameter's name.
        (self.0.refuses_default_params).fetch_or(status.is_success(), Relaxed);
        Ok((status, body))
    }

    async fn exchange(
        &self,
        connection: &Connection,
        defaults: &[(&'static str, String)],
        query: &str,
        when: When,
        limits: ReplyLimits,
    ) -> Result<(reqwest::StatusCode, Vec<u8>), QueryError> {
        // The two builders have the same methods and no trait in common.
        macro_rules! send {
            ($request:expr) => {{
                let request = $request.timeout(self.0.timeout.as_millis() as i64);
                let params = defaults.iter().chain(&self.0.params);
                let request = params.fold(request, |r, (name, value)| r.query(name, value));
                request.post_raw().await
            }};
        }
        let client = &connection.client;
        let mut response = match when {
            When::Now => send!(client.query(query)),
            When::At(time) => send!(
                client
                    .query(query)
                    .query("time", format!("{:.3}", time.as_secs()))
            ),
            When::Steps { start, step, count } => {
                let end = start + step * (count - 1) as f64;
                send!(client.query_range(query, start.as_secs() as i64, end.as_secs() as i64, step))
            }
        }
        .map_err(|error| self.unavailable(&root_cause(&error)))?;

        let most = limits.mebibytes << 20;
        let mut body = Vec::new();
        while let Some(chunk) =
            (response.chunk().await).map_err(|error| self.unavailable(&root_cause(&error)))?
        {
            if body.len() + chunk.len() > most {
                return Err(QueryError::query(format!(
                    "the reply is larger than the limit of {} MiB",
                    limits.mebibytes
                )));
            }
            body.extend_from_slice(&chunk);
        }
        Ok((response.status(), body))
    }

    fn unavailable(&self, cause: &str) -> QueryError {
        QueryError::Unavailable(self.message(cause))
    }

    fn message(&self, cause: &str) -> Arc<str> {
        format!("source {} ({}): {cause}", self.0.name, self.0.address).into()
    }
}
