//! Reads metrics pages through the API server's proxy, since a laptop cannot reach a pod.

use std::collections::HashMap;
use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt, stream};
use tokio::time::{Instant, timeout, timeout_at};

use super::{exporters::Exporter, table::TrafficTable};
use crate::metrics::IngressPreset;
use crate::metrics::direct::address::is_plain_path;
use crate::metrics::direct::page::{Page, PageLimits, PageReader, Series, Wanted};

const PAGES_AT_ONCE: usize = 16;
const PAGE_DEADLINE: Duration = Duration::from_secs(10);
/// The time allowed for all pages together, so that pods which cannot be reached cost a bounded time.
const ROUND_DEADLINE: Duration = Duration::from_secs(15);

#[derive(Clone, Debug)]
pub struct PodPage {
    pub namespace: String,
    pub pod: String,
    pub port: u16,
    pub path: String,
    pub query: Option<String>,
}

impl PodPage {
    /// The runtime's exporter that each page shows, if it can be read.
    pub async fn exporters(client: &kube::Client, pages: &[Self]) -> Vec<Option<Exporter>> {
        let all = Exporter::all();
        let wanted = all.iter().map(Exporter::metric).collect();
        let shown = |page: Result<Page, String>| {
            let page = page.ok()?;
            let names: Vec<_> = page.series().flatten().map(|series| series.name).collect();
            all.iter()
                .find(|exporter| names.contains(&exporter.metric()))
                .copied()
        };
        let pages = read_all(client, pages, &wanted, PageLimits::POD).await;
        pages.into_iter().map(shown).collect()
    }

    fn request(&self) -> Result<http::Request<Vec<u8>>, String> {
        // A tenant's annotation must not lead the user's credentials to another part of the API.
        let path = &self.path;
        if !is_plain_path(path) {
            return Err("the page's path must be a plain path, such as /metrics".into());
        }
        let query: String = self.query.iter().map(|query| format!("?{query}")).collect();
        let url = format!(
            "/api/v1/namespaces/{}/pods/{}:{}/proxy{path}{query}",
            self.namespace, self.pod, self.port
        );
        let request = http::Request::get(url).body(Vec::new());
        request.map_err(|error| error.to_string())
    }

    async fn read(
        &self,
        client: &kube::Client,
        wanted: &Wanted,
        limits: PageLimits,
    ) -> Result<Page, String> {
        let body = client.request_stream(self.request()?).await;
        let mut body = Box::pin(body.map_err(|error| match error {
            kube::Error::Api(status) if status.code == 403 => {
                "reading the page needs the right to get pods/proxy".into()
            }
            kube::Error::Api(status) => format!("the answer was HTTP {}", status.code),
            error => error.to_string(),
        })?);
        let mut reader = PageReader::new(wanted, limits);
        let refused = |error| format!("the page {error}");
        loop {
            let chunk = body.fill_buf().await.map_err(|error| error.to_string())?;
            let length = chunk.len();
            if length == 0 {
                return reader.finish().map_err(refused);
            }
            reader.push(chunk).map_err(refused)?;
            body.consume_unpin(length);
        }
    }
}

async fn read_all(
    client: &kube::Client,
    pages: &[PodPage],
    wanted: &Wanted,
    limits: PageLimits,
) -> Vec<Result<Page, String>> {
    let end = Instant::now() + ROUND_DEADLINE;
    let read = async |(index, page): (usize, &PodPage)| {
        let read = timeout(PAGE_DEADLINE, page.read(client, wanted, limits));
        let outcome = match Instant::now() < end {
            true => timeout_at(end, read).await.ok().and_then(Result::ok),
            false => None,
        };
        (index, outcome.unwrap_or(Err("no answer in time".into())))
    };
    let reads = stream::iter(pages.iter().enumerate()).map(read);
    let mut all: Vec<_> = reads.buffer_unordered(PAGES_AT_ONCE).collect().await;
    all.sort_by_key(|(index, _)| *index);
    all.into_iter().map(|(_, outcome)| outcome).collect()
}

/// Reads the proxies twice, `span` apart. The table has two periods: from each proxy's start to
/// the first read, and from the first read to the second. Also returns the pages that failed, and why.
pub async fn look_at_traffic<'a>(
    client: &kube::Client,
    preset: &'static IngressPreset,
    pages: &'a [PodPage],
    span: Duration,
) -> (TrafficTable, Vec<(&'a PodPage, String)>) {
    let wanted = preset.latency_metrics().into_iter().collect();
    let is_sidecar = preset.page.iter().any(|page| page.namespaces.is_empty());
    let limits = match is_sidecar {
        true => PageLimits::POD,
        false => PageLimits::PROXY,
    };
    let before = read_all(client, pages, &wanted, limits).await;
    let after = match before.iter().any(Result::is_ok) {
        true => {
            tokio::time::sleep(span).await;
            read_all(client, pages, &wanted, limits).await
        }
        false => before.iter().map(|_| Ok(Page::default())).collect(),
    };

    let (mut table, mut failures) = (TrafficTable::new(preset, 2), Vec::new());
    let identity = |series: &Series| format!("{}{:?}", series.name, Vec::from_iter(series.pairs()));
    for (page, reads) in pages.iter().zip(before.into_iter().zip(after)) {
        match reads {
            (Err(cause), _) | (_, Err(cause)) => failures.push((page, cause)),
            (Ok(before), Ok(after)) => {
                let before = before.series().flatten();
                let before: HashMap<_, _> = before
                    .map(|series| (identity(&series), series.value))
                    .collect();
                for series in after.series().flatten() {
                    // A counter that fell belongs to a proxy that has restarted.
                    let earlier = before.get(&identity(&series));
                    let earlier = earlier
                        .filter(|earlier| **earlier <= series.value)
                        .unwrap_or(&0.0);
                    let rises = [*earlier, series.value - earlier];
                    table.add(series.name, &|name| series.label(name), &rises);
                }
            }
        }
    }
    (table, failures)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_cannot_leave_its_pod() {
        let page = |path: &str| PodPage {
            namespace: "shop".into(),
            pod: "orders-0".into(),
            port: 80,
            path: path.into(),
            query: None,
        };
        let request = page("/actuator/prometheus").request().unwrap();
        assert_eq!(
            request.uri(),
            "/api/v1/namespaces/shop/pods/orders-0:80/proxy/actuator/prometheus"
        );
        for path in ["/../../secrets", "/%2e%2e/x", "/a?b", "metrics", "/a b"] {
            assert!(page(path).request().is_err(), "{path}");
        }
    }
}
