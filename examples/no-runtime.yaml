# An application that exports no metrics. The queue probe measures how long its requests wait for a thread.
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata:
  name: legacy
spec:
  targetRef: {kind: Deployment, name: legacy}
  mode: Observe
  latencyObjective: 2s
  ingress:
    provider: Traefik
    targetRefs: [{kind: Service, name: legacy}]
  scaling: {maxReplicas: 12}
  rateLimit:
    # It is known to break at 30,000 a minute, so admit 27,000.
    by: Rate
    maxRequestsPerSecond: 450
