//! Evidence that a pod with Traefik's labels is a real Traefik.
//!
//! Anybody can put those labels on a pod, and a tenant may be able to create a namespace named
//! `traefik`. So the evidence comes from objects that such a tenant cannot create.

use kube::{ResourceExt, core::DynamicObject};
use serde_json::{Value, json};

use super::discovery::INGRESS_CONTROLLER;
use crate::{
    cluster::{Kind, Object, Objects},
    ingress::pruning::kind,
    policy::{Problem, Reason},
};

/// The namespace in which k3s installs Traefik. No tenant can own it.
const SYSTEM_NAMESPACE: &str = "kube-system";
/// The namespace under which the objects of a cluster-scoped kind are looked up.
const CLUSTER_SCOPE: &str = "";

const INGRESS_CLASS: Kind = kind("networking.k8s.io", "v1", "IngressClass", "ingressclasses");
const CLUSTER_ROLE_BINDING: Kind = binding_kind("ClusterRoleBinding", "clusterrolebindings");
const ROLE_BINDING: Kind = binding_kind("RoleBinding", "rolebindings");

/// Fails unless the cluster shows that an admin has installed Traefik in `namespace`.
pub fn check_namespace(objects: &dyn Objects, namespace: &str) -> Result<(), Problem> {
    if namespace == SYSTEM_NAMESPACE {
        return Ok(());
    }
    let classes = objects.peek(&INGRESS_CLASS, CLUSTER_SCOPE, None)?;
    let is_traefiks = |class: &&Object| class.data["spec"]["controller"] == INGRESS_CONTROLLER;
    for class in classes.iter().filter(is_traefiks) {
        // Helm notes the namespace of its release. A chart that was only rendered, as by Argo CD,
        // has no such annotation.
        let is_there = match class.annotations().get("meta.helm.sh/release-namespace") {
            Some(release_namespace) => release_namespace == namespace,
            None => has_cluster_role(objects, namespace)?,
        };
        if is_there {
            return Ok(());
        }
    }
    let message = format!("no IngressClass shows that the pods in {namespace} are Traefik's");
    Err(Problem::new(Reason::NoData, message))
}

/// Whether an admin has given rights in the whole cluster to a service account of `namespace`, as
/// Traefik's chart does.
fn has_cluster_role(objects: &dyn Objects, namespace: &str) -> Result<bool, Problem> {
    let prefix = user_name(namespace, "");
    let bindings = objects.peek(&CLUSTER_ROLE_BINDING, CLUSTER_SCOPE, None)?;
    let mut subjects = (bindings.iter()).flat_map(|binding| subjects_of(binding));
    Ok(subjects.any(|subject| subject.starts_with(&prefix)))
}

/// Whether a service account may have any rights in `namespace`. A Traefik without rights there
/// cannot read the namespace's routes, and so cannot serve them.
///
/// Every binding counts, whatever its role. The answer is also true if the bindings cannot be read,
/// because overlooking a real Traefik could open a protected route.
pub fn may_have_rights(
    objects: &dyn Objects,
    account_namespace: &str,
    account: &str,
    namespace: &str,
) -> Result<bool, Problem> {
    let subjects = [
        &user_name(account_namespace, account),
        &format!("system:serviceaccounts:{account_namespace}"),
        "system:serviceaccounts",
        "system:authenticated",
    ];
    // A lookup starts its watch, so both lookups are made before a failure is returned.
    let lookups = [
        objects.peek(&CLUSTER_ROLE_BINDING, CLUSTER_SCOPE, Some(&subjects)),
        objects.peek(&ROLE_BINDING, namespace, Some(&subjects)),
    ];
    for lookup in lookups {
        match lookup {
            Ok(bindings) if bindings.is_empty() => {}
            Err(problem) if problem.reason.is_transient() => return Err(problem),
            _ => return Ok(true),
        }
    }
    Ok(false)
}

fn user_name(namespace: &str, account: &str) -> String {
    format!("system:serviceaccount:{namespace}:{account}")
}

/// A kind of binding, which can be looked up by the names of the users and groups that it binds.
const fn binding_kind(name: &'static str, plural: &'static str) -> Kind {
    Kind {
        prune: keep_subjects,
        refers_to: subjects_of,
        ..kind("rbac.authorization.k8s.io", "v1", name, plural)
    }
}

fn subjects_of(binding: &DynamicObject) -> Vec<&str> {
    let subjects = binding.data["subjects"].as_array().into_iter().flatten();
    subjects.filter_map(Value::as_str).collect()
}

/// Keeps only the names of a binding's subjects. It drops the groups of Kubernetes' default
/// bindings, which let every account discover the API and read nothing else.
fn keep_subjects(binding: &mut DynamicObject) {
    let is_default = binding.labels().contains_key("kubernetes.io/bootstrapping");
    let own_namespace = binding.namespace().unwrap_or_default();
    let subjects = binding.data["subjects"].as_array().into_iter().flatten();
    let names = subjects.filter_map(|subject| {
        let name = subject["name"].as_str()?;
        match subject["kind"].as_str()? {
            "ServiceAccount" => {
                let namespace = subject["namespace"]
                    .as_str()
                    .filter(|text| !text.is_empty());
                Some(user_name(namespace.unwrap_or(&own_namespace), name))
            }
            "Group" if is_default => None,
            _ => Some(name.to_owned()),
        }
    });
    binding.data = json!({"subjects": names.collect::<Vec<_>>()});
    binding.metadata.managed_fields = None;
    binding.metadata.annotations = None;
    binding.metadata.labels = None;
}
