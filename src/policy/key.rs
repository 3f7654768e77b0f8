//! A policy's namespace and name.

use kube::ResourceExt;

use super::{
    BlockedBy, PolicyRef, StarvationPolicy,
    marks::{NAME_PREFIX, fnv1a},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PolicyKey {
    pub namespace: String,
    pub name: String,
}

impl PolicyKey {
    pub fn of(policy: &StarvationPolicy) -> Self {
        Self {
            namespace: policy.namespace().unwrap_or_else(|| "default".into()),
            name: policy.name_any(),
        }
    }

    /// The name of the object that is created for the policy. Running clusters hold these names,
    /// so the recipe must not change.
    ///
    /// Without the hash, two policies could share a Middleware's internal name, because Traefik
    /// joins namespace and name with a dash and collapses punctuation.
    pub fn own_name(&self) -> String {
        let Self { namespace, name } = self;
        let hash = fnv1a(&format!("{namespace}/{name}"));
        let short: String = name.chars().take(40).collect();
        let words = short.split(['.', '-']).filter(|word| !word.is_empty());
        let words: Vec<_> = words.collect();
        format!("{NAME_PREFIX}{}-{hash:08x}", words.join("-"))
    }
}

impl PolicyRef {
    /// The policy that is meant when a policy in `own_namespace` has this reference.
    pub fn key(&self, own_namespace: &str) -> PolicyKey {
        PolicyKey {
            namespace: self.namespace.as_deref().unwrap_or(own_namespace).into(),
            name: self.name.clone(),
        }
    }
}

impl From<&PolicyKey> for BlockedBy {
    fn from(key: &PolicyKey) -> Self {
        Self {
            name: key.name.clone(),
            namespace: key.namespace.clone(),
        }
    }
}
