enable: >-
  check that the route is accepted, that no clusterStatName renames its clusters, and that the
  EnvoyProxy has spec.telemetry.metrics.prometheus.disable=false
scrape: >-
  kube-prometheus-stack scrapes it with prometheus.additionalPodMonitors=[{name: envoy,
  namespaceSelector: {any: true}, selector: {matchLabels: {app.kubernetes.io/managed-by: envoy-gateway,
  app.kubernetes.io/component: proxy}}, podMetricsEndpoints: [{port: metrics, path: /stats/prometheus,
  interval: 5s}]}]
buckets: >-
  merge stats_config.histogram_bucket_settings=[{match: {suffix: upstream_rq_time}, buckets:
  [$milliseconds]}] into the EnvoyProxy's spec.bootstrap
spellings: [{}]
routes:
  HTTPRoute:
    # A rule's backends get a cluster each when they differ, as while one has no ready pod.
    - envoy_cluster_name: 'httproute/$namespace/$name/rule/[0-9]+(/backend/[0-9]+)?'
  GRPCRoute:
    - envoy_cluster_name: 'grpcroute/$namespace/$name/rule/[0-9]+(/backend/[0-9]+)?'
byRoute:
  - labels: [envoy_cluster_name]
routeNames:
  after: {HTTPRoute: &backend '(?:/backend/[0-9]+)?', GRPCRoute: *backend}

# Envoy counts a request when it starts. Series of answers appear only with the first answer, so
# those tallies begin with a term that adds nothing and is always there.
tallies:
  admitted:
    - metric: &started envoy_cluster_upstream_rq_total
  served:
    - &always {metric: *started, times: 0}
    - metric: envoy_cluster_upstream_rq_xx
      unless: {envoy_response_code_class: '5'}
  # Requests that time out or are abandoned are not timed.
  timed:
    - *always
    - metric: envoy_cluster_upstream_rq_time_count
  seconds:
    - *always
    - {metric: envoy_cluster_upstream_rq_time_sum, times: 0.001}
  inFlight:
    - metric: envoy_cluster_upstream_rq_active
  # A breaker's rejection raises one of the two: the second since Envoy 1.38.
  rejected:
    - &pending {metric: envoy_cluster_upstream_rq_pending_overflow}
    - &active {metric: envoy_cluster_upstream_rq_active_overflow}
  offered: [{metric: *started}, *pending, *active]

page:
  namespaces: [envoy-gateway-system]
  selector: app.kubernetes.io/managed-by=envoy-gateway,app.kubernetes.io/component=proxy
  port: 19001
  path: /stats/prometheus
  # It matches Envoy's internal names, and spares most of the page.
  query: filter=upstream_rq_(total|active|.xx|time|pending_overflow|active_overflow)$
  histogramFlush: 5
