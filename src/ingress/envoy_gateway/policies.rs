//! The BackendTrafficPolicies that exist, and the routes that they cover.

use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};

use super::objects::{
    TRAFFIC_POLICY, Target, TargetSelector, TrafficPolicySpec, TrafficPolicyStatus,
};
use crate::{
    cluster::Object,
    ingress::{context::Context, json, overlay, routes::Route},
    policy::{Problem, Reason, marks::is_group_name},
};

pub struct TrafficPolicy {
    pub object: Object,
    pub spec: TrafficPolicySpec,
}

/// The BackendTrafficPolicies of a namespace, oldest first.
pub fn policies(context: &Context, namespace: &str) -> Result<Vec<TrafficPolicy>, Problem> {
    let mut objects = context.objects.list(&TRAFFIC_POLICY, namespace)?;
    objects.sort_by_key(|policy| policy.creation_timestamp());
    let read = |object: Object| {
        Ok(TrafficPolicy {
            spec: json::spec(&object)?,
            object,
        })
    };
    objects.into_iter().map(read).collect()
}

fn names(target: &Target, route: &Route) -> bool {
    target.kind == route.kind.kind && target.name == route.object.name_any()
}

impl TrafficPolicy {
    pub fn covers(&self, route: &Route) -> bool {
        let selects = |selector: &TargetSelector| {
            let labels = Selector::try_from(selector.labels.clone()).ok();
            selector.kind == route.kind.kind
                && labels.is_none_or(|l| l.matches(route.object.labels()))
        };
        (self.spec.targets()).any(|target| names(target, route) && target.section_name.is_none())
            || self.spec.selectors().iter().any(selects)
    }

    pub fn covers_a_rule(&self, route: &Route) -> bool {
        (self.spec.targets()).any(|target| names(target, route) && target.section_name.is_some())
    }

    pub fn covers_rule(&self, route: &Route, rule: &str) -> bool {
        (self.spec.targets())
            .any(|target| names(target, route) && target.section_name.as_deref() == Some(rule))
    }

    pub fn has_page_in_config_map(&self) -> bool {
        let overrides = self.object.data["spec"]["responseOverride"].as_array();
        let mut overrides = overrides.into_iter().flatten();
        overrides.any(|entry| entry["response"]["body"]["valueRef"].is_object())
    }

    pub fn check_patchable(&self, context: &Context, routes: &[Route]) -> Result<(), Problem> {
        let is_named = |target| routes.iter().any(|route| names(target, route));
        let obstacle = if !self.spec.selectors().is_empty() || !self.spec.targets().all(is_named) {
            "that policy may cover other routes too, so give this route a policy of its own"
        } else if !context.may_patch_existing() {
            "set rateLimit.patchExisting to let unstarve put its limit in that policy"
        } else {
            return Ok(());
        };
        let name = self.object.name_any();
        let message =
            format!("only BackendTrafficPolicy {name} can apply to the route: {obstacle}");
        Err(Problem::new(Reason::LimitConflict, message))
    }

    /// Why Envoy Gateway does not accept the limit in this policy. The policy's routes may be
    /// answering 500.
    pub fn refusal(&self) -> Option<String> {
        let object = &self.object;
        overlay::annotated_limit(object)?;
        let status: TrafficPolicyStatus = json::parse(object, &object.data["status"]).ok()?;
        let mut conditions = status
            .ancestors
            .iter()
            .flat_map(|ancestor| &ancestor.conditions);
        // A group's policy is `Conflicted` until the common policy no longer names the same target.
        let is_group = is_group_name(&object.name_any());
        let refused = conditions.find(|condition| {
            condition.r#type == "Accepted"
                && condition.status == "False"
                && !(is_group && condition.reason == "Conflicted")
                && condition.observed_generation == object.metadata.generation
        })?;
        Some(format!(
            "Envoy Gateway did not accept BackendTrafficPolicy {} ({}: {:.300})",
            object.name_any(),
            refused.reason,
            refused.message
        ))
    }
}
