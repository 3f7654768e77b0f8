//! Seeded random numbers of the shapes that traffic has.

use fastrand::Rng;

/// An independent random sequence for each purpose, so that the operator's actions cannot change
/// the load.
#[derive(Clone, Copy)]
pub enum Stream {
    Arrivals,
    Retries,
    Balancing,
    Probes,
    ProxyScrapes,
    PodScrapes,
    QueueProbes,
}

impl Stream {
    pub fn seeded(self, seed: u64) -> Rng {
        let mut root = Rng::with_seed(seed);
        (0..self as usize).for_each(|_| drop(root.fork()));
        root.fork()
    }
}

/// An exponential variate with a mean of 1.
pub fn exponential(random: &mut Rng) -> f64 {
    -(1.0 - random.f64()).ln()
}

fn normal(random: &mut Rng) -> f64 {
    (2.0 * exponential(random)).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

/// A log-normal variate with a mean of 1 and this standard deviation.
pub fn log_normal(deviation: f64, random: &mut Rng) -> f64 {
    if deviation == 0.0 {
        return 1.0;
    }
    let variance = (deviation * deviation).ln_1p();
    (variance.sqrt() * normal(random) - variance / 2.0).exp()
}

/// A Poisson variate. It is exact for a small mean, and a normal approximation for a large one.
pub fn poisson(mean: f64, random: &mut Rng) -> u32 {
    if mean >= 30.0 {
        return (mean + normal(random) * mean.sqrt()).round() as u32;
    }
    let (mut count, mut moment) = (0, exponential(random));
    while moment < mean {
        (count, moment) = (count + 1, moment + exponential(random));
    }
    count
}

/// A share of a count, rounded up or down at random so that it is right on average.
pub fn share_of(count: u32, share: f64, random: &mut Rng) -> u32 {
    if share == 0.0 {
        0
    } else {
        ((f64::from(count) * share + random.f64()) as u32).min(count)
    }
}
