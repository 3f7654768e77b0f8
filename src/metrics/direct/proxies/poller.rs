//! Reads a set of proxies in rounds: one request for each, however many policies there are.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};
use url::Url;

use super::counters::Counters;
use super::own_answers::AnswerRates;
use crate::metrics::direct::client::{FetchError, Fetched, Owner};
use crate::metrics::direct::context::Context;
use crate::metrics::direct::page::Wanted;
use crate::metrics::ingress_preset::IngressPreset;
use crate::metrics::traffic::{RouteSelector, Scrapes, TrafficRates};
use crate::policy::UnixTime;

/// The period is at least this many times what a page costs the proxy.
const PERIOD_OVER_COST: u32 = 20;
const LONGEST_PERIOD: Duration = Duration::from_secs(60);
/// A reply also waits for CPU and the network, so a page's cost is the quickest of this many
/// replies.
const REPLIES_KEPT: usize = 5;

type Reply = (Url, Duration, Result<Fetched, FetchError>);

pub struct Poller {
    context: Arc<Context>,
    preset: &'static IngressPreset,
    owner: Owner,
    wanted: Arc<Wanted>,
    /// Buckets are kept only of the series that have one of these texts in their labels.
    bucket_fragments: BTreeSet<String>,
    proxies: BTreeMap<Url, Proxy>,
    reads: JoinSet<Reply>,
    pub period: Duration,
}

#[derive(Default)]
struct Proxy {
    counters: Counters,
    /// The metrics that its last page had too many series of.
    left_out: BTreeSet<Vec<u8>>,
    /// A page that has not been parsed yet.
    arrived: Option<Fetched>,
    is_being_read: bool,
    durations: VecDeque<Duration>,
    error: Option<FetchError>,
    /// When to ask again for a page that the operator has refused, since such a page is costly.
    not_before: Option<Instant>,
}

/// How a round went.
#[derive(Clone, Debug, Default)]
pub struct Health {
    pub period: Duration,
    /// How long the costliest page takes, if that has stretched the period.
    pub cost: Option<Duration>,
    pub proxies: usize,
    pub failing: usize,
    pub error: Option<FetchError>,
    /// Whether no proxy has given rates yet, while some proxy still may.
    pub is_awaited: bool,
}

pub struct Round {
    pub traffic: Vec<TrafficRates>,
    pub answers: AnswerRates,
    pub health: Health,
}

impl Poller {
    pub fn new(context: Arc<Context>, preset: &'static IngressPreset, owner: Owner) -> Self {
        Self {
            period: context.interval,
            wanted: Arc::new(wanted(
                preset,
                inbound_fragment(preset, &owner),
                &BTreeSet::new(),
            )),
            context,
            preset,
            owner,
            bucket_fragments: BTreeSet::new(),
            proxies: BTreeMap::new(),
            reads: JoinSet::new(),
        }
    }

    pub fn want_buckets(&mut self, label_fragments: BTreeSet<String>) {
        if label_fragments == self.bucket_fragments {
            return;
        }
        let inbound = inbound_fragment(self.preset, &self.owner);
        self.wanted = Arc::new(wanted(self.preset, inbound, &label_fragments));
        self.bucket_fragments = label_fragments;
    }

    /// Reads each of `urls`. A proxy that hangs holds up one round for a moment, and no later one.
    pub async fn read(&mut self, urls: &[Url]) {
        while let Some(reply) = self.reads.try_join_next() {
            reply.into_iter().for_each(|reply| self.accept(reply));
        }
        self.proxies.retain(|url, _| urls.contains(url));
        let (started, mut awaited) = (Instant::now(), Vec::new());
        for url in urls {
            let proxy = self.proxies.entry(url.clone()).or_default();
            if proxy.is_being_read || proxy.not_before.is_some_and(|at| at > started) {
                continue;
            }
            proxy.is_being_read = true;
            awaited.extend(proxy.error.is_none().then_some(url));
            let (context, wanted) = (self.context.clone(), self.wanted.clone());
            let (url, owner) = (url.clone(), self.owner.clone());
            self.reads.spawn(async move {
                context.client.turn(&owner).await;
                let started = Instant::now();
                let result = context.client.fetch(&url, &owner, &wanted).await;
                (url, started.elapsed(), result)
            });
        }
        while awaited.iter().any(|url| self.proxies[*url].is_being_read) {
            match timeout_at(started + self.period / 2, self.reads.join_next()).await {
                Ok(Some(reply)) => reply.into_iter().for_each(|reply| self.accept(reply)),
                _ => break,
            }
        }
    }

    fn accept(&mut self, (url, duration, result): Reply) {
        let Some(proxy) = self.proxies.get_mut(&url) else {
            return;
        };
        (proxy.is_being_read, proxy.error) = (false, result.as_ref().err().copied());
        match result {
            Ok(fetched) => {
                // The series of a metric that is back would count from zero, as new ones do.
                if !proxy.left_out.is_subset(fetched.page.left_out()) {
                    proxy.counters = Counters::default();
                }
                proxy.left_out.clone_from(fetched.page.left_out());
                proxy.arrived = Some(fetched);
                proxy.durations.truncate(REPLIES_KEPT - 1);
                proxy.durations.push_front(duration);
            }
            Err(FetchError::Page(_)) => proxy.not_before = Some(Instant::now() + LONGEST_PERIOD),
            Err(_) => {}
        }
    }

    /// The traffic of each target. With large pages this takes a while, and should not be run
    /// among the async tasks.
    pub fn tally(&mut self, targets: &[&RouteSelector]) -> Round {
        let cost = self.adapt_period();
        let (mut scrapes, mut answers) = (Scrapes::new(self.preset), AnswerRates::default());
        let now = UnixTime::now();
        for (url, proxy) in &mut self.proxies {
            if let Some(Err(error)) = proxy
                .arrived
                .take()
                .map(|page| proxy.counters.advance(page))
            {
                proxy.error = Some(error.into());
            }
            // One lost read is tolerated. After that, the proxy's figures are too old to use.
            let age = proxy.counters.read_at().map(|at| now - at);
            if age.is_some_and(|age| age < 2.5 * self.period.as_secs_f64()) {
                (proxy.counters).add_to(self.preset, url.as_str(), &mut scrapes, &mut answers);
            }
        }
        let find = |routes: &&RouteSelector| match inbound_fragment(self.preset, &self.owner) {
            Some(_) => scrapes.all_entries(),
            None => scrapes.find(routes),
        };
        let entries: Vec<_> = targets.iter().map(find).collect();
        let proxies = || self.proxies.values();
        let errors = || proxies().filter_map(|proxy| proxy.error);
        Round {
            traffic: scrapes.divide(targets, &entries, now),
            answers,
            health: Health {
                period: self.period,
                cost,
                proxies: self.proxies.len(),
                failing: errors().count(),
                error: errors().next(),
                is_awaited: !proxies().any(|proxy| proxy.counters.has_rates())
                    && proxies().any(|proxy| proxy.error.is_none()),
            },
        }
    }

    /// Sets the period from the costliest page, and returns that cost if it has lengthened the
    /// period. The period is a whole number of intervals, so that it seldom changes.
    fn adapt_period(&mut self) -> Option<Duration> {
        let costs = self.proxies.values();
        let cost = costs.filter_map(|proxy| proxy.durations.iter().min()).max();
        let (cost, interval) = (cost.copied().unwrap_or_default(), self.context.interval);
        let intervals = (cost * PERIOD_OVER_COST).div_duration_f64(interval);
        // The first reply may have waited for a connection, or for a proxy that was starting.
        let is_known = self.proxies.values().any(|proxy| proxy.durations.len() > 1);
        let intervals = if is_known { intervals.ceil() } else { 1.0 };
        self.period = interval.mul_f64(intervals.max(1.0)).min(LONGEST_PERIOD);
        (self.period > interval).then_some(cost)
    }
}

/// The text that selects a sidecar's inbound series. All of those are the workload's, whichever
/// Service they are credited to.
fn inbound_fragment(preset: &'static IngressPreset, owner: &Owner) -> Option<&'static str> {
    let is_sidecar = matches!(owner, Owner::Tenant { .. });
    preset
        .page
        .as_ref()?
        .inbound
        .as_deref()
        .filter(|_| is_sidecar)
}

fn wanted(
    preset: &IngressPreset,
    inbound: Option<&str>,
    bucket_fragments: &BTreeSet<String>,
) -> Wanted {
    let breakdowns = preset.by_route.iter();
    let own = preset.page.iter().flat_map(|page| &page.own_answers);
    let counters = (preset.metrics().into_iter())
        .chain(
            breakdowns
                .clone()
                .flat_map(|breakdown| preset.extra_metrics(breakdown)),
        )
        .chain(own.map(|own| own.all.as_str()));
    let buckets =
        (breakdowns.map(Some).chain([None])).flat_map(|breakdown| preset.bucket_metrics(breakdown));
    match inbound {
        Some(fragment) => {
            let buckets = buckets.filter(|_| !bucket_fragments.is_empty());
            let metrics = counters.map(String::from).chain(buckets);
            Wanted::default().and_where_marked(metrics, &[fragment.to_owned()].into())
        }
        None => Wanted::from_iter(counters).and_where_marked(buckets, bucket_fragments),
    }
}
