# One service whose routes differ. The objective is a percentile, since a mean hides a slow route
# among many quick ones. Traefik tells routes apart only with metrics.prometheus.addRoutersLabels, and
# each objective should be a bound of its metrics.prometheus.buckets: 0.1, 0.3, 1.2 and 5 by default.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: orders
spec:
  rules:
    - host: orders.example.com
      http:
        paths:
          - path: /api
            pathType: Prefix
            backend: {service: {name: orders, port: {name: http}}}
          - path: /api/checkout
            pathType: Prefix
            backend: {service: {name: orders, port: {name: http}}}
          - path: /api/reports
            pathType: Prefix
            backend: {service: {name: orders, port: {name: http}}}
---
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata:
  name: orders
spec:
  targetRef: {kind: Deployment, name: orders}
  mode: Observe
  latencyObjective: 1200ms
  latencyPercentile: 95
  runtime: DotNet
  ingress:
    provider: Traefik
    targetRefs: [{kind: Ingress, name: orders}]
    # Paths as the Ingress spells them. One that is not listed has the policy's objective.
    routes:
      - {path: /api/checkout, priority: High}
      - {path: /api/reports, latencyObjective: 5s, priority: Low}
  scaling: {maxReplicas: 12}
  rateLimit: {}
