//! One pod's task: one read in flight, and none tried again before its turn.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use url::Url;

use super::history::History;
use super::runtime::{CompiledRuntime, Figures};
use crate::metrics::direct::client::{FetchError, Fetched, Owner};
use crate::metrics::direct::context::Context;
use crate::metrics::direct::task::OwnedTask;
use crate::policy::{PodEndpoint, PolicyKey, Sample, UnixTime};

/// A pod is silent once a read has taken twice as long as the last, within these bounds. The read
/// goes on, since even a late page tells the length of the queue.
const SILENT_AFTER: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(5));

/// A pod spends at most one part in this many of its time on its page.
const PERIOD_PER_COST: u32 = 10;

/// What the readers of one policy's pods share.
pub struct Assignment {
    pub context: Arc<Context>,
    pub policy: Arc<PolicyKey>,
    pub owner: Owner,
    pub runtime: Arc<CompiledRuntime>,
    /// No proxy's readings wake the policy, so each of these must.
    pub announces_all: bool,
    pub is_urgent: watch::Sender<bool>,
}

#[derive(Default)]
pub struct PodState {
    /// It dies with the cached pod, so that an address is not read after another pod may have it.
    pub endpoint: Weak<PodEndpoint>,
    pub figures: Figures,
    /// `None` until the pod has answered once: only then is its silence evidence. A silence is
    /// dated from its beginning.
    pub up: Option<Sample>,
    pub error: Option<FetchError>,
    /// What the page's cost allows, in whole seconds.
    pub shortest_period: Duration,
    /// The application's own page, once that has proved to have metrics that a mesh's page lacks.
    pub replacement: Option<Arc<Url>>,
}

pub struct PodReader {
    pub url: Arc<Url>,
    pub state: Arc<Mutex<PodState>>,
    _task: OwnedTask,
}

impl PodReader {
    pub fn start(
        assignment: &Arc<Assignment>,
        url: Url,
        behind_mesh: Option<Url>,
        delay: Duration,
    ) -> Self {
        let (url, state) = (Arc::new(url), Arc::<Mutex<PodState>>::default());
        let task = PodTask {
            assignment: assignment.clone(),
            url: url.clone(),
            state: state.clone(),
            behind_mesh: behind_mesh.map(Arc::new),
            history: History::default(),
            quickest: Duration::MAX,
            last_duration: Duration::ZERO,
        };
        Self {
            url,
            state,
            _task: OwnedTask::spawn(task.run(Instant::now() + delay)),
        }
    }
}

struct PodTask {
    assignment: Arc<Assignment>,
    url: Arc<Url>,
    state: Arc<Mutex<PodState>>,
    /// Tried for as long as no page has had the runtime's metrics.
    behind_mesh: Option<Arc<Url>>,
    history: History,
    /// The quickest read shows the page's own cost, with no wait for a thread.
    quickest: Duration,
    last_duration: Duration,
}

impl PodTask {
    async fn run(mut self, first: Instant) {
        let assignment = self.assignment.clone();
        let (context, mut is_urgent) = (&assignment.context, assignment.is_urgent.subscribe());
        let (mut urgent_due, mut calm_due) = (Instant::now(), first);
        loop {
            sleep_until(urgent_due.min(calm_due)).await;
            tokio::select! {
                () = sleep_until(calm_due) => {}
                _ = is_urgent.wait_for(|is_urgent| *is_urgent) => {}
            }
            context.client.turn(&assignment.owner).await;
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

    async fn read(&mut self) -> Option<FetchError> {
        let assignment = self.assignment.clone();
        let (started, asked_at) = (Instant::now(), UnixTime::now());
        let (client, runtime) = (&assignment.context.client, &assignment.runtime);
        let url = self.url.clone();
        let mut fetch = std::pin::pin!(client.fetch(&url, &assignment.owner, &runtime.wanted));
        let patience = (2 * self.last_duration).clamp(SILENT_AFTER.0, SILENT_AFTER.1);
        let result = match timeout(patience, &mut fetch).await {
            Ok(result) => result,
            Err(_) => {
                self.note_silence(asked_at);
                fetch.await
            }
        };
        let figures = result.and_then(|page: Fetched| Ok(runtime.read(&mut self.history, page)?));
        let took = started.elapsed();
        let figures = match figures {
            Ok(figures) => Ok(self.or_behind_mesh(figures).await),
            failed => failed,
        };
        let error = figures.as_ref().err().copied();
        let is_first = {
            let mut state = self.state.lock();
            let is_first = state.up.is_none() && state.error.is_none();
            state.error = error;
            is_first
        };
        if error.is_none_or(FetchError::is_an_answer) {
            (self.last_duration, self.quickest) = (took, self.quickest.min(took));
            let (mut state, at) = (self.state.lock(), UnixTime::now());
            let period = Duration::from_secs((self.quickest * PERIOD_PER_COST).as_secs());
            state.shortest_period = period.min(assignment.context.calm_period);
            state.figures = figures.unwrap_or_default();
            state.up = Some(Sample {
                value: 1.0,
                from: at,
                at,
            });
        } else {
            self.note_silence(asked_at);
        }
        self.announce(is_first);
        error
    }

    /// A mesh's page has the application's metrics only if the pod was annotated before the mesh
    /// rewrote the annotations. If the application's own page has them, it is read from now on.
    async fn or_behind_mesh(&mut self, figures: Figures) -> Figures {
        let Some(url) = self.behind_mesh.take().filter(|_| figures.family.is_none()) else {
            return figures;
        };
        let Assignment {
            context,
            owner,
            runtime,
            ..
        } = &*self.assignment;
        let page = context.client.fetch(&url, owner, &runtime.wanted).await;
        let own = page
            .ok()
            .and_then(|page| runtime.read(&mut self.history, page).ok());
        let Some(own) = own.filter(|own| own.family.is_some()) else {
            self.behind_mesh = Some(url);
            return figures;
        };
        self.state.lock().replacement = Some(url.clone());
        self.url = url;
        own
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
        let assignment = &self.assignment;
        if is_first || assignment.announces_all || *assignment.is_urgent.borrow() {
            assignment.context.updates.announce(&assignment.policy);
        }
    }
}
