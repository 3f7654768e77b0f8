//! The page of one Traefik with its chart's arguments: services and entry points, and no routers.

use std::fmt::{self, Write};

use super::Life;
use crate::fleet::{Fleet, PROXIES};

/// The kinds of request that a service gets, each with its share. A larger page uses more of them.
const KINDS: [(&str, &str, f64); 4] = [
    ("200", "GET", 1.0),
    ("200", "POST", 0.1),
    ("404", "GET", 0.02),
    ("304", "GET", 0.02),
];
const BOUNDS: [f64; 5] = [0.1, 0.3, 1.2, 5.0, f64::INFINITY];
/// Requests a second, and the seconds that each takes.
const CALM: (f64, f64) = (50.0, 0.4);
const STARVED: (f64, f64) = (100.0, 4.0);
/// A small fleet shares its proxies with services that have no policy.
const LEAST_SERVICES: usize = 1000;
/// About what a row's ten lines take.
const ROW_BYTES: usize = 1370;

#[derive(Clone)]
pub struct ProxyPage {
    rows: Vec<Row>,
    noise: fastrand::Rng,
}

/// The series of one set of labels.
#[derive(Clone, Default)]
struct Row {
    service: usize,
    labels: String,
    share: f64,
    counted: Life,
    /// The counts of the calm requests and of the starved requests.
    requests: [f64; 2],
    seconds: f64,
}

impl ProxyPage {
    /// A page of about `bytes`, or larger if that is too little to give every service one row.
    pub fn new(fleet: &Fleet, bytes: usize) -> Self {
        let count = (bytes / ROW_BYTES).max(fleet.services.len());
        let services = (fleet.services.len().max(LEAST_SERVICES)).max(count.div_ceil(KINDS.len()));
        let row = |index: usize| {
            let (service, (code, method, share)) = (index % services, KINDS[index / services]);
            let name = match fleet.services.get(service) {
                Some(known) => format!("{}-{}", known.namespace, known.name),
                None => format!("others-orders{service}"),
            };
            Row {
                service,
                labels: format!(
                    r#"code="{code}",method="{method}",protocol="http",service="{name}-80@kubernetes""#
                ),
                share: share / PROXIES as f64,
                ..Row::default()
            }
        };
        Self {
            rows: (0..count).map(row).collect(),
            noise: fastrand::Rng::with_seed(1),
        }
    }

    pub fn render(&mut self, life: impl Fn(usize) -> Life) -> String {
        for row in &mut self.rows {
            row.advance(life(row.service), &mut self.noise);
        }
        let mut text = String::with_capacity(self.rows.len() * ROW_BYTES * 11 / 10);
        self.write(&mut text).unwrap();
        text
    }

    fn write(&self, text: &mut String) -> fmt::Result {
        let all: u64 = self.rows.iter().map(Row::count).sum();
        writeln!(
            text,
            r#"# TYPE traefik_config_reloads_total counter
traefik_config_reloads_total 1
# TYPE traefik_entrypoint_requests_total counter
traefik_entrypoint_requests_total{{code="200",entrypoint="web",method="GET",protocol="http"}} {all}"#
        )?;

        let name = "traefik_service_request_duration_seconds";
        writeln!(text, "# TYPE {name} histogram")?;
        let bounds = BOUNDS.map(|bound| (bound, bound.to_string().replace("inf", "+Inf")));
        for row @ Row { labels, .. } in &self.rows {
            for (bound, le) in &bounds {
                let count = row.within(*bound);
                writeln!(text, r#"{name}_bucket{{{labels},le="{le}"}} {count}"#)?;
            }
            writeln!(text, "{name}_sum{{{labels}}} {}", row.seconds)?;
            writeln!(text, "{name}_count{{{labels}}} {}", row.count())?;
        }
        for (name, each) in [
            ("requests_bytes", 300),
            ("requests", 1),
            ("responses_bytes", 2000),
        ] {
            writeln!(text, "# TYPE traefik_service_{name}_total counter")?;
            for row @ Row { labels, .. } in &self.rows {
                let total = row.count() * each;
                writeln!(text, "traefik_service_{name}_total{{{labels}}} {total}")?;
            }
        }
        Ok(())
    }
}

impl Row {
    fn advance(&mut self, life: Life, noise: &mut fastrand::Rng) {
        let mut about = |value: f64| value * (0.95 + 0.1 * noise.f64());
        let spans = [
            life.calm - self.counted.calm,
            life.starved - self.counted.starved,
        ];
        let phases = spans.into_iter().zip([CALM, STARVED]);
        for (requests, (span, (rate, latency))) in self.requests.iter_mut().zip(phases) {
            let before = requests.floor();
            *requests += about(span.max(0.0) * rate * self.share);
            self.seconds += (requests.floor() - before) * about(latency);
        }
        self.counted = life;
    }

    fn within(&self, bound: f64) -> u64 {
        let phases = self.requests.into_iter().zip([CALM, STARVED]);
        let quick = phases.filter(|(_, (_, latency))| *latency <= bound);
        quick.map(|(requests, _)| requests as u64).sum()
    }

    fn count(&self) -> u64 {
        self.within(f64::INFINITY)
    }
}
