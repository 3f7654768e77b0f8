//! The shortest round trip that a service has shown, which is the time of a probe with no wait.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::request::Address;

/// A round trip is remembered for one to two of these periods.
const PERIOD: Duration = Duration::from_secs(3600);

/// The shortest round trip for each port and path, because a rollout may change either.
#[derive(Default)]
pub struct RoundTrips(Vec<Shortest>);

struct Shortest {
    port: u16,
    path: Arc<str>,
    period_start: Instant,
    in_this_period: Duration,
    in_last_period: Duration,
}

impl Shortest {
    fn is_for(&self, address: &Address) -> bool {
        self.port == address.socket.port() && self.path == address.path
    }
}

impl RoundTrips {
    /// `None` until some pod has answered on this port and path.
    pub fn shortest(&self, address: &Address) -> Option<Duration> {
        let known = self.0.iter().find(|known| known.is_for(address))?;
        Some(known.in_this_period.min(known.in_last_period))
    }

    /// Nothing is forgotten while `is_urgent`, because a long overload would otherwise look normal.
    pub fn record(&mut self, address: &Address, took: Duration, now: Instant, is_urgent: bool) {
        let Some(known) = self.0.iter_mut().find(|known| known.is_for(address)) else {
            self.0.retain(|known| now - known.period_start < 2 * PERIOD);
            return self.0.push(Shortest {
                port: address.socket.port(),
                path: address.path.clone(),
                period_start: now,
                in_this_period: took,
                in_last_period: took,
            });
        };
        if !is_urgent && now - known.period_start >= PERIOD {
            known.period_start = now;
            known.in_last_period = std::mem::replace(&mut known.in_this_period, took);
        }
        known.in_this_period = known.in_this_period.min(took);
    }
}
