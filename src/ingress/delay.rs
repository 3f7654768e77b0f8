//! How long a proxy may go on seeing an object as it was.
//!
//! A longer delay than usual is noted on the operator's object, because the object may have to be
//! removed when its policy and the configuration are gone.

use kube::{ResourceExt, core::DynamicObject};
use serde_json::{Value, json};

use crate::policy::Seconds;

/// The delay of a proxy for which the operator's fixed waits are long enough.
pub const USUAL_DELAY: Seconds = 2.0;
/// A proxy with a longer delay gets no limit, because the limit could not be removed in time.
pub const LONGEST_DELAY: Seconds = 15.0;
/// The annotation that holds the delay in seconds. This is a stored format.
const ANNOTATION: &str = "unstarve.io/proxy-delay";

pub fn note(view: &mut Value, delay: Seconds) {
    let unusual = (delay > USUAL_DELAY).then(|| delay.to_string());
    view["metadata"]["annotations"][ANNOTATION] = json!(unusual);
}

/// By how much the delay that is noted on `object` exceeds the usual one.
pub fn extra_delay(object: &DynamicObject) -> Seconds {
    let noted = object.annotations().get(ANNOTATION);
    let noted = noted.and_then(|text| text.parse::<Seconds>().ok());
    noted.map_or(0.0, |delay| {
        (delay.min(LONGEST_DELAY) - USUAL_DELAY).max(0.0)
    })
}
