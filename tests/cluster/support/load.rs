//! An open-loop load generator: requests leave at seeded Poisson times, however the service fares.

use std::fmt;
use std::net::SocketAddr;
use std::ops::{Range, RangeBounds};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::http::Connection;
use super::{Namespace, Traefik};

const GOOD_WITHIN: Duration = Duration::from_secs(2);
const CALLER_GIVES_UP: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Load {
    address: SocketAddr,
    host: Arc<str>,
    seed: u64,
    end: Duration,
    phases: Vec<Phase>,
    beside: Option<(&'static str, f64)>,
    retries: u32,
}

#[derive(Clone, Copy)]
struct Phase {
    from: f64,
    to: f64,
    length: Duration,
}

/// The outcome of a request's last try.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    /// 200 within 2 s of the first try.
    Good,
    /// 200, but later.
    Slow,
    /// 429.
    Rejected,
    /// Any other status.
    Status(u16),
    /// No answer within 5 s, or a broken connection.
    Abandoned,
}

#[derive(Clone)]
struct Request {
    path: &'static str,
    /// When the request was due to be sent, from the start of the load. Its latency counts from
    /// then.
    due: Duration,
    lag: Duration,
    latency: Duration,
    outcome: Outcome,
}

impl Load {
    /// To the host `NAMESPACE.lab`, through the shared Traefik.
    pub fn to(ns: &Namespace) -> Self {
        Self::to_host(Traefik::shared().address(), &format!("{ns}.lab"))
    }

    pub fn to_host(address: SocketAddr, host: &str) -> Self {
        Self {
            address,
            host: host.into(),
            seed: 1,
            end: Duration::MAX,
            phases: Vec::new(),
            beside: None,
            retries: 0,
        }
    }

    pub fn through(mut self, traefik: &Traefik) -> Self {
        self.address = traefik.address();
        self
    }

    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Adds a phase of so many requests a second.
    pub fn phase(self, rate: impl Into<f64> + Copy, length: Duration) -> Self {
        self.ramp(rate, rate, length)
    }

    pub fn ramp(mut self, from: impl Into<f64>, to: impl Into<f64>, length: Duration) -> Self {
        let (from, to) = (from.into(), to.into());
        self.phases.push(Phase { from, to, length });
        self
    }

    /// Adds steps and ramps of up to 30 s between seeded rates. One in five is followed by a second
    /// at twice the highest rate.
    pub fn noise(mut self, rates: Range<f64>, length: Duration) -> Self {
        // The seed differs from that of the arrivals, so that the two sequences are independent.
        let mut random = fastrand::Rng::with_seed(!self.seed);
        let mut left = length;
        while !left.is_zero() {
            let [from, to] =
                [(); 2].map(|()| rates.start + random.f64() * (rates.end - rates.start));
            let burst = (random.u8(..5) == 0).then_some((2.0 * rates.end, 2.0 * rates.end, 1));
            for (from, to, seconds) in [(from, to, random.u64(5..=30))].into_iter().chain(burst) {
                let part = left.min(Duration::from_secs(seconds));
                if !part.is_zero() {
                    self = self.ramp(from, to, part);
                }
                left -= part;
            }
        }
        self
    }

    /// Sends so many requests a second to another path too, throughout.
    pub fn beside(mut self, path: &'static str, rate: f64) -> Self {
        self.beside = Some((path, rate));
        self
    }

    /// Callers try so many more times after any failure.
    pub fn retries(mut self, retries: u32) -> Self {
        self.retries = retries;
        self
    }

    /// Ends the load early.
    pub fn until(mut self, end: Duration) -> Self {
        self.end = end;
        self
    }

    pub async fn run(self) -> Record {
        self.start().finish().await
    }

    /// Sends from a thread of its own, so that nothing else the test does can delay a request.
    pub fn start(self) -> Running {
        let record = Record::default();
        let started = Instant::now();
        let (mut alive, ended) = oneshot::channel::<()>();
        let recorded = record.clone();
        std::thread::spawn(move || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            runtime.enable_all().build().unwrap().block_on(async {
                tokio::select! {
                    () = self.send_all(started, recorded) => {}
                    () = alive.closed() => {}
                }
            });
        });
        Running {
            record,
            started,
            ended,
        }
    }

    /// Draws at the phase's highest rate, and thins the draws to the rate of the moment.
    fn arrivals(&self) -> Vec<(Duration, &'static str)> {
        let mut random = fastrand::Rng::with_seed(self.seed);
        let mut arrivals = Vec::new();
        let mut start = Duration::ZERO;
        for &Phase { from, to, length } in &self.phases {
            let peak = from.max(to);
            let mut at = 0.0;
            loop {
                at -= (1.0 - random.f64()).ln() / peak;
                let progress = at / length.as_secs_f64();
                if progress >= 1.0 {
                    break;
                }
                if random.f64() * peak < from + (to - from) * progress {
                    arrivals.push((start + Duration::from_secs_f64(at), "/"));
                }
            }
            start += length;
        }
        if let Some((path, rate)) = self.beside {
            let mut due = Duration::ZERO;
            while due < start {
                arrivals.push((due, path));
                due += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / rate);
            }
            arrivals.sort_unstable();
        }
        arrivals.retain(|(due, _)| *due < self.end);
        arrivals
    }

    async fn send_all(&self, started: Instant, record: Record) {
        let idle = Arc::new(Mutex::new(Vec::new()));
        let mut in_flight = JoinSet::new();
        for (due, path) in self.arrivals() {
            let due_at = started + due;
            tokio::time::sleep_until(due_at.into()).await;
            let (address, host, retries) = (self.address, self.host.clone(), self.retries);
            let (idle, record) = (idle.clone(), record.clone());
            in_flight.spawn(async move {
                let lag = due_at.elapsed();
                let attempt = |sent: Instant| {
                    let request = send(address, (&host, path), &idle);
                    tokio::time::timeout_at((sent + CALLER_GIVES_UP).into(), request)
                };
                let mut answer = attempt(due_at).await;
                for _ in 0..retries {
                    if matches!(answer, Ok(Ok(200))) {
                        break;
                    }
                    tokio::time::sleep(RETRY_AFTER).await;
                    answer = attempt(Instant::now()).await;
                }
                let latency = due_at.elapsed();
                let outcome = match answer {
                    Ok(Ok(200)) if latency <= GOOD_WITHIN => Outcome::Good,
                    Ok(Ok(200)) => Outcome::Slow,
                    Ok(Ok(429)) => Outcome::Rejected,
                    Ok(Ok(status)) => Outcome::Status(status),
                    Ok(Err(_)) | Err(_) => Outcome::Abandoned,
                };
                record.0.lock().unwrap().push(Request {
                    path,
                    due,
                    lag,
                    latency,
                    outcome,
                });
            });
        }
        in_flight.join_all().await;
    }
}

async fn send(
    address: SocketAddr,
    (host, path): (&str, &str),
    idle: &Mutex<Vec<Connection>>,
) -> std::io::Result<u16> {
    let kept = std::iter::from_fn(|| idle.lock().unwrap().pop()).find(Connection::is_open);
    let mut connection = match kept {
        Some(connection) => connection,
        None => Connection::open(address).await?,
    };
    let status = connection.get(host, path).await?;
    idle.lock().unwrap().push(connection);
    Ok(status)
}

/// A load under way. It stops after its last phase, or when dropped.
pub struct Running {
    record: Record,
    started: Instant,
    ended: oneshot::Receiver<()>,
}

impl Running {
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// The requests that have ended so far; it keeps growing.
    pub fn record(&self) -> &Record {
        &self.record
    }

    /// Waits until every request due before `end` has ended, and counts them.
    pub async fn tally_until(&self, end: Duration) -> Tally {
        self.settle(end).await;
        self.record.during(..end)
    }

    /// Waits until every request due before `end` has ended.
    pub async fn settle(&self, end: Duration) {
        let margin = Duration::from_millis(200);
        tokio::time::sleep_until((self.started + end + CALLER_GIVES_UP + margin).into()).await;
    }

    pub async fn finish(self) -> Record {
        // The sending thread signals its end by dropping the channel.
        let _ = self.ended.await;
        self.record
    }
}

#[derive(Clone, Default)]
pub struct Record(Arc<Mutex<Vec<Request>>>);

impl Record {
    pub fn total(&self) -> Tally {
        self.during(..)
    }

    /// The requests so far to one path.
    pub fn of_path(&self, path: &str) -> Self {
        let all = self.0.lock().unwrap();
        let requests = all.iter().filter(|request| request.path == path);
        Self(Arc::new(Mutex::new(requests.cloned().collect())))
    }

    /// Counts the requests that were due in this part of the load.
    pub fn during(&self, period: impl RangeBounds<Duration>) -> Tally {
        let mut tally = Tally::default();
        let (mut lags, mut waited, mut waiters) = (Vec::new(), Duration::ZERO, 0);
        for request in self
            .0
            .lock()
            .unwrap()
            .iter()
            .filter(|r| period.contains(&r.due))
        {
            match request.outcome {
                Outcome::Good => tally.good += 1,
                Outcome::Slow => tally.slow += 1,
                Outcome::Rejected => tally.rejected += 1,
                Outcome::Status(_) | Outcome::Abandoned => tally.failed += 1,
            }
            if matches!(
                request.outcome,
                Outcome::Good | Outcome::Slow | Outcome::Abandoned
            ) {
                waited += request.latency;
                waiters += 1;
            }
            lags.push(request.lag);
        }
        lags.sort_unstable();
        tally.lag = lags.get(lags.len() * 99 / 100).copied().unwrap_or_default();
        tally.latency = waited.checked_div(waiters);
        tally
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        let requests = self.0.lock().unwrap();
        requests
            .iter()
            .filter(|request| request.outcome == outcome)
            .count()
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub good: u32,
    pub slow: u32,
    pub rejected: u32,
    pub failed: u32,
    /// The mean over the requests that were not turned away at once.
    pub latency: Option<Duration>,
    /// How late the generator sent, at the 99th percentile.
    pub lag: Duration,
}

impl Tally {
    pub fn offered(&self) -> u32 {
        self.good + self.slow + self.rejected + self.failed
    }

    /// `count` as a percentage of the requests offered.
    pub fn percent(&self, count: u32) -> f64 {
        100.0 * f64::from(count) / f64::from(self.offered().max(1))
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            good,
            slow,
            rejected,
            failed,
            lag,
            ..
        } = self;
        let share = self.percent(*good);
        write!(
            f,
            "{good} good ({share:.1}%), {slow} slow, {rejected} rejected, {failed} failed; lag {lag:.0?}"
        )
    }
}
