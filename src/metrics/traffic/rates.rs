//! Turns counters into the traffic of the newest scrape interval.

use std::collections::{BTreeMap, BTreeSet};

use super::buckets::Buckets;
use super::routes::RouteSelector;
use super::scrapes::{ProxySeries, Scrapes, Weights, millis, moment, seconds};
use super::shares::{ProxyShare, Rates};
use crate::metrics::ingress_preset::Tally;
use crate::policy::{Histogram, Sample, Seconds, Signal, UnixTime};

/// If a smaller share of requests is answered, the mean latency of the answers no longer represents
/// all requests.
const MOSTLY_ANSWERED: f64 = 0.8;
/// The most routes that a policy gets under the proxy's own names. Beyond this, the least busy are
/// added up as one.
const MOST_UNNAMED_ROUTES: usize = 20;
const OTHER_ROUTES: &str = "(others)";

/// Each signal's value. Latency is `None` if no request was timed, because NaN would make equal
/// readings compare unequal.
type Values = Vec<(Signal, Option<f64>)>;

/// One policy's traffic. It has no samples if no series of its routes is alive.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TrafficRates {
    values: Values,
    routes: Vec<RouteRates>,
    from: UnixTime,
    at: UnixTime,
    pub histogram: Option<Histogram>,
    pub detail: TrafficDetail,
    pub interval: Option<Seconds>,
    pub partial: bool,
    /// The labels of series that a policy in another namespace claims too.
    pub disputed: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
struct RouteRates {
    name: String,
    values: Values,
    histogram: Option<Histogram>,
}

/// How finely the proxy reports. Each is `None` while its series do not show that.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TrafficDetail {
    pub are_routes_apart: Option<bool>,
    /// The bounds of the latency histogram, if the policy needs one. Empty if the proxy has no
    /// histogram.
    pub bounds: Option<Vec<Seconds>>,
}

impl TrafficRates {
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn sample(&self, signal: Signal) -> Option<Sample> {
        let (_, value) = self.values.iter().find(|(s, _)| *s == signal)?;
        Some(self.dated(*value))
    }

    pub fn by_route(&self) -> BTreeMap<String, BTreeMap<Signal, Sample>> {
        let samples = |values: &Values| {
            values
                .iter()
                .map(|entry| (entry.0, self.dated(entry.1)))
                .collect()
        };
        let routes = self.routes.iter();
        routes
            .map(|route| (route.name.clone(), samples(&route.values)))
            .collect()
    }

    pub fn histograms_by_route(&self) -> BTreeMap<String, Histogram> {
        let routes = self.routes.iter();
        routes
            .filter_map(|route| Some((route.name.clone(), route.histogram.clone()?)))
            .collect()
    }

    fn dated(&self, value: Option<f64>) -> Sample {
        Sample {
            value: value.unwrap_or(f64::NAN),
            from: self.from,
            at: self.at,
        }
    }
}

fn rate(rates: &Rates, tally: Tally) -> Option<f64> {
    rates[tally as usize].map(|rate| rate.max(0.0))
}

/// Estimates latency by Little's law, if many requests get no answer and so are never timed.
fn untimed_latency(rates: &Rates) -> Option<Seconds> {
    let [in_flight, admitted, served] =
        [Tally::InFlight, Tally::Admitted, Tally::Served].map(|tally| rate(rates, tally));
    let (in_flight, admitted) = (in_flight?, admitted?);
    (in_flight > 0.0 && served? < MOSTLY_ANSWERED * admitted).then(|| in_flight / admitted)
}

fn signals(rates: &Rates) -> Values {
    let rate = |tally| rate(rates, tally);
    let timed = (rate(Tally::Seconds).zip(rate(Tally::Timed)))
        .map(|(seconds, timed)| (timed > 0.0).then(|| seconds / timed));
    let latency = match untimed_latency(rates) {
        Some(untimed) => Some(Some(untimed.max(timed.flatten().unwrap_or(0.0)))),
        None => timed,
    };
    let values = [
        (Signal::Latency, latency),
        (Signal::Offered, rate(Tally::Offered).map(Some)),
        (Signal::Admitted, rate(Tally::Admitted).map(Some)),
        (Signal::Rejected, rate(Tally::Rejected).map(Some)),
        (Signal::Served, rate(Tally::Served).map(Some)),
    ];
    let values = values.into_iter();
    values.filter_map(|(s, value)| Some((s, value?))).collect()
}

/// The latency histogram. A stalled service has none, because its few answers do not represent its
/// requests.
fn histogram(rates: &Rates, buckets: Option<&Buckets>) -> Option<Histogram> {
    buckets?
        .histogram()
        .filter(|_| untimed_latency(rates).is_none())
}

fn add(sum: &mut Rates, part: &Rates) {
    for (sum, part) in sum.iter_mut().zip(part) {
        *sum = part.map(|part| part + sum.unwrap_or(0.0)).or(*sum);
    }
}

/// Adds up all proxies' series in groups. `part` gives a series' group, and its weights there.
fn totals<'a, K: Ord>(
    shares: &[ProxyShare<'a>],
    selector: &RouteSelector,
    part: impl Fn(&'a ProxySeries) -> Option<(K, &'a Weights)>,
) -> (BTreeMap<K, Rates>, BTreeMap<K, Buckets>) {
    let (mut sums, mut buckets) = (BTreeMap::new(), BTreeMap::new());
    for share in shares {
        for (key, rates) in share.sums(&part) {
            add(sums.entry(key).or_default(), &rates);
        }
        if selector.wants_histogram {
            share.add_buckets(&mut buckets, &part);
        }
    }
    (sums, buckets)
}

/// What one of the preset's breakdowns finds.
struct RouteBreakdown {
    routes: Vec<RouteRates>,
    /// Whether some of the routes are ones that the user knows by name.
    is_named: bool,
}

impl Scrapes {
    /// The traffic of the entries that were found for `selector`, as it looked at `now`.
    pub fn traffic(
        &self,
        selector: &RouteSelector,
        entries: &BTreeSet<usize>,
        now: UnixTime,
    ) -> TrafficRates {
        let shares = self.shares(entries, millis(now));
        let (mut sums, buckets) = totals(&shares, selector, |series| Some(((), &series.weights)));
        let (rates, buckets) = (sums.remove(&()).unwrap_or_default(), buckets.get(&()));
        let mut values = signals(&rates);
        values.extend((!shares.is_empty()).then_some((Signal::Proxies, Some(shares.len() as f64))));

        let (mut routes, mut are_routes_apart) = (Vec::new(), false);
        for breakdown in 0..self.preset.by_route.len() {
            let found = self.division(&shares, selector, breakdown);
            are_routes_apart |= found.is_named || (breakdown == 0 && !found.routes.is_empty());
            if found.is_named || found.routes.len() > 1 {
                routes = found.routes;
                break;
            }
        }
        let has_timed = selector.wants_histogram && rate(&rates, Tally::Timed) > Some(0.0);
        let (from, at) = (
            shares.iter().map(|share| share.from),
            shares.iter().map(|share| share.at),
        );
        TrafficRates {
            values,
            routes,
            from: from.min().map_or(UnixTime::EPOCH, moment),
            at: at.max().map_or(UnixTime::EPOCH, moment),
            histogram: histogram(&rates, buckets),
            detail: TrafficDetail {
                are_routes_apart: (!shares.is_empty()).then_some(are_routes_apart),
                bounds: buckets.map(Buckets::bounds).or(has_timed.then(Vec::new)),
            },
            interval: shares.iter().map(|share| share.interval).max().map(seconds),
            partial: self.partial,
            disputed: None,
        }
    }

    fn division(
        &self,
        shares: &[ProxyShare],
        selector: &RouteSelector,
        breakdown: usize,
    ) -> RouteBreakdown {
        let series = shares.iter().flat_map(|share| &share.counters);
        let parts = series.flat_map(|series| &series.routes);
        let parts = parts.filter(|part| part.breakdown == breakdown);
        let values: BTreeSet<&str> = parts.map(|part| part.route.as_str()).collect();
        let named = |value| {
            Some((
                value,
                self.preset.route_names.route_of(value, &selector.labels)?,
            ))
        };
        let names: BTreeMap<&str, &str> = values.into_iter().filter_map(named).collect();

        let (mut sums, buckets) = totals(shares, selector, |counter| {
            let part = counter
                .routes
                .iter()
                .find(|part| part.breakdown == breakdown)?;
            let (value, weights) = (part.route.as_str(), part.weights.as_deref());
            let name = names.get(value).copied().unwrap_or(value);
            Some((name, weights.unwrap_or(&counter.weights)))
        });
        sums.retain(|_, rates| rates[Tally::Admitted as usize].is_some());
        let (named, mut unnamed): (Vec<_>, Vec<_>) =
            (sums.into_iter()).partition(|(name, _)| names.values().any(|known| known == name));
        if unnamed.len() > MOST_UNNAMED_ROUTES {
            // The total time of a route's requests shows how much of the pool the route uses.
            let busy = |rates: &Rates| rates[Tally::Seconds as usize].unwrap_or(0.0);
            unnamed.sort_by(|a, b| busy(&b.1).total_cmp(&busy(&a.1)));
            let mut others = Rates::default();
            (unnamed.drain(MOST_UNNAMED_ROUTES - 1..))
                .for_each(|(_, rates)| add(&mut others, &rates));
            unnamed.push((OTHER_ROUTES, others));
        }
        let routes = named
            .iter()
            .chain(&unnamed)
            .map(|(name, rates)| RouteRates {
                name: name.to_string(),
                values: signals(rates),
                histogram: histogram(rates, buckets.get(name)),
            });
        RouteBreakdown {
            routes: routes.collect(),
            is_named: !named.is_empty(),
        }
    }
}
