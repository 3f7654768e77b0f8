# Each alert has an entry in docs/on-call.md. None fires for a policy in Observe mode.
#
# The rules drop the labels of the operator's pod, so that a change of leader does not restart an
# alert's clock. They keep all others, so that those of `metricLabels` can route it.
groups:
  - name: unstarve
    # With a scrape every 30 s, callers' trouble is an alert within a minute.
    interval: 10s
    rules:
      - alert: UnstarveEpisodeOpen
        expr: |
          max without (container, endpoint, instance, job, kubernetes_node, kubernetes_pod_name, node, pod, pod_template_hash, prometheus, prometheus_replica, service)
            (unstarve_policy_episode_open) == 1
          unless on (cluster, namespace, policy) unstarve_policy_mode{mode="Observe"}
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.policy }} is overloaded or has a stuck pod: an episode is open."
          description: "Run `unstarve explain {{ $labels.policy }} -n {{ $labels.namespace }}`, and see docs/on-call.md#unstarveepisodeopen."
      - alert: UnstarveRejecting
        # Some proxies show that a limit is full, and not how much it rejects.
        expr: |
          (
            max without (container, endpoint, instance, job, kubernetes_node, kubernetes_pod_name, node, pod, pod_template_hash, prometheus, prometheus_replica, service)
              (unstarve_policy_rejected_ratio) > 0.05
            or
            max without (container, endpoint, instance, job, kubernetes_node, kubernetes_pod_name, node, pod, pod_template_hash, prometheus, prometheus_replica, service, verdict)
              (unstarve_policy_verdict{verdict="Shedding"})
            unless on (cluster, namespace, policy) unstarve_policy_rejected_ratio
          )
          and on (cluster, namespace, policy) unstarve_policy_limit
          unless on (cluster, namespace, policy) unstarve_policy_mode{mode="Observe"}
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.policy }} has {{ if lt $value 1.0 }}{{ $value | humanizePercentage }} of its {{ end }}requests rejected by its limit."
          description: "Run `unstarve explain {{ $labels.policy }} -n {{ $labels.namespace }}`, and see docs/on-call.md#unstarverejecting."
      - alert: UnstarvePodStuck
        expr: |
          max without (container, endpoint, instance, job, kubernetes_node, kubernetes_pod_name, node, pod, pod_template_hash, prometheus, prometheus_replica, service)
            (unstarve_policy_stuck_pods) > 0
          unless on (cluster, namespace, policy) unstarve_policy_mode{mode="Observe"}
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.policy }} has {{ $value }} of its pods stuck."
          description: "Run `unstarve explain {{ $labels.policy }} -n {{ $labels.namespace }}`, and see docs/on-call.md#unstarvepodstuck."
      - alert: UnstarveSlow
        # The operator times it, since `for` could not be shorter than two scrapes.
        expr: |
          max without (container, endpoint, instance, job, kubernetes_node, kubernetes_pod_name, node, pod, pod_template_hash, prometheus, prometheus_replica, service, verdict)
            (unstarve_policy_verdict_duration_seconds{verdict="Slow"}) >= 20
          unless on (cluster, namespace, policy) unstarve_policy_mode{mode="Observe"}
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.policy }} misses its objective with no sign of overload."
          description: "Run `unstarve explain {{ $labels.policy }} -n {{ $labels.namespace }}`, and see docs/on-call.md#unstarveslow."
      - alert: UnstarveStarvingAtMaximum
        expr: |
          max without (container, endpoint, instance, job, kubernetes_node, kubernetes_pod_name, node, pod, pod_template_hash, prometheus, prometheus_replica, service, verdict)
            (unstarve_policy_verdict{verdict=~"Starving|CpuBound|MemoryBound|Shedding"}) == 1
          and on (cluster, namespace, policy) unstarve_policy_scaling_limited == 1
          unless on (cluster, namespace, policy) unstarve_policy_mode{mode="Observe"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.policy }} is overloaded and can get no more replicas."
          description: "Run `unstarve explain {{ $labels.policy }} -n {{ $labels.namespace }}`, and see docs/on-call.md#unstarvestarvingatmaximum."
      - alert: UnstarveDependencyBound
        expr: |
          max without (container, endpoint, instance, job, kubernetes_node, kubernetes_pod_name, node, pod, pod_template_hash, prometheus, prometheus_replica, service, verdict)
            (unstarve_policy_verdict{verdict="DependencyBound"}) == 1
          unless on (cluster, namespace, policy) unstarve_policy_mode{mode="Observe"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.policy }} is held back by something behind it: more replicas did not help."
          description: "Run `unstarve explain {{ $labels.policy }} -n {{ $labels.namespace }}`, and see docs/on-call.md#unstarvedependencybound."
      - alert: UnstarveBlind
        # A workload that is scaled to zero has nothing to measure.
        expr: |
          max without (container, endpoint, instance, job, kubernetes_node, kubernetes_pod_name, node, pod, pod_template_hash, prometheus, prometheus_replica, service, verdict)
            (unstarve_policy_verdict{verdict="Unknown"}) == 1
          unless on (cluster, namespace, policy) unstarve_policy_replicas == 0
          unless on (cluster, namespace, policy) unstarve_policy_mode{mode="Observe"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.policy }} has no usable data, so starvation would go unnoticed."
          description: "Run `unstarve explain {{ $labels.policy }} -n {{ $labels.namespace }}`, and see docs/on-call.md#unstarveblind."
      - alert: UnstarvePolicyNotReady
        expr: |
          max without (container, endpoint, instance, job, kubernetes_node, kubernetes_pod_name, node, pod, pod_template_hash, prometheus, prometheus_replica, service, reason)
            (unstarve_policy_ready) == 0
          unless on (cluster, namespace, policy) unstarve_policy_verdict{verdict="Unknown"}
          unless on (cluster, namespace, policy) unstarve_policy_mode{mode="Observe"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.policy }} can see its service but cannot do all of its job."
          description: "Run `unstarve explain {{ $labels.policy }} -n {{ $labels.namespace }}`, and see docs/on-call.md#unstarvepolicynotready."
      - alert: UnstarveLimitHeldWithoutLeader
        # When every replica is gone, so is the series. The subquery remembers its last value.
        expr: |
          last_over_time((max by (cluster, namespace, job) (unstarve_limits_held))[1d:1m]) > 0
          unless
          max by (cluster, namespace, job) (unstarve_leader) == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Traffic is being limited for {{ $value }} of the policies, and no unstarve replica leads to adjust or lift it."
          description: "Run `unstarve explain -A`, and see docs/on-call.md#unstarvelimitheldwithoutleader."
