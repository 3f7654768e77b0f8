//! Where the task that reads a set of proxies meets the policies behind them.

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

/// Its task ends when it is dropped.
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

type Question = (Arc<PolicyKey>, Arc<RouteSelector>);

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

    /// The pages to read, and what marks the series whose buckets are wanted.
    fn orders(&self) -> (Vec<Url>, BTreeSet<String>) {
        let all = self.members.values().map(|member| &member.routes);
        let marks = all
            .filter(|it| it.wants_histogram)
            .flat_map(|it| it.marks());
        (self.urls.clone(), marks.map(String::from).collect())
    }

    fn publish(&mut self, context: &Context, questions: &[Question], round: Round) {
        let span = round.health.period.as_secs_f64();
        self.unrouted = round.answers.not_found.max(0.0);
        self.rejections.note(round.answers.too_many, span);
        self.unavailable.note(round.answers.unavailable, span);
        let was_awaited = std::mem::replace(&mut self.health, round.health).is_awaited;
        for ((policy, _), traffic) in questions.iter().zip(round.traffic) {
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
    // The policy that started it has yet to name the proxies.
    tokio::task::yield_now().await;
    while let Some((urls, marks)) = feed.upgrade().map(|feed| feed.lock().orders()) {
        let started = Instant::now();
        poller.want_buckets(marks);
        poller.read(&urls).await;
        let Some(feed) = feed.upgrade() else { return };
        let questions: Vec<Question> = (feed.lock().members.iter())
            .map(|(policy, member)| (policy.clone(), member.routes.clone()))
            .collect();
        let tally = tokio::task::spawn_blocking(move || {
            let targets: Vec<_> = questions.iter().map(|(_, routes)| &**routes).collect();
            let round = poller.tally(&targets);
            (poller, questions, round)
        });
        let Ok((returned, questions, round)) = tally.await else {
            return;
        };
        poller = returned;
        if !urls.is_empty() {
            feed.lock().publish(&context, &questions, round);
        }
        drop((feed, questions));
        sleep_until(started + poller.period).await;
    }
}
