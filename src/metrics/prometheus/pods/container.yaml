name: cAdvisor
anchor: container_cpu_usage_seconds_total
# The series without a container are sums over the pod.
perContainer: true
signals:
  cores: max $by (irate(container_cpu_usage_seconds_total{$scope}[$range]))
  # The kernel counts only the periods in which the container ran, ten a second at most. Without
  # the floor, one short burst in a quiet minute would read as constant throttling.
  throttled: >-
    max $by (irate(container_cpu_cfs_throttled_periods_total{$scope}[$range]))
    / clamp_min(max $by (irate(container_cpu_cfs_periods_total{$scope}[$range])), 10)
  cpuWait: max $by (irate(container_pressure_cpu_waiting_seconds_total{$scope}[$range]))
  bytes: max $by (container_memory_working_set_bytes{$scope})
  containerThreads: max $by (container_threads{$scope})
# kube-prometheus-stack drops container_spec_*, and has kube-state-metrics.
withoutCluster:
  coreLimit: >-
    max $by (container_spec_cpu_quota{$scope} / container_spec_cpu_period{$scope} > 0)
    or max $by (kube_pod_container_resource_limits{resource="cpu",$scope})
  byteLimit: >-
    max $by (container_spec_memory_limit_bytes{$scope} > 0)
    or max $by (kube_pod_container_resource_limits{resource="memory",$scope})
