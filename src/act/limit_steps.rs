//! The steps from the cluster's present state to a layout. It is safe to stop after any write.
//!
//! An object is in the undo record before it is written, and stays there until it has been seen
//! without the change. A proxy drops a route that refers to a missing limit object, such as a
//! Middleware, and it learns of the two objects separately. So the limit object exists from some
//! seconds before a route refers to it until some seconds after. A finalizer keeps anybody else
//! from deleting it in that time.

use kube::{Resource, ResourceExt, core::DynamicObject};
use serde_json::json;

use super::{change::Write, ownership::FieldOwnership};
use crate::{
    cluster::{Kind, Object},
    decide::{Action, DesiredLimit},
    ingress::{
        Context, DesiredObject, Layout, Providers, WantedLimits, complete_undo_record, difference,
        extra_delay, finalizers, is_being_deleted, is_protected, overlay,
    },
    policy::{
        LimitUndo, Problem, Reason, RouteLimits, Seconds, UnixTime,
        limit_undo::{AttachmentCheck, HeldObject, Role, Stage},
        marks::IN_USE_FINALIZER,
    },
};

/// How long a route must have been without its reference before it leaves the undo record. This
/// also outlasts a write that timed out and may still arrive.
const AFTER_DETACHING: Seconds = 5.0;

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a step is never stored")]
pub enum Step {
    Done,
    /// Ask again shortly.
    Wait,
    /// Store `undo`, then make the writes in order, stopping at the first that fails. Ask again.
    Do {
        undo: LimitUndo,
        writes: Vec<Write>,
        /// How the writes are reported.
        action: Action,
    },
}

pub fn next_step(
    providers: &Providers,
    context: &Context,
    desired: DesiredLimit,
    route_limits: &RouteLimits,
    now: UnixTime,
) -> Result<Step, Problem> {
    let (undo, search_failure) = complete_undo_record(providers, context, now);
    let recorded = context.undo;
    let context = &Context {
        undo: &undo,
        ..*context
    };
    let limits = |limit| WantedLimits {
        limit,
        route_limits: Some(route_limits),
        now,
    };
    let layout = match desired {
        DesiredLimit::InForce(limit) => providers.layout(context, limits(Some(limit))),
        DesiredLimit::Standby => providers.layout(context, limits(None)),
        DesiredLimit::Released => Ok(Layout::default()),
    };
    let (layout, obstacle) = match layout {
        Ok(layout) => (layout, None),
        Err(problem) if problem.reason.is_transient() => return Err(problem),
        // Remove a limit that can no longer be adjusted.
        Err(problem) => (Layout::default(), Some(problem)),
    };
    let mut step = StepBuilder {
        providers,
        context,
        now,
        undo: context.undo.clone(),
        writes: Vec::new(),
        action: Action::LimitWritten,
        waiting: layout.is_provisional,
        search_failure,
    };
    if desired == DesiredLimit::Released {
        step.undo.withdrawal = None;
    }
    step.move_towards(&layout)?;
    match (step.into_step(recorded), obstacle, desired) {
        (Step::Done, Some(problem), DesiredLimit::InForce(_)) => Err(problem),
        (step, ..) => Ok(step),
    }
}

/// The order of writes. A failed write stops the rest, so writes that lift a limit or mend a route
/// come before those that could break a route.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Order {
    Adjust,
    Remove,
    Create,
    Attach,
}

struct StepBuilder<'a> {
    providers: &'a Providers,
    context: &'a Context<'a>,
    now: UnixTime,
    undo: LimitUndo,
    writes: Vec<(Order, Write)>,
    action: Action,
    waiting: bool,
    /// Why the search for references was incomplete, so that some may not have been found.
    search_failure: Option<Problem>,
}

impl StepBuilder<'_> {
    fn move_towards(&mut self, layout: &Layout) -> Result<(), Problem> {
        let mut due = Vec::new();
        for desired in &layout.objects {
            let object = self.context.get(&desired.kind, &desired.name)?;
            if desired.role == Role::Attached && !self.may_attach(desired, object.as_deref())? {
                self.waiting = true;
            } else {
                due.push((desired, object));
            }
        }
        let kept: Vec<_> = due.iter().map(|(desired, _)| desired.key()).collect();
        let has_references = layout
            .objects
            .iter()
            .any(|desired| desired.role == Role::Attached)
            || self
                .undo
                .objects
                .iter()
                .any(|held| held.role == Role::Attached);
        for (desired, object) in due {
            self.build(desired, object, has_references);
        }
        // Routes come first, because a limit object may be deleted only when no route refers to it.
        let mut obsolete = self.undo.objects.clone();
        obsolete.retain(|held| !kept.contains(&held.key()));
        obsolete.sort_by_key(|held| held.role != Role::Attached);
        let stays_attached = kept.iter().any(|(.., role)| *role == Role::Attached);
        (obsolete.iter()).try_for_each(|held| self.remove(held, stays_attached))?;
        self.undo.by_route &= !self.undo.objects.is_empty();

        if !stays_attached {
            self.undo.check = None;
        } else if let [attachment, others @ ..] = layout.attachments.as_slice()
            && self.writes.iter().any(|(order, _)| *order == Order::Attach)
        {
            self.undo.check.get_or_insert_with(|| AttachmentCheck {
                since: self.now.into(),
                attachment: *attachment,
                is_last: others.is_empty(),
                unrouted_before: None,
                has_passed: false,
            });
        }
        Ok(())
    }

    fn build(&mut self, desired: &DesiredObject, object: Option<Object>, has_references: bool) {
        let (kind, context) = (desired.kind, self.context);
        // The policy owns its objects, so that they are deleted with it. An object that routes
        // refer to has no owner, because deleting it would break those routes.
        let owner = context.policy.owner_ref(&());
        let owners = owner.filter(|_| !self.is_attachable(&kind));
        let owners = Vec::from_iter(owners);
        // A namespace's Roles are deleted with it, and nobody would be left to remove a finalizer.
        let may_protect = self.is_attachable(&kind) && context.objects.has_cluster_rights(&kind);
        let needs_protection = has_references && may_protect;
        let Some(object) = object else {
            let mut body = desired.body();
            if needs_protection {
                body["metadata"]["finalizers"] = json!([IN_USE_FINALIZER]);
            }
            body["metadata"]["ownerReferences"] = json!(owners);
            let create = Write::create(&kind, context.namespace(), &desired.name, body);
            self.writes.push((Order::Create, create));
            let held = self.undo.find(desired.key());
            if held.is_some_and(|held| held.stage == Stage::InPlace) {
                self.action = Action::Recreated {
                    kind: kind.kind,
                    name: desired.name.clone(),
                };
            }
            return self.undo.set_stage(desired.key(), Stage::Writing, self.now);
        };
        // A deploy has reached the cache since the layout was made, and the patch would undo it.
        if desired.role != Role::Created && desired.version != object.resource_version() {
            self.waiting = true;
            return;
        }
        let mut patch = desired.patch_for(&object);
        if desired.role == Role::Created && object.owner_references() != owners {
            patch.get_or_insert_default()["metadata"]["ownerReferences"] = json!(owners);
        }
        let may_change_protection = match is_protected(&object) {
            true => !has_references && self.is_known_to_be_unused(desired, &object),
            false => needs_protection && !is_being_deleted(&object),
        };
        if may_change_protection {
            patch.get_or_insert_default()["metadata"]["finalizers"] =
                finalizers(&object, needs_protection);
        }
        let Some(patch) = patch else {
            return self.undo.set_stage(desired.key(), Stage::InPlace, self.now);
        };
        let ownership = (desired.role != Role::Created).then_some(FieldOwnership::Suspended);
        let order = match desired.role {
            Role::Attached => Order::Attach,
            _ => Order::Adjust,
        };
        self.writes
            .push((order, Write::patch(&kind, &object, patch, ownership)));
        // A new limit changes nothing in the undo record, and so needs no write of the status.
        let held = self.undo.find(desired.key());
        if held.is_none_or(|held| held.stage != Stage::InPlace) {
            self.undo.set_stage(desired.key(), Stage::Writing, self.now);
        }
    }

    /// Whether no proxy can still see a reference to the object. The object must have been in the
    /// undo record for some time, because a lost record may have listed a route that was only just
    /// detached.
    fn is_known_to_be_unused(&self, desired: &DesiredObject, object: &DynamicObject) -> bool {
        let (held, margin) = (
            self.undo.find(desired.key()),
            AFTER_DETACHING + extra_delay(object),
        );
        self.search_failure.is_none()
            && held.is_some_and(|held| held.has_been(Stage::InPlace, margin, self.now))
    }

    fn is_attachable(&self, kind: &Kind) -> bool {
        self.providers
            .attachables()
            .any(|limit| limit.kind() == *kind)
    }

    fn may_attach(
        &self,
        desired: &DesiredObject,
        route: Option<&DynamicObject>,
    ) -> Result<bool, Problem> {
        for limit in self.providers.attachables() {
            let attached = route.map(|route| limit.referred_to(&desired.kind, route));
            for name in &desired.refers_to {
                let is_attached = attached.iter().flatten().any(|referred| referred == name);
                if !(self.context).may_refer_to(&limit.kind(), name, is_attached, self.now)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Whether a route refers to the object of that name, or is being changed and so may.
    fn may_be_in_use(&self, name: &str) -> Result<bool, Problem> {
        for held in self
            .undo
            .objects
            .iter()
            .filter(|held| held.role == Role::Attached)
        {
            let Some(kind) = self.providers.kind(&held.kind) else {
                return Ok(true);
            };
            let refers = |route: Object| {
                let mut limits = self.providers.attachables();
                limits.any(|limit| limit.referred_to(&kind, &route).iter().any(|to| to == name))
            };
            if held.stage != Stage::InPlace
                || self.context.get(&kind, &held.name)?.is_some_and(refers)
            {
                return Ok(true);
            }
        }
        Ok(self.search_failure.is_some())
    }

    /// Takes the next step towards undoing `held`. With `stays_attached` the limit stays in force,
    /// so a limit object that is to be removed is that of a group.
    fn remove(&mut self, held: &HeldObject, stays_attached: bool) -> Result<(), Problem> {
        let Some(kind) = self.providers.kind(&held.kind) else {
            self.undo.objects.retain(|other| other.key() != held.key());
            return Ok(());
        };
        let object = match self.context.get(&kind, &held.name) {
            Err(problem) if problem.reason == Reason::CrdMissing => None,
            found => found?,
        };
        let limit = self
            .providers
            .attachables()
            .find(|limit| limit.kind() == kind);
        let margin = AFTER_DETACHING + object.as_deref().map_or(0.0, extra_delay);
        if limit.is_some() && stays_attached {
            // The group's object keeps its limit until its routes refer to the common object. The
            // wait before its deletion starts then.
            let stage = match self.may_be_in_use(&held.name)? {
                true => Stage::Writing,
                false => Stage::Removing,
            };
            let is_due = held.has_been(Stage::Removing, margin, self.now);
            if stage == Stage::Writing || (object.is_some() && !is_due) {
                self.undo.set_stage(held.key(), stage, self.now);
                self.waiting = true;
                return Ok(());
            }
        } else if let Some(limit) = limit
            && (self.search_failure.is_some()
                || self.undo.objects.iter().any(|o| o.role == Role::Attached)
                // A record that was lost may have listed a route that has only just been detached.
                || (object.is_some() && !held.has_been(Stage::Removing, margin, self.now)))
        {
            if object.is_some() {
                self.undo.set_stage(held.key(), Stage::Removing, self.now);
            }
            // Lift the limit at once, because the write that detaches a route may be refused.
            if let Some(object) = object.filter(|object| overlay::annotated_limit(object).is_some())
                && let Some(patch) = limit.unlimited(&held.name).patch_for(&object)
            {
                self.writes
                    .push((Order::Adjust, Write::patch(&kind, &object, patch, None)));
            }
            self.waiting = true;
            return Ok(());
        }
        if let Some(write) = object.and_then(|object| self.removal(&kind, held.role, &object)) {
            self.undo.set_stage(held.key(), Stage::Removing, self.now);
            self.writes.push((Order::Remove, write));
            if let Some(withdrawal) = self
                .undo
                .withdrawal_in_force(self.context.generation(), self.now)
            {
                self.action = Action::LimitTakenBack(self.providers.explain(withdrawal));
            }
            return Ok(());
        }
        let is_certain =
            held.role != Role::Attached && matches!(held.stage, Stage::InPlace | Stage::Removing);
        if is_certain || held.has_been(Stage::Removed, self.time_to_forget(), self.now) {
            self.undo.objects.retain(|other| other.key() != held.key());
        } else {
            self.undo.set_stage(held.key(), Stage::Removed, self.now);
            self.waiting |= held.role != Role::Attached;
        }
        Ok(())
    }

    /// How long it takes until no proxy can still see a route with a reference that was removed.
    fn time_to_forget(&self) -> Seconds {
        let own_objects = self.providers.attachables().filter_map(|limit| {
            let kind = limit.kind();
            self.undo
                .find((kind.kind, self.context.own_name, Role::Created))?;
            self.context.get(&kind, self.context.own_name).ok()?
        });
        AFTER_DETACHING
            + own_objects
                .map(|object| extra_delay(&object))
                .fold(0.0, f64::max)
    }

    fn removal(&self, kind: &Kind, role: Role, object: &DynamicObject) -> Option<Write> {
        let patch = match role {
            Role::Created if is_protected(object) => {
                let patch = json!({"metadata": {"finalizers": finalizers(object, false)}});
                return Some(Write::patch(kind, object, patch, None));
            }
            Role::Created if object.metadata.deletion_timestamp.is_some() => None,
            Role::Created => return Some(Write::delete(kind, object)),
            Role::Attached => self.providers.detach(kind, object, self.context.own_name),
            Role::Patched => difference(&overlay::view(object), &overlay::original(object)),
        };
        Some(Write::patch(
            kind,
            object,
            patch?,
            Some(FieldOwnership::Restored),
        ))
    }

    fn into_step(mut self, recorded: &LimitUndo) -> Step {
        if self.writes.is_empty() && self.undo == *recorded {
            return if self.waiting { Step::Wait } else { Step::Done };
        }
        self.writes.sort_by(|a, b| a.0.cmp(&b.0));
        Step::Do {
            undo: self.undo,
            writes: self.writes.into_iter().map(|(_, write)| write).collect(),
            action: self.action,
        }
    }
}
