# Only the image is required. docs/set-up.md has more on these values.

# false makes every policy behave as in Observe, and gives back whatever is held.
enforce: true

# The most pods that all policies together may add. The worst hit are served first. null means no bound.
maxAddedReplicas: null

eviction:
  # Grants the right to evict pods. Only a policy with `eviction` uses it, and only on a stuck pod.
  enabled: false

# Labels of a policy that pass to its metrics, and so to its alerts, such as [team].
metricLabels: []

# The operator reads the metrics pages of the proxies and of the targets' pods itself.
direct:
  enabled: true
  # Between two reads of a proxy, from 250ms to 60s. One that is slow to answer is read less often.
  interval: 1s
  # Times a request that does no work, to measure how long the targets' requests wait for a thread.
  probe: true

# Optional: the Prometheus servers that policies may name. A policy that names none gets `default`.
sources: {}
#  default:
#    url: http://prometheus-operated.monitoring:9090
#    headers: {X-Scope-OrgID: shop}
#    params: {}
#    timeout: 10s
#    # Credentials are keys of Secrets in the release's namespace. They are mounted as files.
#    bearerToken: {secretName: prometheus-reader, key: token}
#    basicAuth:
#      username: unstarve
#      password: {secretName: prometheus-reader, key: password}
#    tls:
#      ca: {secretName: prometheus-client, key: ca.crt}
#      cert: {secretName: prometheus-client, key: tls.crt}
#      key: {secretName: prometheus-client, key: tls.key}
#    matchers: {cluster: prod}
#    labels: {namespace: namespace, pod: pod, container: container}
#    allowedNamespaces: []
#    allowCustomQueries: true

# The operator gets the rights of the providers that are enabled, and reads the proxies of no others.
# Each takes `pods` and `metricsUrls`. With `namespaces`, the pods can be read only once `pods.namespace` is set.
providers:
  traefik:
    enabled: true
    # By default, the pods of the Helm release that owns Traefik's IngressClass, or else those with
    # this label in the namespaces traefik and kube-system. The port is a name or a number.
    # pods: {namespace: traefik, selector: app.kubernetes.io/name=traefik, port: metrics}
    # Where any further Traefiks run. By default the whole cluster is searched for them.
    # otherNamespaces: [traefik-internal]
    # In place of the pods' pages, for proxies outside the cluster.
    # metricsUrls: [http://192.0.2.7:9100/metrics]
    # Set these only if the pods do not show Traefik's version and arguments, as with a configuration
    # file or an image named by digest. Such a Traefik gets no limit until safeNaming is set.
    # safeNaming: false
    # serviceMiddlewares: true
    # allowCrossNamespace: false
  envoyGateway:
    enabled: false
  istio:
    enabled: false
    rootNamespace: istio-system
  ingressNginx:
    enabled: false

# Confines the operator to these namespaces, with Roles only. Empty means the whole cluster.
namespaces: []

image:
  repository: unstarve
  # Empty means the chart's appVersion. Put it in quotes: YAML reads 1.0 as 1, and 0123 as 83.
  tag: ""
  # Takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

crds:
  # Only one release in a cluster may own the CRD.
  install: true

rbac:
  create: true
  # Kinds to scale beyond Deployments and StatefulSets.
  extraTargets: []
  #  - {apiGroup: argoproj.io, resource: rollouts}
  # With `namespaces`: where the Gateways are, which are then read, as are Envoy Gateway's policies.
  gatewayNamespaces: []

# A ValidatingAdmissionPolicy that narrows the operator's patch rights to the fields that it needs.
# Only with it may the operator patch workloads, which keeps it from owning their `replicas`.
admissionPolicy:
  # auto, true or false. auto installs it if the cluster has the API (1.30 and later), the release has a
  # ClusterRole or the CRD, and the chart creates both the service account and its rights.
  enabled: auto

serviceAccount:
  create: true
  name: ""
  annotations: {}

# One replica leads, and the others stand by.
replicaCount: 2
podDisruptionBudget:
  enabled: true

resources:
  requests: {cpu: 100m, memory: 96Mi}
  # No CPU limit: throttling would slow the operator just when many services starve at once.
  limits: {memory: 512Mi}

priorityClassName: ""
priorityClass:
  # Creates a class for the operator, so that it keeps its place when the nodes are full.
  create: false
  value: 1000000

networkPolicy:
  enabled: false
  # Who may read the metrics. Empty means anyone.
  ingressFrom: []
  # The targets' pods that may be probed and read. Without direct reading, none until one of these is set.
  targets:
    # NetworkPolicy peers. Empty means every pod in the namespaces that the operator serves.
    to: []
    # Names or numbers, those of the queue probes and the policies' `stacks` too. Empty means every TCP port.
    ports: []
  # Replaces all default rules: for DNS, the API server, the sources, the proxies and the targets.
  egress: []

log:
  format: json
  # A RUST_LOG filter, such as unstarve=debug. Empty means info.
  level: ""

metrics:
  # Use "::" in a cluster with IPv6 only.
  address: 0.0.0.0
  port: 8080
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
    # The address at which your people read docs/on-call.md. Each alert links to its section.
    runbookUrl: ""
  dashboard:
    enabled: false
    # Empty means the release's namespace.
    namespace: ""
    labels: {grafana_dashboard: "1"}
    annotations: {}

# Before an uninstall, a Job stops the operator and gives back everything that it holds.
releaseOnUninstall:
  enabled: true
  timeoutSeconds: 240

# Every 3 minutes a Job lifts the emergency limits if no operator has renewed the Lease for 3 minutes.
watchdog:
  enabled: true
  # Empty means requests of 10m and 32Mi, and the operator's limits.
  resources: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Containers beside the operator, such as a proxy that signs requests to a managed Prometheus.
sidecars: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

podAnnotations: {}
podLabels: {}
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
# Empty prefers a different node for each replica.
affinity: {}
topologySpreadConstraints: []

nameOverride: ""
fullnameOverride: ""
