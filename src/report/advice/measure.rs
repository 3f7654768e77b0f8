//! Figures for the advice that are derived from a timeline.

use crate::{policy::Verdict, report::Point};

/// From this share of CPU up, threads may be computing rather than pool_use.
pub const BUSY_CPU: f64 = 0.7;
/// A figure needs at least this many points, since fewer could be chance.
const FEWEST_POINTS: usize = 3;
/// From this ratio of threads to requests in flight, requests count as blocking their threads.
/// Asynchronous code is far below the ratio, and blocking code is near 1.
const LEAST_THREADS_PER_REQUEST: f64 = 0.7;
/// The smallest rise of the requests in flight, for each pod, that is clearly more than a pool's
/// normal variation.
const CLEAR_RISE: f64 = 8.0;

#[derive(Clone, Copy, Debug)]
pub struct PoolUse {
    pub threads: f64,
    pub in_flight: f64,
}

impl PoolUse {
    /// The ratio has an upper bound, because far more threads than requests must be doing other
    /// work.
    fn has_a_thread_per_request(&self) -> bool {
        (LEAST_THREADS_PER_REQUEST..=3.0).contains(&(self.threads / self.in_flight))
    }
}

/// Gives the typical threads and requests in flight, if each request occupies about one thread.
/// Runtimes also count idle threads, so equal numbers alone prove nothing. Work must also have
/// waited for a thread, or the pool must have grown in step with the requests.
pub fn threads_held(points: &[Point]) -> Option<PoolUse> {
    held_while_work_waits(points).or_else(|| grown_in_step(points))
}

/// Does what [`threads_held`] does from a single point. The verdict must show that the overload has
/// lasted.
pub fn threads_held_at(point: &Point) -> Option<PoolUse> {
    let overloaded = matches!(
        point.verdict,
        Verdict::Starving | Verdict::Shedding | Verdict::DependencyBound
    );
    pool_use(point).filter(|held| overloaded && is_full(point) && held.has_a_thread_per_request())
}

fn held_while_work_waits(points: &[Point]) -> Option<PoolUse> {
    let periods = points.split(|point| !is_full(point));
    let periods = periods.filter(|period| period.len() >= FEWEST_POINTS);
    typical(periods.flatten().filter_map(pool_use).collect())
        .filter(PoolUse::has_a_thread_per_request)
}

fn is_full(point: &Point) -> bool {
    let pods = f64::from(point.vitals.ready_pods.max(1));
    point.vitals.queue.is_some_and(|queue| queue >= pods)
        || point.vitals.busy.is_some_and(|busy| busy >= 0.95)
}

fn grown_in_step(points: &[Point]) -> Option<PoolUse> {
    // The figures are divided by the pods, so that added pods are not mistaken for a growing pool.
    let for_each_pod = |point: &Point| {
        let pods = Some(f64::from(point.vitals.ready_pods)).filter(|pods| *pods > 0.0)?;
        Some((pool_use(point)?, pods))
    };
    let mut samples: Vec<_> = points.iter().filter_map(for_each_pod).collect();
    samples.sort_by(|(a, m), (b, n)| (a.in_flight / m).total_cmp(&(b.in_flight / n)));
    let tail = (samples.len() / 20).max(FEWEST_POINTS);
    let (quiet, rest) = samples.split_at_checked(tail)?;
    let loaded = &rest[rest.len().checked_sub(tail)?..];
    let rise = |figure: fn(&PoolUse) -> f64| {
        let level = |part: &[(PoolUse, f64)]| {
            median(part.iter().map(|(sample, pods)| figure(sample) / pods))
        };
        Some(level(loaded)? - level(quiet)?)
    };
    let (threads, requests) = (
        rise(|sample| sample.threads)?,
        rise(|sample| sample.in_flight)?,
    );
    let in_step = requests >= CLEAR_RISE && threads >= requests * LEAST_THREADS_PER_REQUEST;
    typical(loaded.iter().map(|(held, _)| *held).collect()).filter(|_| in_step)
}

/// Gives a point's threads and requests in flight. Gives `None` if the CPU use shows that the
/// threads were computing, or if a silent pod makes the counts incomplete.
fn pool_use(point: &Point) -> Option<PoolUse> {
    let computing = point.vitals.cpu.is_some_and(|cpu| cpu >= BUSY_CPU);
    let held = PoolUse {
        threads: point.vitals.threads?,
        in_flight: point.vitals.in_flight?,
    };
    (!computing && point.vitals.silent_pods == 0).then_some(held)
}

fn typical(samples: Vec<PoolUse>) -> Option<PoolUse> {
    Some(PoolUse {
        threads: median(samples.iter().map(|sample| sample.threads))?,
        in_flight: median(samples.iter().map(|sample| sample.in_flight))?,
    })
}

/// The median of the outbound calls for each request. Points with almost no traffic are left out,
/// because background calls would dominate them.
pub fn calls_per_request(points: &[Point]) -> Option<f64> {
    median(points.iter().filter_map(|point| calls_each(point, 1.0)))
}

/// The outbound calls for each request at one point, which needs more traffic than a median does.
pub fn calls_per_request_at(point: &Point) -> Option<f64> {
    calls_each(point, 5.0)
}

/// Gives `None` during an overload, when calls continue for requests that their callers have
/// abandoned.
fn calls_each(point: &Point, least_served: f64) -> Option<f64> {
    let is_serving = matches!(point.verdict, Verdict::Healthy | Verdict::Shedding)
        && point.vitals.silent_pods == 0;
    let served = point
        .vitals
        .served
        .filter(|served| is_serving && *served >= least_served);
    Some(point.vitals.outbound_calls? / served?)
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    (values.len() >= FEWEST_POINTS).then(|| values[values.len() / 2])
}

/// The means of the earlier and of the later half.
pub fn means_of_halves(values: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    let values: Vec<_> = values.collect();
    let half = values.len() / 2;
    let mean = |part: &[f64]| part.iter().sum::<f64>() / half as f64;
    (half > 0).then(|| (mean(&values[..half]), mean(&values[values.len() - half..])))
}
