# A pool that no preset knows: here a Java executor under Micrometer, behind a proxy that reports a
# histogram. Only the objective's own signal is required, and each further one sharpens the verdict.
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata:
  name: pricing
spec:
  targetRef: {kind: Deployment, name: pricing}
  mode: Observe
  latencyObjective: 1s
  scaling: {maxReplicas: 12}
  metrics:
    queries:
      latency: |
        sum(rate(proxy_request_duration_seconds_sum{namespace="$namespace", backend="$workload"}[$window]))
        / sum(rate(proxy_request_duration_seconds_count{namespace="$namespace", backend="$workload"}[$window]))
      queue: sum by (pod) (executor_queued_tasks{namespace="$namespace", pod=~"$pods"})
      busy: |
        sum by (pod) (executor_active_threads{namespace="$namespace", pod=~"$pods"})
        / sum by (pod) (executor_pool_max_threads{namespace="$namespace", pod=~"$pods"})
