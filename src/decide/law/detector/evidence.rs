//! Whether callers are being harmed, and whether overload is the reason.

use super::objectives::Judgement;
use super::pool::{Pools, Sign};
use super::routes::RouteLoad;
use super::stuck::Stuck;
use crate::decide::law::deadlines::Flaws;
use crate::decide::law::record::Phase;
use crate::decide::law::traffic::Traffic;
use crate::decide::law::{Input, Vitals};
use crate::policy::{Reading, Seconds, Signal, UnixTime};

/// How the workload stands against its objectives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Within,
    Idle,
    Over(Harm),
    /// Nothing can be said without this signal.
    Blind(Signal),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harm {
    Latency,
    /// Latency is within the objective, and a queue is taking it over.
    LatencyCrossing,
    QueueWait,
    /// Work waits and none finishes.
    Stalled,
    NoReadyPod,
}

#[derive(Clone, Debug)]
pub struct Evidence {
    pub health: Health,
    /// Later readings have borne out that callers are harmed, or that they are not.
    pub is_lasting: bool,
    /// A sample arrived that had not been seen before.
    pub is_fresh: bool,
    /// When the span behind `health` began.
    pub from: UnixTime,
    /// The last few seconds.
    pub traffic: Option<Traffic>,
    /// Requests a second in calm times, just before.
    pub usual_rate: Option<f64>,
    /// Work items that the pods finish in a second.
    pub completed: Option<f64>,
    /// Latency, or else the wait for a thread, is notably under its worst since harm began.
    pub is_easing: bool,
    pub pools: Pools,
    pub stuck: Stuck,
    pub routes: Vec<RouteLoad>,
    pub judgement: Judgement,
    /// The ingress shows more arriving than the service answers, and no pod says otherwise.
    pub is_outrun: bool,
    /// The pools have been seen with threads to spare since harm began.
    pub has_room: bool,
    pub vitals: Vitals,
}

impl Evidence {
    pub fn is_harmed(&self) -> bool {
        matches!(self.health, Health::Over(_))
    }

    pub fn is_fine(&self) -> bool {
        matches!(self.health, Health::Within | Health::Idle)
    }

    pub fn is_shedding(&self) -> bool {
        self.traffic.is_some_and(|traffic| traffic.is_shedding())
    }

    pub fn latency(&self) -> Option<Seconds> {
        self.traffic?.latency
    }

    /// Callers are harmed, and neither more pods nor less traffic would relieve them.
    pub fn is_slow_with_room(&self) -> bool {
        self.is_harmed() && self.is_lasting && self.has_room && !self.is_overloaded()
    }

    /// Callers are harmed, and something that more pods or less traffic would relieve has run out.
    pub fn is_overloaded(&self) -> bool {
        let (Health::Over(harm), pools) = (self.health, &self.pools) else {
            return false;
        };
        // A long wait and a long queue are one signal, so they cannot confirm each other.
        let is_only_the_queue = matches!(harm, Harm::QueueWait | Harm::Stalled)
            && pools.signs.keys().all(|sign| *sign == Sign::Queue);
        if is_only_the_queue && !self.is_lasting {
            return false;
        }
        // Many runtimes fill their memory limit by design, so alone it counts only for want of better.
        let memory = pools.are_out_of_memory() && pools.free_at.is_none() && self.is_lasting;
        pools.widespread || self.is_outrun || pools.are_out_of_cpu() || memory
    }

    pub fn flaws(&self, input: &Input, phase: Phase) -> Flaws {
        let readings = &input.readings;
        let is_blind = matches!(self.health, Health::Blind(_));
        let has_failure = readings.signals.values().any(|it| *it == Reading::Failed);
        // What a partial answer does show is real. It only cannot show that all is well.
        let shows_need = !is_blind && (self.is_overloaded() || self.is_shedding());
        Flaws {
            is_blind,
            is_doubted: readings.partial || has_failure || input.fleet.rolling_out,
            is_unsupported: match phase {
                Phase::Calm => false,
                Phase::Rescue { .. } => !shows_need,
                Phase::Recovery { .. } => !shows_need && (is_blind || readings.partial),
            },
        }
    }
}
