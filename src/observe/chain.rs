//! Reads a policy's place in its call chain from the stored statuses of the other policies. It makes
//! no request to the API server.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use crate::cluster::StoredPolicy;
use crate::decide::{ChainState, StarvingDependency, WaitingCallers};
use crate::policy::{BlockedBy, PolicyKey, Seconds, UnixTime, Verdict, consents};

/// A dependency is looked for at most this many calls away.
const DEEPEST: usize = 8;
/// A status in an episode is refreshed every 10 s to 30 s. An older one is no longer kept up.
const STATUS_LIFETIME: Seconds = 90.0;

/// The policies that the operator knows.
pub struct KnownPolicies<'a> {
    pub get: &'a dyn Fn(&PolicyKey) -> Option<Arc<StoredPolicy>>,
    /// Gives the policies whose status shows an episode.
    pub in_episode: &'a dyn Fn() -> Vec<Arc<StoredPolicy>>,
}

impl KnownPolicies<'_> {
    pub fn chain_of(&self, stored: &StoredPolicy, now: UnixTime) -> ChainState {
        let mut chain = ChainState::default();
        for key in named_by(stored).filter(|key| *key != stored.key) {
            match self.open_to(&key, &stored.key.namespace) {
                Some(_) => chain.has_dependencies = true,
                None => chain.notes.push(why_ignored(&key, &stored.key.namespace)),
            }
        }
        if !chain.has_dependencies && !stored.status.is_in_episode() {
            return chain;
        }
        let in_episode = (self.in_episode)();
        if in_episode.is_empty() {
            return chain;
        }
        chain.starving = self.deepest_starving(stored, now);
        let own = BlockedBy::from(&stored.key);
        let callers = in_episode.iter().filter(|other| {
            other.status.blocked_by.as_ref() == Some(&own) && is_starving(other, now)
        });
        let count = callers.count() as u32;
        chain.callers = (count > 0).then_some(WaitingCallers { policy: own, count });
        chain
    }

    /// The policy, if it exists and lets policies in `namespace` depend on it.
    fn open_to(&self, key: &PolicyKey, namespace: &str) -> Option<Arc<StoredPolicy>> {
        (self.get)(key).filter(|found| {
            let allowed = &found.policy.spec.caller_namespaces;
            !found.is_deleted() && consents(&key.namespace, allowed, namespace)
        })
    }

    /// Looks only at policies that consent to the `caller` itself, so that nothing of another
    /// namespace shows in its status without consent. A healthy service does not end the search,
    /// because a service with threads to spare passes a delay on without starving.
    fn deepest_starving(&self, caller: &StoredPolicy, now: UnixTime) -> Option<StarvingDependency> {
        let mut seen = BTreeSet::from([caller.key.clone()]);
        let mut next: VecDeque<_> = named_by(caller).map(|key| (key, 1)).collect();
        let mut starving = Vec::new();
        while let Some((key, depth)) = next.pop_front() {
            if depth > DEEPEST || !seen.insert(key.clone()) {
                continue;
            }
            let Some(found) = self.open_to(&key, &caller.key.namespace) else {
                continue;
            };
            next.extend(named_by(&found).map(|key| (key, depth + 1)));
            starving.extend(is_starving(&found, now).then_some(found));
        }
        // The list is in order of depth. A service that waits for another is not the one at fault,
        // however deep it is.
        starving.sort_by_key(|found| found.status.blocked_by.is_none());
        let deepest = (starving.iter().rev()).find(|found| !self.calls(found, &caller.key))?;
        let verdict = deepest.status.verdict;
        Some(StarvingDependency {
            policy: BlockedBy::from(&deepest.key),
            is_overloaded: verdict.is_starved() && verdict != Verdict::StuckPod,
        })
    }

    /// Whether `from` depends on `target`, at any depth. Services in a cycle must not wait for one
    /// another, or none of them would get pods. Each link counts if its own caller has consent,
    /// because a cycle may pass through namespaces that `target` cannot see.
    fn calls(&self, from: &Arc<StoredPolicy>, target: &PolicyKey) -> bool {
        let (mut seen, mut next) = (BTreeSet::new(), vec![from.clone()]);
        while let Some(caller) = next.pop() {
            let called =
                named_by(&caller).filter_map(|key| self.open_to(&key, &caller.key.namespace));
            next.extend(called.filter(|found| seen.insert(found.key.clone())));
        }
        seen.contains(target)
    }
}

fn named_by(caller: &StoredPolicy) -> impl Iterator<Item = PolicyKey> {
    let references = caller.policy.spec.depends_on.iter();
    references.map(|reference| reference.key(&caller.key.namespace))
}

/// Whether a current status shows an episode. An episode outlasts its queue by some seconds, in which
/// the callers work off their own backlog. An episode that is open for want of data does not count.
fn is_starving(stored: &StoredPolicy, now: UnixTime) -> bool {
    let status = &stored.status;
    let age = status
        .updated_at
        .as_ref()
        .map(|at| now - UnixTime::from(at));
    status.is_in_episode()
        && status.verdict != Verdict::Unknown
        && age.is_some_and(|age| age.abs() < STATUS_LIFETIME)
}

/// For another namespace, the note does not tell whether the policy exists.
fn why_ignored(key: &PolicyKey, own_namespace: &str) -> String {
    let PolicyKey { namespace, name } = key;
    match namespace == own_namespace {
        true => format!(
            "The dependency {name} is ignored, because this namespace has no policy of that name. \
             Create that policy, or correct dependsOn"
        ),
        false => format!(
            "The dependency {namespace}/{name} is ignored. That policy must exist in a namespace \
             that the operator watches, and must list {own_namespace} in its callerNamespaces"
        ),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Each policy is `NAMESPACE/NAME: {calls, admits, verdict, blockedBy, age}`.
    fn chain_of(caller: &str, policies: &str) -> ChainState {
        let now = UnixTime::from_secs(10_000.0);
        let reference = |text: &str| {
            let (namespace, name) = text.split_once('/').unwrap();
            json!({"namespace": namespace, "name": name})
        };
        let stored = |(key, fields): (String, Value)| {
            let calls = fields["calls"].as_array().into_iter().flatten();
            let calls = calls.map(|called| reference(called.as_str().unwrap()));
            let updated_at: k8s_openapi::apimachinery::pkg::apis::meta::v1::Time =
                (now - fields["age"].as_f64().unwrap_or(1.0)).into();
            let object = json!({
                "metadata": reference(&key),
                "spec": {
                    "targetRef": {"kind": "Deployment", "name": "app"},
                    "dependsOn": Vec::from_iter(calls),
                    "callerNamespaces": fields.get("admits").unwrap_or(&json!([])),
                },
                "status": {
                    "verdict": fields["verdict"].as_str().unwrap_or("Healthy"),
                    "blockedBy": fields["blockedBy"].as_str().map(reference),
                    "updatedAt": updated_at,
                },
            });
            let raw = serde_json::from_str(&object.to_string()).unwrap();
            Arc::new(StoredPolicy::reduce(&raw).unwrap())
        };
        let policies: serde_json::Map<_, _> = serde_yaml::from_str(policies).unwrap();
        let all: Vec<_> = policies.into_iter().map(stored).collect();
        let is_caller =
            |stored: &&Arc<StoredPolicy>| BlockedBy::from(&stored.key).to_string() == caller;
        let known = KnownPolicies {
            get: &|key| all.iter().find(|stored| stored.key == *key).cloned(),
            in_episode: &|| {
                let troubled = all.iter().filter(|stored| stored.status.is_in_episode());
                troubled.cloned().collect()
            },
        };
        known.chain_of(all.iter().find(is_caller).unwrap(), now)
    }

    fn blamed(caller: &str, policies: &str) -> Option<String> {
        Some(chain_of(caller, policies).starving?.policy.to_string())
    }

    #[test]
    fn the_deepest_starving_service_is_named_even_behind_a_healthy_one() {
        for middle in ["Healthy", "Starving"] {
            let policies = format!(
                "{{s/web: {{calls: [s/api]}}, s/api: {{calls: [s/stock], verdict: {middle}}}, \
                 s/stock: {{calls: [s/tax], verdict: Starving}}, s/tax: {{}}}}"
            );
            assert_eq!(blamed("s/web", &policies).unwrap(), "s/stock");
            assert_eq!(blamed("s/stock", &policies), None);
        }
    }

    #[test]
    fn of_two_direct_dependencies_the_one_that_waits_for_the_other_is_not_named() {
        let policies = "
s/web: {calls: [s/stock, s/api], verdict: DependencyBound, blockedBy: s/stock}
s/api: {calls: [s/stock], verdict: DependencyBound, blockedBy: s/stock}
s/stock: {verdict: Starving}";
        assert_eq!(blamed("s/web", policies).unwrap(), "s/stock");
        assert_eq!(chain_of("s/stock", policies).callers.unwrap().count, 2);
        assert_eq!(chain_of("s/api", policies).callers, None);
    }

    #[test]
    fn nothing_of_another_namespace_shows_without_its_consent_to_the_caller() {
        let policies = |admits: &str| {
            format!(
                "{{a/web: {{calls: [b/api]}}, \
                 b/api: {{calls: [c/stock], admits: [a], verdict: DependencyBound, blockedBy: c/stock}}, \
                 c/stock: {{admits: {admits}, verdict: Starving}}}}"
            )
        };
        assert_eq!(blamed("a/web", &policies("[b]")).unwrap(), "b/api");
        assert_eq!(blamed("a/web", &policies("[a, b]")).unwrap(), "c/stock");
        assert_eq!(blamed("a/web", &policies("['*']")).unwrap(), "c/stock");

        let refused = chain_of("b/api", &policies("[]"));
        assert_eq!(refused, chain_of("b/api", "b/api: {calls: [c/stock]}"));
        assert!(!refused.has_dependencies && refused.starving.is_none());
        assert!(refused.notes[0].contains("list b in its callerNamespaces"));
    }

    #[test]
    fn services_in_a_cycle_do_not_wait_for_one_another() {
        let policies = "
a/one: {calls: [a/one, b/two], admits: [c], verdict: Starving}
b/two: {calls: [c/three], admits: [a], verdict: Starving}
c/three: {calls: [a/one], admits: [b], verdict: Starving}
a/web: {calls: [a/one]}";
        for member in ["a/one", "b/two", "c/three"] {
            assert_eq!(blamed(member, policies), None, "{member}");
        }
        assert_eq!(blamed("a/web", policies).unwrap(), "b/two");
    }

    #[test]
    fn a_cycle_still_waits_for_a_service_below_it() {
        let policies = "
s/one: {calls: [s/two], verdict: Starving}
s/two: {calls: [s/one, s/stock], verdict: Starving}
s/stock: {verdict: StuckPod}";
        let starving = chain_of("s/one", policies).starving.unwrap();
        assert_eq!(
            (&*starving.policy.name, starving.is_overloaded),
            ("stock", false)
        );
    }

    #[test]
    fn a_status_that_nobody_keeps_up_blocks_no_caller() {
        for (age, is_blamed) in [(30, true), (100, false), (-100, false)] {
            let policies =
                format!("{{s/web: {{calls: [s/api]}}, s/api: {{verdict: Starving, age: {age}}}}}");
            assert_eq!(blamed("s/web", &policies).is_some(), is_blamed, "{age}");
        }
    }
}
