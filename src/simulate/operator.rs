//! The operator's pass over a simulated cluster: observe, the real `decide`, act.

use std::sync::Arc;

use super::autoscaler::SimulatedHpa;
use super::monitor::{Monitor, QueueProbes};
use super::scenario::{Path, START, Scenario, has_just_passed};
use super::world::World;
use crate::decide::law::{Proposal, Record};
use crate::decide::{
    Assessment, Autoscaler, AutoscalerBounds, ChangeRecords, CountWrite, DesiredLimit, Fleet,
    IngressState, LimiterState, Observation, PlannerMemory, Pod, PolicyState, ReplicaCount,
    RouteState, ServiceState, SetBy, Settings, decide,
};
use crate::policy::{
    AutoscalerKind, AutoscalerRef, Mode, PodState, Seconds, UnixTime, Verdict, marks::Raised,
};

/// The longest pause between passes, when there is no episode and no new sample.
const CALM_PAUSE: Seconds = 5.0;
/// A successor waits for the dead leader's lease to run out.
const LEASE_DURATION: Seconds = 15.0;
/// Traefik's `providersThrottleDuration`.
const WRITE_GAP: Seconds = 2.0;

/// What the operator has left on a workload or an autoscaler.
#[derive(Default)]
struct Marks {
    label: Option<Raised>,
    /// The count that the operator wrote last. It owns the field for as long as the count is
    /// unchanged.
    written: Option<u32>,
}

pub struct SimulatedOperator<'a> {
    settings: &'a Settings,
    monitor: Monitor,
    probes: QueueProbes,
    memory: PlannerMemory,
    records: ChangeRecords,
    workload: Marks,
    autoscaler: Marks,
    last_pass: UnixTime,
    /// Each pod's state at the last pass. A change wakes the operator.
    pod_states: Vec<PodState>,
    /// After a failover, no operator runs until this time.
    absent_until: UnixTime,
    pub proposal: Arc<Proposal>,
    pub is_scaling_limited: bool,
}

impl<'a> SimulatedOperator<'a> {
    pub fn new(settings: &'a Settings, world: &World) -> Self {
        Self {
            settings,
            monitor: Monitor::new(world.scenario),
            probes: QueueProbes::new(world.scenario),
            memory: PlannerMemory::default(),
            records: ChangeRecords::default(),
            workload: Marks::default(),
            autoscaler: Marks::default(),
            last_pass: START,
            pod_states: Vec::new(),
            absent_until: START,
            proposal: Arc::default(),
            is_scaling_limited: false,
        }
    }

    /// Starts with the stored record of an earlier operator.
    #[cfg(test)]
    pub fn resuming(self, record: Record) -> Self {
        let memory = PlannerMemory::resume(record, None);
        Self { memory, ..self }
    }

    pub fn into_record(self) -> Record {
        self.memory.law.record
    }

    /// Makes a pass if the real operator would: on a new sample or pod state, and each second of an
    /// episode.
    pub fn end_second(&mut self, world: &mut World) {
        let (has_new_samples, now) = (self.monitor.end_second(world), world.now);
        if has_just_passed(&world.scenario.failovers, now) {
            let stored = serde_json::to_value(&self.memory.law.record).expect("a record is JSON");
            self.memory = PlannerMemory::resume(Record::read(&stored), Some(self.last_pass));
            self.absent_until = now + LEASE_DURATION;
        }
        let cannot_probe = now < self.absent_until || world.scenario.has_metrics_outage(now);
        match cannot_probe {
            true => self.probes.forget(),
            false => self.probes.collect(world),
        }
        let states = || world.deployment.pods.iter().map(|pod| pod.state);
        let is_due = has_new_samples
            || self.proposal.verdict.is_starved()
            || now - self.last_pass >= CALM_PAUSE
            || !states().eq(self.pod_states.iter().copied());
        if is_due && now >= self.absent_until {
            (self.last_pass, self.pod_states) = (now, states().collect());
            self.reconcile(world);
        }
        if !cannot_probe {
            self.probes.send(world, self.proposal.is_urgent);
        }
    }

    fn reconcile(&mut self, world: &mut World) {
        let observation = self.observe(world);
        let routes = world
            .paths
            .iter()
            .map(|path| route(path, world.scenario, self.settings));
        world.priorities = routes.map(|route| route.priority).collect();
        let plan = decide(self.settings, &observation, &mut self.memory);
        if let Some(orders) = plan.sidecar_orders(&observation) {
            world.queue_ms = orders.queue_ms;
        }
        self.records = plan.records;
        match plan.limit {
            Some(DesiredLimit::InForce(limit)) => world.written_limit = Some(limit),
            Some(DesiredLimit::Standby | DesiredLimit::Released) => world.written_limit = None,
            None => {}
        }
        if plan.limit.is_some() {
            world.written_route_limits = plan.route_limits;
        }
        if let Some(pod) = &plan.eviction {
            world.deployment.evict(pod, world.now);
        }
        plan.counts
            .iter()
            .for_each(|write| self.write(write, world));
        if let Assessment::Made(proposal) = plan.assessment {
            self.proposal = proposal.into();
        }
        let is_refused =
            (observation.service).is_ok_and(|service| service.supply.obstacle().is_some());
        let explanation = &self.proposal.explanation;
        let is_unmeasured =
            self.proposal.verdict == Verdict::Slow && explanation.queues.waiting.is_empty();
        self.is_scaling_limited = self.proposal.shortfall.is_some()
            || explanation.is_blocked
            || is_unmeasured
            || self.records.ceiling.is_some()
            || (is_refused && self.records.replicas.is_some());
    }

    fn write(&mut self, write: &CountWrite, world: &mut World) {
        let (marks, count) = match world
            .hpa
            .as_mut()
            .filter(|_| write.count.autoscaler.is_some())
        {
            Some(hpa) => (&mut self.autoscaler, &mut hpa.minimum),
            None => (&mut self.workload, &mut world.deployment.wanted),
        };
        marks.label = write.label;
        if *count != write.value {
            (*count, marks.written) = (write.value, Some(write.value));
        }
    }

    fn observe(&self, world: &World) -> Observation {
        let deployment = &world.deployment;
        // Only a policy that scales looks for an autoscaler.
        let hpa = (world.hpa.as_ref()).filter(|_| self.settings.scaling.is_some());
        let workload = ReplicaCount {
            is_autoscaled: hpa.is_some(),
            ..self.workload.count(deployment.wanted)
        };
        let minimum = hpa.map(|hpa| ReplicaCount {
            autoscaler: Some(AutoscalerBounds {
                reference: AutoscalerRef {
                    kind: AutoscalerKind::HorizontalPodAutoscaler,
                    name: world.scenario.name.clone(),
                },
                field: "minReplicas",
                stated_minimum: Some(hpa.minimum),
                default_minimum: 1,
                maximum: hpa.maximum,
                pause: None,
            }),
            ..self.autoscaler.count(hpa.minimum)
        });
        let counts: Vec<_> = minimum.into_iter().chain([workload]).collect();
        let (mut readings, metrics) = self.monitor.read(world);
        readings.probes = self.probes.read();
        Observation {
            now: world.now,
            policy: PolicyState {
                mode: Mode::Enforce,
                ..PolicyState::default()
            },
            records: self.records.clone(),
            service: Ok(ServiceState {
                readings: Some(readings),
                metrics,
                fleet: fleet(world, hpa, counts[0].value),
                count: counts[0].clone(),
                autoscaled: counts.get(1).cloned(),
                supply: deployment.supply(),
                chain: Default::default(),
                ingress: world
                    .scenario
                    .has_ingress()
                    .then(|| Ok(ingress(world, self.settings))),
            }),
            raised: Ok(counts),
            stacks: None,
        }
    }
}

impl Marks {
    fn count(&self, value: u32) -> ReplicaCount {
        ReplicaCount {
            value,
            label: self.label,
            set_by: match self.written == Some(value) {
                true => SetBy::Operator,
                false => SetBy::Unknown,
            },
            ..ReplicaCount::default()
        }
    }
}

fn fleet(world: &World, hpa: Option<&SimulatedHpa>, resting: u32) -> Fleet {
    let deployment = &world.deployment;
    let pods = deployment.pods.iter().map(|pod| Pod {
        name: pod.name.clone(),
        state: match pod.state {
            PodState::Gone | PodState::Starting if pod.has_been_ready && !pod.is_deleted => {
                PodState::Restarting
            }
            state => state,
        },
        since: pod.since,
    });
    Fleet {
        wanted: deployment.wanted,
        resting,
        autoscaler: hpa.map(|hpa| Autoscaler {
            minimum: hpa.minimum,
            maximum: hpa.maximum,
        }),
        rolling_out: deployment.has_mixed_revisions(),
        pods: pods.collect(),
        start_up: Some(world.scenario.start_up),
        probe_timeout: [
            world.scenario.readiness_probe,
            world.scenario.liveness_probe,
        ]
        .into_iter()
        .filter_map(|probe| Some(f64::from(probe?.timeout_seconds)))
        .reduce(f64::min),
    }
}

fn route(path: &Path, scenario: &Scenario, settings: &Settings) -> RouteState {
    let stated = (settings.routes.iter()).find(|route| route.path.as_ref() == Some(&path.path));
    let group = match scenario.number_by_path || scenario.has_sidecar() {
        true => &path.path,
        false => &scenario.name,
    };
    let is_counted_apart = scenario.limit_by_path || scenario.has_sidecar();
    RouteState::new(&path.path, is_counted_apart.then_some(group), stated)
}

fn ingress(world: &World, settings: &Settings) -> IngressState {
    let scenario = world.scenario;
    let are_told_apart =
        (scenario.router_metrics || scenario.has_sidecar()) && world.paths.len() > 1;
    let paths = world.paths.iter().filter(|_| are_told_apart);
    let limiter = match scenario.has_sidecar() {
        true => LimiterState {
            queue_ms: Some(world.queue_ms),
            ..LimiterState::SIDECAR
        },
        false => LimiterState {
            counters_per_proxy: scenario.known_counters(),
            write_gap: WRITE_GAP,
            ..LimiterState::default()
        },
    };
    IngressState {
        routes: paths.map(|path| route(path, scenario, settings)).collect(),
        route_limits: world.written_route_limits.clone(),
        limiter: LimiterState {
            in_force: world.written_limit,
            ..limiter
        },
        ..IngressState::default()
    }
}
