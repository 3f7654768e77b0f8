//! When the replicas and the limit really changed, whoever changed them.

use super::Input;
use super::math::differs;
use super::parameters::TOLERANCE;
use crate::policy::{Limit, RouteLimits, Seconds, UnixTime};

/// How long a proxy takes to load a change.
const RELOAD: Seconds = 1.0;

#[derive(Clone, Debug, Default)]
pub struct Changes {
    seen: Option<Seen>,
    route_limits: RouteLimits,
    pub wanted_at: UnixTime,
    /// One pod more or less in a large fleet is no change.
    pub ready_at: UnixTime,
    pub limit_at: UnixTime,
    /// The replicas that were held until this pass, if they are fewer now.
    pub lowered_from: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
struct Seen {
    wanted: u32,
    held: u32,
    ready: u32,
    limit: Option<Limit>,
}

impl Changes {
    pub fn note(&mut self, input: &Input, now: UnixTime) {
        let fleet = &input.fleet;
        let mut new = Seen {
            wanted: fleet.wanted,
            held: fleet.held(),
            ready: fleet.ready(),
            limit: input.limit_in_force(),
        };
        // A new process cannot know that nothing changed a moment ago.
        let old = self.seen.unwrap_or_else(|| {
            (self.wanted_at, self.ready_at, self.limit_at) = (now, now, now);
            new
        });
        if new.wanted != old.wanted {
            self.wanted_at = now;
        }
        if differs(new.ready.into(), old.ready.into(), TOLERANCE) {
            self.ready_at = now;
        } else {
            new.ready = old.ready;
        }
        if new.limit != old.limit || input.route_limits != self.route_limits {
            self.route_limits.clone_from(&input.route_limits);
            self.limit_at = now;
        }
        self.lowered_from = (new.held < old.held).then_some(old.held);
        self.seen = Some(new);
    }

    /// The moment after which requests that end were admitted under the present limit.
    pub fn limit_shows_at(&self, latency: Option<Seconds>) -> UnixTime {
        self.limit_at + RELOAD + latency.unwrap_or(0.0)
    }

    /// The same, for the limit and the pods.
    pub fn settled_at(&self, latency: Option<Seconds>) -> UnixTime {
        self.limit_shows_at(latency) + (self.ready_at - self.limit_at).max(0.0)
    }
}
