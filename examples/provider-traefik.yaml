# Traefik, with the limit on the Service, which all of its Ingresses share. Before Traefik 3.7, name
# the Ingresses instead. IngressRoute and HTTPRoute work too.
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
    provider: Traefik
    targetRefs: [{kind: Service, name: orders}]
  scaling: {maxReplicas: 12}
  rateLimit:
    # Keeps the limit armed after the first overload, so that the next spike meets it with no delay.
    when: Always
