//! The one count that unstarve may raise for a workload, and the record of having raised it.

use super::ScaleInConstraint;
use crate::policy::{
    AutoscalerRef, ReplicasUndo, TargetRef,
    marks::{Manifest, Raised},
};

/// The minimum of the workload's autoscaler or, where it has none, its own replicas.
#[derive(Clone, Debug, Default)]
pub struct ReplicaCount {
    pub target: TargetRef,
    pub autoscaler: Option<AutoscalerBounds>,
    pub value: u32,
    pub set_by: SetBy,
    pub manifest: Option<Manifest>,
    /// The object's label `unstarve.io/raised`.
    pub label: Option<Raised>,
    /// These are a workload's replicas, and an autoscaler sets them.
    pub is_autoscaled: bool,
    pub scale_in_constraint: Option<ScaleInConstraint>,
}

#[derive(Clone, Debug)]
pub struct AutoscalerBounds {
    pub reference: AutoscalerRef,
    /// The name of the minimum's field within `spec`.
    pub field: &'static str,
    /// The minimum in the autoscaler's spec, if the field is set.
    pub stated_minimum: Option<u32>,
    pub default_minimum: u32,
    pub maximum: u32,
    /// The annotation that pauses the autoscaler, if it is paused.
    pub pause: Option<String>,
}

/// Who wrote a count last, according to `managedFields`.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum SetBy {
    Operator,
    /// Another field manager.
    Other(String),
    /// A write to the scale subresource leaves no name if nobody owned the field.
    #[default]
    Unknown,
}

/// A count and its label, as they should be.
#[derive(Clone, Debug)]
pub struct CountWrite {
    pub count: ReplicaCount,
    pub value: u32,
    /// The autoscaler's minimum is to be removed from its spec. Its default is then `value`.
    pub is_unset: bool,
    pub label: Option<Raised>,
}

/// Somebody else has written the count while it was raised.
pub struct Overwrite {
    pub manager: Option<String>,
    /// The new count is lower than the one that unstarve wrote.
    pub lowered: bool,
    /// The new count is exactly what it was before unstarve raised it.
    pub put_back: bool,
}

impl ReplicaCount {
    /// The value to which the count returns after an episode.
    pub fn resting(&self, undo: Option<&ReplicasUndo>) -> u32 {
        let unset = || {
            self.autoscaler
                .as_ref()
                .map_or(0, |bounds| bounds.default_minimum)
        };
        undo.map_or(self.value, |undo| undo.original.unwrap_or_else(unset))
    }

    /// The value nearest to `wanted` that the count may take now, given its scale-in constraint.
    pub(super) fn step_towards(&self, wanted: u32) -> u32 {
        wanted.max(match self.scale_in_constraint {
            None => 0,
            Some(ScaleInConstraint::UnfinishedRollout) => self.value,
            Some(ScaleInConstraint::OnePodAtATime { fewest }) => fewest.min(self.value),
        })
    }

    /// Whether `undo` is the undo record of this count.
    pub fn is_subject_of(&self, undo: &ReplicasUndo) -> bool {
        undo.target.is_same_object(&self.target) && undo.autoscaler == self.reference()
    }

    /// Rebuilds `undo` from the object's label if `undo` does not explain the count. The status may
    /// have been lost, or restored from an earlier moment.
    ///
    /// The operator may lack the right to label a workload. If `former` is the undo record of that
    /// workload's autoscaler, the workload is taken to have rested at the autoscaler's minimum.
    pub(super) fn recover_undo(
        &self,
        undo: &mut Option<ReplicasUndo>,
        former: Option<&ReplicasUndo>,
    ) {
        let of_autoscaler =
            former.filter(|undo| undo.autoscaler.is_some() && self.autoscaler.is_none());
        let label = self.label.or(of_autoscaler.map(|undo| Raised {
            original: Some(undo.original.unwrap_or(1).max(1)),
            floor: undo.floor,
            previous: undo.written,
            written: undo.written,
            is_minimum: true,
            outdated_manifest: None,
        }));
        let value = self.value;
        let Some(label) = label.filter(|_| !matches!(self.set_by, SetBy::Other(_))) else {
            return;
        };
        let is_as_labelled = value == label.written || (label.is_minimum && value > label.written);
        let is_needed = match undo {
            Some(undo) => is_as_labelled && value != undo.written && Some(value) != undo.replacing,
            None => is_as_labelled || value == label.previous,
        };
        if is_needed {
            *undo = Some(ReplicasUndo {
                target: self.target.clone(),
                autoscaler: self.reference(),
                original: label.original,
                floor: label.floor,
                written: value,
                replacing: None,
            });
        }
    }

    /// The fingerprint of the manifest, if the manifest declares more than the `resting` count.
    pub(super) fn outdated_manifest(&self, resting: u32) -> Option<u32> {
        let manifest = self.manifest.filter(|manifest| manifest.count > resting)?;
        Some(manifest.fingerprint)
    }

    /// The count of a manifest that was applied while the count was raised, if it is above the
    /// `resting` count.
    ///
    /// Client-side apply sends no field that already has the manifest's value, so only the manifest
    /// shows such a deploy. The operator may have taken one more step since kubectl read the count.
    pub(super) fn newly_declared(&self, resting: u32) -> Option<u32> {
        let (label, manifest) = self.label.zip(self.manifest)?;
        let is_new = label.outdated_manifest != Some(manifest.fingerprint);
        let was_reached = manifest.count <= self.value.max(label.previous);
        (is_new && was_reached && manifest.count > resting).then_some(manifest.count)
    }

    /// Compares `undo` with the count in the cluster, and reports a write by somebody else. Also
    /// notes in `undo` which of the operator's writes have arrived and which count the user has
    /// declared since, and clears it once the count is back at rest.
    pub(super) fn detect_overwrite(&self, undo: &mut Option<ReplicasUndo>) -> Option<Overwrite> {
        let overwrite = self.compare_with(undo);
        let declared = self.newly_declared(self.resting(undo.as_ref()));
        if let (None, Some(declared), Some(record)) = (&overwrite, declared, undo.as_mut()) {
            record.original = Some(declared);
            if declared > self.value {
                (record.written, record.replacing) = (declared, Some(self.value));
            }
            undo.take_if(|_| declared == self.value);
        }
        overwrite
    }

    fn compare_with(&self, undo: &mut Option<ReplicasUndo>) -> Option<Overwrite> {
        let (count, resting) = (self.value, self.resting(undo.as_ref()));
        let record = undo.as_mut()?;
        // If another manager has applied the very count that unstarve wrote, that is an overwrite
        // too, even if the next step has been recorded already.
        let is_set_by_other = matches!(self.set_by, SetBy::Other(_));
        if record.written == count && !is_set_by_other {
            record.replacing = None;
            undo.take_if(|_| count <= resting);
            return None;
        }
        let is_unwritten = record.replacing == Some(count);
        if is_unwritten && (count <= resting || !is_set_by_other) {
            return None;
        }
        let manager = match &self.set_by {
            // A write of the operator's that timed out has arrived after all.
            SetBy::Operator => {
                record.written = count;
                return self.compare_with(undo);
            }
            SetBy::Other(manager) => Some(manager.clone()),
            SetBy::Unknown => None,
        };
        Some(Overwrite {
            manager,
            lowered: count < record.written && !is_unwritten,
            put_back: count == resting,
        })
    }

    /// Enters in `undo` that `wanted` is to be written, within the autoscaler's bounds. Returns
    /// whether that changes the count. An earlier intent that was not carried out, because of a
    /// crash or a conflict, is dropped: it is planned again for as long as it is needed.
    pub(super) fn record_intent(
        &self,
        undo: &mut Option<ReplicasUndo>,
        wanted: Option<u32>,
    ) -> bool {
        let resting = self.resting(undo.as_ref());
        // A scale-in that has gone past a newly declared count returns to that count.
        let wanted = wanted.max((resting > self.value).then_some(resting));
        let (written, stated) = match &self.autoscaler {
            Some(bounds) => (
                wanted.map(|n| n.max(resting).min(bounds.maximum)),
                bounds.stated_minimum,
            ),
            None => (wanted, Some(self.value)),
        };
        let Some(written) = written.filter(|written| *written != self.value) else {
            if let Some(unmade) = undo.as_mut().filter(|undo| self.is_subject_of(undo)) {
                unmade.written = self.value;
                self.compare_with(undo);
            }
            return false;
        };
        *undo = Some(ReplicasUndo {
            target: self.target.clone(),
            autoscaler: self.reference(),
            original: undo.as_ref().map_or(stated, |undo| undo.original),
            floor: undo.as_ref().and_then(|undo| undo.floor),
            written,
            replacing: Some(self.value),
        });
        true
    }

    /// The write that makes the count and its label agree with `undo`. `None` if they agree
    /// already.
    pub(super) fn write_for(&self, undo: Option<&ReplicasUndo>) -> Option<CountWrite> {
        let undo = undo.filter(|undo| self.is_subject_of(undo));
        let value = undo.map_or(self.value, |undo| undo.written);
        let raised = undo.filter(|_| value > self.resting(undo));
        let label = raised.map(|undo| Raised {
            original: undo.original,
            floor: undo.floor,
            previous: self.value,
            written: value,
            is_minimum: false,
            outdated_manifest: self.outdated_manifest(self.resting(Some(undo))),
        });
        let is_unset = raised.is_none() && undo.is_some_and(|undo| undo.original.is_none());
        Some(CountWrite {
            is_unset,
            ..self.write(value, label)?
        })
    }

    /// The write that gives the count `value` and `label`. `None` if it has both already.
    pub(super) fn write(&self, value: u32, label: Option<Raised>) -> Option<CountWrite> {
        let without_previous = |label: Option<Raised>| {
            label.map(|label| Raised {
                previous: 0,
                ..label
            })
        };
        (value != self.value || without_previous(label) != without_previous(self.label)).then(
            || CountWrite {
                count: self.clone(),
                value,
                is_unset: false,
                label,
            },
        )
    }

    pub fn pause(&self) -> Option<&str> {
        self.autoscaler.as_ref()?.pause.as_deref()
    }

    pub fn reference(&self) -> Option<AutoscalerRef> {
        Some(self.autoscaler.as_ref()?.reference.clone())
    }
}
