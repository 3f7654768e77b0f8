//! Warnings about a user's objects on which a remedy would lose requests or be reverted. `suggest`
//! and `check` both give these warnings.

use serde_json::Value;

use super::listing::Fields;
use crate::cluster::has_shutdown_pause;
use crate::ingress::gitops_warning;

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

/// Warns if a GitOps tool would detach a limit from the route.
pub fn reverted_limit(route: &Value) -> Option<String> {
    gitops_warning(route["kind"].text(), &route["metadata"])
}
