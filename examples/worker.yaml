# A worker with no ingress, scaled by how long work waits for a thread.
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata:
  name: invoices
spec:
  targetRef: {kind: StatefulSet, name: invoices}
  mode: Observe
  queueObjective: 500ms
  runtime: DotNet
  scaling:
    minReplicas: 1
    maxReplicas: 8
    scaleInAfter: 10m
