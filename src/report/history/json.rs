//! The history as JSON. The field names are documented in `docs/cli.md`.

use serde_json::{Value, json};

use super::{History, PolicyHistory};
use crate::report::{Clock, json::EpisodeJson};

pub fn document(history: &History) -> Value {
    let time = |at| Clock::Utc.json(at);
    let policies = history.policies.iter().map(|policy| {
        let episodes = policy.episodes.iter().map(|episode| {
            let mut fields = json!(EpisodeJson::new(episode, Clock::Utc, history.until));
            fields["why"] = json!(policy.why(episode));
            fields
        });
        json!({
            "namespace": policy.key.namespace,
            "name": policy.key.name,
            "mode": policy.mode,
            "deleted": policy.mode.is_none(),
            "missingBefore": policy.missing_before.map(time),
            "missingAfter": policy.missing_after.map(time),
            "readyForEnforce": policy.is_ready_for_enforce(),
            "obstacles": policy.obstacles,
            "episodeSeconds": policy.time_in_episodes(history.from, history.until),
            "episodes": Vec::from_iter(episodes),
        })
    });
    json!({
        "from": time(history.from),
        "to": time(history.until),
        "complete": history.policies.iter().all(PolicyHistory::is_complete),
        "notes": history.notes,
        "policies": Vec::from_iter(policies),
    })
}
