//! The task that reads one pod. It has at most one read in flight.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::StatusCode;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use url::Url;

use super::history::History;
use super::runtime::{CompiledRuntime, PageSamples};
use crate::metrics::direct::address::PageUrls;
use crate::metrics::direct::client::{FetchError, Fetched, Owner};
use crate::metrics::direct::context::Context;
use crate::metrics::direct::quota::Share;
use crate::metrics::direct::task::OwnedTask;
use crate::policy::{PodEndpoint, PolicyKey, Sample, UnixTime};

/// A pod is silent once a read has taken twice as long as the last, within these bounds. The read
/// goes on, since even a late page tells the length of the queue.
const SILENT_AFTER: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(5));

/// The period between reads is at least this many times as long as the page takes to serve.
const PERIOD_PER_COST: u32 = 10;

/// What the readers of one policy's pods share.
pub struct SharedByPolicy {
    pub context: Arc<Context>,
    pub policy: Arc<PolicyKey>,
    pub owner: Owner,
    pub runtime: Arc<CompiledRuntime>,
    /// Whether every read wakes the policy, as a `queueObjective` needs.
    pub announces_all: bool,
    pub is_urgent: watch::Sender<bool>,
}

#[derive(Default)]
pub struct PodState {
    /// Reading stops when the pod leaves the cache, because another pod may then get its address.
    pub endpoint: Weak<PodEndpoint>,
    pub latest: PageSamples,
    /// `None` until the pod has answered once, because only then is its silence evidence. While the
    /// pod is silent, the sample's `from` is the start of the silence.
    pub up: Option<Sample>,
    /// Why the latest read failed, and the address that it asked.
    pub error: Option<(FetchError, Url)>,
    /// The shortest period between reads that the page's cost allows, in whole seconds.
    pub shortest_period: Duration,
}

impl PodState {
    /// Whether the first read has yet to end.
    pub fn is_awaited(&self) -> bool {
        self.up.is_none() && self.error.is_none()
    }
}

pub struct PodReader {
    pub urls: PageUrls,
    pub state: Arc<Mutex<PodState>>,
    _task: OwnedTask,
}

impl PodReader {
    pub fn start(shared: &Arc<SharedByPolicy>, urls: PageUrls, delay: Duration) -> Self {
        let state = Arc::<Mutex<PodState>>::default();
        let memory = (shared.context.history_memory)
            .open(&shared.policy.namespace.as_str().into(), Share::Half);
        let task = PodTask {
            shared: shared.clone(),
            urls: urls.clone(),
            state: state.clone(),
            history: History::new(memory),
            quickest: Duration::MAX,
            last_duration: Duration::ZERO,
        };
        Self {
            urls,
            state,
            _task: OwnedTask::spawn(task.run(Instant::now() + delay)),
        }
    }
}

struct PodTask {
    shared: Arc<SharedByPolicy>,
    /// `first` is replaced by whichever of the other addresses turns out to work.
    urls: PageUrls,
    state: Arc<Mutex<PodState>>,
    history: History,
    /// The quickest read shows the page's own cost, with no wait for a thread.
    quickest: Duration,
    last_duration: Duration,
}

impl PodTask {
    async fn run(mut self, first: Instant) {
        let shared = self.shared.clone();
        let (context, mut is_urgent) = (&shared.context, shared.is_urgent.subscribe());
        let (mut urgent_due, mut calm_due) = (Instant::now(), first);
        loop {
            sleep_until(urgent_due.min(calm_due)).await;
            tokio::select! {
                () = sleep_until(calm_due) => {}
                _ = is_urgent.wait_for(|is_urgent| *is_urgent) => {}
            }
            context.client.turn(&shared.owner).await;
            if self.state.lock().endpoint.strong_count() == 0 {
                sleep(context.interval / 4).await;
                continue;
            }
            let started = Instant::now();
            // Boxed, so that a waiting task does not hold the memory of a read.
            let error = Box::pin(self.read()).await;
            calm_due = started + context.calm_period;
            urgent_due = match error {
                // A page that is refused is costly, and will be no better in a second.
                Some(FetchError::Page(_)) => calm_due,
                _ => started + context.interval.max(self.state.lock().shortest_period),
            };
        }
    }

    /// Reads the pod once, and stores the outcome in its state.
    async fn read(&mut self) -> Option<FetchError> {
        let (started, asked_at) = (Instant::now(), UnixTime::now());
        let mut result = self.read_first_url(asked_at).await;
        if result == Err(FetchError::Unreachable) && self.switch_ip_family() {
            result = self.read_first_url(asked_at).await;
        }
        let took = started.elapsed();
        let lacks_metrics = match &result {
            Ok(read) => read.family.is_none(),
            Err(error) => *error == FetchError::Status(StatusCode::NOT_FOUND),
        };
        if !lacks_metrics && result.is_ok() {
            self.urls.fallback = None;
        } else if lacks_metrics && let Some(read) = self.read_fallback().await {
            result = Ok(read);
        }

        let error = result.as_ref().err().copied();
        let is_first = {
            let mut state = self.state.lock();
            let is_first = state.is_awaited();
            state.error = error.map(|error| (error, self.urls.first.clone()));
            is_first
        };
        match error {
            // The operator gave up the read, which says nothing about the pod.
            Some(FetchError::OverQuota) => {}
            Some(error) if !error.is_an_answer() => self.note_silence(asked_at),
            _ => self.note_answer(result.unwrap_or_default(), took),
        }
        self.announce(is_first);
        error
    }

    /// Notes the pod as silent if the read takes long, and goes on waiting for the page.
    async fn read_first_url(&mut self, asked_at: UnixTime) -> Result<PageSamples, FetchError> {
        let page = {
            let mut fetch = std::pin::pin!(self.fetch(&self.urls.first));
            let patience = (2 * self.last_duration).clamp(SILENT_AFTER.0, SILENT_AFTER.1);
            match timeout(patience, &mut fetch).await {
                Ok(result) => result?,
                Err(_) => {
                    self.note_silence(asked_at);
                    fetch.await?
                }
            }
        };
        Ok(self.shared.runtime.read(&mut self.history, page)?)
    }

    /// Changes to a dual-stack pod's other address, unless the pod has answered on the present one.
    fn switch_ip_family(&mut self) -> bool {
        let has_answered = self.state.lock().up.is_some();
        let other = self.urls.other_ip_family.as_mut().filter(|_| !has_answered);
        other
            .map(|other| std::mem::swap(other, &mut self.urls.first))
            .is_some()
    }

    /// If the fallback page has the runtime's metrics, it is the page that is read from now on.
    async fn read_fallback(&mut self) -> Option<PageSamples> {
        let mut url = self.urls.fallback.clone()?;
        // The first page has shown which of the pod's addresses works.
        url.set_host(self.urls.first.host_str()).ok()?;
        let page = self.fetch(&url).await.ok()?;
        let read = self.shared.runtime.read(&mut self.history, page).ok()?;
        read.family?;
        (self.urls.first, self.urls.fallback) = (url, None);
        Some(read)
    }

    async fn fetch(&self, url: &Url) -> Result<Fetched, FetchError> {
        let shared = &self.shared;
        (shared
            .context
            .client
            .fetch(url, &shared.owner, &shared.runtime.wanted))
        .await
    }

    fn note_answer(&mut self, read: PageSamples, took: Duration) {
        (self.last_duration, self.quickest) = (took, self.quickest.min(took));
        let (mut state, at) = (self.state.lock(), UnixTime::now());
        let period = Duration::from_secs((self.quickest * PERIOD_PER_COST).as_secs());
        state.shortest_period = period.min(self.shared.context.calm_period);
        state.latest = read;
        state.up = Some(Sample {
            value: 1.0,
            from: at,
            at,
        });
    }

    fn note_silence(&self, since: UnixTime) {
        if let Some(up) = &mut self.state.lock().up {
            let from = if up.value == 0.0 { up.from } else { since };
            *up = Sample {
                value: 0.0,
                from,
                at: UnixTime::now(),
            };
        }
        self.announce(false);
    }

    fn announce(&self, is_first: bool) {
        let shared = &self.shared;
        if is_first || shared.announces_all || *shared.is_urgent.borrow() {
            shared.context.updates.announce(&shared.policy);
        }
    }
}
