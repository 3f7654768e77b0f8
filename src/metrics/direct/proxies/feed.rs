//! The state that the task which reads a set of proxies shares with the policies behind them.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use url::Url;

use super::own_answers::Attribution;
use super::poller::{Health, Poller, Round};
use crate::metrics::direct::client::Owner;
use crate::metrics::direct::context::Context;
use crate::metrics::ingress_preset::IngressPreset;
use crate::metrics::traffic::{RouteSelector, TrafficRates};
use crate::policy::PolicyKey;

/// The reading task ends when the last reference to the feed is dropped.
pub type SharedFeed = Arc<Mutex<Feed>>;

#[derive(Default)]
pub struct Feed {
    pub urls: Vec<Url>,
    pub members: HashMap<Arc<PolicyKey>, Member>,
    pub health: Health,
    /// Requests a second that no route took.
    pub unrouted: f64,
    pub rejections: Attribution,
    pub unavailable: Attribution,
}

pub struct Member {
    pub routes: Arc<RouteSelector>,
    /// `None` until a round has included these routes.
    pub traffic: Option<Arc<TrafficRates>>,
}

type PolicyRoutes = (Arc<PolicyKey>, Arc<RouteSelector>);

impl Feed {
    pub fn start(
        context: &Arc<Context>,
        preset: &'static IngressPreset,
        owner: Owner,
    ) -> SharedFeed {
        let feed = SharedFeed::default();
        let poller = Poller::new(context.clone(), preset, owner);
        tokio::spawn(run(Arc::downgrade(&feed), context.clone(), poller));
        feed
    }

    /// The pages to read, and texts that occur in the labels of the series whose buckets are
    /// wanted.
    fn urls_and_bucket_fragments(&self) -> (Vec<Url>, BTreeSet<String>) {
        let all = self.members.values().map(|member| &member.routes);
        let label_fragments = all
            .filter(|routes| routes.wants_histogram)
            .flat_map(|routes| routes.label_fragments());
        (
            self.urls.clone(),
            label_fragments.map(String::from).collect(),
        )
    }

    fn publish(&mut self, context: &Context, policies: &[PolicyRoutes], round: Round) {
        let span = round.health.period.as_secs_f64();
        self.unrouted = round.answers.not_found.max(0.0);
        self.rejections.note(round.answers.too_many, span);
        self.unavailable.note(round.answers.unavailable, span);
        let was_awaited = std::mem::replace(&mut self.health, round.health).is_awaited;
        for ((policy, _), traffic) in policies.iter().zip(round.traffic) {
            let Some(member) = self.members.get_mut(policy) else {
                continue;
            };
            if member.traffic.as_deref() != Some(&traffic) || was_awaited != self.health.is_awaited
            {
                member.traffic = Some(Arc::new(traffic));
                context.updates.announce(policy);
            }
        }
    }
}

async fn run(feed: Weak<Mutex<Feed>>, context: Arc<Context>, mut poller: Poller) {
    // Give the policy that started the feed time to name the proxies.
    tokio::task::yield_now().await;
    while let Some((urls, label_fragments)) = feed
        .upgrade()
        .map(|feed| feed.lock().urls_and_bucket_fragments())
    {
        let started = Instant::now();
        poller.want_buckets(label_fragments);
        poller.read(&urls).await;
        let Some(feed) = feed.upgrade() else { return };
        let policies: Vec<PolicyRoutes> = (feed.lock().members.iter())
            .map(|(policy, member)| (policy.clone(), member.routes.clone()))
            .collect();
        let tally = tokio::task::spawn_blocking(move || {
            let targets: Vec<_> = policies.iter().map(|(_, routes)| &**routes).collect();
            let round = poller.tally(&targets);
            (poller, policies, round)
        });
        let Ok((returned, policies, round)) = tally.await else {
            return;
        };
        poller = returned;
        if !urls.is_empty() {
            feed.lock().publish(&context, &policies, round);
        }
        drop((feed, policies));
        sleep_until(started + poller.period).await;
    }
}
