# ingress-nginx, started with --enable-metrics. Needs the chart's providers.ingressNginx.enabled.
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata:
  name: orders
spec:
  targetRef: {kind: Deployment, name: orders}
  mode: Observe
  latencyObjective: 2s
  runtime: DotNet
  ingress:
    provider: IngressNginx
    targetRefs: [{kind: Ingress, name: orders}]
  scaling: {maxReplicas: 12}
  rateLimit:
    # It can only limit each client address, which helps little against many clients.
    perClient: true
