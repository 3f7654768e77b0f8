//! Brings the stored records of earlier releases into the present layout.
//!
//! Versions 1 and 2 also held the working state of a law that inferred the queue from latency.
//! Nothing corresponds to that state now, so it is left behind.

use serde_json::{Value, json};

pub const VERSION: u32 = 3;

/// Gives a stored record in the present layout. The layout is told by the fields and not by `version`, because after a rollback the first release wrote
/// its own fields under the number that it found. Only versions 1 and 2 have a `phase`.
pub fn migrated(stored: &Value) -> Value {
    if !stored.is_object() || (stored["phase"].is_null() && stored["version"].as_u64() >= Some(3)) {
        return stored.clone();
    }
    let mut record = from_second(&from_first(stored));
    remove_nulls(&mut record);
    record
}

/// Adds the fields of version 2 that those of version 1 stand for.
fn from_first(stored: &Value) -> Value {
    let mut record = stored.clone();
    let positive = |value: &Value| value.as_f64().filter(|number| *number > 0.0);
    let usual = positive(&stored["baselineLatency"]);
    if let Some(seconds) = usual {
        record["usual"] = json!({"seconds": seconds});
    }
    let service_time = positive(&stored["capacityLatency"]).or(usual);
    if let Some((rate, service_time)) = positive(&stored["capacity"]["perPod"]).zip(service_time) {
        // Version 1 also called a capacity measured that one slow minute had suggested.
        record["slots"] =
            json!({"perPod": rate * service_time, "measured": false, "assumedHold": service_time});
    }
    let plateaus = [&stored["earlierPlateau"], &stored["plateau"]];
    let plateau = plateaus.into_iter().find(|plateau| plateau.is_object());
    if plateau.is_some() || stored["phase"]["bound"].is_object() {
        record["overload"] = json!({"beforeStep": plateau, "bottleneck": stored["phase"]["bound"]});
    }
    record
}

fn from_second(old: &Value) -> Value {
    let (overload, slots, usual) = (&old["overload"], &old["slots"], &old["usual"]);
    let first_number = |values: &[&Value]| values.iter().find_map(|value| value.as_f64());
    let service_time = first_number(&[&overload["hold"], &usual["seconds"], &slots["assumedHold"]]);
    let load = |now: f64, usual: &Value| json!({"serviceTime": now, "usualServiceTime": usual});
    let routes = usual["routes"].as_object().map(|routes| {
        let routes = routes.iter();
        let routes =
            routes.filter_map(|(name, usual)| Some((name.clone(), load(usual.as_f64()?, usual))));
        Value::Object(routes.collect())
    });
    let threads =
        json!({"perPod": slots["perPod"], "measured": slots["measured"], "at": slots["at"]});
    let carried = &old["carried"];
    let estimates = json!({
        "whole": service_time.map(|now| load(now, &usual["seconds"])),
        "routes": routes,
        "threads": slots.is_object().then_some(threads),
        "reportedThreads": first_number(&[&overload["threads"], &old["poolSize"]]),
        "healthyLoad": (carried["unit"] == "InFlight").then_some(&carried["perPod"]),
        "proxies": old["proxies"],
        "revision": old["revision"],
    });

    let is_overloaded = old["phase"]["name"] == "Rescue";
    let last_episode = old["episodes"]
        .as_array()
        .and_then(|episodes| episodes.last());
    let (before, bound) = (&overload["beforeStep"], &overload["bottleneck"]);
    let baseline = (service_time.filter(|_| before.is_object())).map(
        |time| json!({"pods": before["pods"], "served": before["served"], "serviceTime": time}),
    );
    let bound = bound.is_object().then(|| {
        json!({
            "since": bound["since"], "served": bound["served"],
            "triedReplicas": bound["triedReplicas"], "replicas": bound["replicas"],
        })
    });
    let step =
        json!({"from": old["phase"]["stepFrom"], "arrivedAt": overload["step"]["arrivedAt"]});
    let (scale_in, deadlines) = (&old["scaleIn"], &old["deadlines"]);
    json!({
        "version": VERSION,
        "estimates": estimates,
        "overloadedSince": last_episode.filter(|_| is_overloaded).map(|episode| &episode["start"]),
        "deadlines": {"blindSince": deadlines["blindSince"], "doubtedSince": deadlines["doubtedSince"]},
        "dependency": {"baseline": baseline, "bound": bound},
        "scaling": {
            "step": is_overloaded.then_some(step),
            "needs": old["needs"],
            "scaleIn": scale_in.is_object().then(|| json!({"at": scale_in["at"], "from": scale_in["from"]})),
            "relapses": old["relapses"],
            "enoughReplicas": old["enoughReplicas"],
        },
        "evictions": {"recent": old["evictions"]},
        "episodes": old["episodes"],
    })
}

fn remove_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(remove_nulls);
    }
}
