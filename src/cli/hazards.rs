//! Warnings about a user's objects on which a remedy would lose requests or be reverted. `suggest`
//! and `check` both give these warnings.

use serde_json::Value;

use super::listing::Fields;
use crate::cluster::has_shutdown_pause;

/// The labels and annotations by which GitOps tools mark what they keep in step with Git.
const GITOPS_MARKS: [(&str, &str); 3] = [
    ("argocd.argoproj.io/tracking-id", "Argo CD"),
    ("argocd.argoproj.io/instance", "Argo CD"),
    ("kustomize.toolkit.fluxcd.io/name", "Flux"),
];

/// Warns if the pods of `template` have no `preStop` pause, so that scaling in can lose requests.
pub fn abrupt_shutdown(workload: &Value, template: &Value) -> Option<String> {
    let (kind, name) = (workload["kind"].text(), workload.name());
    (template.is_object() && !has_shutdown_pause(template)).then(|| {
        format!(
            "{kind} {name} has no preStop pause, so a pod that is scaled in can lose requests, and \
             its pods are removed one at a time. Give its container \
             `lifecycle: {{preStop: {{sleep: {{seconds: 5}}}}}}`."
        )
    })
}

/// Warns if a GitOps tool would detach Traefik's limit from the route. In these kinds of route the
/// reference to the limit is an item of a list in the spec, and such a tool restores the whole
/// list.
pub fn reverted_limit(route: &Value) -> Option<String> {
    let (kind, name, metadata) = (route["kind"].text(), route.name(), &route["metadata"]);
    let has =
        |key: &str| metadata["labels"][key].is_string() || metadata["annotations"][key].is_string();
    let (_, tool) = GITOPS_MARKS.into_iter().find(|(key, _)| has(key))?;
    matches!(kind, "IngressRoute" | "HTTPRoute" | "GRPCRoute")
        .then(|| format!("{tool} manages {kind} {name}, and removes a limit from it at each sync."))
}
