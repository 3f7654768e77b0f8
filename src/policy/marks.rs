//! What the operator leaves on objects, so that the cluster alone shows what is to be undone.
//!
//! All of these names and formats are stored in clusters, so they must not change.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// The name under which the operator writes.
pub const FIELD_MANAGER: &str = "unstarve";
/// The prefix of the keys of the operator's labels and annotations.
pub const KEY_PREFIX: &str = "unstarve.io/";
/// The prefix of the names of the objects that the operator creates.
pub const NAME_PREFIX: &str = "unstarve-";
/// The prefix of the names of the objects that hold the limit of one group of routes.
const GROUP_PREFIX: &str = "unstarve-route-";
/// Marks a raised replica count. It is a label, because a Deployment's annotations are copied to
/// its ReplicaSets and come back with `kubectl rollout undo`.
pub const RAISED_LABEL: &str = "unstarve.io/raised";

/// Keeps a Middleware from being deleted while a route may refer to it.
pub const IN_USE_FINALIZER: &str = "unstarve.io/in-use";

/// The value of [`RAISED_LABEL`] on a workload or an autoscaler, such as `from-2.via-4.to-8`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Raised {
    /// The count to return to. `None` if an autoscaler's minimum was not set.
    pub original: Option<u32>,
    /// The policy's `scaling.minReplicas`. Giving back never goes below it.
    pub floor: Option<u32>,
    /// The count at the time when the label was written. The new count may be written after the
    /// label.
    pub previous: u32,
    pub written: u32,
    /// True on a workload whose autoscaler keeps it at `written` replicas or more.
    pub is_minimum: bool,
    /// The [fingerprint](Manifest::fingerprint) of a manifest that declares more than `original`,
    /// because somebody scaled down after applying it. Its count is not the one to return to.
    pub outdated_manifest: Option<u32>,
}

/// The manifest that was last applied to an object on the client side, if it declares a count.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub count: u32,
    /// A hash of the whole manifest, which tells one deploy from the next.
    pub fingerprint: u32,
}

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let original = self.original.map_or("unset".into(), |n| n.to_string());
        let to = if self.is_minimum { "min" } else { "to" };
        write!(
            f,
            "from-{original}.via-{}.{to}-{}",
            self.previous, self.written
        )?;
        if let Some(floor) = self.floor {
            write!(f, ".floor-{floor}")?;
        }
        (self.outdated_manifest).map_or(Ok(()), |hash| write!(f, ".outdated-{hash:08x}"))
    }
}

impl FromStr for Raised {
    type Err = ();

    fn from_str(label: &str) -> Result<Self, ()> {
        let part = |name| label.split('.').find_map(|part| part.strip_prefix(name));
        let number = |text: Option<&str>| text.and_then(|text| text.parse().ok()).ok_or(());
        Ok(Self {
            original: match part("from-") {
                Some("unset") => None,
                text => Some(number(text)?),
            },
            floor: number(part("floor-")).ok(),
            previous: number(part("via-"))?,
            written: number(part("to-").or(part("min-")))?,
            is_minimum: part("min-").is_some(),
            outdated_manifest: part("outdated-")
                .and_then(|hash| u32::from_str_radix(hash, 16).ok()),
        })
    }
}

/// Whether `name` has the form of the name of an object that is created for a policy.
pub fn is_own_name(name: &str) -> bool {
    let hash = name
        .strip_prefix(NAME_PREFIX)
        .and_then(|rest| rest.rsplit_once('-'));
    hash.is_some_and(|(_, hash)| hash.len() == 8 && hash.bytes().all(|b| b.is_ascii_hexdigit()))
}

/// The name of the object for a group of the routes of the policy whose own object is `holder`.
///
/// The name ends with `holder`, so a reference alone shows which policy it belongs to. The check
/// digits keep a policy with a name of this form from being taken for another policy's group.
pub fn group_name(holder: &str, group: &str) -> String {
    let (hash, check) = (fnv1a(group), check_digits(holder));
    format!("{GROUP_PREFIX}{hash:08x}{check}-{holder}")
}

/// Given the name of a group's object, returns the name of its policy's own object. Any other name
/// is returned unchanged.
pub fn holder_of(name: &str) -> &str {
    let parts = name.strip_prefix(GROUP_PREFIX);
    match parts.and_then(|rest| rest.split_once('-')) {
        Some((tag, holder)) if tag.get(8..) == Some(&check_digits(holder)) => holder,
        _ => name,
    }
}

pub fn is_group_name(name: &str) -> bool {
    holder_of(name) != name
}

fn check_digits(holder: &str) -> String {
    format!("{:04x}", fnv1a(holder) >> 16)
}

/// A hash that is the same in every release, as the standard library's is not.
pub fn fnv1a(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_groups_name_shows_its_holder_and_a_policys_is_never_taken_for_one() {
        const OWN: &str = "unstarve-orders-6fa9003b";
        let name = group_name(OWN, "/quote");
        assert!(is_own_name(&name) && name != group_name(OWN, "/"));
        assert_eq!([holder_of(&name), holder_of(OWN)], [OWN; 2]);
        assert!(!is_group_name(&name.replace("6fa9003b", "0123abcd")));
    }

    #[test]
    fn labels_read_back_and_damaged_ones_say_nothing() {
        for label in [
            "from-2.via-4.to-8",
            "from-unset.via-0.to-3",
            "from-1.via-6.to-8.floor-6",
            "from-2.via-2.min-10000",
            "from-1.via-4.to-8.floor-2.outdated-00c0ffee",
        ] {
            assert_eq!(label.parse::<Raised>().unwrap().to_string(), label);
        }
        for label in [
            "",
            "yes",
            "from-2.to-8",
            "from-x.via-4.to-8",
            "from-2.via-4.to--8",
        ] {
            assert_eq!(label.parse::<Raised>(), Err(()), "{label}");
        }
    }
}
