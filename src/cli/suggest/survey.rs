//! Measures all candidates together: first from Prometheus, and then from the pages of pods and
//! proxies.

use std::time::Duration;

use indicatif::ProgressBar;

use super::candidate::Candidate;
use super::proxies::{self, PROVIDERS, ProxySettings};
use super::runtime;
use crate::cli::listing::Fields;
use crate::ingress;
use crate::metrics::survey::{PodPage, TrafficSummary, look_at_traffic};
use crate::metrics::{RouteSelector, Server};
use crate::policy::{ProviderName, Seconds};

/// The index and the selector of each candidate behind `provider` that has no history yet.
fn unmeasured(candidates: &[Candidate], provider: ProviderName) -> Vec<(usize, RouteSelector)> {
    let preset = ingress::series(provider);
    let selector = |(index, candidate): (usize, &Candidate)| {
        let (found, workload) = (candidate.ingress.as_ref().ok()?, &candidate.workload);
        let is_wanted = found.ingress.provider == provider && !candidate.traffic.has_history();
        let (preset, namespace, name) = (preset?, workload.namespace(), workload.name());
        let (references, backends) = (&found.ingress.target_refs, &found.backends);
        is_wanted.then(|| {
            (
                index,
                RouteSelector::new(preset, namespace, name, references, backends),
            )
        })
    };
    candidates.iter().enumerate().filter_map(selector).collect()
}

/// How many steps of progress `from_history` makes.
pub const HISTORY_STEPS: u64 = PROVIDERS.len() as u64 + 2;

pub async fn from_history(
    candidates: &mut [Candidate<'_>],
    source: &Server,
    span: Seconds,
    progress: &ProgressBar,
) -> anyhow::Result<()> {
    for provider in PROVIDERS {
        let targets = unmeasured(candidates, provider);
        let selectors: Vec<_> = targets.iter().map(|(_, selector)| selector).collect();
        let histories = match ingress::series(provider) {
            Some(preset) => source.traffic_history(preset, &selectors, span).await?,
            None => Vec::new(),
        };
        for ((index, _), history) in targets.iter().zip(histories) {
            candidates[*index].traffic.history = history;
        }
        progress.inc(1);
    }
    let namespaces = candidates
        .iter()
        .map(|candidate| candidate.workload.namespace());
    let replicas = source.replica_history(&namespaces.collect(), span).await?;
    progress.inc(1);
    let exporters = source.exporters().await?;
    progress.inc(1);
    for candidate in candidates {
        let workload = candidate.workload;
        let key = [workload.kind(), workload.namespace(), workload.name()];
        candidate.past_replicas = replicas.get(&key.map(String::from)).copied();
        let mut pods = workload.pods().into_iter();
        let exporter =
            pods.find_map(|pod| exporters.get(&[pod.namespace(), pod.name()].map(String::from)));
        candidate.exporter = exporter.copied();
    }
    Ok(())
}

/// Reads the runtimes' pages, and watches the proxies' traffic for `span`. Returns notes on the
/// pages that could not be read.
pub async fn from_pages(
    candidates: &mut [Candidate<'_>],
    client: &kube::Client,
    settings: &ProxySettings,
    span: Duration,
) -> Vec<String> {
    let unknown = candidates
        .iter()
        .enumerate()
        .filter(|(_, candidate)| candidate.exporter.is_none());
    let page = |(index, candidate): (usize, &Candidate)| {
        let guess = candidate
            .guessed_runtime
            .as_ref()
            .map(|(runtime, _)| *runtime);
        Some((index, runtime::page(&candidate.workload, guess)?))
    };
    let (indices, pages): (Vec<_>, Vec<_>) = unknown.filter_map(page).unzip();
    let looks = PROVIDERS.map(|provider| look(candidates, client, settings, provider, span));
    let (exporters, looks) = futures::join!(
        PodPage::exporters(client, &pages),
        futures::future::join_all(looks)
    );
    for (index, exporter) in indices.into_iter().zip(exporters) {
        candidates[index].exporter = exporter;
    }
    let mut notes = Vec::new();
    for (seen, note) in looks {
        notes.extend(note);
        for (index, stretches) in seen {
            candidates[index].traffic.live = stretches.try_into().ok();
        }
    }
    notes
}

async fn look(
    candidates: &[Candidate<'_>],
    client: &kube::Client,
    settings: &ProxySettings,
    provider: ProviderName,
    span: Duration,
) -> (Vec<(usize, Vec<TrafficSummary>)>, Option<String>) {
    let targets = unmeasured(candidates, provider);
    let Some(preset) = ingress::series(provider).filter(|_| !targets.is_empty()) else {
        return (Vec::new(), None);
    };
    let pages = match proxies::page(provider) {
        // Where the proxies are sidecars, one pod of each workload is read.
        Some(page) if page.namespaces.is_empty() => {
            let pods = targets
                .iter()
                .map(|(index, _)| candidates[*index].workload.pods());
            let page = |pods: Vec<_>| proxies::page_of(*pods.first()?, &page.port, page);
            pods.filter_map(page).collect()
        }
        _ => match settings.pages(client, provider).await {
            Ok(pages) => pages,
            Err(why) => {
                let note = format!("{provider:?}'s live traffic was not seen: {why}");
                return (Vec::new(), Some(note));
            }
        },
    };
    let (table, failures) = look_at_traffic(client, preset, &pages, span).await;
    let note = failures.first().map(|(page, cause)| {
        format!(
            "{} of the {} pages of {provider:?} could not be read, such as that of {}/{}: {cause}",
            failures.len(),
            pages.len(),
            page.namespace,
            page.pod
        )
    });
    let seen = targets.iter();
    let seen = seen.filter_map(|(index, selector)| Some((*index, table.of(selector)?)));
    (seen.collect(), note)
}
