# A service that other services call, or one behind any load balancer. First add the sidecar:
#   unstarve sidecar deployment/inventory | kubectl apply -f -
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata:
  name: inventory
spec:
  targetRef: {kind: Deployment, name: inventory}
  mode: Observe
  latencyObjective: 2s
  ingress:
    provider: PodProxy
    targetRefs: [{kind: Service, name: inventory}]
    routes:
      - {path: /reservations, priority: High}
      - {path: /exports, priority: Low}
  scaling: {maxReplicas: 12}
  rateLimit: {}
