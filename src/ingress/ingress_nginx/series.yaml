enable: >-
  ingress-nginx has series only for an Ingress that has had a request, and only if its chart has
  controller.metrics.enabled=true (--enable-metrics); a wildcard host, or none, also needs
  --metrics-per-undefined-host
scrape: >-
  kube-prometheus-stack scrapes it with controller.metrics.serviceMonitor={enabled: true,
  scrapeInterval: 5s, additionalLabels: {release: kube-prometheus-stack}}
buckets: set controller.extraArgs.time-buckets to "$seconds" in ingress-nginx's chart
heartbeat: nginx_ingress_controller_config_last_reload_successful
# A PodMonitor has a namespace label of its own, and a ServiceMonitor a service label too.
spellings:
  - {}
  - {namespace: exported_namespace}
  - {namespace: exported_namespace, service: exported_service}
routes:
  Ingress:
    - {namespace: $namespace, ingress: $name, service: $backend}
    # The label may have been dropped to save series.
    - {namespace: $namespace, ingress: $name, service: ''}
guesses:
  Ingress:
    - {namespace: $namespace, ingress: $name}
byRoute:
  - labels: [host, path]
routeNames:
  after: {Ingress: ''}

# A request that nginx retried has no response duration, and those are the slowest. So the request's
# duration counts, except for a status that nginx may give by itself: there, only what reached a pod
# has a response duration. 499 is a caller that hung up, and 101 a WebSocket.
tallies:
  admitted:
    - metric: &ended nginx_ingress_controller_request_duration_seconds_count
      unless: &own {status: '3..|401|403|413|429|503'}
    - &answered
      metric: &count nginx_ingress_controller_response_duration_seconds_count
      where: *own
  served:
    - {metric: *ended, unless: {status: '3..|401|403|413|429|499|5..'}}
    - {metric: *count, where: {status: '3..|401|403|413'}}
  timed:
    - {metric: *ended, unless: &untimed {status: '101|3..|401|403|413|429|503'}}
    - *answered
  seconds:
    - {metric: nginx_ingress_controller_request_duration_seconds_sum, unless: *untimed}
    - {metric: nginx_ingress_controller_response_duration_seconds_sum, where: *own}
  offered:
    - metric: &requests nginx_ingress_controller_requests
  # The status of a rejection is 503, unless the controller is set to 429.
  rejected:
    - {metric: *requests, where: &refused {status: '503|429'}}
    - {metric: *count, where: *refused, times: -1}

page:
  namespaces: [ingress-nginx]
  selector: app.kubernetes.io/name=ingress-nginx,app.kubernetes.io/component=controller
  port: metrics
  path: /metrics
