//! How to make Prometheus collect metrics that it does not have.

use crate::metrics::prometheus::pods::PodSelection;

/// Advice on how to have a workload's pods scraped.
pub fn of_pods(pods: &PodSelection) -> String {
    let name = pods.prefix.trim_end_matches('-');
    let name = if name.is_empty() { "NAME" } else { name };
    format!(
        "{}. If the series are there under other labels than namespace and pod, such as \
         k8s.pod.name, name them in the source's labels",
        pod_monitor(name, &pods.namespace)
    )
}

fn pod_monitor(name: &str, namespace: &str) -> String {
    format!(
        "kube-prometheus-stack ignores prometheus.io annotations, and scrapes only with a monitor \
         labelled with its Helm release: {{apiVersion: monitoring.coreos.com/v1, kind: PodMonitor, \
         metadata: {{name: {name}, namespace: {namespace}, labels: {{release: \
         kube-prometheus-stack}}}}, spec: {{selector: {{matchLabels: POD_LABELS}}, \
         podMetricsEndpoints: [{{port: PORT_NAME, path: METRICS_PATH, interval: 5s}}]}}}}"
    )
}
