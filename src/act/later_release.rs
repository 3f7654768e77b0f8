//! Keeps in a status what a later release stored there, so that a rollback loses nothing.

use serde_json::{Value, json};

use crate::{
    cluster::StoredPolicy,
    decide::law::Record,
    policy::{PolicyStatus, lenient},
};

/// The JSON that replaces the stored status.
pub fn with_unknown_fields(draft: &PolicyStatus, stored: &StoredPolicy) -> Value {
    let mut understood = json!(stored.status);
    let mut whole = (stored.whole_status.as_deref().cloned()).unwrap_or_else(|| understood.clone());
    if !stored.status.record.is_null() {
        understood["record"] = json!(Record::read(&stored.status.record));
        // An earlier release's fields are not unknown ones.
        whole["record"] = Record::migrated(&stored.status.record);
    }
    let mut new = json!(draft);
    lenient::carry_over(&whole, &understood, &mut new);
    // The verdict is about now. An `Unknown` of ours must not pass for the one that was not read.
    new["verdict"] = json!(draft.verdict);
    new
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::{LimitUndo, Verdict};

    fn later() -> Value {
        let time = "2026-01-01T00:00:00.000000Z";
        json!({
            "verdict": "Hung", "message": "", "dumps": [{"pod": "a"}],
            "conditions": [{"type": "Dumped", "status": "True", "reason": "Done", "message": "",
                "lastTransitionTime": "2026-01-01T00:00:00Z", "severity": "Info"}],
            "episodes": [{"start": "2026-01-01T00:00:00Z", "verdict": "Hung", "peakReplicas": 4, "id": 7}],
            "undo": {
                "evictions": ["a"],
                "replicas": {"target": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "orders", "uid": "u"},
                    "original": 2, "written": 4, "owner": "helm"},
                "limit": {"lease": 60, "objects": [
                    {"kind": "Gadget", "name": "a", "role": "Borrowed", "stage": "InPlace", "since": time},
                    {"kind": "Middleware", "name": "a", "role": "Created", "stage": "InPlace", "since": time, "uid": "m"},
                ]},
            },
            "record": {"version": 3, "lanes": 8, "phase": {"name": "Probation", "until": 5}, "relapses": 1,
                "episodes": [{"start": 60, "end": 70, "verdict": "Hung", "peakReplicas": 4, "id": 7}]},
        })
    }

    /// Reads `status`, and writes it as a pass does that makes this change.
    fn rewritten(status: &Value, change: impl Fn(&mut PolicyStatus, &mut Record)) -> Value {
        let policy = json!({"metadata": {"name": "orders"}, "status": status}).to_string();
        let stored = StoredPolicy::reduce(&serde_json::from_str(&policy).unwrap()).unwrap();
        let (mut draft, mut record) = (stored.status.clone(), Record::read(&stored.status.record));
        change(&mut draft, &mut record);
        draft.record = json!(record);
        with_unknown_fields(&draft, &stored)
    }

    #[test]
    fn what_is_known_is_read_and_changed_and_the_rest_stays() {
        let written = rewritten(&later(), |status, record| {
            status.verdict = Verdict::Healthy;
            status.undo.replicas.as_mut().unwrap().written = 6;
            status.episodes[0].peak_replicas = 6;
            let mut limit = status.undo.limit();
            limit.objects[0].stage = crate::policy::limit_undo::Stage::Removing;
            status.undo.set_limit(&limit);
            record.relapses += 1;
            record.episodes[0].peak_replicas = 6;
        });
        let mut expected = later();
        expected["verdict"] = json!("Healthy");
        expected["undo"]["replicas"]["written"] = json!(6);
        expected["episodes"][0]["peakReplicas"] = json!(6);
        expected["undo"]["limit"]["objects"][1]["stage"] = json!("Removing");
        expected["record"]["relapses"] = json!(2);
        expected["record"]["episodes"][0]["peakReplicas"] = json!(6);
        assert!(lenient::is_whole(&expected, &written), "{written:#}");
    }

    #[test]
    fn what_is_removed_takes_its_own_unknown_fields_along_and_no_others() {
        let written = rewritten(&later(), |status, record| {
            status.undo.replicas = None;
            status.undo.set_limit(&LimitUndo::default());
            record.episodes.clear();
        });
        let borrowed = &later()["undo"]["limit"]["objects"][0];
        assert_eq!(
            written["undo"],
            json!({"evictions": ["a"], "limit": {"lease": 60, "objects": [borrowed]}})
        );
        assert_eq!(written["record"]["episodes"], json!([]));
        assert_eq!(written["verdict"], "Unknown");
    }

    #[test]
    fn the_minimum_of_an_unknown_autoscaler_is_not_taken_for_the_workloads_replicas() {
        let mut status = later();
        status["undo"]["replicas"]["autoscaler"] = json!({"kind": "Knative", "name": "orders"});
        let written = rewritten(&status, |read, _| assert_eq!(read.undo.replicas, None));
        assert_eq!(written["undo"], status["undo"]);
    }

    #[test]
    fn an_earlier_releases_record_is_replaced_by_its_migration() {
        let record = json!({"version": 1, "baselineLatency": 0.4, "lanes": 8});
        let written = rewritten(&json!({"record": record}), |_, _| {});
        let record = &written["record"];
        assert_eq!(
            (&record["version"], &record["lanes"]),
            (&json!(2), &json!(8))
        );
        assert_eq!(record["usual"]["seconds"], 0.4);
        assert_eq!(record.get("baselineLatency"), None);
    }

    #[test]
    fn an_open_episode_in_an_unknown_phase_is_carried_on() {
        let mut stored = later()["record"].take();
        stored["episodes"][0]["end"].take();
        let memory = crate::decide::Memory::resume(Record::read(&stored), None);
        assert!(memory.law.record.overloaded_since.is_some());
    }
}
