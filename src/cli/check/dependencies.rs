//! Warns of entries of `dependsOn` that the operator would ignore. They make no policy invalid,
//! because the policies of a chain may be applied in any order.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;
use kube::core::params::ListParams;
use serde::Deserialize;
use serde_json::Value;

use crate::cli::listing::{self, Fields, ListError};
use crate::policy::{Fault, PolicyKey, StarvationPolicy, consents, suggestion};

#[derive(Default)]
pub struct PolicyIndex {
    /// The `callerNamespaces` of each policy.
    policies: BTreeMap<PolicyKey, Vec<String>>,
    /// For each namespace that was looked up in the cluster, whether its policies could be listed.
    listed: BTreeMap<String, bool>,
}

fn dependencies(policy: &StarvationPolicy) -> impl Iterator<Item = PolicyKey> {
    let own = PolicyKey::of(policy);
    (policy.spec.depends_on.iter()).map(move |reference| reference.key(&own.namespace))
}

impl PolicyIndex {
    pub fn in_files<'a>(policies: impl Iterator<Item = &'a StarvationPolicy>) -> Self {
        let entry = |policy: &StarvationPolicy| {
            (PolicyKey::of(policy), policy.spec.caller_namespaces.clone())
        };
        Self {
            policies: policies.map(entry).collect(),
            listed: BTreeMap::new(),
        }
    }

    /// Adds the policies of each namespace in which the files lack a dependency.
    pub async fn add_cluster<'a>(
        &mut self,
        client: &kube::Client,
        policies: impl Iterator<Item = &'a StarvationPolicy>,
    ) -> anyhow::Result<()> {
        let named = policies.flat_map(dependencies);
        let missing = named.filter(|key| !self.policies.contains_key(key));
        let namespaces: BTreeSet<_> = missing.map(|key| key.namespace).collect();
        for namespace in namespaces {
            let keep = |policy: Value| {
                let key = PolicyKey {
                    namespace: policy.namespace().into(),
                    name: policy.name().into(),
                };
                let allowed = Vec::<String>::deserialize(&policy["spec"]["callerNamespaces"]);
                (key, allowed.unwrap_or_default())
            };
            let found =
                listing::POLICIES.list_with(client, Some(&namespace), ListParams::default(), keep);
            let found = match found.await {
                Ok(found) => Some(found),
                Err(ListError::NotServed(_)) => Some(Vec::new()),
                Err(ListError::Forbidden(..)) => None,
                Err(error) => bail!(error),
            };
            self.listed.insert(namespace, found.is_some());
            for (key, allowed) in found.into_iter().flatten() {
                self.policies.entry(key).or_insert(allowed);
            }
        }
        Ok(())
    }

    pub fn warnings(&self, policy: &StarvationPolicy) -> Vec<Fault> {
        let own = PolicyKey::of(policy);
        let warnings = dependencies(policy).enumerate().filter_map(|(index, key)| {
            let cause = self.why_ignored(&key, &own)?;
            Some(Fault::new(format!("spec.dependsOn[{index}]"), cause))
        });
        warnings.collect()
    }

    fn why_ignored(&self, key: &PolicyKey, caller: &PolicyKey) -> Option<String> {
        let (PolicyKey { namespace, name }, own) = (key, &caller.namespace);
        Some(match self.policies.get(key) {
            _ if key == caller => "names the policy itself, so it is ignored".into(),
            Some(allowed) if consents(namespace, allowed, own) => return None,
            Some(_) => format!(
                "is ignored until the policy {namespace}/{name} lists {own} in its callerNamespaces"
            ),
            None if *self.listed.get(namespace)? => {
                let known = (self.policies.keys()).filter(|known| known.namespace == *namespace);
                let hint = suggestion(name, known.map(|known| known.name.as_str()));
                format!(
                    "is ignored until the namespace {namespace} has a policy named {name}{hint}"
                )
            }
            None => format!(
                "cannot be checked, because you may not list the policies of the namespace {namespace}"
            ),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn policy(namespace: &str, name: &str, field: &str, value: Value) -> StarvationPolicy {
        let spec = json!({"targetRef": {"kind": "Deployment", "name": name}, field: value});
        let mut policy = StarvationPolicy::new(name, serde_json::from_value(spec).unwrap());
        policy.metadata.namespace = Some(namespace.into());
        policy
    }

    #[test]
    fn a_dependency_that_is_missing_or_does_not_consent_gets_a_warning() {
        let named = json!([
            {"name": "stock"},
            {"name": "stok"},
            {"name": "tax", "namespace": "money"},
            {"name": "pay", "namespace": "money"},
            {"name": "mail", "namespace": "unlisted"},
        ]);
        let policies = [
            policy("shop", "web", "dependsOn", named),
            policy("shop", "stock", "callerNamespaces", json!([])),
            policy("money", "tax", "callerNamespaces", json!(["shop"])),
            policy("money", "pay", "callerNamespaces", json!(["bank"])),
        ];
        let mut index = PolicyIndex::in_files(policies.iter());
        index.listed.insert("shop".into(), true);
        let warnings = Vec::from_iter(index.warnings(&policies[0]).iter().map(Fault::to_string));
        assert_eq!(
            warnings,
            [
                "spec.dependsOn[1]: is ignored until the namespace shop has a policy named stok; did you mean stock?",
                "spec.dependsOn[3]: is ignored until the policy money/pay lists shop in its callerNamespaces",
            ]
        );
    }
}
