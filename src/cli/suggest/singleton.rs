//! Finds signs that a workload cannot safely be scaled out, or scaled in again.

use serde_json::Value;

use super::{inventory::Inventory, workload::Workload};
use crate::cli::listing::{self, Fields};

/// Kinds of volume that only one node can write to.
const DISKS: [&str; 9] = [
    "awsElasticBlockStore",
    "azureDisk",
    "cinder",
    "fc",
    "gcePersistentDisk",
    "iscsi",
    "portworxVolume",
    "rbd",
    "vsphereVolume",
];

/// Why the workload should keep its replicas as they are, if it should.
pub fn why_not_scalable(workload: &Workload, inventory: &Inventory) -> Option<String> {
    // An autoscaler shows that the workload's owner allows scaling.
    if workload.autoscaler().is_some() {
        return None;
    }
    if workload.kind() == "StatefulSet" {
        return Some("a StatefulSet's pods may hold data or be members of a quorum".into());
    }
    let mut volumes = workload.template["spec"]["volumes"].items();
    let volume = volumes.find_map(|volume| unshared_volume(volume, workload, inventory));
    volume.or_else(|| never_runs_twice(workload))
}

fn unshared_volume(volume: &Value, workload: &Workload, inventory: &Inventory) -> Option<String> {
    let Some(name) = volume["persistentVolumeClaim"]["claimName"].as_str() else {
        let kind = DISKS.iter().find(|kind| volume[**kind].is_object())?;
        let name = volume["name"].text();
        return Some(format!("its pods would share the {kind} volume {name}"));
    };
    let Some(claim) = inventory.get(listing::VOLUME_CLAIMS, workload.namespace(), name) else {
        return Some(format!(
            "its pods would share the claim {name}, whose access modes could not be read"
        ));
    };
    let modes = Vec::from_iter(claim["spec"]["accessModes"].items().map(Fields::text));
    let is_shared = modes.iter().any(|mode| mode.ends_with("Many"));
    (!is_shared).then(|| {
        format!(
            "its pods would share the {} claim {name}",
            modes.join(" and ")
        )
    })
}

fn never_runs_twice(workload: &Workload) -> Option<String> {
    let strategy = &workload.object["spec"]["strategy"];
    let surge = &strategy["rollingUpdate"]["maxSurge"];
    let setting = match strategy["type"].text() {
        _ if workload.replicas() > 1 => return None,
        "Recreate" => "the strategy Recreate",
        _ if *surge == 0 || *surge == "0%" => "maxSurge 0",
        _ => return None,
    };
    Some(format!(
        "with one replica and {setting}, it is set up never to run twice"
    ))
}
