apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: starvationpolicies.unstarve.io
spec:
  group: unstarve.io
  names:
    kind: StarvationPolicy
    plural: starvationpolicies
    shortNames:
    - starve
    singular: starvationpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRef.name
      name: Target
      type: string
    - jsonPath: .status.verdict
      name: Verdict
      type: string
    - jsonPath: .status.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.limit.summary
      name: Limit
      type: string
    - jsonPath: .status.mode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.proposed
      name: Proposed
      type: string
    - jsonPath: .status.updatedAt
      name: Updated
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Watches a workload for thread-pool starvation. While it starves, unstarve adds replicas and limits traffic at the ingress; afterwards it gives both back.
        properties:
          spec:
            description: The workload to watch, what counts as too slow, and which remedies may be applied. Everything that it names is in the policy's own namespace, unless an entry of `dependsOn` names another.
            properties:
              callerNamespaces:
                description: The other namespaces whose policies may depend on this one, and so learn when it starves. `*` stands for all. Policies in the same namespace always may.
                items:
                  maxLength: 63
                  type: string
                  x-kubernetes-validations:
                  - message: must be a namespace's name, or * for all namespaces
                    rule: self.matches('^([*]|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$')
                maxItems: 64
                type: array
              dependsOn:
                description: The policies of the services that this one calls. While one of them starves, or a service further down the chain does, this one gets no more pods and its traffic is limited.
                items:
                  description: The policy of a service that this one calls.
                  properties:
                    name:
                      description: The policy's name.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: "must be an object's name, with no kind or namespace: lower-case letters, digits, - and ."
                        rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                    namespace:
                      description: The policy's namespace, if it is another one. That policy must then list this policy's namespace in its `callerNamespaces`.
                      maxLength: 63
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: "must be a namespace's name: lower-case letters, digits and -"
                        rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                  required:
                  - name
                  type: object
                maxItems: 32
                type: array
              eviction:
                description: Allows evicting a pod that is stuck; `{}` is enough. Without it, no pod is ever evicted. The chart must have `eviction.enabled`.
                nullable: true
                properties:
                  after:
                    description: How long a pod must answer nothing before it counts as stuck. Set it above your longest job. By default it is three times the objective or the service time, and at least 8 s.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 1ms to 168h with a unit of ms, s, m or h, such as 500ms or 1m30s
                      rule: "self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}(ms|s))?$') ? duration(self) >= duration('1ms') && duration(self) <= duration('168h') : false"
                  maxPerHour:
                    default: 3
                    description: The most pods to evict in any hour.
                    maximum: 60
                    minimum: 1
                    type: integer
                type: object
              ingress:
                description: Where traffic is measured, and limited.
                nullable: true
                properties:
                  provider:
                    description: The proxy in front of the workload. The chart must have it enabled under `providers`, except for `PodProxy`, which is the sidecar that `unstarve sidecar` adds.
                    enum:
                    - Traefik
                    - EnvoyGateway
                    - Istio
                    - IngressNginx
                    - PodProxy
                    type: string
                  routes:
                    description: Objectives and priorities of single routes. Routes are measured and limited apart without it.
                    items:
                      description: A path or a rule that the objects of `targetRefs` already have. For PodProxy, any prefix of paths.
                      properties:
                        latencyObjective:
                          description: This route's own objective. Its requests are then left out of the policy's.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration from 1ms to 168h with a unit of ms, s, m or h, such as 500ms or 1m30s
                            rule: "self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}(ms|s))?$') ? duration(self) >= duration('1ms') && duration(self) <= duration('168h') : false"
                        name:
                          description: The name of a rule of an HTTPRoute or a GRPCRoute.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          type: string
                        path:
                          description: A path, as the route's object spells it. A GRPCRoute's is `/SERVICE/METHOD` or `/SERVICE`.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                        priority:
                          default: Normal
                          description: "`Low` is rejected first, and `High` last."
                          enum:
                          - Low
                          - Normal
                          - High
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: set either path, or the name of a rule
                        rule: has(self.path) != has(self.name)
                    maxItems: 32
                    type: array
                  targetRefs:
                    description: The objects through which the proxy sends traffic to the workload.
                    items:
                      properties:
                        kind:
                          description: Traefik takes any of these, but not `Service` and `Ingress` together. EnvoyGateway takes `HTTPRoute` and `GRPCRoute`, Istio one `Service`, IngressNginx `Ingress`, and PodProxy `Service`.
                          enum:
                          - Service
                          - Ingress
                          - IngressRoute
                          - HTTPRoute
                          - GRPCRoute
                          type: string
                        name:
                          description: The object's name.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: "must be an object's name, with no kind or namespace: lower-case letters, digits, - and ."
                            rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                      required:
                      - kind
                      - name
                      type: object
                    maxItems: 16
                    minItems: 1
                    type: array
                    x-kubernetes-list-map-keys:
                    - kind
                    - name
                    x-kubernetes-list-type: map
                required:
                - provider
                - targetRefs
                type: object
                x-kubernetes-validations:
                - fieldPath: .targetRefs
                  message: PodProxy attaches only to the kind Service
                  rule: self.provider != 'PodProxy' || self.targetRefs.all(r, r.kind in ['Service'])
                - fieldPath: .targetRefs
                  message: EnvoyGateway attaches only to the kind HTTPRoute or GRPCRoute
                  rule: self.provider != 'EnvoyGateway' || self.targetRefs.all(r, r.kind in ['HTTPRoute', 'GRPCRoute'])
                - fieldPath: .targetRefs
                  message: Istio attaches only to the kind Service
                  rule: self.provider != 'Istio' || self.targetRefs.all(r, r.kind in ['Service'])
                - fieldPath: .targetRefs
                  message: IngressNginx attaches only to the kind Ingress
                  rule: self.provider != 'IngressNginx' || self.targetRefs.all(r, r.kind in ['Ingress'])
                - fieldPath: .targetRefs
                  message: "Istio limits the pods behind one Service: name exactly one"
                  rule: self.provider != 'Istio' || size(self.targetRefs) == 1
                - fieldPath: .targetRefs
                  message: "name the Service or its Ingresses, not both: each request would be counted twice"
                  rule: self.provider != 'Traefik' || !self.targetRefs.exists(r, r.kind == 'Service') || !self.targetRefs.exists(r, r.kind == 'Ingress')
                - fieldPath: .routes
                  message: "a path or a name is listed twice: give each route one entry"
                  rule: "!has(self.routes) || self.routes.all(a, has(a.path) == has(a.name) || self.routes.exists_one(b, has(a.path) ? has(b.path) && a.path == b.path : has(b.name) && a.name == b.name))"
              latencyObjective:
                description: A mean latency above this, as callers see it, is bad. A duration such as `2s`. Needs `ingress` or `metrics.queries.latency`. At least one of the two objectives is required.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1ms to 168h with a unit of ms, s, m or h, such as 500ms or 1m30s
                  rule: "self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}(ms|s))?$') ? duration(self) >= duration('1ms') && duration(self) <= duration('168h') : false"
              latencyPercentile:
                description: The share of requests, in percent, that must meet the latency objective, such as 95. Without it the mean is judged.
                format: double
                maximum: 99.99
                minimum: 50
                nullable: true
                type: number
              metrics:
                description: Where the signals come from, if not from the presets and the default source.
                properties:
                  container:
                    description: The container whose CPU and memory count. By default, the one that the pod names as kubectl's default, or else the busiest that is not a mesh's proxy.
                    maxLength: 63
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: "must be a container's name: lower-case letters, digits and -"
                      rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                  port:
                    description: The port of the pods' metrics page, by name or number. The pods must declare it. By default, that of their prometheus.io/port annotation, else the one named metrics, else the only one.
                    maxLength: 15
                    maximum: 65535
                    minimum: 1
                    nullable: true
                    x-kubernetes-int-or-string: true
                  queries:
                    additionalProperties:
                      maxLength: 4096
                      minLength: 1
                      type: string
                    description: PromQL that replaces a preset's, by signal name. A result is a scalar, one series for the whole workload or, for a per-pod signal, one series for each `pod` label. A query may use `$namespace`, `$workload`, `$pods` (a regex of the live pods) and `$window`.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: "a key is not a signal: use one of latency, queueWait, offered, admitted, rejected, served, proxies, unrouted, queue, busy, threads, containerThreads, completed, inFlight, cpu, cpuWait, nodeCpu, memory, up, outboundCalls"
                      messageExpression: "self.filter(name, !(name in ['latency', 'queueWait', 'offered', 'admitted', 'rejected', 'served', 'proxies', 'unrouted', 'queue', 'busy', 'threads', 'containerThreads', 'completed', 'inFlight', 'cpu', 'cpuWait', 'nodeCpu', 'memory', 'up', 'outboundCalls']))[0] + ' is not a signal: use one of latency, queueWait, offered, admitted, rejected, served, proxies, unrouted, queue, busy, threads, containerThreads, completed, inFlight, cpu, cpuWait, nodeCpu, memory, up, outboundCalls'"
                      rule: self.all(name, name in ['latency', 'queueWait', 'offered', 'admitted', 'rejected', 'served', 'proxies', 'unrouted', 'queue', 'busy', 'threads', 'containerThreads', 'completed', 'inFlight', 'cpu', 'cpuWait', 'nodeCpu', 'memory', 'up', 'outboundCalls'])
                  source:
                    description: A Prometheus that the cluster's admin has named. By default, the one named `default`.
                    maxLength: 63
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be the name of a source in the operator's configuration, not an address
                      rule: self.matches('^[A-Za-z0-9][-A-Za-z0-9_.]*$')
                type: object
              mode:
                default: Enforce
                description: "`Enforce` applies the remedies. `Observe` releases anything held, then only decides and reports."
                enum:
                - Enforce
                - Observe
                type: string
              queueObjective:
                description: Waiting longer than this for a thread is bad. A duration such as `500ms`. Needs neither `ingress` nor `runtime`, because the queue probe measures the wait. For pods that cannot be probed, set `runtime`, or in `metrics.queries` either `queueWait` or both `queue` and `completed`.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1ms to 168h with a unit of ms, s, m or h, such as 500ms or 1m30s
                  rule: "self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}(ms|s))?$') ? duration(self) >= duration('1ms') && duration(self) <= duration('168h') : false"
              rateLimit:
                description: Allows limiting traffic at the ingress; `{}` is enough. Without it, traffic is never limited. Limits are totals for the service, as near as the proxy allows.
                nullable: true
                properties:
                  by:
                    default: Auto
                    description: "What the limit counts: `Concurrency` is requests in flight, `Rate` is requests a second and suits WebSockets and long uploads. `Auto` prefers concurrency where the proxy offers it. Istio and PodProxy have no `Rate`."
                    enum:
                    - Auto
                    - Concurrency
                    - Rate
                    type: string
                  maxRequestsPerSecond:
                    description: The ceiling of the limit while it is in force, for a breaking point that is known.
                    maximum: 10000000
                    minimum: 1
                    nullable: true
                    type: integer
                  minRequestsPerSecond:
                    default: 1
                    description: The floor of the limit.
                    maximum: 10000000
                    minimum: 1
                    type: integer
                  patchExisting:
                    default: false
                    description: Allows tightening a limit object of yours where only one can apply. It is restored afterwards.
                    type: boolean
                  perClient:
                    default: false
                    description: Accepts a limit on each client address in place of a total. It must be true for IngressNginx, which can do nothing else, and false for the other providers.
                    type: boolean
                  when:
                    default: Starving
                    description: "`Starving` limits during an episode only. `Always` keeps a limit armed between episodes, so that a spike meets it with no delay: `maxRequestsPerSecond`, or the learned limit once an overload has shown the size of the pools."
                    enum:
                    - Starving
                    - Always
                    type: string
                type: object
                x-kubernetes-validations:
                - fieldPath: .minRequestsPerSecond
                  message: minRequestsPerSecond must not be more than maxRequestsPerSecond
                  rule: "!has(self.maxRequestsPerSecond) || self.minRequestsPerSecond <= self.maxRequestsPerSecond"
              runtime:
                description: The preset that reads the pool from the application's own metrics. Without it, the queue probe alone shows the wait for a thread.
                enum:
                - DotNet
                - DotNetFramework
                - Tomcat
                - Jetty
                - Puma
                - PhpFpm
                - Gunicorn
                - FastApi
                - Node
                - null
                nullable: true
                type: string
              scaling:
                description: Allows adding replicas. Without it, replicas are never written.
                nullable: true
                properties:
                  maxReplicas:
                    description: The most replicas to ask for. Beside an HPA or a ScaledObject, the lower maximum wins.
                    maximum: 10000
                    minimum: 1
                    type: integer
                  minReplicas:
                    description: The fewest replicas to keep, at all times. Nor does the count go below what a person last set, or the HPA's own minimum. These replicas stay in `Observe` mode, and when the policy is deleted.
                    maximum: 10000
                    minimum: 1
                    nullable: true
                    type: integer
                  scaleInAfter:
                    default: 5m
                    description: How long the service must be calm before replicas are given back.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 1ms to 168h with a unit of ms, s, m or h, such as 500ms or 1m30s
                      rule: "self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}(ms|s))?$') ? duration(self) >= duration('1ms') && duration(self) <= duration('168h') : false"
                  targetUtilization:
                    default: 80
                    description: The share of a pod's measured capacity to plan for, in percent.
                    maximum: 100
                    minimum: 1
                    type: integer
                required:
                - maxReplicas
                type: object
                x-kubernetes-validations:
                - fieldPath: .minReplicas
                  message: minReplicas must not be more than maxReplicas
                  rule: "!has(self.minReplicas) || self.minReplicas <= self.maxReplicas"
              stacks:
                description: Takes thread stacks from one pod as an episode opens, and keeps the commonest frames in the episode's `blockedIn`.
                nullable: true
                properties:
                  port:
                    description: Where the runtime's own tool answers, by name or number. The pods must declare it.
                    maxLength: 15
                    maximum: 65535
                    minimum: 1
                    x-kubernetes-int-or-string: true
                required:
                - port
                type: object
              suspend:
                default: false
                description: Freezes the replicas and the limit as they are.
                type: boolean
              targetRef:
                description: "The workload: any kind with a scale subresource."
                properties:
                  apiVersion:
                    default: apps/v1
                    description: The workload's API group and version, such as `argoproj.io/v1alpha1`.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be a group and a version, such as apps/v1
                      rule: self.matches('^([a-z0-9][-a-z0-9.]*/)?[a-z][a-z0-9]*$')
                  kind:
                    description: The workload's kind, such as `Deployment` or `StatefulSet`. Other kinds need the chart's `rbac.extraTargets`.
                    maxLength: 63
                    type: string
                    x-kubernetes-validations:
                    - message: must be a kind as a manifest spells it, such as Deployment
                      rule: self.matches('^[A-Z][A-Za-z0-9]*$')
                  name:
                    description: The workload's name.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: "must be an object's name, with no kind or namespace: lower-case letters, digits, - and ."
                      rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                required:
                - kind
                - name
                type: object
                x-kubernetes-validations:
                - fieldPath: .kind
                  message: "in apps/v1 only Deployment, StatefulSet and ReplicaSet can be scaled: for another kind with a scale subresource, set apiVersion too"
                  rule: self.apiVersion != 'apps/v1' || self.kind in ['Deployment', 'StatefulSet', 'ReplicaSet']
            required:
            - targetRef
            type: object
            x-kubernetes-validations:
            - message: set latencyObjective (such as 2s), queueObjective (such as 500ms), or both
              rule: has(self.latencyObjective) || has(self.queueObjective)
            - fieldPath: .latencyObjective
              message: "nothing measures latency: set ingress or metrics.queries.latency, or use queueObjective instead"
              rule: "!has(self.latencyObjective) || has(self.ingress) || has(self.metrics) && has(self.metrics.queries) && 'latency' in self.metrics.queries"
            - fieldPath: .latencyPercentile
              message: "a percentile is read from the ingress's histogram: set latencyObjective and ingress, or remove latencyPercentile"
              rule: "!has(self.latencyPercentile) || has(self.latencyObjective) && has(self.ingress)"
            - fieldPath: .stacks
              message: "stacks are taken from the runtimes DotNet, Tomcat and Jetty: set runtime, or remove stacks"
              rule: "!has(self.stacks) || has(self.runtime) && self.runtime in ['DotNet', 'Tomcat', 'Jetty']"
            - fieldPath: .rateLimit
              message: "there is nowhere to limit traffic: set ingress, or remove rateLimit"
              rule: "!has(self.rateLimit) || has(self.ingress)"
            - fieldPath: .rateLimit.perClient
              message: "IngressNginx can only limit each client address: set perClient to true to accept that, or remove rateLimit"
              rule: "!has(self.rateLimit) || !has(self.ingress) || self.ingress.provider != 'IngressNginx' || self.rateLimit.perClient"
            - fieldPath: .rateLimit.perClient
              message: "only IngressNginx limits each client address, the others limit the total: remove perClient"
              rule: "!has(self.rateLimit) || !has(self.ingress) || self.ingress.provider == 'IngressNginx' || !self.rateLimit.perClient"
            - fieldPath: .rateLimit.by
              message: "Istio can only limit requests in flight: use Auto or Concurrency"
              rule: "!has(self.rateLimit) || !has(self.ingress) || self.ingress.provider != 'Istio' || self.rateLimit.by != 'Rate'"
            - fieldPath: .rateLimit.by
              message: "PodProxy can only limit requests in flight: use Auto or Concurrency"
              rule: "!has(self.rateLimit) || !has(self.ingress) || self.ingress.provider != 'PodProxy' || self.rateLimit.by != 'Rate'"
          status:
            description: What the operator last saw and did. Only it writes here.
            nullable: true
            properties:
              actions:
                description: The last few things that unstarve did, oldest first.
                items:
                  description: Something that unstarve did.
                  properties:
                    at:
                      description: When.
                      format: date-time
                      type: string
                    message:
                      description: What was done, with the route or the pod.
                      type: string
                    reason:
                      description: The reason of its event.
                      type: string
                  required:
                  - at
                  - message
                  - reason
                  type: object
                type: array
              blockedBy:
                description: The deepest starving service among those in `dependsOn` and those that they depend on. It is set while that service is the cause of this one's trouble, and never names this policy.
                nullable: true
                properties:
                  name:
                    description: The name of that service's policy.
                    type: string
                  namespace:
                    description: The namespace of that service's policy.
                    type: string
                required:
                - name
                - namespace
                type: object
              blockedCallers:
                description: How many other policies name this one in their `blockedBy`, while this service starves.
                minimum: 0
                nullable: true
                type: integer
              capacity:
                description: What one pod has been seen to serve.
                nullable: true
                properties:
                  measured:
                    description: True if seen with the pool full. Otherwise a pod can serve at least this much.
                    type: boolean
                  perPod:
                    description: Requests a second.
                    format: double
                    type: number
                required:
                - measured
                - perPod
                type: object
              conditions:
                description: Ready, Starved, ScalingLimited and RateLimited.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              desiredReplicas:
                description: The replicas that the target should have. In Observe mode, those that it would be given.
                minimum: 0
                nullable: true
                type: integer
              episodes:
                description: The last few stretches of overload, oldest first.
                items:
                  description: One stretch of overload.
                  properties:
                    blockedIn:
                      description: The commonest frames of the threads that waited. Needs `stacks`.
                      items:
                        description: A place in the application's code where threads were found waiting.
                        properties:
                          count:
                            description: How many threads were there.
                            minimum: 0
                            type: integer
                          frame:
                            description: The innermost method that is the application's own.
                            type: string
                          under:
                            description: The call of the runtime or of a library that it waits in.
                            nullable: true
                            type: string
                        required:
                        - count
                        - frame
                        type: object
                      type: array
                    cause:
                      description: "What set it off: MoreTraffic, SlowerRequests or FewerPods. Absent if no measurement shows a cause."
                      enum:
                      - MoreTraffic
                      - SlowerRequests
                      - FewerPods
                      - null
                      nullable: true
                      type: string
                    end:
                      description: When the service coped again without a limit. Absent while it lasts.
                      format: date-time
                      nullable: true
                      type: string
                    peakReplicas:
                      description: The most replicas that it took.
                      minimum: 0
                      type: integer
                    routes:
                      description: The routes that held the threads, the most first.
                      items:
                        description: A route's part in an episode.
                        properties:
                          hold:
                            description: The same in the episode, if that was measured.
                            format: double
                            nullable: true
                            type: number
                          name:
                            description: Its path, or its rule's name.
                            type: string
                          rate:
                            description: Requests a second in the episode, rejected ones included.
                            format: double
                            type: number
                          threads:
                            description: The threads that it held. Absent if none of its requests completed.
                            format: double
                            nullable: true
                            type: number
                          usualHold:
                            description: The seconds for which a request held one in calm times.
                            format: double
                            nullable: true
                            type: number
                          usualRate:
                            description: Requests a second in calm times.
                            format: double
                            nullable: true
                            type: number
                        required:
                        - name
                        - rate
                        type: object
                      type: array
                    stacks:
                      description: Which pods the stacks came from, or why there are none.
                      nullable: true
                      type: string
                    start:
                      description: When it was detected.
                      format: date-time
                      type: string
                    stuckPods:
                      description: The pods that were stuck.
                      items:
                        type: string
                      type: array
                    threads:
                      description: The threads of all ready pods when the routes were measured.
                      format: double
                      nullable: true
                      type: number
                    totals:
                      description: What its remedies have cost or, in Observe mode, what they would have been.
                      nullable: true
                      properties:
                        addedReplicaSeconds:
                          description: The added replicas, times the seconds for which they were held.
                          format: double
                          type: number
                        countedRejections:
                          description: The requests that the limit was seen to reject. They are all of its rejections only if `uncountedSeconds` is 0.
                          format: double
                          type: number
                        countedUntil:
                          description: The moment up to which the totals go.
                          format: date-time
                          type: string
                        counting:
                          default: false
                          description: The totals still grow, because the episode is open or a remedy is still held.
                          type: boolean
                        limited:
                          default: false
                          description: A limit was in force at `countedUntil`.
                          type: boolean
                        mode:
                          description: Enforce if the policy was enforced at any time in the episode, and otherwise Observe.
                          enum:
                          - Enforce
                          - Observe
                          type: string
                        neededReplicas:
                          description: The most replicas that were needed, if the maximum allowed fewer.
                          minimum: 0
                          nullable: true
                          type: integer
                        proposedEviction:
                          default: false
                          description: In Observe mode, whether Enforce would have evicted a pod.
                          type: boolean
                        proposedLimit:
                          description: In Observe mode, the first limit that Enforce would have set.
                          nullable: true
                          properties:
                            kind:
                              description: Concurrency counts requests in flight, Rate requests a second.
                              enum:
                              - Concurrency
                              - Rate
                              type: string
                            total:
                              description: What all of the proxies would have allowed together.
                              format: double
                              type: number
                          required:
                          - kind
                          - total
                          type: object
                        proposedReplicas:
                          description: In Observe mode, the most replicas that Enforce would have set.
                          minimum: 0
                          nullable: true
                          type: integer
                        uncountedSeconds:
                          description: For how long a limit was in force whose rejections could not be counted.
                          format: double
                          type: number
                      required:
                      - addedReplicaSeconds
                      - countedRejections
                      - countedUntil
                      - mode
                      - uncountedSeconds
                      type: object
                    verdict:
                      default: Unknown
                      description: The cause that it was put down to.
                      enum:
                      - Healthy
                      - Starving
                      - CpuBound
                      - MemoryBound
                      - Slow
                      - Shedding
                      - DependencyBound
                      - StuckPod
                      - NodeBound
                      - Unknown
                      type: string
                  required:
                  - peakReplicas
                  - start
                  type: object
                type: array
              limit:
                description: The limit in force at the ingress.
                nullable: true
                properties:
                  kind:
                    description: Concurrency counts requests in flight, Rate requests a second.
                    enum:
                    - Concurrency
                    - Rate
                    type: string
                  perCounter:
                    description: The number written to the proxy, which each of its counters allows.
                    minimum: 0
                    type: integer
                  summary:
                    description: The total in words.
                    type: string
                  total:
                    description: What all of the proxies are expected to allow together.
                    format: double
                    type: number
                required:
                - kind
                - perCounter
                - summary
                - total
                type: object
              message:
                default: ""
                description: What is wrong, what unstarve does about it, and what the reader should do.
                type: string
              mode:
                description: "The mode in effect: Observe if the operator runs with `enforce: false`, whatever the spec says."
                enum:
                - Enforce
                - Observe
                - null
                nullable: true
                type: string
              notes:
                description: What the set-up cannot do as the policy asks, and what would change that.
                items:
                  type: string
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              overrides:
                description: Recent occasions on which somebody else overwrote a change.
                properties:
                  limit:
                    description: Of the limit.
                    nullable: true
                    properties:
                      handsOffUntil:
                        description: Until when unstarve leaves the field alone.
                        format: date-time
                        type: string
                      manager:
                        description: The field manager that wrote.
                        type: string
                      reverts:
                        description: How many times in a row the change was put back. 0 for a count chosen by a person.
                        minimum: 0
                        type: integer
                    required:
                    - handsOffUntil
                    - manager
                    - reverts
                    type: object
                  replicas:
                    description: Of the replica count, or of the autoscaler's minimum.
                    nullable: true
                    properties:
                      handsOffUntil:
                        description: Until when unstarve leaves the field alone.
                        format: date-time
                        type: string
                      manager:
                        description: The field manager that wrote.
                        type: string
                      reverts:
                        description: How many times in a row the change was put back. 0 for a count chosen by a person.
                        minimum: 0
                        type: integer
                    required:
                    - handsOffUntil
                    - manager
                    - reverts
                    type: object
                type: object
              proposed:
                description: In Observe mode, what Enforce would change, in a few words.
                nullable: true
                type: string
              proposedLimit:
                description: In Observe mode, the limit that Enforce would set.
                nullable: true
                properties:
                  kind:
                    description: Concurrency counts requests in flight, Rate requests a second.
                    enum:
                    - Concurrency
                    - Rate
                    type: string
                  perCounter:
                    description: The number written to the proxy, which each of its counters allows.
                    minimum: 0
                    type: integer
                  summary:
                    description: The total in words.
                    type: string
                  total:
                    description: What all of the proxies are expected to allow together.
                    format: double
                    type: number
                required:
                - kind
                - perCounter
                - summary
                - total
                type: object
              record:
                description: What the control law needs to carry on after a restart. Its layout is internal.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              replicaCeiling:
                description: Set while no more replicas are asked for, because the last that were could not run.
                nullable: true
                properties:
                  afterRollout:
                    description: The ceiling to return to, if it was lowered further to make room for a rollout.
                    minimum: 0
                    nullable: true
                    type: integer
                  cause:
                    description: What held the pods back, in the cluster's own words. Absent if it gave none.
                    nullable: true
                    type: string
                  quotas:
                    description: A digest of the namespace's quotas. When they change, more are asked for again.
                    nullable: true
                    type: string
                  replicas:
                    description: No more than this are asked for.
                    minimum: 0
                    type: integer
                  revision:
                    description: The pods' revision, if a new one may remove the cause.
                    nullable: true
                    type: string
                  until:
                    description: When more are asked for again in any case.
                    format: date-time
                    type: string
                required:
                - replicas
                - until
                type: object
              replicas:
                description: The replicas that the target is set to.
                minimum: 0
                nullable: true
                type: integer
              routes:
                description: The traffic and the limit of each route, the busiest first, where the proxy tells them apart.
                items:
                  description: One path or rule.
                  properties:
                    latency:
                      description: The mean of admitted requests, in seconds.
                      format: double
                      nullable: true
                      type: number
                    limit:
                      description: What the proxies together allow it, in the unit of the limit.
                      format: double
                      nullable: true
                      type: number
                    name:
                      description: Its path, or its rule's name.
                      type: string
                    offered:
                      description: Requests a second, rejected ones included.
                      format: double
                      nullable: true
                      type: number
                    perCounter:
                      description: The number written to the proxy for it, which each of its counters allows.
                      minimum: 0
                      nullable: true
                      type: integer
                    rejected:
                      description: Requests a second.
                      format: double
                      nullable: true
                      type: number
                  required:
                  - name
                  type: object
                type: array
              runtime:
                description: Which of the runtime's metrics were found.
                nullable: true
                properties:
                  family:
                    description: The metric family that is read.
                    nullable: true
                    type: string
                  hint:
                    description: When none was found, what to turn on in the application.
                    nullable: true
                    type: string
                type: object
              sources:
                description: Where each signal comes from, and what would supply those that are missing. Of two sources with one signal, the fresher is used.
                items:
                  description: One place that signals are read from.
                  properties:
                    interval:
                      description: The time between two readings.
                      nullable: true
                      type: string
                    message:
                      description: Why it supplies less than it could, or less often, and what to do about it.
                      nullable: true
                      type: string
                    signals:
                      description: The signals that it supplies.
                      items:
                        type: string
                      type: array
                    source:
                      description: Proxies, Probes, Pods, MetricsApi or Prometheus. None lists the signals that no source has.
                      type: string
                  required:
                  - source
                  type: object
                type: array
              undo:
                description: What unstarve has changed, written before each change so that any process can take it back.
                properties:
                  limit:
                    description: What was created and attached at the ingress. Its layout is internal.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  replicas:
                    description: A raised replica count, or a raised minimum of an autoscaler.
                    nullable: true
                    properties:
                      autoscaler:
                        description: The autoscaler whose minimum was raised. Absent if the workload's replicas were written.
                        nullable: true
                        properties:
                          kind:
                            description: HorizontalPodAutoscaler or ScaledObject.
                            enum:
                            - HorizontalPodAutoscaler
                            - ScaledObject
                            type: string
                          name:
                            description: Its name.
                            type: string
                        required:
                        - kind
                        - name
                        type: object
                      floor:
                        description: The policy's `scaling.minReplicas`. Giving back never goes below it.
                        minimum: 0
                        nullable: true
                        type: integer
                      original:
                        description: The count to return to. Absent if the autoscaler's minimum was not set.
                        minimum: 0
                        nullable: true
                        type: integer
                      replacing:
                        description: The count before that, kept until the write is known to have succeeded.
                        minimum: 0
                        nullable: true
                        type: integer
                      target:
                        description: The workload.
                        properties:
                          apiVersion:
                            default: apps/v1
                            description: The workload's API group and version, such as `argoproj.io/v1alpha1`.
                            maxLength: 253
                            type: string
                          kind:
                            description: The workload's kind, such as `Deployment` or `StatefulSet`. Other kinds need the chart's `rbac.extraTargets`.
                            maxLength: 63
                            type: string
                          name:
                            description: The workload's name.
                            maxLength: 253
                            type: string
                        required:
                        - kind
                        - name
                        type: object
                      written:
                        description: The count that unstarve wrote last.
                        minimum: 0
                        type: integer
                    required:
                    - target
                    - written
                    type: object
                type: object
              updatedAt:
                description: When the status was written. While nothing happens its figures are refreshed only every few minutes; the operator's metrics are always current.
                format: date-time
                nullable: true
                type: string
              verdict:
                default: Unknown
                description: "What the evidence says: Healthy, Starving, CpuBound, MemoryBound, NodeBound, Slow, Shedding, DependencyBound, StuckPod or Unknown."
                enum:
                - Healthy
                - Starving
                - CpuBound
                - MemoryBound
                - Slow
                - Shedding
                - DependencyBound
                - StuckPod
                - NodeBound
                - Unknown
                type: string
              vitals:
                additionalProperties:
                  format: double
                  type: number
                description: The figures behind the verdict, by name, in seconds, requests a second, counts and shares of 1. What was not measured is left out.
                type: object
            type: object
        required:
        - spec
        title: StarvationPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
