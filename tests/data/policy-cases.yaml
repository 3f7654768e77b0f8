# Policies that `unstarve check` and the API server must judge alike.
#
# Each case's `spec` and `metadata` replace those fields of a small valid policy; null removes one.
# A case with a `field` is refused, with a message that holds `says`. Where the API server has its own
# words, they are in `server`.

- {name: the smallest policy, spec: {}}
- name: every field
  spec:
    targetRef: {apiVersion: apps/v1, kind: StatefulSet, name: orders.v2}
    latencyObjective: 1.5s
    queueObjective: 500ms
    runtime: DotNet
    scaling: {minReplicas: 12, maxReplicas: 12, scaleInAfter: 1h30m15s, targetUtilization: 100}
    rateLimit: {when: Always, by: Rate, minRequestsPerSecond: 450, maxRequestsPerSecond: 450, patchExisting: true, perClient: false}
    mode: Observe
    suspend: true
    metrics: {source: long-term, container: app, queries: {queue: 'sum(queue{pod=~"$pods"})'}}
- {name: an empty rateLimit, spec: {rateLimit: {}}}
- {name: empty metrics, spec: {metrics: {}}}
- {name: a null inside a section, spec: {scaling: {maxReplicas: 3, minReplicas: null}}}
- {name: the shortest and longest durations, spec: {latencyObjective: 1ms, scaling: {maxReplicas: 1, scaleInAfter: 168h}}}
- {name: a worker, spec: {latencyObjective: null, ingress: null, queueObjective: 30s, runtime: Node}}
- {name: a custom latency, spec: {ingress: null, metrics: {queries: {latency: vector(1)}}}}
- {name: a custom queue, spec: {queueObjective: 1s, metrics: {queries: {queueWait: vector(1)}}}}
- {name: a queue and its completions, spec: {queueObjective: 1s, metrics: {queries: {queue: vector(1), completed: vector(1)}}}}
- {name: a Rollout, spec: {targetRef: {apiVersion: argoproj.io/v1alpha1, kind: Rollout, name: orders}}}
- {name: a core kind, spec: {targetRef: {apiVersion: v1, kind: ReplicationController, name: orders}}}
- name: Traefik with routes of two kinds
  spec: {ingress: {provider: Traefik, targetRefs: [{kind: IngressRoute, name: a}, {kind: HTTPRoute, name: a}]}}
- name: IngressNginx that only measures
  spec: {ingress: {provider: IngressNginx, targetRefs: [{kind: Ingress, name: orders}]}}
- name: IngressNginx for each client
  spec: {ingress: {provider: IngressNginx, targetRefs: [{kind: Ingress, name: orders}]}, rateLimit: {perClient: true}}
- name: labels and annotations
  metadata: {labels: {app.kubernetes.io/name: orders, empty: ""}, annotations: {Example.com/Note: any text at all}}

# Objectives
- {name: no objective, spec: {latencyObjective: null}, field: spec, says: set latencyObjective}
- {name: nothing to measure with, spec: {ingress: null}, field: spec.latencyObjective, says: nothing measures latency}
- name: a query for another signal
  spec: {ingress: null, metrics: {queries: {cpu: vector(1)}}}
  field: spec.latencyObjective
  says: nothing measures latency
- name: a queue objective with no ingress and no runtime
  spec: {latencyObjective: null, ingress: null, queueObjective: 500ms, scaling: {maxReplicas: 8}, eviction: {}}

# Durations
- {name: zero, spec: {latencyObjective: 0s}, field: spec.latencyObjective, says: must be a duration}
- {name: negative, spec: {latencyObjective: -2s}, field: spec.latencyObjective, says: must be a duration}
- {name: empty, spec: {latencyObjective: ""}, field: spec.latencyObjective, says: must be a duration}
- {name: no unit, spec: {latencyObjective: "2"}, field: spec.latencyObjective, says: must be a duration}
- {name: a space, spec: {latencyObjective: 2 s}, field: spec.latencyObjective, says: must be a duration}
- {name: a decimal comma, spec: {latencyObjective: "1,5s"}, field: spec.latencyObjective, says: must be a duration}
- {name: a line break, spec: {latencyObjective: "2s\n"}, field: spec.latencyObjective, says: must be a duration}
- {name: too short, spec: {latencyObjective: 0.5ms}, field: spec.latencyObjective, says: must be a duration}
- {name: an overflow, spec: {latencyObjective: 99999999999h}, field: spec.latencyObjective, says: must be a duration}
- {name: a number, spec: {latencyObjective: 2}, field: spec.latencyObjective, says: such as 500ms, server: must be of type string}
- {name: days, spec: {scaling: {maxReplicas: 3, scaleInAfter: 1d}}, field: spec.scaling.scaleInAfter, says: must be a duration}
- {name: too long, spec: {scaling: {maxReplicas: 3, scaleInAfter: 169h}}, field: spec.scaling.scaleInAfter, says: must be a duration}

# The target
- {name: no target, spec: {targetRef: null}, field: spec.targetRef, says: is required, server: Required value}
- {name: a DaemonSet, spec: {targetRef: {kind: DaemonSet, name: a}}, field: spec.targetRef.kind, says: can be scaled}
- {name: a Rollout in no group, spec: {targetRef: {kind: Rollout, name: a}}, field: spec.targetRef.kind, says: set apiVersion too}
- {name: a lower-case kind, spec: {targetRef: {kind: deployment, name: a}}, field: spec.targetRef.kind, says: such as Deployment}
- {name: a path for a name, spec: {targetRef: {kind: Deployment, name: other/a}}, field: spec.targetRef.name, says: with no kind or namespace}
- name: a path for a version
  spec: {targetRef: {apiVersion: apps/v1/namespaces/other, kind: Deployment, name: a}}
  field: spec.targetRef.apiVersion
  says: a group and a version
- {name: another namespace, spec: {targetRef: {kind: Deployment, name: a, namespace: other}}, field: spec.targetRef.namespace, says: unknown field}

# Bounds
- {name: replicas the wrong way round, spec: {scaling: {minReplicas: 50, maxReplicas: 10}}, field: spec.scaling.minReplicas, says: must not be more than maxReplicas}
- {name: no maximum, spec: {scaling: {}}, field: spec.scaling.maxReplicas, says: is required, server: Required value}
- {name: scaling to zero, spec: {scaling: {minReplicas: 0, maxReplicas: 3}}, field: spec.scaling.minReplicas, says: at least 1, server: greater than or equal to 1}
- {name: a huge maximum, spec: {scaling: {maxReplicas: 5000000000}}, field: spec.scaling.maxReplicas, says: at most 10000, server: less than or equal to 10000}
- {name: a quoted number, spec: {scaling: {maxReplicas: "3"}}, field: spec.scaling.maxReplicas, says: a whole number, server: must be of type integer}
- {name: a share for a percentage, spec: {scaling: {maxReplicas: 3, targetUtilization: 0.8}}, field: spec.scaling.targetUtilization, says: a whole number, server: must be of type integer}
- name: rates the wrong way round
  spec: {rateLimit: {minRequestsPerSecond: 10, maxRequestsPerSecond: 5}}
  field: spec.rateLimit.minRequestsPerSecond
  says: must not be more than maxRequestsPerSecond
- {name: a floor of zero, spec: {rateLimit: {minRequestsPerSecond: 0}}, field: spec.rateLimit.minRequestsPerSecond, says: at least 1, server: greater than or equal to 1}

# Providers
- name: a limit with no ingress
  spec: {ingress: null, rateLimit: {}, metrics: {queries: {latency: vector(1)}}}
  field: spec.rateLimit
  says: nowhere to limit traffic
- {name: no route, spec: {ingress: {provider: Traefik, targetRefs: []}}, field: spec.ingress.targetRefs, says: must not be empty, server: at least 1 items}
- name: one route twice
  spec: {ingress: {provider: Traefik, targetRefs: [{kind: Ingress, name: a}, {kind: Ingress, name: a}]}}
  field: spec.ingress.targetRefs[1]
  says: duplicate
  server: Duplicate value
- name: a Service and its Ingress
  spec: {ingress: {provider: Traefik, targetRefs: [{kind: Service, name: a}, {kind: Ingress, name: a}]}}
  field: spec.ingress.targetRefs
  says: counted twice
- name: one path twice
  spec: {ingress: {provider: Traefik, targetRefs: [{kind: Ingress, name: a}], routes: [{path: /a}, {name: a}, {path: /a, priority: Low}]}}
  field: spec.ingress.routes
  says: listed twice
- name: one rule twice
  spec: {ingress: {provider: Traefik, targetRefs: [{kind: GRPCRoute, name: a}], routes: [{name: a}, {name: a}]}}
  field: spec.ingress.routes
  says: listed twice
- name: EnvoyGateway on a Service
  spec: {ingress: {provider: EnvoyGateway, targetRefs: [{kind: Service, name: a}]}}
  field: spec.ingress.targetRefs
  says: only to the kind HTTPRoute
- name: Istio on an Ingress
  spec: {ingress: {provider: Istio, targetRefs: [{kind: Ingress, name: a}]}}
  field: spec.ingress.targetRefs
  says: only to the kind Service
- name: Istio on two Services
  spec: {ingress: {provider: Istio, targetRefs: [{kind: Service, name: a}, {kind: Service, name: b}]}}
  field: spec.ingress.targetRefs
  says: exactly one
- name: Istio by rate
  spec: {ingress: {provider: Istio, targetRefs: [{kind: Service, name: a}]}, rateLimit: {by: Rate}}
  field: spec.rateLimit.by
  says: use Auto or Concurrency
- name: IngressNginx on a Service
  spec: {ingress: {provider: IngressNginx, targetRefs: [{kind: Service, name: a}]}}
  field: spec.ingress.targetRefs
  says: only to the kind Ingress
- name: a total in IngressNginx
  spec: {ingress: {provider: IngressNginx, targetRefs: [{kind: Ingress, name: a}]}, rateLimit: {}}
  field: spec.rateLimit.perClient
  says: set perClient to true
- {name: Traefik for each client, spec: {rateLimit: {perClient: true}}, field: spec.rateLimit.perClient, says: remove perClient}

# Percentiles
- {name: a whole percentile, spec: {latencyPercentile: 95}}
- {name: the highest percentile, spec: {latencyPercentile: 99.99}}
- {name: a share for a percentile, spec: {latencyPercentile: 0.95}, field: spec.latencyPercentile, says: at least 50, server: greater than or equal to 50}
- {name: every request, spec: {latencyPercentile: 100}, field: spec.latencyPercentile, says: at most 99.99, server: less than or equal to 99}
- {name: a percentile by name, spec: {latencyPercentile: p95}, field: spec.latencyPercentile, says: must be a number, server: must be of type number}
- name: a percentile with no histogram
  spec: {latencyPercentile: 95, ingress: null, metrics: {queries: {latency: vector(1)}}}
  field: spec.latencyPercentile
  says: set latencyObjective and ingress

# Routes
- name: routes by path and by name
  spec:
    ingress:
      provider: Traefik
      targetRefs: &route [{kind: HTTPRoute, name: a}]
      routes: [{path: /reports, latencyObjective: 20s, priority: Low}, {name: checkout, priority: High}]
- name: nulls inside a route
  spec: {ingress: {provider: Traefik, targetRefs: *route, routes: [{path: /a, name: null, priority: null}]}}
- name: a route with no path or name
  spec: {ingress: {provider: Traefik, targetRefs: *route, routes: [{priority: Low}]}}
  field: spec.ingress.routes[0]
  says: set either path
- name: a route with both
  spec: {ingress: {provider: Traefik, targetRefs: *route, routes: [{path: /a}, {path: /b, name: b}]}}
  field: spec.ingress.routes[1]
  says: set either path
- name: an empty path
  spec: {ingress: {provider: Traefik, targetRefs: *route, routes: [{path: ""}]}}
  field: spec.ingress.routes[0].path
  says: must not be empty
  server: at least 1 chars
- name: a route's objective with no unit
  spec: {ingress: {provider: Traefik, targetRefs: *route, routes: [{path: /a, latencyObjective: "2"}]}}
  field: spec.ingress.routes[0].latencyObjective
  says: must be a duration
- name: a misspelt priority
  spec: {ingress: {provider: Traefik, targetRefs: *route, routes: [{path: /a, priority: low}]}}
  field: spec.ingress.routes[0].priority
  says: did you mean Low
  server: Unsupported value

# Eviction and stacks
- {name: an empty eviction, spec: {eviction: {}}}
- {name: no evictions, spec: {eviction: {maxPerHour: 0}}, field: spec.eviction.maxPerHour, says: at least 1, server: greater than or equal to 1}
- {name: too many evictions, spec: {eviction: {maxPerHour: 61}}, field: spec.eviction.maxPerHour, says: at most 60, server: less than or equal to 60}
- {name: a switch for eviction, spec: {eviction: true}, field: spec.eviction, says: must be a mapping, server: must be of type object}
- {name: stacks by number, spec: {runtime: DotNet, stacks: {port: 52323}}}
- {name: stacks by name, spec: {runtime: Tomcat, stacks: {port: management}}}
- {name: stacks with no runtime, spec: {stacks: {port: 52323}}, field: spec.stacks, says: set runtime}
- {name: stacks with no port, spec: {runtime: DotNet, stacks: {}}, field: spec.stacks.port, says: is required, server: Required value}
- {name: a port out of range, spec: {runtime: DotNet, stacks: {port: 65536}}, field: spec.stacks.port, says: at most 65535, server: less than or equal to 65535}
- {name: a fraction for a port, spec: {runtime: DotNet, stacks: {port: 80.5}}, field: spec.stacks.port, says: a name or a whole number, server: must be of type}
- {name: a path for stacks, spec: {runtime: DotNet, stacks: {port: 80, path: /admin}}, field: spec.stacks.path, says: unknown field}

# Metrics
- {name: a misspelt signal, spec: {metrics: {queries: {latncy: vector(1)}}}, field: spec.metrics.queries, says: "latncy is not a signal: use one of latency,"}
- {name: an empty query, spec: {metrics: {queries: {cpu: ""}}}, field: spec.metrics.queries.cpu, says: must not be empty, server: at least 1 chars}
- {name: an address for a source, spec: {metrics: {source: "http://localhost"}}, field: spec.metrics.source, says: not an address}
- {name: PromQL for a container, spec: {metrics: {container: 'a"} or up{a="'}}, field: spec.metrics.container, says: a container's name}

# Call chains
- {name: a chain, spec: {dependsOn: [{name: stock}, {name: tax, namespace: money}], callerNamespaces: [web, "*"]}}
- {name: a namespace in a dependency's name, spec: {dependsOn: [{name: money/tax}]}, field: "spec.dependsOn[0].name", says: no kind or namespace}
- {name: a pattern for the callers, spec: {callerNamespaces: ["team-*"]}, field: "spec.callerNamespaces[0]", says: for all namespaces}

# Slips
- {name: a misspelt field, spec: {rateLimt: {}}, field: spec.rateLimt, says: did you mean rateLimit, server: unknown field}
- {name: the wrong case, spec: {scaling: {maxReplicas: 3, minreplicas: 1}}, field: spec.scaling.minreplicas, says: did you mean minReplicas, server: unknown field}
- {name: too little indentation, spec: {maxReplicas: 3}, field: spec.maxReplicas, says: belongs in spec.scaling, server: unknown field}
- {name: a misspelt value, spec: {runtime: dotnet}, field: spec.runtime, says: did you mean DotNet, server: Unsupported value}
- {name: a word for a switch, spec: {suspend: "true"}, field: spec.suspend, says: true or false, server: must be of type boolean}
- {name: a misspelt namespace, metadata: {namepsace: shop}, field: metadata.namepsace, says: did you mean namespace, server: unknown field}
- {name: a capital in the name, metadata: {name: Orders}, field: metadata.name, says: lower-case, server: lowercase}
- {name: a space in a label, metadata: {labels: {team: the shop}}, field: metadata.labels, says: a label's name and value, server: a valid label}
