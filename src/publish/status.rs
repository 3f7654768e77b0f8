//! Turns a pass's observation and plan into the policy's status.

use std::fmt::Display;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::{
    Message,
    actions::{changes, remember},
    message::LONGEST_MESSAGE,
    routes, shortfall,
    units::short,
    vitals::{self, rounded},
};
use crate::{
    decide::{
        Action, Assessment, DesiredLimit, Observation, Plan, ScaleInConstraint, ServiceState,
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
    "The operator runs with enforce: false, so unstarve only reports what it would do.";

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

    /// Fills in the status from one pass. `problem` is the reason why the policy is not ready.
    pub fn report(
        &mut self,
        spec: &PolicySpec,
        observation: &Observation,
        plan: &Plan,
        record: &Record,
        problem: Option<&Problem>,
    ) {
        self.status.observed_generation = Some(observation.policy.generation);
        self.status.mode = Some(observation.policy.mode);
        let is_overruled = observation.policy.mode != spec.mode;
        self.status.notes = Vec::from_iter(is_overruled.then(|| NOT_ENFORCING.into()));
        match (&plan.assessment, &observation.service) {
            (Assessment::Made(proposal), Ok(service)) => {
                let message =
                    Message::of_plan(plan, spec.runtime).map(|message| message.to_string());
                self.set_verdict(proposal.verdict, &message.unwrap_or_default());
                self.status.blocked_by.clone_from(&proposal.blocked_by);
                self.status.blocked_callers =
                    proposal.blocked_callers().map(|callers| callers.count);
                self.set_measurements(proposal, record);
                self.set_sources_and_notes(spec, service);
                self.set_remedies(spec, proposal, service);
                self.set_proposed(proposal, service);
                match shortfall::cause(&self.status, plan, service, self.now) {
                    Some((reason, message)) => {
                        self.set_condition(ScalingLimited, Some(true), reason, &message)
                    }
                    None => {
                        self.set_condition(ScalingLimited, Some(false), Reason::WithinBounds, "")
                    }
                }
            }
            (Assessment::Impossible(cause), _) => {
                self.status
                    .limit
                    .take_if(|_| plan.limit == Some(DesiredLimit::Released));
                self.clear_decision(cause);
            }
            _ => {}
        }
        let (reason, message) = match (problem, observation.policy.mode) {
            (Some(problem), _) => (problem.reason, problem.message.as_str()),
            _ if spec.suspend => (
                Reason::Suspended,
                "The policy is suspended, so unstarve leaves the replicas and the limit as they are.",
            ),
            _ if is_overruled => (Reason::Observing, NOT_ENFORCING),
            (_, Mode::Observe) => (
                Reason::Observing,
                "unstarve only reports what it would do. Set mode: Enforce to let it act.",
            ),
            (_, Mode::Enforce) => (
                Reason::Enforcing,
                "unstarve applies the remedies that the policy allows.",
            ),
        };
        self.set_condition(Ready, Some(problem.is_none()), reason, message);
    }

    /// Adds the written actions to the history, and any change of the limit since the status
    /// `before`.
    pub fn record_actions(&mut self, before: &PolicyStatus, actions: &[Action]) {
        for notice in changes(before, &self.status, actions) {
            remember(&mut self.status.actions, &notice, self.now);
        }
    }

    /// Marks a policy whose remedies have all been undone, and that no operator manages.
    pub fn released(&mut self, cause: &Problem) {
        let before = self.status.clone();
        self.status.limit = None;
        self.status.notes.clear();
        self.record_actions(&before, &[]);
        self.clear_decision(cause);
        self.set_condition(Ready, Some(false), cause.reason, &cause.message);
    }

    /// Sets the measured figures, the capacity and the episodes.
    fn set_measurements(&mut self, proposal: &Proposal, record: &Record) {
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
            totals: episode.totals.as_ref().map(|totals| totals.rounded()),
        });
        status.episodes = episodes.collect();
    }

    /// Sets the verdict to `Unknown` and removes the figures, for a pass that could decide nothing.
    fn clear_decision(&mut self, problem: &Problem) {
        self.set_verdict(Verdict::Unknown, &problem.message);
        (self.status.blocked_by, self.status.blocked_callers) = (None, None);
        self.status.vitals.clear();
        self.status.routes.clear();
        (self.status.proposed, self.status.proposed_limit) = (None, None);
        self.status.replicas = None;
        self.set_condition(ScalingLimited, None, problem.reason, "");
        self.set_rate_limited();
    }

    /// Sets where the signals come from, and the notes on what this set-up cannot do.
    fn set_sources_and_notes(&mut self, spec: &PolicySpec, service: &ServiceState) {
        let status = &mut self.status;
        // An operator that has just started has not read the runtime's metrics yet, so the stored
        // finding stays.
        let runtime = service.metrics.runtime.clone().or(status.runtime.take());
        status.runtime = runtime.filter(|_| spec.runtime.is_some());
        status.sources.clone_from(&service.metrics.sources);
        let at_the_ingress = service
            .inspected_ingress()
            .into_iter()
            .flat_map(|ingress| &ingress.notes);
        let is_raised = status.undo.replicas.is_some();
        let limit = service.count.scale_in_constraint.filter(|_| is_raised);
        status
            .notes
            .extend(limit.map(|limit| scale_in_note(limit).into()));
        for note in service
            .chain
            .notes
            .iter()
            .chain(at_the_ingress)
            .chain(&service.metrics.notes)
            .map(|note| clipped(note))
        {
            if status.notes.len() < MOST_NOTES && !status.notes.iter().any(|known| known == note) {
                status.notes.push(note.into());
            }
        }
    }

    /// Sets the desired and the current replicas, the routes, and the limit in force.
    fn set_remedies(&mut self, spec: &PolicySpec, proposal: &Proposal, service: &ServiceState) {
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
        // If the ingress cannot be inspected and a limit is attached, the limit is probably still
        // in force, so the status keeps showing it.
        let held = self.status.undo.limit().objects;
        if service.limiter().is_some() || held.iter().all(|held| held.role == Role::Created) {
            self.set_limit(
                service.limiter().and_then(|limiter| limiter.in_force),
                proposal,
            );
        }
    }

    /// In `Observe` mode, sets the changes that `Enforce` would make.
    fn set_proposed(&mut self, proposal: &Proposal, service: &ServiceState) {
        let status = &mut self.status;
        (status.proposed, status.proposed_limit) = (None, None);
        if status.mode != Some(Mode::Observe) {
            return;
        }
        status.proposed_limit = proposal
            .limit
            .map(|limit| limit_status(limit.written, limit.total));
        let replicas = status
            .desired_replicas
            .filter(|count| *count != service.fleet.wanted);
        let limited = proposal.routes.iter().filter(|route| route.limit.is_some());
        let limit = match &limited.collect::<Vec<_>>()[..] {
            [] => status
                .proposed_limit
                .as_ref()
                .map(|limit| format!("to {}", limit.summary)),
            [route] => Some(short(&route.name)),
            routes => Some(format!("{} routes", routes.len())),
        };
        let remedy = proposal.stuck.as_ref().map(|stuck| &stuck.remedy);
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

    /// Sets the limit that is in force. Its total is the limit of one counter times the number of
    /// counters, which the proposal or else the previous status implies.
    fn set_limit(&mut self, in_force: Option<Limit>, proposal: &Proposal) {
        let planned = proposal
            .limit
            .map(|limit| (limit.total, limit.written.per_counter));
        let previous = self
            .status
            .limit
            .as_ref()
            .map(|limit| (limit.total, limit.per_counter));
        let counters = planned
            .or(previous)
            .map_or(1.0, |(total, each)| total / f64::from(each.max(1)));
        let total = |limit: Limit| counters * f64::from(limit.per_counter);
        self.status.limit = in_force.map(|limit| limit_status(limit, total(limit)));
        self.set_rate_limited();
    }

    fn set_rate_limited(&mut self) {
        match self
            .status
            .limit
            .as_ref()
            .map(|limit| format!("Traffic is limited to {}.", limit.summary))
        {
            Some(message) => {
                self.set_condition(RateLimited, Some(true), Reason::LimitInForce, &message)
            }
            None => self.set_condition(RateLimited, Some(false), Reason::NoLimit, ""),
        }
    }

    fn set_verdict(&mut self, verdict: Verdict, message: &str) {
        self.status.verdict = verdict;
        self.status.message = clipped(message).to_owned();
        let holds = (verdict != Verdict::Unknown).then(|| verdict.is_starved());
        let evidence = if holds == Some(true) { message } else { "" };
        self.set_condition(Starved, holds, verdict, evidence);
    }

    /// Sets a condition, whose transition time moves only when its status changes. Call this once
    /// for each condition in a draft: a status that changed and changed back would get a new time.
    pub(super) fn set_condition(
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

/// Cuts a message to the length that an event allows.
pub fn clipped(message: &str) -> &str {
    &message[..message.floor_char_boundary(LONGEST_MESSAGE)]
}

fn scale_in_note(limit: ScaleInConstraint) -> &'static str {
    match limit {
        ScaleInConstraint::UnfinishedRollout => {
            "The added replicas stay until the rollout has finished or is undone, because scaling \
             in now would delete healthy pods."
        }
        ScaleInConstraint::OnePodAtATime { .. } => {
            "The pods have no preStop pause, so each can lose requests as it stops. unstarve \
             removes them one at a time. Add lifecycle.preStop.sleep to the container."
        }
    }
}
