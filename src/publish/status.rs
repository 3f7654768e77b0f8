//! Turns what a pass saw and decided into status.

use std::fmt::Display;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::{
    Message, deeds,
    message::LONGEST_MESSAGE,
    routes, shortfall,
    units::short,
    vitals::{self, rounded},
};
use crate::{
    decide::{
        Action, Assessment, DesiredLimit, Observation, Plan, ScaleInLimit, ServiceState,
        law::{Proposal, Record, StuckRemedy},
    },
    policy::{
        CapacityStatus,
        ConditionType::{self, RateLimited, Ready, ScalingLimited, Starved},
        EpisodeStatus, Limit, LimitKind, LimitStatus, Mode, PolicySpec, PolicyStatus, Problem,
        Reason, UnixTime, Verdict,
        limit_undo::Role,
    },
};

const MOST_NOTES: usize = 8;
const NOT_ENFORCING: &str =
    "the operator runs with enforce: false, so decisions are reported and not applied";

/// A status that is being brought up to date.
pub struct StatusDraft {
    pub status: PolicyStatus,
    now: UnixTime,
}

impl StatusDraft {
    pub fn new(status: &PolicyStatus, now: UnixTime) -> Self {
        Self {
            status: status.clone(),
            now,
        }
    }

    /// `problem` is why the policy is not ready.
    pub fn report(
        &mut self,
        spec: &PolicySpec,
        seen: &Observation,
        plan: &Plan,
        record: &Record,
        problem: Option<&Problem>,
    ) {
        self.status.observed_generation = Some(seen.policy.generation);
        self.status.mode = Some(seen.policy.mode);
        let is_overruled = seen.policy.mode != spec.mode;
        self.status.notes = Vec::from_iter(is_overruled.then(|| NOT_ENFORCING.into()));
        match (&plan.assessment, &seen.service) {
            (Assessment::Made(proposal), Ok(service)) => {
                let message = Message::of_plan(plan, spec.runtime).map(|it| it.to_string());
                self.verdict(proposal.verdict, &message.unwrap_or_default());
                self.figures(proposal, record);
                self.readings(spec, service);
                self.remedies(spec, proposal, service);
                self.proposed(proposal, service);
                match shortfall::cause(&self.status, plan, service, self.now) {
                    Some((reason, message)) => {
                        self.set(ScalingLimited, Some(true), reason, &message)
                    }
                    None => self.set(ScalingLimited, Some(false), Reason::WithinBounds, ""),
                }
            }
            (Assessment::Impossible(cause), _) => {
                self.status
                    .limit
                    .take_if(|_| plan.limit == Some(DesiredLimit::Released));
                self.standstill(cause);
            }
            _ => {}
        }
        let (reason, message) = match (problem, seen.policy.mode) {
            (Some(problem), _) => (problem.reason, problem.message.as_str()),
            _ if spec.suspend => (Reason::Suspended, "replicas and limit are frozen"),
            _ if is_overruled => (Reason::Observing, NOT_ENFORCING),
            (_, Mode::Observe) => (Reason::Observing, "decisions are reported and not applied"),
            (_, Mode::Enforce) => (Reason::Enforcing, "decisions are applied"),
        };
        self.set(Ready, Some(problem.is_none()), reason, message);
    }

    /// Adds to the history what was written, and how the limit differs from that of `before`.
    pub fn record_actions(&mut self, before: &PolicyStatus, actions: &[Action]) {
        for deed in deeds::between((before, &self.status), actions) {
            deeds::remember(&mut self.status.actions, &deed, self.now);
        }
    }

    /// The policy has given everything back, and no operator looks after it.
    pub fn released(&mut self, cause: &Problem) {
        let before = self.status.clone();
        self.status.limit = None;
        self.status.notes.clear();
        self.record_actions(&before, &[]);
        self.standstill(cause);
        self.set(Ready, Some(false), cause.reason, &cause.message);
    }

    /// What the verdict rests on.
    fn figures(&mut self, proposal: &Proposal, record: &Record) {
        let status = &mut self.status;
        let figures =
            vitals::named(&proposal.vitals).map(|(name, value)| (name.into(), rounded(value)));
        status.vitals = figures.collect();
        let counts = [
            ("readyPods", proposal.vitals.ready_pods),
            ("silentPods", proposal.vitals.silent_pods),
        ];
        (status.vitals).extend(counts.map(|(name, count)| (name.into(), count.into())));
        let skew = proposal.explanation.clock_skew;
        (status.vitals).extend(skew.map(|ahead| ("clockSkew".into(), ahead)));
        status.capacity = record.capacity().map(|capacity| CapacityStatus {
            per_pod: rounded(capacity.per_pod),
            measured: capacity.measured,
        });
        let episodes = record.episodes.iter().map(|episode| EpisodeStatus {
            start: episode.start.into(),
            end: episode.end.map(Time::from),
            verdict: episode.verdict,
            peak_replicas: episode.peak_replicas,
            cause: episode.cause,
            routes: episode.routes.clone(),
            threads: episode.threads,
            stuck_pods: episode.stuck_pods.clone(),
            blocked_in: episode.blocked_in.clone(),
            stacks: episode.stacks.clone(),
        });
        status.episodes = episodes.collect();
    }

    /// There can be no decision at all.
    fn standstill(&mut self, problem: &Problem) {
        self.verdict(Verdict::Unknown, &problem.message);
        self.status.vitals.clear();
        self.status.routes.clear();
        (self.status.proposed, self.status.proposed_limit) = (None, None);
        self.status.replicas = None;
        self.set(ScalingLimited, None, problem.reason, "");
        self.rate_limited();
    }

    /// Where the figures come from, and what the set-up cannot do.
    fn readings(&mut self, spec: &PolicySpec, service: &ServiceState) {
        let status = &mut self.status;
        // A new process has yet to look, which is no news.
        let runtime = service.metrics.runtime.clone().or(status.runtime.take());
        status.runtime = runtime.filter(|_| spec.runtime.is_some());
        status.sources.clone_from(&service.metrics.sources);
        let at_the_ingress = service
            .inspected_ingress()
            .into_iter()
            .flat_map(|it| &it.notes);
        let is_raised = status.undo.replicas.is_some();
        let limit = service.count.scale_in_limit.filter(|_| is_raised);
        status
            .notes
            .extend(limit.map(|limit| scale_in_note(limit).into()));
        for note in at_the_ingress
            .chain(&service.metrics.notes)
            .map(|it| clipped(it))
        {
            if status.notes.len() < MOST_NOTES && !status.notes.iter().any(|it| it == note) {
                status.notes.push(note.into());
            }
        }
    }

    /// The remedies that are asked for, and those in force.
    fn remedies(&mut self, spec: &PolicySpec, proposal: &Proposal, service: &ServiceState) {
        let status = &mut self.status;
        let (planned, wanted) = (
            proposal.replicas.filter(|_| !spec.suspend),
            service.fleet.wanted,
        );
        status.desired_replicas = Some(match service.fleet.autoscaler {
            Some(autoscaler) => planned.unwrap_or(autoscaler.minimum).max(wanted),
            None => planned.unwrap_or(wanted),
        });
        status.replicas = Some(wanted);
        status.routes = routes::list(proposal, service.inspected_ingress(), &status.routes);
        // A provider that cannot be inspected may well still be limiting.
        let held = self.status.undo.limit().objects;
        if service.limiter().is_some() || held.iter().all(|held| held.role == Role::Created) {
            self.limit(service.limiter().and_then(|it| it.in_force), proposal);
        }
    }

    /// In `Observe` mode, what `Enforce` would change.
    fn proposed(&mut self, proposal: &Proposal, service: &ServiceState) {
        let status = &mut self.status;
        (status.proposed, status.proposed_limit) = (None, None);
        if status.mode != Some(Mode::Observe) {
            return;
        }
        status.proposed_limit = proposal.limit.map(|it| limit_status(it.written, it.total));
        let replicas = status
            .desired_replicas
            .filter(|it| *it != service.fleet.wanted);
        let limited = proposal.routes.iter().filter(|it| it.limit.is_some());
        let limit = match &limited.collect::<Vec<_>>()[..] {
            [] => status
                .proposed_limit
                .as_ref()
                .map(|it| format!("to {}", it.summary)),
            [route] => Some(short(&route.name)),
            routes => Some(format!("{} routes", routes.len())),
        };
        let remedy = proposal.stuck.as_ref().map(|it| &it.remedy);
        let changes = [
            replicas.map(|count| format!("scale to {count}")),
            limit
                .filter(|_| proposal.limit.is_some())
                .map(|what| format!("limit {what}")),
            matches!(remedy, Some(StuckRemedy::Evict(_))).then(|| "evict a pod".into()),
        ];
        let changes: Vec<_> = changes.into_iter().flatten().collect();
        status.proposed = (!changes.is_empty()).then(|| changes.join(", "));
    }

    /// The limit that is really in force. The proposal knows what its counters add up to.
    fn limit(&mut self, in_force: Option<Limit>, proposal: &Proposal) {
        let planned = proposal
            .limit
            .map(|limit| (limit.total, limit.written.per_counter));
        let known = self
            .status
            .limit
            .as_ref()
            .map(|limit| (limit.total, limit.per_counter));
        let counters = planned
            .or(known)
            .map_or(1.0, |(total, each)| total / f64::from(each.max(1)));
        let total = |limit: Limit| counters * f64::from(limit.per_counter);
        self.status.limit = in_force.map(|limit| limit_status(limit, total(limit)));
        self.rate_limited();
    }

    fn rate_limited(&mut self) {
        match self
            .status
            .limit
            .as_ref()
            .map(|limit| format!("limited to {}", limit.summary))
        {
            Some(message) => self.set(RateLimited, Some(true), Reason::LimitInForce, &message),
            None => self.set(RateLimited, Some(false), Reason::NoLimit, ""),
        }
    }

    fn verdict(&mut self, verdict: Verdict, message: &str) {
        self.status.verdict = verdict;
        self.status.message = clipped(message).to_owned();
        let holds = (verdict != Verdict::Unknown).then(|| verdict.is_starved());
        let evidence = if holds == Some(true) { message } else { "" };
        self.set(Starved, holds, verdict, evidence);
    }

    /// Once for each condition in a draft, or one that ends as it began would seem to have changed.
    pub(super) fn set(
        &mut self,
        kind: ConditionType,
        holds: Option<bool>,
        reason: impl Display,
        message: &str,
    ) {
        let mut condition = Condition {
            type_: kind.to_string(),
            status: holds
                .map_or("Unknown", |holds| if holds { "True" } else { "False" })
                .into(),
            reason: reason.to_string(),
            message: clipped(message).to_owned(),
            observed_generation: self.status.observed_generation,
            last_transition_time: self.now.into(),
        };
        let conditions = &mut self.status.conditions;
        let Some(old) = conditions
            .iter_mut()
            .find(|old| old.type_ == condition.type_)
        else {
            conditions.push(condition);
            return conditions.sort_by(|a, b| a.type_.cmp(&b.type_));
        };
        if old.status == condition.status {
            condition.last_transition_time = old.last_transition_time.clone();
        }
        *old = condition;
    }
}

fn limit_status(limit: Limit, total: f64) -> LimitStatus {
    let total = total.round();
    LimitStatus {
        kind: limit.kind,
        total,
        per_counter: limit.per_counter,
        summary: match limit.kind {
            LimitKind::Concurrency => format!("{total} in flight"),
            LimitKind::Rate => format!("{total}/s"),
        },
    }
}

pub fn clipped(message: &str) -> &str {
    &message[..message.floor_char_boundary(LONGEST_MESSAGE)]
}

fn scale_in_note(limit: ScaleInLimit) -> &'static str {
    match limit {
        ScaleInLimit::UnfinishedRollout => {
            "The added replicas stay until the rollout has finished or is undone, because scaling \
             in now would delete healthy pods"
        }
        ScaleInLimit::OnePodAtATime { .. } => {
            "The pods have no preStop pause, so each can lose requests as it stops, and they are \
             removed one at a time. Add lifecycle.preStop.sleep to the container"
        }
    }
}
