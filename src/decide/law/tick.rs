//! Everything that one decision may look at, and the questions that several parts ask of it.

use super::changes::Changes;
use super::deadlines::Deadlines;
use super::detector::Evidence;
use super::math::{margin, mean};
use super::model::{Marks, Model};
use super::parameters::{LONGEST_WINDOW, NODE_WAIT, NOTABLE_CHANGE, RELAPSE_BACK_OFF, WARM_UP};
use super::record::Overload;
use super::traffic::Traffic;
use super::window::Window;
use super::{Input, Record};
use crate::decide::Settings;
use crate::policy::{PodState, Seconds, Signal, UnixTime};

/// The default of `scaleInAfter`, for a policy without `scaling`.
const DEFAULT_PATIENCE: Seconds = 300.0;

pub struct Tick<'a> {
    pub settings: &'a Settings,
    pub input: &'a Input,
    pub evidence: &'a Evidence,
    pub window: &'a Window,
    pub changes: &'a Changes,
    pub deadlines: Deadlines,
    pub now: UnixTime,
}

impl Tick<'_> {
    /// Partial answers and mixed revisions are no ground for learning.
    pub fn may_learn(&self) -> bool {
        !self.input.readings.partial && !self.input.fleet.rolling_out
    }

    /// Nor for giving back, until they have lasted too long to be waited out.
    pub fn may_give_back(&self) -> bool {
        self.may_learn() || self.deadlines.doubt_has_expired(self.now)
    }

    /// New traffic from after the last change of pods or limit took effect.
    pub fn settled_traffic(&self) -> Option<Traffic> {
        let latency = self.evidence.latency().filter(|_| self.evidence.is_fresh)?;
        self.window.since(self.changes.settled_at(Some(latency)))
    }

    /// Requests a second that want an answer, each counted by how heavy its route is beside those
    /// that are admitted. `None` if the limit hides them.
    pub fn demand(&self) -> Option<f64> {
        self.evidence.traffic.filter(|it| !it.hides_demand())?;
        let traffic = self.window.at_present_demand()?;
        // A window that the limit came on in has counted only a part of its rejections.
        let newest = self
            .window
            .newest_first()
            .next()
            .filter(|it| it.is_shedding());
        let rejected = newest.and_then(|it| Some(it.rejected? / margin(it.rejected? * it.span())));
        let demand = traffic.demand()?.max(rejected.unwrap_or(0.0));
        Some(demand * traffic.offered_weight / traffic.weight)
    }

    pub fn marks(&self, hold: Seconds) -> Marks {
        Marks::new(self.settings, self.input.fleet.probe_timeout, hold)
    }

    /// The hold time of this traffic's mix of routes in calm times.
    pub fn usual_hold(&self, record: &Record, traffic: Option<&Traffic>) -> Seconds {
        let usual = record.usual.as_ref().map(|usual| usual.seconds);
        let assumed = record.slots.and_then(|slots| slots.assumed_hold);
        (usual.map(|usual| usual * traffic.map_or(1.0, |traffic| traffic.weight)))
            .or(assumed)
            .unwrap_or(Marks::assumed_hold(self.settings))
    }

    pub fn model(&self, record: &Record) -> Model {
        let hold = record.overload.and_then(|overload| overload.hold);
        let hold = hold.unwrap_or(self.usual_hold(record, self.evidence.traffic.as_ref()));
        let ready = self.input.fleet.ready().max(1);
        let useful = record.bottleneck().map_or(ready, |bound| bound.replicas);
        Model {
            pods: ready.min(useful).max(1).into(),
            slots_per_pod: record.slots.map(|slots| slots.per_pod),
            is_measured: record.slots.is_some_and(|slots| slots.measured),
            marks: self.marks(hold),
        }
    }

    /// The most threads that a pod is known to have.
    pub fn pool_threads(&self, overload: &Overload) -> Option<f64> {
        let pods = self.input.fleet.running();
        let reported = pods.filter_map(|pod| self.input.of_pod(Signal::Threads, pod, self.now));
        (mean(reported.map(|it| it.value))
            .into_iter()
            .chain(overload.threads))
        .reduce(f64::max)
    }

    pub fn has_cold_pods(&self) -> bool {
        let fleet = &self.input.fleet;
        let mut ready = fleet.pods.iter().filter(|pod| pod.state == PodState::Ready);
        ready.any(|pod| self.now - pod.since < WARM_UP)
    }

    /// Pods that were asked for and have not come, whether they exist or not.
    fn pods_missing(&self) -> u32 {
        (self.input.fleet.wanted).saturating_sub(self.evidence.pools.running)
    }

    pub fn pods_on_their_way(&self) -> u32 {
        let fleet = &self.input.fleet;
        let deadline = NODE_WAIT + fleet.start_up.unwrap_or(0.0);
        let starting = (fleet.pods.iter())
            .filter(|pod| matches!(pod.state, PodState::Pending | PodState::Starting));
        let (timely, late): (Vec<_>, Vec<_>) =
            starting.partition(|pod| self.now - pod.since < deadline);
        // A quota stops pods from being created at all.
        let expected = if self.now - self.changes.wanted_at < deadline {
            self.pods_missing().saturating_sub(late.len() as u32)
        } else {
            timely.len() as u32
        };
        expected.min(self.pods_missing())
    }

    pub fn pods_stuck(&self) -> u32 {
        self.pods_missing() - self.pods_on_their_way()
    }

    /// The number that a plan's replicas replace: the target's own, or its autoscaler's minimum.
    pub fn replicas_held(&self) -> u32 {
        self.input.fleet.held()
    }

    pub fn has_added_replicas(&self) -> bool {
        self.replicas_held() > self.fewest_replicas()
    }

    pub fn most_replicas(&self) -> u32 {
        let (fleet, scaling) = (&self.input.fleet, self.settings.scaling.as_ref());
        let own = scaling.map_or(fleet.wanted, |scaling| scaling.max_replicas);
        (fleet.autoscaler).map_or(own, |autoscaler| own.min(autoscaler.maximum))
    }

    /// Only what was added is ever taken away.
    pub fn fewest_replicas(&self) -> u32 {
        let (fleet, scaling) = (&self.input.fleet, self.settings.scaling.as_ref());
        let minimum = scaling.and_then(|scaling| scaling.min_replicas);
        // An autoscaler may rest at zero.
        let minimum = minimum.unwrap_or(fleet.autoscaler.is_none().into());
        minimum.min(self.most_replicas()).max(fleet.resting)
    }

    /// How long all must be well before something is given back.
    pub fn patience(&self, record: &Record) -> Seconds {
        let scaling = self.settings.scaling.as_ref();
        let usual = scaling.map_or(DEFAULT_PATIENCE, |scaling| scaling.scale_in_after);
        if (record.enough_replicas).is_some_and(|enough| self.replicas_held() > enough) {
            return usual;
        }
        usual * RELAPSE_BACK_OFF.powi(record.relapses.min(3) as i32)
    }

    /// The replicas before the last scale-in, if that is what caused an episode at `moment`.
    pub fn relapsed_from(&self, record: &Record, moment: UnixTime) -> Option<u32> {
        let scale_in = record.scale_in.filter(|it| it.at <= moment + 1.0)?;
        let watch = LONGEST_WINDOW.max(2.0 * self.input.readings.interval);
        // Demand that has risen since is a new incident.
        let is_same_demand = (scale_in.demand.zip(self.demand()))
            .is_none_or(|(then, now)| now < NOTABLE_CHANGE * then + 1.0);
        (moment - scale_in.at < self.patience(record) + watch && is_same_demand)
            .then_some(scale_in.from)
    }
}
