//! What the control law is given.

use crate::decide::{Fleet, LimiterState, RouteState};
use crate::policy::{Readings, RouteLimits};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Input {
    pub readings: Readings,
    pub fleet: Fleet,
    /// Of the newest pod. What was learned of another revision does not hold for this one.
    pub revision: Option<String>,
    /// `None` when traffic cannot be limited: no `rateLimit`, or its provider is out of order.
    pub limiter: Option<LimiterState>,
    pub routes: Vec<RouteState>,
    /// The numbers in force that differ from the limiter's own.
    pub route_limits: RouteLimits,
    /// The policy promises that no more than a stated rate gets through.
    pub has_ceiling: bool,
    /// False when the plan will only be reported: `Observe` mode, `suspend`, a replay, a back-off.
    pub enforcing: bool,
}
