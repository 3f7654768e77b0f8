//! The record in a policy's status from which a limit is carried on or undone.
//!
//! It is a stored format: fields and values may be added, never renamed or removed.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde::{Deserialize, Serialize};

use super::{Seconds, UnixTime};

/// What was changed at the ingress. The record is stored before each change is made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LimitUndo {
    /// The objects that the operator may have created or changed. All are in the policy's
    /// namespace.
    pub objects: Vec<HeldObject>,
    /// The last time that a limit was taken back because it broke the route.
    #[serde(rename = "setback")]
    pub withdrawal: Option<Withdrawal>,
    /// Set from when a limit is attached until traffic has been seen to pass through it.
    #[serde(rename = "trial")]
    pub check: Option<AttachmentCheck>,
    /// The metrics tell several routes apart, so the limit goes where each has its own counter.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub by_route: bool,
}

/// One object that the operator has created or changed for a limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldObject {
    pub kind: String,
    pub name: String,
    pub role: Role,
    pub stage: Stage,
    /// When the object reached `stage`.
    pub since: MicroTime,
}

/// An object's kind, name and role.
pub type HeldKey<'a> = (&'a str, &'a str, Role);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// The operator's own object.
    Created,
    /// A route that refers to the operator's own object.
    Attached,
    /// A user's limit object that was tightened. Its `unstarve.io/undo` annotation has the earlier
    /// values.
    Patched,
}

/// How far a change has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Writing,
    InPlace,
    Removing,
    Removed,
}

/// A limit that was detached again, because the proxy refused it or it broke the route.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Withdrawal {
    /// The words of the proxy's controller, if it refused the limit.
    pub cause: String,
    /// The symptom that the traffic showed, and how the limit was attached at that time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub breakage: Option<(Symptom, Attachment)>,
    /// When the limit was taken back.
    pub at: MicroTime,
    /// No limit is attached before this time, unless the policy is edited.
    pub retry_at: MicroTime,
    /// The policy's generation at the time.
    pub generation: i64,
    /// The attachments that have been seen to break the route.
    #[serde(rename = "failedWays")]
    pub failed: Vec<Attachment>,
}

/// A sign that a route has vanished from the proxy.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all_fields = "camelCase")]
pub enum Symptom {
    NotFound {
        per_second: f64,
    },
    /// The route's series are gone, although the proxy is still scraped.
    Dropped,
    /// The route's counters have stopped rising, as those of an idle route also would.
    Silence,
}

/// How routes refer to a limit. Which one works depends on the proxy's version and settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attachment {
    /// The reference is spelt NAMESPACE_NAME, and not NAMESPACE-NAME.
    pub safe_naming: bool,
    /// The reference is on the Service, and not on the routes.
    pub on_service: bool,
}

/// The state of the check that traffic still passes through a route after a limit was attached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttachmentCheck {
    /// When the limit was attached.
    pub since: MicroTime,
    #[serde(rename = "way")]
    pub attachment: Attachment,
    /// Whether no other attachment is left to try, should this one break the route.
    #[serde(rename = "isLastWay")]
    pub is_last: bool,
    /// The 404s a second that other hosts caused before the limit was attached.
    pub unrouted_before: Option<f64>,
    /// Traffic has passed since the limit was attached, although a slow proxy may not have applied
    /// the change by then.
    pub has_passed: bool,
}

impl LimitUndo {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn find(&self, key: HeldKey) -> Option<&HeldObject> {
        self.objects.iter().find(|held| held.key() == key)
    }

    /// Records that an object is at `stage`. Its `since` is reset only if the stage has changed.
    pub fn set_stage(&mut self, key @ (kind, name, role): HeldKey, stage: Stage, now: UnixTime) {
        let since = now.into();
        match self.objects.iter_mut().find(|held| held.key() == key) {
            Some(held) if held.stage == stage => {}
            Some(held) => (held.stage, held.since) = (stage, since),
            None => self.objects.push(HeldObject {
                kind: kind.to_owned(),
                name: name.to_owned(),
                role,
                stage,
                since,
            }),
        }
    }

    /// Chooses whether the limit is attached to each route, which needs metrics that tell the routes
    /// apart. An attached limit is not moved during an episode, so the choice is stored.
    pub fn choose_by_route(&mut self, are_routes_apart: bool, is_in_episode: bool) {
        let mut attached = self.objects.iter().filter(|held| {
            held.role == Role::Attached && matches!(held.stage, Stage::Writing | Stage::InPlace)
        });
        self.by_route = match is_in_episode && attached.clone().next().is_some() {
            true => self.by_route && attached.all(|held| held.kind != "Service"),
            false => are_routes_apart,
        };
    }

    /// When the last of the chosen objects came into place.
    pub fn in_place_since(&self, chosen: impl Fn(Role) -> bool) -> Option<UnixTime> {
        let objects = self.objects.iter();
        let in_place = objects.filter(|held| held.stage == Stage::InPlace && chosen(held.role));
        let times = in_place.map(|held| UnixTime::from(&held.since));
        times.reduce(UnixTime::max)
    }

    pub fn withdrawal_in_force(&self, generation: i64, now: UnixTime) -> Option<&Withdrawal> {
        let last = self.withdrawal.as_ref();
        last.filter(|last| last.generation == generation && now < (&last.retry_at).into())
    }
}

impl HeldObject {
    pub fn key(&self) -> HeldKey<'_> {
        (&self.kind, &self.name, self.role)
    }

    /// Whether the object has been at `stage` for at least `span`.
    pub fn has_been(&self, stage: Stage, span: Seconds, now: UnixTime) -> bool {
        self.stage == stage && now - UnixTime::from(&self.since) >= span
    }
}
