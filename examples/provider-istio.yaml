# Istio, with the limit in each pod's sidecar. Needs the chart's providers.istio.enabled.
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
    provider: Istio
    targetRefs: [{kind: Service, name: orders}]
  scaling: {maxReplicas: 12}
  rateLimit: {}
