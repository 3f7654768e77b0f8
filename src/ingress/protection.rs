//! The finalizer that keeps one of the operator's objects while a route may refer to it.

use kube::{ResourceExt, core::DynamicObject};
use serde_json::{Value, json};

use crate::policy::marks::IN_USE_FINALIZER;

pub fn is_protected(object: &DynamicObject) -> bool {
    object
        .finalizers()
        .iter()
        .any(|name| name == IN_USE_FINALIZER)
}

/// Whether somebody has deleted the object, and the operator cannot hold the deletion up.
pub fn is_being_deleted(object: &DynamicObject) -> bool {
    object.metadata.deletion_timestamp.is_some() && !is_protected(object)
}

/// The object's finalizers, with or without the operator's.
pub fn finalizers(object: &DynamicObject, with_own: bool) -> Value {
    let all = object.finalizers().iter().map(String::as_str);
    let others = all.filter(|name| *name != IN_USE_FINALIZER);
    let wanted: Vec<_> = others.chain(with_own.then_some(IN_USE_FINALIZER)).collect();
    json!((!wanted.is_empty()).then_some(wanted))
}
