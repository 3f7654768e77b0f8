use serde::Deserialize;
use serde_json::{Value, json};

use crate::{cluster::StoredPolicy, decide::law::Record, policy::LimitUndo};

/// Policies as released operators stored them. Files may be added, and never edited.
const STORED: [&str; 1] = [include_str!("../../tests/data/stored/0.1.0.json")];

fn read(json: &str) -> StoredPolicy {
    StoredPolicy::reduce(&serde_json::from_str(json).unwrap()).unwrap()
}

/// Every value in `old` is in `new`, at the same place.
fn assert_kept(old: &Value, new: &Value, path: &str) {
    match old {
        Value::Object(fields) => {
            for (name, value) in fields {
                assert_kept(value, &new[name], &format!("{path}.{name}"));
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                assert_kept(item, &new[index], &format!("{path}[{index}]"));
            }
        }
        Value::Number(number) => assert_eq!(number.as_f64(), new.as_f64(), "{path}"),
        other => assert_eq!(other, new, "{path}"),
    }
}

#[test]
fn a_stored_status_opens_whole() {
    for text in STORED {
        let old = &serde_json::from_str::<Value>(text).unwrap()["status"];
        let StoredPolicy {
            status, unreadable, ..
        } = read(text);
        assert_eq!(unreadable, None);
        assert_kept(old, &json!(status), "status");
        let migrated = Record::migrated(&status.record);
        let record = Record::deserialize(&migrated).unwrap();
        assert_kept(&migrated, &json!(record), "record");
        assert_kept(
            &old["record"]["episodes"],
            &migrated["episodes"],
            "episodes",
        );
        assert!(record.overloaded_since.is_some());
        let limit = LimitUndo::deserialize(&status.undo.limit).unwrap();
        assert_kept(&old["undo"]["limit"], &json!(limit), "undo.limit");
    }
}

#[test]
fn the_undo_record_survives_damage_elsewhere() {
    let sound = read(STORED[0]).status.undo;
    let mut object: Value = serde_json::from_str(STORED[0]).unwrap();
    object["status"]["verdict"] = json!("FromALaterRelease");
    object["spec"]["scaling"] = json!("NESTED");
    let nested = format!("{}{}", "[".repeat(1000), "]".repeat(1000));
    let damaged = read(&object.to_string().replace("\"NESTED\"", &nested));
    assert!(!sound.is_empty());
    assert_eq!(damaged.status.undo, sound);
    assert!(damaged.unreadable.unwrap().message.contains("scaling"));
}
