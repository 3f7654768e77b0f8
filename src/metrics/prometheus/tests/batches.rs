//! How the pods of many policies are divided among queries.

use super::support::source;
use crate::metrics::PodCounts;
use crate::metrics::prometheus::pods::{Batch, CONTAINER, Extras, PodSelection, SCRAPE};
use crate::policy::Runtime;
use crate::runtimes;

const PODS_EACH: usize = 5;

/// A cluster in which every pod has a policy.
fn fleet(policies: usize, per_namespace: usize) -> Vec<PodSelection> {
    let selection = |index: usize| PodSelection {
        namespace: format!("team-{:04}", index / per_namespace),
        prefix: format!("a-rather-long-name-{index}-"),
        pods: PODS_EACH,
        pod_counts: Some(PodCounts {
            in_namespace: per_namespace * PODS_EACH,
            in_cluster: policies * PODS_EACH,
        }),
    };
    (0..policies).map(selection).collect()
}

fn cover<'a>(selections: impl IntoIterator<Item = &'a PodSelection>) -> Vec<Batch<'a>> {
    let selections: Vec<_> = selections.into_iter().collect();
    let source = source("http://localhost", "");
    let batches = Batch::cover(&source, &CONTAINER, &selections, Extras::default());
    let covered = batches.iter().flat_map(|batch| &batch.selections);
    assert!(covered.eq(&selections));
    assert!(batches.iter().all(|batch| batch.query.len() < 16 * 1024));
    batches
}

fn names_pods(batch: &Batch) -> bool {
    batch.query.contains("pod=~")
}

#[test]
fn a_thousand_policies_share_a_few_queries() {
    let selections = fleet(1000, 10);
    let selections: Vec<_> = selections.iter().collect();
    let source = source("http://localhost", "");
    let dotnet = &runtimes::preset(Runtime::DotNet).families;
    for family in dotnet.iter().chain([&*CONTAINER, &*SCRAPE]) {
        let extras = Extras {
            spacing: true,
            limits: false,
        };
        let batches = Batch::cover(&source, family, &selections, extras);
        assert_eq!(batches.len(), 4, "{}", family.name);
        assert!(!batches.iter().any(names_pods), "{}", family.name);
    }
}

#[test]
fn no_two_queries_fetch_the_same_pods_however_crowded_a_namespace_is() {
    for per_namespace in [1, 7, 130, 400, 1000] {
        let selections = fleet(1000, per_namespace);
        for batch in cover(&selections).iter().filter(|b| !names_pods(b)) {
            let is_asked = |one: &&PodSelection| batch.query.contains(&one.namespace);
            let fetched = selections.iter().filter(is_asked);
            assert!(fetched.eq(batch.selections.clone()), "{per_namespace}");
        }
    }
}

#[test]
fn pods_are_picked_out_of_a_namespace_that_is_most_of_the_cluster() {
    assert!(cover(&fleet(200, 200)[..1]).iter().all(names_pods));
}

#[test]
fn small_namespaces_of_a_large_cluster_are_fetched_whole_in_replies_of_bounded_size() {
    let selections = fleet(10_000, 10);
    let batches = cover(selections.iter().step_by(100));
    assert!(!batches.iter().any(names_pods));
    assert_eq!(batches.len(), 4);
}

#[test]
fn pods_are_picked_out_of_a_namespace_of_unknown_size() {
    let mut selections = fleet(1000, 10);
    selections.iter_mut().for_each(|one| one.pod_counts = None);
    assert!(cover(&selections).iter().all(names_pods));
}
