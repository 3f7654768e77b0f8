//! Warns of a route from which a GitOps tool would remove the reference to a limit.

use serde_json::Value;

/// The labels and annotations that GitOps tools put on the objects which they keep in step with Git.
const TRACKING_KEYS: [(&str, &str); 3] = [
    ("argocd.argoproj.io/tracking-id", "Argo CD"),
    ("argocd.argoproj.io/instance", "Argo CD"),
    ("kustomize.toolkit.fluxcd.io/name", "Flux"),
];

/// The warning for a route that is to refer to a limit. In these kinds the reference goes into a
/// list in the spec, and a GitOps tool puts such a list back whole.
pub fn gitops_warning(kind: &str, metadata: &Value) -> Option<String> {
    let has =
        |key: &str| metadata["labels"][key].is_string() || metadata["annotations"][key].is_string();
    let (_, tool) = TRACKING_KEYS.into_iter().find(|(key, _)| has(key))?;
    let name = metadata["name"].as_str()?;
    matches!(kind, "IngressRoute" | "HTTPRoute" | "GRPCRoute")
        .then(|| format!("{tool} manages {kind} {name}, and removes a limit from it at each sync."))
}
