//! Every number of the control law that is a choice, with its unit and its reason. The deadlines
//! that the manual promises are in `deadlines.rs`.

use crate::policy::Seconds;

// Telling a signal from chance.

/// Standard errors. Chance passes a bound this far out about once in forty times.
pub const CONFIDENCE: f64 = 2.0;
/// Requests, or queued items. Fewer prove nothing, whatever their mean.
pub const FEWEST_REQUESTS: f64 = 5.0;
/// Requests. Chance moves a figure over this many by 7%, so older ones would only add delay.
pub const ENOUGH_REQUESTS: f64 = 200.0;
/// Seconds. A pause for garbage collection or a reload of the proxy is over sooner.
pub const SHORTEST_WINDOW: Seconds = 4.0;
/// Seconds. Traffic older than this no longer describes the present, however few requests came since.
pub const LONGEST_WINDOW: Seconds = 60.0;
/// A factor. Figures closer than this count as the same, as they do for an HPA.
pub const TOLERANCE: f64 = 1.1;
/// A factor. A change this large stands out from the drift of a real service, so it is also the
/// size of a trial.
pub const NOTABLE_CHANGE: f64 = 1.3;

// Detecting.

/// A share of requests. Fewer rejections are the odd burst, not unmet demand.
pub const NOTABLE_REJECTION: f64 = 0.02;
/// A share of a pool or of a memory limit, from which it counts as used up.
pub const EXHAUSTED: f64 = 0.9;
/// A share of the CPU limit, or of time spent waiting for CPU. It is lower, since it is a mean over
/// a span in which the trouble began.
pub const CPU_EXHAUSTED: f64 = 0.7;
/// Seconds without harm or rejection that end an episode. A queue that comes back does so sooner.
pub const RELIEF: Seconds = 10.0;
/// Seconds for which a pod with no backlog must finish nothing to be stuck: two of the longest pauses.
pub const STUCK_AFTER: Seconds = 2.0 * SHORTEST_WINDOW;
/// A factor. Requests may have become this much slower, and a silent pod still be working on them.
pub const MOST_SLOWDOWN: f64 = 10.0;

// Limiting.

/// A share of the time between hold time and objective that a request may spend queueing. It is low
/// because the objective is for each request, and pods' queues are uneven.
pub const QUEUE_SHARE: f64 = 0.3;
/// Requests. A counter needs this much room for chance bursts, however little traffic there is.
pub const BURST: f64 = 10.0;
/// A share of capacity. A rate limit does not adapt to a queue, so it must stay under capacity.
pub const RATE_MARGIN: f64 = 0.9;
/// A factor. A standing limit lets traffic grow this much past the most that was seen.
pub const STANDING_HEADROOM: f64 = 3.0;
/// Routes that are taken to carry an overload, until that is measured. A cap is about twice the
/// slots, so even one route can then fill them.
pub const BUSY_ROUTES: f64 = 2.0;

// Scaling.

/// A factor. One step multiplies pods or limit by no more, unless the need is beyond doubt.
pub const MOST_GROWTH: f64 = 4.0;
/// Tries for each request, as most clients make by default. Rejections inflate demand this much.
pub const CALLER_TRIES: f64 = 3.0;
/// A share of the pods. A step adds this much where the demand cannot be seen.
pub const BLIND_STEP: f64 = 0.5;
/// A share of the throughput that added pods should bring. With less, they are not the bottleneck.
pub const USEFUL_GAIN: f64 = 0.4;
/// Seconds for which a ready pod may go on compiling code and filling caches.
pub const WARM_UP: Seconds = 60.0;
/// Seconds that a pod may wait for a node, on top of its start-up time. A node autoscaler needs them.
pub const NODE_WAIT: Seconds = 300.0;
/// A factor. Each relapse after a scale-in lengthens the next wait this much, three times at most.
pub const RELAPSE_BACK_OFF: f64 = 3.0;

// Forgetting.

/// Seconds over which the usual hold time is averaged. An incident is short beside it.
pub const USUAL_SPAN: Seconds = 900.0;
/// Seconds for which a limit stays under a level that proved too high. Trying again costs a few
/// seconds of slow answers.
pub const OVERSHOOT_LIFETIME: Seconds = 300.0;
/// Seconds after which a change of replicas that failed is tried again: more pods against a
/// bottleneck, or fewer after a relapse. Each try costs minutes.
pub const RETRY_AFTER: Seconds = 1800.0;
/// Seconds for which an estimate stands unless it is seen again: from one daily peak to the next.
pub const ESTIMATE_LIFETIME: Seconds = 25.0 * 3600.0;
