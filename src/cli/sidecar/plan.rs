//! Decides what to print. No object depends on another one's being applied, so the Services keep
//! their endpoints even if kubectl fails halfway.
//!
//! A Service's `targetPort` must be a name. That name then moves from the application's port to the
//! sidecar's, so that pods with and without the sidecar serve side by side.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use serde_json::{Value, json};

use super::{
    manifest, network_policies, obstacles,
    port::{self, ApplicationPort},
    target::{Target, containers, port_number},
    template::{self, Installed, items_mut, named},
};
use crate::{
    cli::listing::Fields,
    ingress::pod_proxy::sidecar::{
        APPLICATION_PORT_NAME, CONTAINER, CONTROL_PORT_NAME, TRAFFIC_PORT,
    },
};

/// The annotation of a Service that maps each changed `port` to its former `targetPort`, in JSON.
const FORMER_TARGETS: &str = "unstarve.io/former-target-ports";

pub struct Request {
    pub image: String,
    pub port: Option<String>,
    pub operator: String,
    pub ignores_network_policies: bool,
}

#[derive(Default)]
pub struct Plan {
    pub manifests: Vec<Value>,
    pub notes: Vec<String>,
}

impl Plan {
    fn set_template(&mut self, target: &Target, template: Value) {
        let mut wanted = target.workload.clone();
        wanted["spec"]["template"] = template;
        (self.manifests).push(manifest::write(&target.workload, &wanted));
    }
}

pub fn add(target: &Target, request: &Request) -> anyhow::Result<Plan> {
    let present = Installed::find(target.template());
    check_applied_by_kubectl(target)?;
    let mut template = template::without_sidecar(target.template());
    obstacles::check(target, &template)?;
    let wanted =
        (request.port.as_deref()).or(present.as_ref().map(|found| &*found.application_port));
    // A Service that names the sidecar's port by number leads to the application too.
    let mut services = target.services.clone();
    for service in &mut services {
        for entry in items_mut(&mut service["spec"], "ports") {
            if let Some(present) = present
                .as_ref()
                .filter(|_| entry["targetPort"] == TRAFFIC_PORT)
            {
                entry["targetPort"] = present.port_name.clone().into();
            }
        }
    }
    let port = port::choose(&template, &Vec::from_iter(&services), wanted)?;

    let mut plan = Plan::default();
    plan.notes
        .extend(check_network_policies(target, request, &port)?);
    plan.notes
        .extend(obstacles::rollout_warnings(target, port.container));
    plan.notes
        .extend(obstacles::later_warnings(target, port.number));
    let Some(name) = &port.name else {
        let name = template::name_port(&mut template, &port);
        plan.set_template(target, template);
        plan.notes.push(format!(
            "this is step 1 of 2, which only gives port {} the name {name}. When the rollout has \
             finished, run the same command again to add the sidecar.",
            port.number
        ));
        return Ok(plan);
    };

    let config_map = config_map(&target.workload);
    let mut families =
        (target.services.iter()).flat_map(|service| service["spec"]["ipFamilies"].items());
    // A node without IPv6 cannot listen on `::`.
    let listen = if families.any(|family| family == "IPv6") {
        "::"
    } else {
        "0.0.0.0"
    };
    let sidecar = Installed {
        listen: listen.into(),
        image: request.image.clone(),
        operator: request.operator.clone(),
        application_port: port.number.to_string(),
        port_name: name.clone(),
        config_map: config_map.name().into(),
    };
    plan.manifests.push(config_map);
    for service in &target.services {
        let Some(wanted) = with_named_target(service, port.number, name) else {
            continue;
        };
        check_pods_have_name(target, service, port.number, name)?;
        plan.manifests.push(manifest::write(service, &wanted));
        plan.notes.push(format!(
            "Service {} now finds its pods' port by the name {name}. A pod without that name gets \
             no traffic, so keep the name in the workload's own manifest.",
            service.name()
        ));
    }
    sidecar.add_to(&mut template, port.container);
    plan.set_template(target, template);
    let outdated = present.filter(|present| present.config_map != sidecar.config_map);
    plan.notes
        .extend(outdated.map(|present| unused_config_map(target, &present)));
    Ok(plan)
}

pub fn remove(target: &Target) -> anyhow::Result<Plan> {
    let present = Installed::find(target.template());
    check_applied_by_kubectl(target)?;
    let mut template = template::without_sidecar(target.template());
    let mut plan = Plan::default();
    let (mut needs_name, mut needs_another_run) = (false, false);
    for service in &target.services {
        let targets = || (service["spec"]["ports"].items()).map(|entry| &entry["targetPort"]);
        let goes_with_sidecar =
            |target: &&Value| **target == APPLICATION_PORT_NAME || **target == TRAFFIC_PORT;
        if let Some(lost) = targets()
            .find(goes_with_sidecar)
            .filter(|_| present.is_some())
        {
            bail!(
                "Service {} has the targetPort {lost}, which goes with the sidecar. Give it the \
                 number of the application's port first",
                service.name()
            );
        }
        let uses_given_name = targets().any(template::is_given_name);
        needs_name |= uses_given_name;
        let serves_other_sidecars = target.pods_behind(service).any(|pod| {
            !target.owns(pod) && containers(pod).any(|container| container["name"] == CONTAINER)
        });
        if let Some(wanted) = with_former_targets(service).filter(|_| !serves_other_sidecars) {
            plan.manifests.push(manifest::write(service, &wanted));
            needs_another_run |= uses_given_name;
        }
    }
    if !needs_name {
        template::unname_port(&mut template);
    }
    plan.set_template(target, template);
    if let Some(present) = &present {
        plan.notes.push(unused_config_map(target, present));
        if !has_sidecar(&manifest::last_applied(&target.workload)) {
            let note = "the sidecar was applied with --server-side, so apply this in the same way.";
            plan.notes.push(note.into());
        }
    }
    if needs_another_run {
        plan.notes.push(
            "the port keeps the name that it was given. To remove that too, which replaces the \
             pods once more, run the same command again."
                .into(),
        );
    }
    Ok(plan)
}

fn has_sidecar(workload: &Value) -> bool {
    !named(
        &workload["spec"]["template"]["spec"]["initContainers"],
        CONTAINER,
    )
    .is_null()
}

/// kubectl can change or remove only a sidecar that it has applied itself.
fn check_applied_by_kubectl(target: &Target) -> anyhow::Result<()> {
    let workload = &target.workload;
    ensure!(
        Installed::find(target.template()).is_none()
            || has_sidecar(&manifest::write(workload, workload)),
        "its sidecar was not added with `kubectl apply`, but by a tool such as Helm. Change it in \
         the workload's source, as examples/sidecar shows"
    );
    Ok(())
}

/// Returns the warnings.
fn check_network_policies(
    target: &Target,
    request: &Request,
    port: &ApplicationPort,
) -> anyhow::Result<Vec<String>> {
    let findings = match &target.network_policies {
        Ok(policies) => network_policies::examine(policies, target.template(), port),
        Err(error) => {
            return Ok(vec![format!(
                "{error}. Check that they admit callers to port {TRAFFIC_PORT}, and the operator to \
                 the port {CONTROL_PORT_NAME}."
            )]);
        }
    };
    // A warning would come too late, because the manifests go straight to kubectl.
    if let Some(first) = findings
        .blocking
        .first()
        .filter(|_| !request.ignores_network_policies)
    {
        bail!("{first} first, or pass --ignore-network-policies");
    }
    Ok([findings.blocking, findings.warnings].concat())
}

/// The name holds a digest of the files. So a new configuration replaces the pods, and the old pods
/// and a rollback keep the old one.
fn config_map(workload: &Value) -> Value {
    let files = json!(template::config_files());
    let digest = ring::digest::digest(&ring::digest::SHA256, files.to_string().as_bytes());
    let digest = digest.as_ref()[..4]
        .iter()
        .map(|byte| format!("{byte:02x}"));
    let name = format!("{:.200}", workload.name());
    let name = name.trim_end_matches(['.', '-']);
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {
            "name": format!("{name}-{CONTAINER}-{}", String::from_iter(digest)),
            "namespace": workload.namespace(),
            "labels": {"app.kubernetes.io/name": CONTAINER},
        },
        "immutable": true,
        "data": files,
    })
}

fn unused_config_map(target: &Target, former: &Installed) -> String {
    format!(
        "after the rollout, only a rollback needs the sidecar's former configuration. To delete \
         it: kubectl delete configmap {} -n {}",
        former.config_map,
        target.workload.namespace()
    )
}

fn former_targets(service: &Value) -> BTreeMap<String, u64> {
    let text = service["metadata"]["annotations"][FORMER_TARGETS].text();
    serde_json::from_str(text).unwrap_or_default()
}

/// The Service with `name` in place of each `targetPort` that is `number`, if it has one.
fn with_named_target(service: &Value, number: u64, name: &str) -> Option<Value> {
    let (mut wanted, mut former) = (service.clone(), former_targets(service));
    for entry in items_mut(&mut wanted["spec"], "ports") {
        if *port::target_port(entry) == number && port::can_reach_sidecar(service, entry) {
            entry["targetPort"] = name.into();
            former.insert(entry["port"].to_string(), number);
        }
    }
    (wanted != *service).then(|| {
        wanted["metadata"]["annotations"][FORMER_TARGETS] = json!(former).to_string().into();
        wanted
    })
}

/// Reverses `with_named_target`.
fn with_former_targets(service: &Value) -> Option<Value> {
    let (mut wanted, former) = (service.clone(), former_targets(service));
    template::remove_nested(&mut wanted["metadata"], "annotations", FORMER_TARGETS)?;
    for entry in items_mut(&mut wanted["spec"], "ports") {
        let number = former.get(&entry["port"].to_string());
        if let Some(number) = number.filter(|_| entry["targetPort"].is_string()) {
            entry["targetPort"] = (*number).into();
        }
    }
    Some(wanted)
}

/// A Service drops each pod that lacks the name of its `targetPort`.
fn check_pods_have_name(
    target: &Target,
    service: &Value,
    number: u64,
    name: &str,
) -> anyhow::Result<()> {
    let has_name = |pod: &&Value| {
        let found = port_number(pod, &name.into());
        found == Some(number) || found == Some(TRAFFIC_PORT.into())
    };
    let Some(pod) = target.pods_behind(service).find(|pod| !has_name(pod)) else {
        return Ok(());
    };
    let step = match target.owns(pod) {
        true => "Wait until the rollout has finished",
        false => "That pod is another workload's: name its port too",
    };
    bail!(
        "Service {} would lose the pod {}, whose port {number} is not named {name}. {step}, and \
         run this command again",
        service.name(),
        pod.name()
    )
}
