# Requests of the operator's service account, and what the chart's admission policy makes of them.
# tests/cluster/account.rs sends them, in the namespace `shop`. The operator's own objects are named
# unstarve-POLICY-HASH.
objects:
  # Another account with the same rights, which the policy must leave alone.
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: {name: neighbour}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: unstarve}
    subjects: [{kind: ServiceAccount, name: neighbour, namespace: shop}]
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: sidecars.networking.istio.io}
    spec:
      group: networking.istio.io
      scope: Namespaced
      names: {kind: Sidecar, plural: sidecars}
      versions:
        - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: orders, labels: {team: shop}}
    spec:
      replicas: 2
      selector: {matchLabels: {app: orders}}
      template: &pod
        metadata: {labels: {app: orders}}
        spec: {containers: [{name: app, image: orders}]}
  - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: orders}, spec: {selector: {matchLabels: {app: orders}}, template: *pod}}
  - {apiVersion: v1, kind: ReplicationController, metadata: {name: orders}, spec: {template: *pod}}
  - apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    metadata: {name: orders}
    spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: orders}, minReplicas: 2, maxReplicas: 9}
  - apiVersion: keda.sh/v1alpha1
    kind: ScaledObject
    metadata: {name: orders}
    spec: {scaleTargetRef: {name: orders}, triggers: [{type: cpu, metadata: {value: "60"}}]}
  - apiVersion: v1
    kind: Service
    metadata: {name: orders}
    spec: {selector: {app: orders}, ports: [{port: 80}]}
  - apiVersion: v1
    kind: Service
    metadata:
      name: restored
      annotations: {traefik.ingress.kubernetes.io/service.middlewares: "shop-auth@kubernetescrd, shop-unstarve-orders-0123abcd@kubernetescrd"}
    spec: {type: NodePort, selector: {app: orders}, ports: [{port: 80}]}
  - apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata:
      name: orders
      annotations:
        traefik.ingress.kubernetes.io/router.middlewares: shop-auth@kubernetescrd,shop-unstarve-auth@kubernetescrd
        nginx.ingress.kubernetes.io/auth-url: http://auth
    spec: {defaultBackend: {service: {name: orders, port: {number: 80}}}}
  - apiVersion: traefik.io/v1alpha1
    kind: IngressRoute
    metadata: {name: orders}
    spec:
      routes:
        - {match: Path(`/`), services: &orders [{name: orders, port: 80}]}
        - {match: Path(`/admin`), services: *orders, middlewares: [{name: auth}]}
  - apiVersion: gateway.networking.k8s.io/v1
    kind: HTTPRoute
    metadata: {name: orders}
    spec:
      rules:
        - backendRefs: *orders
          filters: [&auth {type: ExtensionRef, extensionRef: {group: traefik.io, kind: Middleware, name: auth}}]
  - {apiVersion: gateway.networking.k8s.io/v1, kind: GRPCRoute, metadata: {name: orders}, spec: {rules: [{backendRefs: *orders, filters: [*auth]}]}}
  - {apiVersion: traefik.io/v1alpha1, kind: Middleware, metadata: {name: auth}, spec: {basicAuth: {secret: users}}}
  - {apiVersion: traefik.io/v1alpha1, kind: Middleware, metadata: {name: unstarve-auth}, spec: {basicAuth: {secret: users}}}
  - {apiVersion: traefik.io/v1alpha1, kind: Middleware, metadata: {name: unstarve-orders-0123abcd}, spec: {inFlightReq: {amount: 9}}}
  - apiVersion: gateway.envoyproxy.io/v1alpha1
    kind: BackendTrafficPolicy
    metadata: {name: orders}
    spec: {targetRefs: &route [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: orders}]}
  - apiVersion: networking.istio.io/v1
    kind: Sidecar
    metadata: {name: orders}
    spec:
      workloadSelector: {labels: {app: orders}}
      ingress: [{port: {number: 80}, defaultEndpoint: "127.0.0.1:80"}]
  - apiVersion: unstarve.io/v1alpha1
    kind: StarvationPolicy
    metadata: {name: orders, finalizers: [unstarve.io/release, example.com/backup]}
    spec: {targetRef: {kind: Deployment, name: orders}, runtime: DotNet, queueObjective: 1s}

allowed:
  - {on: Deployment/orders, merge: &raised {metadata: {labels: {unstarve.io/raised: "2"}}}}
  - {on: Deployment/orders, merge: {metadata: {managedFields: [{}]}}}
  - {on: Deployment/orders, subresource: scale, merge: {spec: {replicas: 5}}}
  - {on: StatefulSet/orders, merge: *raised}
  - {on: ReplicationController/orders, merge: *raised}
  - {on: HorizontalPodAutoscaler/orders, merge: {metadata: {labels: {unstarve.io/raised: "2"}}, spec: {minReplicas: 5}}}
  - {on: ScaledObject/orders, merge: {spec: {minReplicaCount: 5}}}
  - on: Service/orders
    merge: {metadata: {annotations: {unstarve.io/limit: 9 in flight, traefik.ingress.kubernetes.io/service.middlewares: shop_unstarve-orders-0123abcd@kubernetescrd}}}
  - on: Service/orders
    apply:
      metadata: {annotations: {traefik.ingress.kubernetes.io/service.middlewares: shop-unstarve-orders-0123abcd@kubernetescrd}}
      spec: {selector: {app: orders}, ports: [{port: 80}]}
  - {on: Service/restored, merge: {metadata: {annotations: {traefik.ingress.kubernetes.io/service.middlewares: shop-auth@kubernetescrd}}}}
  - on: Ingress/orders
    merge:
      metadata:
        annotations:
          traefik.ingress.kubernetes.io/router.middlewares: shop-auth@kubernetescrd,shop-unstarve-auth@kubernetescrd,shop-unstarve-orders-0123abcd@kubernetescrd
  - {on: Ingress/orders, merge: {metadata: {annotations: {nginx.ingress.kubernetes.io/limit-rps: "9", unstarve.io/undo: "{}"}}}}
  - on: IngressRoute/orders
    merge:
      spec:
        routes:
          - {match: Path(`/`), services: *orders, middlewares: [{name: unstarve-orders-0123abcd}]}
          - {match: Path(`/admin`), services: *orders, middlewares: [{name: auth}, {name: unstarve-orders-0123abcd}]}
  - on: HTTPRoute/orders
    merge:
      spec:
        rules:
          - backendRefs: *orders
            filters: [*auth, &limit {type: ExtensionRef, extensionRef: {group: traefik.io, kind: Middleware, name: unstarve-orders-0123abcd}}]
  - {on: GRPCRoute/orders, merge: {spec: {rules: [{backendRefs: *orders, filters: [*auth, *limit]}]}}}
  - {on: Middleware/unstarve-cart-89abcdef, create: {spec: {inFlightReq: {amount: 9}}}}
  - {on: Middleware/unstarve-route-0123abcd4567-unstarve-cart-89abcdef, create: {spec: {inFlightReq: {amount: 9}}}}
  - {on: Middleware/unstarve-orders-0123abcd, merge: {spec: {inFlightReq: null, rateLimit: {average: 9}}}}
  - {on: Middleware/unstarve-orders-0123abcd}
  - {on: BackendTrafficPolicy/orders, merge: {spec: {circuitBreaker: {maxParallelRequests: 9}}}}
  - {on: BackendTrafficPolicy/unstarve-cart-89abcdef, create: {spec: {targetRefs: *route, mergeType: StrategicMerge, circuitBreaker: {}}}}
  - on: BackendTrafficPolicy/unstarve-cart-01234567
    create: {spec: {targetRefs: [{group: gateway.networking.k8s.io, kind: GRPCRoute, name: orders, sectionName: quote}], circuitBreaker: {}}}
  - on: Sidecar/orders
    merge:
      spec:
        inboundConnectionPool: &pool {http: {http2MaxRequests: 9}}
        ingress: [{port: {number: 80}, defaultEndpoint: "127.0.0.1:80", connectionPool: *pool}]
  - {on: Sidecar/unstarve-cart-89abcdef, create: {spec: {workloadSelector: {labels: {app: cart}}, inboundConnectionPool: *pool}}}
  - {on: StarvationPolicy/orders, merge: {metadata: {finalizers: [example.com/backup]}}}
  - {on: StarvationPolicy/orders, subresource: status, merge: {status: {verdict: Healthy}}}

denied:
  - {on: Deployment/orders, merge: &image {spec: {template: {spec: {containers: [{name: app, image: other}]}}}}}
  - {on: StatefulSet/orders, merge: *image}
  - {on: ReplicationController/orders, merge: *image}
  - {on: Deployment/orders, merge: {spec: {paused: true}}}
  - {on: Deployment/orders, merge: {spec: {template: {metadata: {labels: {unstarve.io/raised: "2"}}}}}}
  - {on: Deployment/orders, merge: {metadata: {labels: {team: null}}}}
  - {on: Deployment/orders, merge: {metadata: {finalizers: [example.com/keep]}}}
  - {on: Deployment/orders, merge: {metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: gone, uid: gone}]}}}
  - {on: HorizontalPodAutoscaler/orders, merge: {spec: {maxReplicas: 99}}}
  - {on: HorizontalPodAutoscaler/orders, merge: {spec: {scaleTargetRef: {name: cart}}}}
  - {on: ScaledObject/orders, merge: {spec: {triggers: [{type: memory, metadata: {value: "60"}}]}}}
  - {on: ScaledObject/orders, merge: {metadata: {annotations: {autoscaling.keda.sh/paused-replicas: "0"}}}}
  - {on: Service/orders, merge: {spec: {selector: {app: cart}}}}
  # What an apply leaves out is removed.
  - {on: Service/orders, apply: {spec: {ports: [{port: 80}]}}}
  - {on: Service/orders, merge: {metadata: {annotations: {traefik.ingress.kubernetes.io/service.middlewares: shop-redirect@kubernetescrd}}}}
  - {on: Service/restored, merge: {metadata: {annotations: null}}}
  - {on: Ingress/orders, merge: {spec: {defaultBackend: {service: {name: cart}}}}}
  - {on: Ingress/orders, merge: {metadata: {annotations: {traefik.ingress.kubernetes.io/router.middlewares: shop-auth@kubernetescrd}}}}
  - {on: Ingress/orders, merge: {metadata: {annotations: {nginx.ingress.kubernetes.io/auth-url: null}}}}
  - on: IngressRoute/orders
    merge: {spec: {routes: [{match: Path(`/`), services: [{name: cart, port: 80}]}, &admin {match: Path(`/admin`), services: *orders, middlewares: [{name: auth}]}]}}
  - {on: IngressRoute/orders, merge: {spec: {routes: [{match: Path(`/`), services: *orders}, {match: Path(`/admin`), services: *orders}]}}}
  - on: IngressRoute/orders
    merge: {spec: {routes: [{match: Path(`/`), services: *orders, middlewares: [{name: auth}]}, {match: Path(`/admin`), services: *orders}]}}
  - {on: IngressRoute/orders, merge: {spec: {routes: [{match: Path(`/`), services: *orders, priority: 9}, *admin]}}}
  - {on: IngressRoute/orders, merge: {spec: {routes: [*admin]}}}
  - {on: IngressRoute/orders, merge: {spec: {entryPoints: [internal]}}}
  - {on: HTTPRoute/orders, merge: {spec: {rules: [{backendRefs: [{name: cart, port: 80}], filters: [*auth]}]}}}
  - {on: HTTPRoute/orders, merge: {spec: {rules: [{backendRefs: *orders, filters: [*limit]}]}}}
  - on: HTTPRoute/orders
    merge: {spec: {rules: [{backendRefs: *orders, filters: [*auth, {type: RequestMirror, requestMirror: {backendRef: {name: cart, port: 80}}}]}]}}
  - {on: GRPCRoute/orders, merge: {spec: {rules: [{backendRefs: [{name: cart, port: 80}], filters: [*auth]}]}}}
  - {on: GRPCRoute/orders, merge: {spec: {rules: [{backendRefs: *orders, filters: [*limit]}]}}}
  - {on: GRPCRoute/orders, merge: {spec: {hostnames: [other.example]}}}
  - {on: Middleware/auth, merge: {spec: {basicAuth: {secret: others}}}}
  - {on: Middleware/auth, merge: *raised}
  - {on: Middleware/auth}
  - {on: Middleware/unstarve-auth}
  - {on: Middleware/limit, create: {spec: {inFlightReq: {amount: 9}}}}
  - {on: Middleware/unstarve-cart-89abcdef, create: {spec: {redirectRegex: {regex: ".*", replacement: "http://cart"}}}}
  - {on: Middleware/unstarve-orders-0123abcd, merge: {spec: {rateLimit: {redis: {secret: users}}}}}
  - {on: BackendTrafficPolicy/orders, merge: {spec: {targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: cart}]}}}
  - {on: BackendTrafficPolicy/orders}
  - {on: BackendTrafficPolicy/unstarve-cart-89abcdef, create: {spec: {targetRefs: *route, faultInjection: {abort: {httpStatus: 503}}}}}
  - {on: Sidecar/orders, merge: {spec: {workloadSelector: {labels: {app: cart}}}}}
  - {on: Sidecar/orders, merge: {spec: {ingress: [{port: {number: 80}, defaultEndpoint: "127.0.0.1:81"}]}}}
  - {on: Sidecar/orders, merge: {spec: {ingress: [{port: {number: 80}, defaultEndpoint: "127.0.0.1:80", captureMode: NONE}]}}}
  - {on: Sidecar/default, create: {spec: {}}}
  - {on: StarvationPolicy/orders, merge: {spec: {scaling: {maxReplicas: 99}}}}
  - {on: StarvationPolicy/orders, merge: {metadata: {finalizers: null}}}
