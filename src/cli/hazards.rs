//! What in a user's objects makes a remedy costly or short-lived. `suggest` and `check` both say so.

use serde_json::Value;

use super::listing::Fields;
use crate::cluster::has_shutdown_pause;

/// The labels and annotations by which GitOps tools mark what they keep in step with Git.
const GITOPS_MARKS: [(&str, &str); 3] = [
    ("argocd.argoproj.io/tracking-id", "Argo CD"),
    ("argocd.argoproj.io/instance", "Argo CD"),
    ("kustomize.toolkit.fluxcd.io/name", "Flux"),
];

/// For a workload that may be scaled in, with its pods' `template`.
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

/// For a route on which Traefik is to limit traffic. The reference to the limit goes into a list
/// in the spec of these kinds, and a GitOps tool puts such a list back whole.
pub fn reverted_limit(route: &Value) -> Option<String> {
    let (kind, name, metadata) = (route["kind"].text(), route.name(), &route["metadata"]);
    let has =
        |key: &str| metadata["labels"][key].is_string() || metadata["annotations"][key].is_string();
    let (_, tool) = GITOPS_MARKS.into_iter().find(|(key, _)| has(key))?;
    matches!(kind, "IngressRoute" | "HTTPRoute" | "GRPCRoute")
        .then(|| format!("{tool} manages {kind} {name}, and removes a limit from it at each sync."))
}
