//! The recent traffic, as the proxies counted it. A proxy counts a request when it ends.

use std::collections::{BTreeSet, VecDeque};

use crate::decide::law::Input;
use crate::decide::law::statistics::margin;
use crate::policy::{Histogram, Sample, Seconds, Signal, UnixTime};

/// Traffic older than this no longer describes the present, however few requests came since.
const LONGEST_WINDOW: Seconds = 30.0;
/// An average over fewer requests is mostly chance.
pub const ENOUGH_REQUESTS: f64 = 20.0;
/// If a smaller share of the requests is rejected, that is due to bursts and not to unmet demand.
const NOTABLE_REJECTION: f64 = 0.02;
/// If a larger share of the requests fails, callers may be giving up, which hides the latency.
const NOTABLE_FAILURE: f64 = 0.05;

/// While the wait changes by more seconds each second, latency and wait describe different moments.
pub const STEADY_WAIT: f64 = 0.15;

/// The routes that a question is about. `None` is the whole service.
pub type Scope<'a> = Option<&'a BTreeSet<String>>;

/// Numbers of requests.
#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    /// Admitted requests that were answered, failed or were abandoned.
    ended: f64,
    served: f64,
    rejected: f64,
    /// The ended requests that have a latency, and their latencies added up.
    timed: f64,
    latency_sum: Seconds,
    /// The time that the ended requests spent in a sidecar's queue, which `latency_sum` leaves out.
    sidecar_wait_sum: Seconds,
    /// The requests that arrived, where they are counted on arrival.
    arrived: f64,
    /// The ended requests that surely took longer than their objective.
    late: f64,
}

impl Counts {
    fn add(&mut self, other: &Self) {
        self.ended += other.ended;
        self.served += other.served;
        self.rejected += other.rejected;
        self.timed += other.timed;
        self.latency_sum += other.latency_sum;
        self.late += other.late;
        self.sidecar_wait_sum += other.sidecar_wait_sum;
        self.arrived += other.arrived;
    }
}

/// The traffic of one span of time. Rates are in requests a second.
#[derive(Clone, Copy, Debug)]
pub struct Traffic {
    pub from: UnixTime,
    pub at: UnixTime,
    pub span: Seconds,
    counts: Counts,
    /// False where a source gives a latency and no rate.
    is_counted: bool,
    counts_rejections: bool,
    counts_arrivals: bool,
    ready_pod_seconds: f64,
    /// How much the pods' mean wait rose during the span.
    wait_rise: Seconds,
}

impl Traffic {
    pub fn requests(&self) -> f64 {
        self.counts.ended
    }

    /// The factor by which chance may have moved a figure of this span.
    pub fn margin(&self) -> f64 {
        margin(self.counts.ended)
    }

    /// The mean latency of the pods: the wait for a thread, and the service time.
    pub fn latency(&self) -> Option<Seconds> {
        (self.counts.timed > 0.0).then(|| self.counts.latency_sum / self.counts.timed)
    }

    /// The mean wait in a sidecar's queue, before the request reached the application.
    pub fn sidecar_wait(&self) -> Seconds {
        self.counts.sidecar_wait_sum / self.counts.timed.max(f64::MIN_POSITIVE)
    }

    pub fn callers_latency(&self) -> Option<Seconds> {
        Some(self.latency()? + self.sidecar_wait())
    }

    /// `None` where requests are counted only when they end.
    pub fn arrived(&self) -> Option<f64> {
        (self.counts_arrivals).then(|| self.counts.arrived / self.span)
    }

    pub fn late_share(&self) -> f64 {
        self.counts.late / self.counts.ended.max(f64::MIN_POSITIVE)
    }

    pub fn admitted(&self) -> Option<f64> {
        self.is_counted.then(|| self.counts.ended / self.span)
    }

    pub fn served(&self) -> Option<f64> {
        self.is_counted.then(|| self.counts.served / self.span)
    }

    /// What the policy's own limit rejected. `None` if that cannot be told.
    pub fn rejected(&self) -> Option<f64> {
        (self.counts_rejections).then(|| self.counts.rejected / self.span)
    }

    /// The least demand that there was: all of it, if the rejections are known.
    pub fn least_demand(&self) -> Option<f64> {
        Some(self.admitted()? + self.rejected().unwrap_or(0.0))
    }

    /// The mean number of requests in flight, by Little's law.
    pub fn in_flight(&self) -> Option<f64> {
        Some(self.admitted()? * self.latency().unwrap_or(0.0))
    }

    pub fn is_rejecting(&self) -> Option<bool> {
        Some(self.rejected()? > NOTABLE_REJECTION * self.least_demand()?)
    }

    pub fn has_failures(&self) -> bool {
        self.counts.served < (1.0 - NOTABLE_FAILURE) * self.counts.ended
    }

    /// The share of the admitted requests that failed, if any ended.
    pub fn failed_share(&self) -> Option<f64> {
        (self.counts.ended > 0.0).then(|| (1.0 - self.counts.served / self.counts.ended).max(0.0))
    }

    pub fn serves_nothing(&self) -> bool {
        self.counts.served < NOTABLE_FAILURE * self.counts.ended
    }

    pub fn ready_pods(&self) -> f64 {
        self.ready_pod_seconds / self.span
    }

    /// Seconds of wait gained each second. It is negative while a backlog is worked off.
    pub fn wait_slope(&self) -> f64 {
        self.wait_rise / self.span
    }

    pub fn is_steady(&self) -> bool {
        self.wait_slope().abs() < STEADY_WAIT
    }

    fn with_earlier(mut self, earlier: Self) -> Self {
        self.from = earlier.from;
        self.span += earlier.span;
        self.counts.add(&earlier.counts);
        self.is_counted &= earlier.is_counted;
        self.counts_rejections &= earlier.counts_rejections;
        self.counts_arrivals &= earlier.counts_arrivals;
        self.ready_pod_seconds += earlier.ready_pod_seconds;
        self.wait_rise += earlier.wait_rise;
        self
    }
}

/// One reading of the proxies.
#[derive(Clone, Debug)]
struct Interval {
    whole: Traffic,
    /// In the order of their names.
    routes: Vec<(String, Counts)>,
}

impl Interval {
    fn within(&self, scope: Scope) -> Traffic {
        let Some(names) = scope else {
            return self.whole;
        };
        let mut counts = Counts::default();
        for name in names {
            if let Ok(index) = self.routes.binary_search_by(|route| route.0.cmp(name)) {
                counts.add(&self.routes[index].1);
            }
        }
        Traffic {
            counts,
            ..self.whole
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct TrafficHistory {
    /// Newest first.
    intervals: VecDeque<Interval>,
    /// False while the readings have no usable traffic.
    is_current: bool,
    last_wait: Option<Seconds>,
    last_limited: Option<UnixTime>,
    /// The counts of proxies of the recent readings. A lost scrape lowers the newest.
    proxies: VecDeque<(UnixTime, f64)>,
    /// Rejections a second while the policy has no limit, which are some other limiter's.
    foreign_rejections: f64,
}

impl TrafficHistory {
    /// Takes in the newest reading, and says whether it was new.
    pub fn note(&mut self, input: &Input, objective: Option<Seconds>, now: UnixTime) -> bool {
        use Signal::{Admitted, Latency, Offered, Proxies, Served};
        let readings = &input.readings;
        self.last_limited = input.limit_in_force().map(|_| now).or(self.last_limited);
        let whole = |signal| readings.whole(signal, now);
        let newest = [Latency, Offered, Admitted, Served]
            .into_iter()
            .find_map(whole);
        self.is_current = newest.is_some();
        let Some(Sample { from, at, .. }) = newest else {
            return false;
        };
        let from = from.min(at - readings.interval);
        let last_at = self.intervals.front().map(|last| last.whole.at);
        let span = at - last_at.map_or(from, |last_at| last_at.max(from));
        if span < readings.interval / 2.0 || span <= 0.0 {
            return false;
        }

        let seen_proxies = whole(Proxies).filter(|count| count.value >= 1.0);
        (self.proxies).extend(seen_proxies.map(|count| (at, count.value)));
        let longest = readings.max_age();
        while self.proxies.len() > 1 && at - self.proxies[0].0 > longest {
            self.proxies.pop_front();
        }
        // A proxy whose scrape was lost has had its share of the traffic all the same.
        let unseen = (self.proxies().zip(seen_proxies)).map_or(1.0, |(all, seen)| all / seen.value);

        let (mut counts, is_counted, counts_rejections) = count(
            &whole,
            span * unseen,
            readings.histogram.as_ref().zip(objective),
            readings.sidecar_wait,
        );
        let is_limited = self.last_limited.is_some_and(|limited| limited >= from);
        if !is_limited {
            let change = counts.rejected / span - self.foreign_rejections;
            self.foreign_rejections += change * (span / LONGEST_WINDOW).min(1.0);
        }
        let foreign = self.foreign_rejections * span;
        let own_share = match is_limited && counts.rejected > foreign * margin(foreign) {
            true => 1.0 - foreign / counts.rejected,
            false => 0.0,
        };
        counts.rejected *= own_share;
        let routes = readings.routes.iter().map(|(name, samples)| {
            let sample = |signal| readings.usable(signal, samples.get(&signal)?, now);
            let stated = input.routes.iter().find(|route| route.name == *name);
            let objective = stated
                .and_then(|route| route.latency_objective)
                .or(objective);
            let histogram = readings.route_histograms.get(name).zip(objective);
            let sidecar_wait = readings.route_sidecar_waits.get(name).copied();
            let mut counts = count(&sample, span * unseen, histogram, sidecar_wait).0;
            counts.rejected *= own_share;
            (name.clone(), counts)
        });
        let whole = Traffic {
            from,
            at,
            span,
            counts,
            is_counted,
            counts_rejections: counts_rejections || !is_limited,
            counts_arrivals: readings.sidecar_wait.is_some(),
            ready_pod_seconds: f64::from(input.fleet.ready()) * span,
            wait_rise: 0.0,
        };
        let routes = routes.collect();
        self.intervals.push_front(Interval { whole, routes });
        (self.intervals).retain(|interval| at - interval.whole.at <= longest);
        true
    }

    /// Enters the pods' mean wait at the end of the newest reading.
    pub fn note_wait(&mut self, wait: Option<Seconds>) {
        let last_wait = std::mem::replace(&mut self.last_wait, wait);
        if let Some((newest, (new, old))) = self.intervals.front_mut().zip(wait.zip(last_wait)) {
            newest.whole.wait_rise = new - old;
        }
    }

    pub fn proxies(&self) -> Option<f64> {
        self.proxies.iter().map(|count| count.1).reduce(f64::max)
    }

    /// The names of the routes that are measured apart.
    pub fn routes(&self) -> impl Iterator<Item = &String> {
        let newest = self.intervals.front().filter(|_| self.is_current);
        newest
            .into_iter()
            .flat_map(|newest| &newest.routes)
            .map(|route| &route.0)
    }

    /// Ever longer windows that end with the newest reading and begin after `since`.
    fn growing(&self, scope: Scope, since: UnixTime) -> impl Iterator<Item = Traffic> {
        let intervals = self.intervals.iter();
        let intervals =
            intervals.take_while(move |next| self.is_current && next.whole.from >= since);
        intervals.scan(None::<Traffic>, move |window, interval| {
            let earlier = interval.within(scope);
            *window = Some(window.map_or(earlier, |later| later.with_earlier(earlier)));
            *window
        })
    }

    pub fn newest(&self, scope: Scope) -> Option<Traffic> {
        self.growing(scope, UnixTime::EPOCH).next()
    }

    /// All traffic that began after `since`.
    pub fn since(&self, scope: Scope, since: UnixTime) -> Option<Traffic> {
        self.growing(scope, since).last()
    }

    /// The shortest window after `since` that lasts `span` and has enough requests for an average.
    pub fn settled(&self, scope: Scope, since: UnixTime, span: Seconds) -> Option<Traffic> {
        self.growing(scope, since).find(|window| {
            let has_enough = window.requests() >= ENOUGH_REQUESTS || window.span >= LONGEST_WINDOW;
            has_enough && window.span >= span.min(LONGEST_WINDOW)
        })
    }

    /// The newest window that lasts `span` and has enough requests, or else all traffic that is known.
    pub fn recent(&self, scope: Scope, span: Seconds) -> Option<Traffic> {
        (self.settled(scope, UnixTime::EPOCH, span)).or_else(|| self.since(scope, UnixTime::EPOCH))
    }
}

/// The requests of `span` seconds, whether a rate was read, and whether rejections were.
fn count(
    sample: &dyn Fn(Signal) -> Option<Sample>,
    span: Seconds,
    histogram: Option<(&Histogram, Seconds)>,
    sidecar_wait: Option<Seconds>,
) -> (Counts, bool, bool) {
    let value = |signal| sample(signal).map(|sample| sample.value);
    let (offered, served) = (value(Signal::Offered), value(Signal::Served));
    let passed = value(Signal::Admitted).or(served);
    let difference = |(all, part): (f64, f64)| (all - part).max(0.0);
    let rejected = value(Signal::Rejected).or(offered.zip(passed).map(difference));
    let admitted = (value(Signal::Admitted))
        .or(offered.map(|offered| difference((offered, rejected.unwrap_or(0.0)))))
        .or(served);
    // A latency that comes with no rate is taken as exact.
    let ended = admitted.map_or(ENOUGH_REQUESTS, |rate| rate * span);
    let (latency, sidecar_wait) = (value(Signal::Latency), sidecar_wait.unwrap_or(0.0));
    let late_share = histogram.and_then(|(histogram, objective)| {
        let (_, within) = histogram
            .within
            .iter()
            .find(|bucket| bucket.0 >= objective)?;
        within.is_finite().then(|| (1.0 - within).clamp(0.0, 1.0))
    });
    let counts = Counts {
        ended,
        served: served.map_or(ended, |rate| rate * span),
        rejected: rejected.unwrap_or(0.0) * span,
        timed: latency.map_or(0.0, |_| ended),
        latency_sum: (latency.unwrap_or(0.0) - sidecar_wait).max(0.0) * ended,
        sidecar_wait_sum: sidecar_wait * ended,
        arrived: offered.unwrap_or(0.0) * span,
        late: late_share.unwrap_or(0.0) * ended,
    };
    (counts, admitted.is_some(), rejected.is_some())
}
