enable: >-
  Traefik has series only for a route that has had a request; check the names in ingress.targetRefs,
  and that its chart has metrics.prometheus.entryPoint=metrics and
  metrics.prometheus.addServicesLabels=true (metrics.prometheus.addRoutersLabels=true adds rejections)
scrape: >-
  kube-prometheus-stack scrapes it with metrics.prometheus.serviceMonitor={enabled: true,
  interval: 5s, additionalLabels: {release: kube-prometheus-stack}}
buckets: set metrics.prometheus.buckets to "$seconds" in Traefik's chart
heartbeat: traefik_config_reloads_total
normalizesNames: true
# A ServiceMonitor has a service label of its own.
spellings: [{}, {service: exported_service}]

# Named ports may contain dashes, but port v2-80 of orders is really port 80 of orders-v2.
anyPort: '([0-9]+|[a-z0-9]+|(http|https|http2|h2c|grpc|tcp|web)-[a-z][a-z0-9]*)'
routes:
  Service:
    - &by_backend {service: '$namespace-$backend-$port@kubernetes'}
  Ingress:
    - *by_backend
    # Traefik's own reading of ingress-nginx's Ingresses.
    - service: '$namespace-$name-$backend-$port(-wrr|-canary)?@kubernetesingressnginx'
  IngressRoute:
    - service: '$namespace-$name-[0-9a-f]{20}(-.*)?@kubernetescrd'
    # A route with several services.
    - &balanced {service: '$home-$backend-$port@kubernetescrd'}
    # With safeNaming.
    - service: '$namespace_$name_.*@kubernetescrd'
  HTTPRoute:
    - service: 'httproute-$namespace-$name-gw-.*@kubernetesgateway'
    # Before 3.7.6 only the routers' series carry the route's name.
    - service: '$home-$backend-(http-)?[0-9]+@kubernetesgateway'
  GRPCRoute:
    - service: 'grpcroute-$namespace-$name-gw-.*@kubernetesgateway'
    - service: '$home-$backend-[0-9]+-grpc@kubernetesgateway'
backends:
  # Routers' series carry a TraefikService's name. With safeNaming, so do its Services'.
  Balancer: &balancer
    - service: '$home-$backend@kubernetescrd'
    - service: '$home_$backend(_.*)?@kubernetescrd'
  Unread: *balancer
  ChildRoute:
    - service: '$home-$backend-[0-9a-f]{20}@kubernetescrd'
    - service: '$home_$backend_.*@kubernetescrd'
  Balanced: [*balanced]
  CatchAll: [{service: default-backend@kubernetes}]
  OtherProvider: [{service: $backend}]
guesses:
  IngressRoute:
    # As the tools for canary and blue-green releases name Services.
    - service: '$namespace-$backend-(stable|canary|primary|active|preview|blue|green)-[a-z0-9]{1,15}@kubernetescrd'
    - service: '$namespace-.*@kubernetescrd'
      router: '(.+-)?$namespace-$name-[0-9a-f]{20}@kubernetescrd'
# A port's name may have several words. One that ends in a number is taken for another Service's
# port, unless it starts with a protocol.
withAnyPort:
  Service: &any_port
    - service: '$namespace-$backend-([a-z0-9-]*[a-z][a-z0-9]*|(http|https|http2|h2c|grpc|tcp|web|port)-[0-9]+)@kubernetes'
  Ingress: *any_port
otherwise:
  unless: {router: ''}
  through: service
  routes:
    # An Ingress's routers lead to its Services.
    Ingress:
      - service: '$namespace-.*@kubernetes(ingressnginx)?'
        router: '(.+-)?$namespace-$name(-.*)?@kubernetes(ingressnginx)?'
    # Any Service whose name starts with the guess. A port is shorter than another route's hash.
    IngressRoute: &by_prefix
      - service: '$namespace-$backend(-.+)?-[a-z0-9]{1,15}@kubernetescrd'
      - service: '$namespace_$backend(-[^_]+)?_[a-z].*@kubernetescrd'
    HTTPRoute: *by_prefix

# Routers count outside the middlewares, and services inside them. gRPC's codes are its own, and
# Traefik sees only those that come as a header. So 2 is a success, whose code comes as a trailer,
# and at a router it may also be a rejection.
tallies:
  admitted:
    - metric: &count traefik_service_request_duration_seconds_count
  served:
    - metric: *count
      unless: &failed {code: '499|429|5..|1|4|8|13|14|15'}
  timed:
    - metric: *count
      unless: &streams {protocol: websocket|sse}
  seconds:
    - metric: traefik_service_request_duration_seconds_sum
      unless: *streams
  offered:
    - metric: &router traefik_router_requests_total
  rejected:
    - {metric: *router, where: &refused {code: '429'}}
    - {metric: *count, where: *refused, times: -1}
    - {metric: *router, where: &refused_call {code: '2', protocol: grpc.*}}
    - {metric: *count, where: *refused_call, times: -1}

# A router cannot tell the limit's 429 from the application's. Without routers' series, only routes
# that lead to different services are told apart.
byRoute:
  - labels: [router]
    tallies:
      admitted:
        - {metric: *router, unless: *refused}
      served:
        - {metric: *router, unless: *failed}
      timed:
        - {metric: *router, unless: *streams}
        - {metric: *router, where: *refused, unless: *streams, times: -1}
      seconds:
        - {metric: &router_sum traefik_router_request_duration_seconds_sum, unless: *streams}
        - {metric: *router_sum, where: *refused, unless: *streams, times: -1}
      offered:
        - metric: *router
      rejected:
        - {metric: *router, where: *refused}
  - labels: [service]
routeNames:
  # An entry point that has settings of its own gets a copy of each router.
  before: '.+-'
  after:
    # The hash tells apart two paths that Traefik spells alike.
    Ingress: '(?:-[0-9a-f]{20})?@kubernetes'
    IngressRoute: '(?:[-_].*)?@kubernetescrd'
    HTTPRoute: &rule '-.+?-ep-.+?-([0-9]+)(?:-[0-9a-f]{20})?(?:-wrr|-svc-.*)?@kubernetesgateway'
    GRPCRoute: *rule

unrouted:
  heartbeat: traefik_config_reloads_total
  matchers: ['code="404"']
  spellings: [{}]
  tallies:
    admitted:
      - {metric: traefik_entrypoint_requests_total}
      - {metric: traefik_service_requests_total, times: -1}

page:
  namespaces: [traefik, kube-system]
  selector: app.kubernetes.io/name=traefik
  port: metrics
  path: /metrics
  ownAnswers: {all: traefik_entrypoint_requests_total, forwarded: *count, status: code}
