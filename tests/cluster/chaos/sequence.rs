//! What a seed stands for.

use std::fmt;
use std::time::Duration;

use fastrand::Rng;

use super::manifests::{Autoscaler, MOST_REPLICAS, Manifests};
use super::policy::Policy;
use super::tools::Tool;
use super::twins::ROUTES;

const EVENTS: usize = 7;

pub struct Sequence {
    pub seed: u64,
    pub tool: Tool,
    /// Without this setting the operator does not know Traefik's version, and limits a Service at its Ingress.
    pub service_middlewares: bool,
    pub manifests: Manifests,
    pub policy: Policy,
    pub steps: Vec<(Pause, Event)>,
}

/// What comes before an event.
#[derive(Clone, Copy, Debug)]
pub enum Pause {
    For(Duration),
    /// Or a few seconds, if no limit comes.
    UntilLimited,
    /// Or until the time for an eviction has passed.
    UntilEvicted,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// The operator stays dead for this many of the events that follow.
    KillOperator(usize),
    /// As from a backup: deleted, and created again with no status.
    RestorePolicy,
    /// As by `kubectl replace`.
    ReplacePolicy,
    DeletePolicy,
    /// Changes its mode or a target, or creates it again.
    ApplyPolicy(Policy),
    Deploy(Manifests),
    /// By hand. Later deploys leave it out.
    DeleteAutoscaler,
    /// Deploys the Service and the routes as they were saved while the limit was on.
    ApplySaved,
    StopMetrics,
    Recover,
    /// The overload ends, and one pod is stuck.
    HangPod,
    Starve,
}

impl Sequence {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut manifests = Manifests {
            replicas: Some(rng.u32(1..=2)),
            autoscaler: None,
            revision: 0,
            has_auth: rng.bool(),
            has_second_route: rng.bool(),
            has_second_middleware: false,
        };
        if rng.u8(..3) == 0 {
            add_autoscaler(&mut manifests, &mut rng);
        }
        // No KEDA runs, so nothing would raise the first pod to a higher minimum.
        if let Some(keda) =
            (manifests.autoscaler.as_mut()).filter(|autoscaler| autoscaler.kind == "ScaledObject")
        {
            keda.minimum = 1;
        }
        // Only a Service has the private route among its routes.
        let policy = match rng.u8(..3) {
            0 => Policy {
                reads_routes: true,
                ..Policy::on("Service")
            },
            _ => Policy::on(rng.choice(ROUTES).unwrap()),
        };
        let mut generator = Generator {
            manifests: manifests.clone(),
            policy,
            policy_exists: true,
            is_starving: true,
            has_just_hung: false,
            rng,
        };
        Self {
            seed,
            // So that any run of consecutive seeds has them all.
            tool: Tool::ALL[seed as usize % Tool::ALL.len()],
            service_middlewares: generator.rng.u8(..3) > 0,
            manifests,
            policy,
            steps: (0..EVENTS).map(|_| generator.step()).collect(),
        }
    }
}

/// With the state that the events so far have led to.
struct Generator {
    rng: Rng,
    manifests: Manifests,
    policy: Policy,
    policy_exists: bool,
    is_starving: bool,
    has_just_hung: bool,
}

impl Generator {
    fn step(&mut self) -> (Pause, Event) {
        let may_be_limited = self.policy_exists && self.policy.enforces && self.is_starving;
        let has_just_hung = std::mem::take(&mut self.has_just_hung);
        let pause = match self.rng.u8(..4) {
            1.. if has_just_hung => Pause::UntilEvicted,
            0 => Pause::For(Duration::from_millis(self.rng.u64(..300))),
            1 | 2 if may_be_limited => Pause::UntilLimited,
            _ => Pause::For(Duration::from_millis(self.rng.u64(..8000))),
        };
        // Without a push back into the episode, most events would meet an operator at rest.
        let event = match may_be_limited || self.rng.bool() {
            true => self.event(),
            false if !self.is_starving => self.starve(),
            false => self.apply_policy(|policy| policy.enforces = true),
        };
        (pause, event)
    }

    fn event(&mut self) -> Event {
        match self.rng.u8(..23) {
            0..=2 => Event::KillOperator(self.rng.usize(..3)),
            3 | 4 if self.policy_exists => Event::RestorePolicy,
            5 if self.policy_exists => Event::ReplacePolicy,
            6 if self.policy_exists => {
                self.policy_exists = false;
                Event::DeletePolicy
            }
            7 => self.apply_policy(|policy| policy.enforces = !policy.enforces),
            8 => {
                let others = ROUTES.iter().filter(|k| **k != self.policy.route_kind);
                let kind = *self.rng.choice(others.collect::<Vec<_>>()).unwrap();
                self.apply_policy(|policy| policy.route_kind = kind)
            }
            9 => self.apply_policy(|policy| {
                policy.workload = if policy.workload == "cart" {
                    "orders"
                } else {
                    "cart"
                };
            }),
            10 | 11 if self.manifests.autoscaler.take().is_some() => Event::DeleteAutoscaler,
            10 => {
                add_autoscaler(&mut self.manifests, &mut self.rng);
                Event::Deploy(self.manifests.clone())
            }
            3..=6 | 12 | 13 => Event::ApplySaved,
            14 | 15 => {
                self.is_starving = false;
                self.rng
                    .choice([Event::StopMetrics, Event::Recover])
                    .unwrap()
            }
            16 | 17 => {
                (self.is_starving, self.has_just_hung) = (false, true);
                Event::HangPod
            }
            _ => self.deploy(),
        }
    }

    fn starve(&mut self) -> Event {
        self.is_starving = true;
        Event::Starve
    }

    fn apply_policy(&mut self, edit: impl FnOnce(&mut Policy)) -> Event {
        edit(&mut self.policy);
        self.policy_exists = true;
        Event::ApplyPolicy(self.policy)
    }

    fn deploy(&mut self) -> Event {
        let Self { rng, manifests, .. } = self;
        if let Some(count) = manifests.count() {
            *count = rng.u32(1..=MOST_REPLICAS);
        }
        manifests.revision += u32::from(rng.u8(..3) == 0);
        manifests.has_second_route ^= rng.bool();
        manifests.has_second_middleware ^= rng.bool();
        Event::Deploy(manifests.clone())
    }
}

/// The replicas leave the manifest for good: beside an HPA they conflict with no operator at all.
fn add_autoscaler(manifests: &mut Manifests, rng: &mut Rng) {
    let kinds = [
        "HorizontalPodAutoscaler",
        "HorizontalPodAutoscaler",
        "ScaledObject",
    ];
    manifests.replicas = None;
    manifests.autoscaler = Some(Autoscaler {
        kind: rng.choice(kinds).unwrap(),
        minimum: rng.u32(1..=2),
    });
}

impl fmt::Display for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "seed {}: {:?}, serviceMiddlewares {}\n  {:?}\n  {:?}",
            self.seed, self.tool, self.service_middlewares, self.manifests, self.policy
        )?;
        for (number, (pause, event)) in (1..).zip(&self.steps) {
            writeln!(f, "  {number}. {pause:?}, then {event:?}")?;
        }
        Ok(())
    }
}
