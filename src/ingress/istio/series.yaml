enable: >-
  Istio has series only for a Service that has had an HTTP request through a proxy; check that the
  pods have sidecars, and that istiod's chart has telemetry.enabled=true and
  telemetry.v2.prometheus.enabled=true
scrape: >-
  kube-prometheus-stack scrapes it with prometheus.additionalPodMonitors=[{name: istio,
  namespaceSelector: {any: true}, selector: {}, podMetricsEndpoints: [{port: http-envoy-prom,
  path: /stats/prometheus, interval: 5s}]}]
buckets: >-
  give the pods, and their callers, the annotation
  sidecar.istio.io/statsHistogramBuckets='{"istiocustom":[$milliseconds]}'
spellings: [{}]

# Both ends report each call. The callers' view is preferred: a pod's metrics are merged with its
# application's, and go silent with them.
routes:
  Service:
    - {destination_service: &host '$name.$namespace[.]svc[.].*', reporter: source}
    # A caller outside the mesh reports nothing, and has no name.
    - {destination_service: *host, reporter: destination, source_workload: unknown}
otherwise:
  unless: {reporter: source}
  through: destination_service
  routes:
    Service:
      - {destination_service: *host, reporter: destination}

# A 503 is taken never to have reached a thread. The pod's sidecar flags its own rejection UO, and
# the caller sees a plain 503. Code 0 is a caller that hung up.
tallies:
  admitted:
    - metric: &count istio_request_duration_milliseconds_count
      unless: {response_code: '503'}
    - &minus_refused_calls
      metric: *count
      where: &refused_call {response_code: '200', grpc_response_status: '14'}
      times: -1
  served:
    - metric: *count
      unless: {response_code: '0|429|5..'}
    - metric: *count
      where: {response_code: '200', grpc_response_status: '1|2|4|8|13|14|15'}
      times: -1
  timed:
    - metric: *count
      unless: &untimed {response_code: '101|503'}
    - *minus_refused_calls
  seconds:
    - {metric: &sum istio_request_duration_milliseconds_sum, unless: *untimed, times: 0.001}
    - {metric: *sum, where: *refused_call, times: -0.001}
  offered:
    - metric: *count
  rejected:
    - metric: *count
      where: {response_code: '503', response_flags: '-|UO|URX|UO,URX'}
    - {metric: *count, where: *refused_call}

# Port 15020 would wait for the starving application. The selector is for gateways, if they are named.
page:
  selector: istio=ingressgateway
  port: 15090
  path: /stats/prometheus
  query: filter=istio_request_duration_milliseconds
  histogramFlush: 5
  inbound: reporter="destination"
