# Only the image is required. docs/set-up.md has more on these values.

# false makes every policy behave as in Observe, and gives back whatever is held.
enforce: true

# For a trial: like `enforce: false`, and the operator gets no right to change a workload or a route.
readOnly: false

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
#    headers: {X-Scope-OrgID: shop, X-Api-Key: {secretName: prometheus-reader, key: api-key}}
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
#    # Custom queries see only their policy's namespace. Those of these namespaces see everything.
#    unconfinedNamespaces: []

# The operator gets the rights of the providers that are enabled, and reads the proxies of no others.
# Each takes `pods` and `metricsUrls`. With `namespaces`, the pods can be read only once `pods.namespace` is set.
providers:
  traefik:
    enabled: true
    # By default, the pods of the Helm release that owns Traefik's IngressClass, or else those with
    # this label in kube-system and, if an admin installed Traefik there, in the namespace traefik.
    # The port is a name or a number.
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
  # Lets whoever may view or edit a namespace do the same with its policies. A confined release does so only with the CRD.
  aggregate: true
  # Kinds to scale beyond Deployments and StatefulSets.
  extraTargets: []
  #  - {apiGroup: argoproj.io, resource: rollouts}
  # With `namespaces`: where the Gateways are, which are then read, as are Envoy Gateway's policies.
  gatewayNamespaces: []

# A ValidatingAdmissionPolicy that narrows the operator's patch rights to the fields that it needs.
# Only with it may the operator patch workloads, which keeps it from owning their `replicas`.
admissionPolicy:
  # auto, true or false. auto installs it whenever the chart grants rights to write. Before Kubernetes 1.30,
  # or with an account that the chart does not create, auto fails and asks you to choose.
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
  # IPv4 and IPv6.
  address: "::"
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
# Where that hook is skipped, the operator does so itself as its Deployment is deleted.
releaseOnUninstall:
  enabled: true
  timeoutSeconds: 240

# Every 3 minutes a Job lifts the emergency limits if no operator has renewed the Lease for 3 minutes.
watchdog:
  enabled: true
  # Empty means requests of 10m and 32Mi, and the operator's limits.
  resources: {}

# The image names its own user, and OpenShift assigns another.
podSecurityContext:
  runAsNonRoot: true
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
