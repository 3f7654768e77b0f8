# tests/lab/stack fills in the word between @ signs.
# Namespaces whose name ends in -30s are scraped every 30 s, so one cluster can compare intervals.
global:
  scrape_interval: "@INTERVAL@"

scrape_configs:
  # Pods annotated with prometheus.io/scrape: "true" and prometheus.io/port, and optionally prometheus.io/path.
  - job_name: pods
    kubernetes_sd_configs:
      - {role: pod, kubeconfig_file: kubeconfig}
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_annotation_prometheus_io_scrape, __meta_kubernetes_pod_phase]
        regex: true;Running
        action: keep
      - source_labels: [__meta_kubernetes_pod_ip, __meta_kubernetes_pod_annotation_prometheus_io_port]
        regex: (.+);(.+)
        replacement: $1:$2
        target_label: __address__
      - source_labels: [__meta_kubernetes_pod_annotation_prometheus_io_path]
        regex: (.+)
        target_label: __metrics_path__
      - {action: labelmap, regex: __meta_kubernetes_pod_annotation_prometheus_io_param_(.+), replacement: __param_$1}
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
      - {source_labels: [namespace], regex: .*-30s, target_label: __scrape_interval__, replacement: 30s}
      - {source_labels: [namespace], regex: .*-30s, target_label: __scrape_timeout__, replacement: 10s}

  - job_name: kubelet
    scheme: https
    metrics_path: /metrics/cadvisor
    # The kubelet signs its own certificate.
    tls_config: {insecure_skip_verify: true}
    bearer_token_file: prometheus.token
    kubernetes_sd_configs:
      - {role: node, kubeconfig_file: kubeconfig}
    # These pages are costly, so the benchmark turns them off while nothing reads them.
    relabel_configs: &unless-turned-off
      - {source_labels: [__meta_kubernetes_node_label_lab_local_scraped], regex: "false", action: drop}
    metric_relabel_configs:
      - &wanted
        source_labels: [__name__]
        regex: container_(cpu_(usage|cfs)_.*|memory_(working_set_bytes|rss)|threads|spec_.*|start_time_seconds)
        action: keep
      - {source_labels: [namespace], regex: "|.*-30s", action: drop}

  - job_name: kubelet-30s
    scrape_interval: 30s
    scheme: https
    metrics_path: /metrics/cadvisor
    tls_config: {insecure_skip_verify: true}
    bearer_token_file: prometheus.token
    kubernetes_sd_configs:
      - {role: node, kubeconfig_file: kubeconfig}
    relabel_configs: *unless-turned-off
    metric_relabel_configs:
      - *wanted
      - {source_labels: [namespace], regex: .*-30s, action: keep}

  # Traefik, and whatever a test starts. A target's labels can set job and __scrape_interval__.
  - job_name: files
    honor_labels: true
    file_sd_configs:
      - {files: [targets/*.json], refresh_interval: 5s}
