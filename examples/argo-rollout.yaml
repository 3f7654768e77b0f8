# Any kind with a scale subresource. This one needs the rights in values/confined.yaml.
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata:
  name: orders
spec:
  targetRef: {apiVersion: argoproj.io/v1alpha1, kind: Rollout, name: orders}
  mode: Observe
  latencyObjective: 2s
  runtime: DotNet
  ingress:
    provider: Traefik
    targetRefs: [{kind: Service, name: orders}]
  scaling: {maxReplicas: 12}
