//! Brings a stored record of version 1 into the present layout.

use serde_json::{Map, Value, json};

pub const VERSION: u32 = 2;

/// Fields that it does not know stay. It goes by the fields and not by `version`, because after a
/// rollback the first release writes its own fields under the number that it found.
pub fn migrated(stored: &Value) -> Value {
    let Some(mut record) = stored.as_object().cloned() else {
        return stored.clone();
    };
    let mut take = |name| record.remove(name).unwrap_or_default();
    let (capacity, trim) = (take("capacity"), take("counterTrim"));
    let (capacity_latency, baseline) = (take("capacityLatency"), take("baselineLatency"));
    let plateaus = [take("earlierPlateau"), take("plateau")];
    let phase = record.get_mut("phase").and_then(Value::as_object_mut);
    let bound = phase.and_then(|phase| phase.remove("bound"));

    let positive = |value: &Value| value.as_f64().filter(|number| *number > 0.0);
    let mut added = Map::new();
    if let Some(seconds) = positive(&baseline) {
        added.insert("usual".into(), json!({"seconds": seconds, "at": 0.0}));
    }
    let hold = positive(&capacity_latency).or(positive(&baseline));
    if let Some((rate, hold)) = positive(&capacity["perPod"]).zip(hold) {
        // Version 1 also called a capacity measured that one slow minute had suggested.
        let mut slots = json!({"perPod": rate * hold, "measured": false, "at": 0.0});
        if positive(&baseline).is_none() {
            slots["assumedHold"] = hold.into();
        }
        added.insert("slots".into(), slots);
    }
    if let Some(trim) = positive(&trim) {
        added.insert("counters".into(), json!({"trim": trim, "at": 0.0}));
    }
    let mut overload = Map::new();
    if let Some(before) = plateaus.iter().find(|plateau| plateau.is_object()) {
        let before = json!({"pods": before["pods"], "served": before["served"]});
        overload.insert("beforeStep".into(), before);
    }
    if let Some(Value::Object(mut bound)) = bound {
        bound.retain(|name, _| !matches!(name.as_str(), "enough" | "settled"));
        overload.insert("bottleneck".into(), bound.into());
    }
    if !overload.is_empty() {
        added.insert("overload".into(), overload.into());
    }

    record.extend(added);
    if stored["version"].as_u64() < Some(VERSION.into()) {
        record.insert("version".into(), VERSION.into());
    }
    record.into()
}
