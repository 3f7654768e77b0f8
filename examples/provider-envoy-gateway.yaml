# Envoy Gateway. Needs the chart's providers.envoyGateway.enabled.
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
    provider: EnvoyGateway
    targetRefs: [{kind: HTTPRoute, name: orders}]
  scaling: {maxReplicas: 12}
  rateLimit:
    # Only one BackendTrafficPolicy applies to a route. If yours is there, it may be tightened.
    patchExisting: true
