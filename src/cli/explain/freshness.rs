//! Tells from the age of a status whether an operator still updates it.

use kube::{Api, core::params::ListParams};

use crate::policy::{PolicyStatus, Seconds, StarvationPolicy, UnixTime};
use crate::publish::units;

/// During an episode a status is written every 10 s to 30 s. The remaining time allows for a change
/// of leader.
const LONGEST_IN_EPISODE: Seconds = 120.0;
/// A calm policy's status is written every 5 to 7.5 minutes, or less often if there are over 200
/// policies.
const LONGEST_WHEN_CALM: Seconds = 450.0;
const LONGEST_FOR_EACH_POLICY: Seconds = 2.25;
/// The number of policies that is assumed if the user may not list them.
const ASSUMED_POLICIES: usize = 500;

pub fn age(status: &PolicyStatus, now: UnixTime) -> Option<Seconds> {
    Some(now - UnixTime::from(status.updated_at.as_ref()?))
}

/// Gives the status's age if the status is stale, which means that a running operator would have
/// refreshed it by now.
pub fn staleness(status: &PolicyStatus, now: UnixTime, policies: usize) -> Option<Seconds> {
    let calm = LONGEST_WHEN_CALM.max(policies as f64 * LONGEST_FOR_EACH_POLICY);
    let longest = LONGEST_IN_EPISODE + if status.is_in_episode() { 0.0 } else { calm };
    age(status, now).filter(|age| *age > longest)
}

/// Gives the status's message, after a warning if the status is stale.
pub fn message(status: &PolicyStatus, staleness: Option<Seconds>) -> String {
    match staleness.map(units::span) {
        None => status.message.clone(),
        Some(age) => format!(
            "Nobody has refreshed this status for {age}: is the operator running? It last said {}: {}",
            status.verdict, status.message
        ),
    }
}

/// Counts the cluster's policies. The more there are, the less often each status is refreshed.
pub async fn count_policies(client: &kube::Client) -> usize {
    let all = Api::<StarvationPolicy>::all(client.clone());
    match all.list_metadata(&ListParams::default().limit(1)).await {
        Ok(first) => first.items.len() + first.metadata.remaining_item_count.unwrap_or(0) as usize,
        Err(_) => ASSUMED_POLICIES,
    }
}
