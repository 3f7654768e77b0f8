//! Which proxy a series is of, and who collected it.

use super::Spelling;
use crate::metrics::prometheus::server::Series;

pub struct Origin<'a> {
    pub instance: &'a str,
    /// The proxy's pod, or the empty string if no label names it.
    pub pod: &'a str,
    /// Together with `instance`, this identifies the series that come from one scrape.
    pub scraper: String,
}

impl<'a> Origin<'a> {
    pub fn of(series: &'a Series, spelling: Spelling) -> Self {
        let first = |labels: &[&str]| {
            let mut values = labels.iter().map(|label| series.label(label));
            values.find(|value| !value.is_empty()).unwrap_or_default()
        };
        // Behind a collector, `instance` and `pod` are the collector's. Pushed series may lack both.
        let sender = first(&["k8s_pod_name", "k8s.pod.name", "exported_pod"]);
        let pod = match (sender, series.label("exported_instance")) {
            ("", "") => first(&["pod", "kubernetes_pod_name"]),
            _ => sender,
        };
        // Where the proxy's own label was renamed, this is the Service that a monitor found.
        let service = match spelling.renames("service") {
            true => series.label("service"),
            false => "",
        };
        let replica = first(&["prometheus_replica", "replica", "__replica__"]);
        let [job, prometheus] = ["job", "prometheus"].map(|label| series.label(label));
        Self {
            instance: first(&["exported_instance", "instance", "host_name", "host.name"]),
            pod,
            scraper: [job, prometheus, replica, service, sender].join("/"),
        }
    }
}
