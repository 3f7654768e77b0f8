//! The traffic of one span of time, as the ingress counted it.

use super::math::{differs, margin};
use super::parameters::{EXHAUSTED, NOTABLE_CHANGE, NOTABLE_REJECTION, TOLERANCE};
use super::record::UsualHold;
use super::{Input, Record};
use crate::decide::Settings;
use crate::policy::{Histogram, LimitKind, Seconds, Signal, UnixTime};

#[derive(Clone, Copy, Debug)]
pub struct Traffic {
    pub from: UnixTime,
    pub at: UnixTime,
    pub latency: Option<Seconds>,
    pub late: Option<LateShare>,
    pub admitted: Option<f64>,
    pub served: Option<f64>,
    pub rejected: Option<f64>,
    /// How long the admitted mix of routes usually holds a slot, over how long the usual mix does.
    pub weight: f64,
    /// The same for the mix that was offered.
    pub offered_weight: f64,
    pub ready_pods: u32,
    /// The tightest limit of this policy during the span.
    pub limit: Option<Allowance>,
}

/// The share of requests that surely took longer than their objective.
#[derive(Clone, Copy, Debug)]
pub struct LateShare {
    pub share: f64,
    /// A bucket ends at about the objective, so hardly any others did.
    pub is_exact: bool,
}

impl LateShare {
    pub fn of(histogram: &Histogram, objective: Seconds) -> Option<Self> {
        let (bound, within) = histogram.within.iter().find(|it| it.0 >= objective)?;
        within.is_finite().then(|| Self {
            share: (1.0 - within).clamp(0.0, 1.0),
            is_exact: *bound <= objective * TOLERANCE,
        })
    }

    /// `own` is the share of the requests that the first rests on.
    fn blend(one: Option<Self>, other: Option<Self>, own: f64) -> Option<Self> {
        let both = one.zip(other).map(|(one, other)| Self {
            share: one.share * own + other.share * (1.0 - own),
            ..one
        });
        both.or(one).or(other)
    }
}

/// A limit in force.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    pub kind: LimitKind,
    pub per_counter: f64,
    pub total: f64,
}

impl Allowance {
    pub fn tighter(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        let limits = one.into_iter().chain(other);
        limits.min_by(|a, b| a.total.total_cmp(&b.total))
    }
}

impl Traffic {
    /// The current readings, or `None` if there is neither a latency nor a rate.
    pub fn read(
        (settings, input): (&Settings, &Input),
        limit: Option<Allowance>,
        record: &Record,
        now: UnixTime,
    ) -> Option<Self> {
        use Signal::{Admitted, Latency, Offered, Rejected, Served};
        let sample = |signal| input.readings.whole(signal, now);
        // A proxy whose scrape was lost has had its share of the traffic all the same.
        let proxies = record
            .proxies
            .zip(sample(Signal::Proxies).filter(|it| it.value >= 1.0));
        let unseen = proxies.map_or(1.0, |(known, seen)| (known / seen.value).max(1.0));
        let value = |signal| sample(signal).map(|sample| sample.value * unseen);
        let span = [Latency, Offered, Admitted, Served]
            .into_iter()
            .find_map(sample)?;
        let (offered, served) = (value(Offered), value(Served));
        let rejected = value(Rejected).or_else(|| {
            let counts = limit.and(offered.zip(value(Admitted).or(served)));
            counts.map(|(offered, passed)| (offered - passed).max(0.0))
        });
        let admitted = value(Admitted)
            .or(offered.map(|offered| (offered - rejected.unwrap_or(0.0)).max(0.0)))
            .or(served);
        let weight = |signal| weight(input, record.usual.as_ref()?, signal, now);
        Some(Self {
            from: span.from.min(span.at - input.readings.interval),
            at: span.at,
            latency: sample(Latency).map(|sample| sample.value),
            late: (input
                .readings
                .histogram
                .as_ref()
                .zip(settings.latency_objective))
            .and_then(|(histogram, objective)| LateShare::of(histogram, objective)),
            admitted,
            served,
            rejected,
            weight: weight(Admitted).unwrap_or(1.0),
            offered_weight: weight(Offered).or(weight(Admitted)).unwrap_or(1.0),
            ready_pods: input.fleet.ready(),
            limit,
        })
    }

    pub fn span(&self) -> Seconds {
        self.at - self.from
    }

    /// How many requests the latency rests on. One that comes with no count is taken as exact.
    pub fn requests(&self) -> f64 {
        self.admitted
            .map_or(f64::INFINITY, |rate| rate * self.span())
    }

    /// The factor by which chance may have moved its figures.
    pub fn margin(&self) -> f64 {
        margin(self.requests())
    }

    /// Whether the latency is over `mark` by more than chance explains.
    pub fn is_slower_than(&self, mark: Seconds) -> bool {
        self.latency
            .is_some_and(|latency| latency > mark * self.margin())
    }

    /// The limit of this policy turned traffic away.
    pub fn is_shedding(&self) -> bool {
        let Some(limit) = self.limit else {
            return false;
        };
        let used = self.use_of(limit.kind);
        match self.rejected.zip(self.admitted) {
            // Rejections while not even one counter is half full are some other limiter's.
            Some((rejected, admitted)) => {
                // A few requests to a slow route may be much of the work.
                let work = (rejected + admitted) * self.offered_weight;
                let is_much_work =
                    rejected * self.span() >= 1.0 && admitted * self.weight < EXHAUSTED * work;
                (rejected > NOTABLE_REJECTION * (rejected + admitted) || is_much_work)
                    && used.is_none_or(|used| used >= (limit.per_counter - 1.0) / 2.0)
            }
            // A counter rejects in its bursts, well before its mean use reaches its number.
            None => used.is_some_and(|used| {
                let bursts = (used * limit.total / limit.per_counter).sqrt();
                (used + bursts).max(used * TOLERANCE) >= limit.total
            }),
        }
    }

    /// How much of a limit of this kind the traffic took up. In flight follows from Little's law.
    pub fn use_of(&self, kind: LimitKind) -> Option<f64> {
        match kind {
            LimitKind::Concurrency => Some(self.admitted? * self.latency?),
            LimitKind::Rate => self.admitted,
        }
    }

    /// Requests a second that were seen to want an answer.
    ///
    /// Proxies count a request when it ends. So just after a limit goes on, new rejections and old
    /// requests fall into one span, and those that the limit had no room for came before it.
    pub fn demand(&self) -> Option<f64> {
        let admitted = self.admitted?;
        let Some((limit, rejected)) = self.limit.zip(self.rejected).filter(|_| self.is_shedding())
        else {
            return Some(admitted);
        };
        let latency = self.latency.unwrap_or(0.0);
        let room = match limit.kind {
            LimitKind::Concurrency => limit.total,
            LimitKind::Rate => limit.total * latency,
        };
        let from_before = (admitted * latency - NOTABLE_CHANGE * room).max(0.0) / self.span();
        Some(admitted.max(rejected + (admitted - from_before).max(0.0)))
    }

    /// The limit turns away traffic that nobody counts.
    pub fn hides_demand(&self) -> bool {
        self.rejected.is_none() && self.is_shedding()
    }

    /// The share of admitted requests that were answered.
    pub fn success(&self) -> Option<f64> {
        Some(self.served? / self.admitted.filter(|&admitted| admitted > 0.0)?)
    }

    /// Nearly every admitted request was answered, or it is not known that any was not.
    pub fn is_answered(&self) -> bool {
        self.success().is_none_or(|success| success >= EXHAUSTED)
    }

    /// Whether its latency and another's could be those of one unchanged service.
    pub fn is_as_quick_as(&self, other: &Self) -> bool {
        let factor = TOLERANCE * margin(self.requests().min(other.requests()) / 2.0);
        (self.latency.zip(other.latency)).is_none_or(|(one, other)| !differs(one, other, factor))
    }

    /// Adds the admitted requests of other routes in the same span.
    pub fn beside(self, other: Self) -> Self {
        let rates = [self, other].map(|it| it.admitted.unwrap_or(0.0));
        if rates[0] == 0.0 {
            return other;
        }
        let own = rates[0] / (rates[0] + rates[1]);
        let latencies = self.latency.zip(other.latency);
        Self {
            latency: latencies.map(|(one, other)| one * own + other * (1.0 - own)),
            late: LateShare::blend(self.late, other.late, own),
            admitted: Some(rates[0] + rates[1]),
            ..self
        }
    }

    /// Joins this span with the one before it.
    pub fn join(self, earlier: &Self) -> Self {
        let by_time = self.span() / (self.span() + earlier.span());
        let by_requests = self.requests() / (self.requests() + earlier.requests());
        let by_requests = if by_requests.is_finite() {
            by_requests
        } else {
            by_time
        };
        let mix = |new: f64, old: f64, own: f64| new * own + old * (1.0 - own);
        let blend = |new: Option<f64>, old: Option<f64>, own| match (new, old) {
            (Some(new), Some(old)) => Some(mix(new, old, own)),
            _ => new.or(old),
        };
        Self {
            from: earlier.from.min(self.from),
            latency: blend(self.latency, earlier.latency, by_requests),
            late: LateShare::blend(self.late, earlier.late, by_requests),
            admitted: blend(self.admitted, earlier.admitted, by_time),
            served: blend(self.served, earlier.served, by_time),
            rejected: blend(self.rejected, earlier.rejected, by_time),
            weight: mix(self.weight, earlier.weight, by_requests),
            offered_weight: mix(self.offered_weight, earlier.offered_weight, by_time),
            limit: Allowance::tighter(self.limit, earlier.limit),
            ..self
        }
    }
}

/// A route that was not seen in calm times counts as an average one.
fn weight(input: &Input, usual: &UsualHold, signal: Signal, now: UnixTime) -> Option<f64> {
    let routes = input.readings.by_route(signal, now);
    let (requests, held) = routes.fold((0.0, 0.0), |(requests, held), (route, rate)| {
        let hold = usual.routes.get(route).unwrap_or(&usual.seconds);
        (requests + rate, held + rate * hold)
    });
    (held > 0.0).then(|| held / requests / usual.seconds)
}
