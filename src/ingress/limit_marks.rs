//! Finds the operator's changes at the ingress from the marks on the objects, without the status.

use kube::{ResourceExt, core::DynamicObject};

use super::{
    context::Context, layout::MANAGED_BY, overlay, protection::is_being_deleted,
    providers::Providers,
};
use crate::{
    cluster::{Kind, index},
    policy::{
        LimitUndo, Problem, UnixTime,
        limit_undo::{Role, Stage},
        marks::{FIELD_MANAGER, holder_of, is_own_name},
    },
};

pub struct LimitMark {
    /// The name of the objects that are created for the policy which made the change. A mark from
    /// the first version of unstarve does not give it.
    pub holder: Option<String>,
    pub role: Role,
}

impl Providers {
    pub fn limit_marks(&self, kind: &Kind, object: &DynamicObject) -> Vec<LimitMark> {
        let name = object.name_any();
        if is_own_name(&name)
            && object
                .labels()
                .get(MANAGED_BY)
                .is_some_and(|manager| manager == FIELD_MANAGER)
        {
            let mark = LimitMark {
                holder: Some(holder_of(&name).into()),
                role: Role::Created,
            };
            return Vec::from_iter((!is_being_deleted(object)).then_some(mark));
        }
        let referred = self
            .attachables()
            .flat_map(|limit| limit.referred_to(kind, object));
        let attached = referred.map(|name| LimitMark {
            holder: Some(holder_of(&name).into()),
            role: Role::Attached,
        });
        let patched = overlay::holder(object).map(|holder| LimitMark {
            holder,
            role: Role::Patched,
        });
        attached.chain(patched).collect()
    }
}

/// The policy's undo record, completed with the marked objects that it lacks. The status may have
/// been lost, and a manifest that was saved in an incident can bring a change back at any time.
///
/// Also returns the problem if some kind cannot be searched at the moment.
pub fn complete_undo_record(
    providers: &Providers,
    context: &Context,
    now: UnixTime,
) -> (LimitUndo, Option<Problem>) {
    let (mut undo, mut incomplete) = (context.undo.clone(), None);
    for kind in providers.enabled_kinds() {
        let keys = [index::MARKED, context.own_name];
        let objects = context
            .objects
            .peek(&kind, context.namespace(), Some(&keys));
        let objects = objects.unwrap_or_else(|problem| {
            incomplete = incomplete
                .take()
                .or(problem.reason.is_transient().then_some(problem));
            Vec::new()
        });
        for object in objects {
            for LimitMark { holder, role } in providers.limit_marks(&kind, &object) {
                let key = (kind.kind, &*object.name_any(), role);
                if holder.as_deref() == Some(context.own_name) && undo.find(key).is_none() {
                    undo.set_stage(key, Stage::InPlace, now);
                }
            }
        }
    }
    (undo, incomplete)
}
