# Each alert has an entry in docs/on-call.md. A policy in Observe mode gets only UnstarveObservedEpisode.
#
# No critical alert fires for a service that has been blocked by another in the last minute. The
# deepest starving service of the chain gets the page. If its policy is in Observe mode, a caller
# whose limit rejects requests gets the page instead.
#
# The cause and the route are no labels of an alert, because it would resolve and fire again when
# they change. The description reads them from unstarve_policy_diagnosis.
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
          summary: "{{ $labels.namespace }}/{{ $labels.policy }} {{ if printf \"unstarve_policy_diagnosis{cluster=%q, namespace=%q, policy=%q, verdict='StuckPod'}\" $labels.cluster $labels.namespace $labels.policy | query }}has a stuck pod{{ else }}is overloaded{{ end }}."
          description: &diagnosis >-
            {{- $of := printf "cluster=%q, namespace=%q, policy=%q" $labels.cluster $labels.namespace $labels.policy -}}
            {{- with printf "unstarve_policy_signal{%s, signal='latency'}" $of | query -}}
            Latency is {{ . | first | value | humanizeDuration }}.
            {{ end -}}
            {{- with printf "unstarve_policy_signal{%s, signal='queueWait'} > 0.01" $of | query -}}
            Requests wait {{ . | first | value | humanizeDuration }} for a thread.
            {{ end -}}
            {{- with printf "unstarve_policy_signal{%s, signal='offered'}" $of | query -}}
            Traffic is {{ . | first | value | printf "%.1f" }} requests a second.
            {{ end -}}
            {{- $known := printf "unstarve_policy_diagnosis{%s}" $of | query -}}
            {{- with $known }}{{ with (first .).Labels -}}
            {{- if .blocked_by_policy -}}
            The service waits for {{ .blocked_by_namespace }}/{{ .blocked_by_policy }}, which is starving.
            {{ else if eq .cause "MoreTraffic" -}}
            The cause is more traffic{{ with .route }} to {{ . }}{{ end }}.
            {{ else if eq .cause "SlowerRequests" -}}
            The cause is slower requests{{ with .route }} to {{ . }}{{ end }}.
            {{ else if eq .cause "FewerPods" -}}
            The cause is a loss of pods.
            {{ else if .route -}}
            The route concerned is {{ .route }}.
            {{ end -}}
            {{- with .stuck_pod -}}
            The pod {{ . }} is stuck.
            {{ end -}}
            {{- end }}{{ end -}}
            {{- with printf "unstarve_policy_limit{%s}" $of | query -}}
            unstarve limits traffic to {{ . | first | value }} requests {{ if eq (. | first | label "kind") "Rate" }}a second{{ else }}in flight{{ end }}.
            {{ end -}}
            {{- with printf "unstarve_policy_ready_replicas{%s}" $of | query }}{{ $ready := . | first | value -}}
            {{- with printf "unstarve_policy_replicas{%s}" $of | query -}}
            Ready replicas: {{ $ready }} of {{ . | first | value }}.
            {{ end }}{{ end -}}
            {{- with $known }}{{ with (first .).Labels -}}
            {{- if .blocked_by_policy -}}
            Look at that service first.
            {{ else if eq .verdict "DependencyBound" -}}
            Look at what the service calls, and do not add replicas by hand.
            {{ else if .stuck_pod -}}
            Take a stack dump of that pod, and delete the pod unless unstarve evicts it.
            {{ else if eq .scaling_limit "AtMaximum" -}}
            Raise scaling.maxReplicas, and the maximum of any autoscaler.
            {{ else if .scaling_limit -}}
            Scaling is held back: look up the reason {{ .scaling_limit }}.
            {{ else if eq .verdict "NodeBound" -}}
            The nodes are short of CPU: add nodes, or raise the pods' CPU requests.
            {{ else if eq .verdict "CpuBound" -}}
            The pods are short of CPU: raise their limit, or profile the code.
            {{ else if eq .verdict "MemoryBound" -}}
            The pods are short of memory: raise their limit, or look for a leak.
            {{ else if eq .verdict "Slow" -}}
            Look at the last deploy and at what the service calls.
            {{ else if eq .cause "MoreTraffic" -}}
            Find out who sends the extra requests.
            {{ else if eq .cause "SlowerRequests" -}}
            Look at what these requests call.
            {{ else if eq .cause "FewerPods" -}}
            Look at rollouts, evictions and nodes.
            {{ else -}}
            Take a stack dump to see what occupies the threads.
            {{ end -}}
            {{- end }}{{ end -}}
            For more, run `unstarve explain {{ $labels.policy }} -n {{ $labels.namespace }}`, and see docs/on-call.md.
      - alert: UnstarveObservedEpisode
        expr: |
          max without (container, endpoint, instance, job, kubernetes_node, kubernetes_pod_name, node, pod, pod_template_hash, prometheus, prometheus_replica, service)
            (unstarve_policy_episode_open) == 1
          and on (cluster, namespace, policy) unstarve_policy_mode{mode="Observe"}
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.policy }} is starved, and unstarve does nothing because the policy is in Observe mode."
          description: *diagnosis
      - alert: UnstarveRejecting
        # Some proxies show that a limit is full, and not how much it rejects. The last part
        # pages the deepest service of a chain for the requests that its callers' limits reject.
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
          unless on (cluster, namespace, policy) (
            max_over_time(unstarve_policy_diagnosis{blocked_by_policy!=""}[1m])
            unless on (cluster, blocked_by_namespace, blocked_by_policy) label_replace(label_replace(
              unstarve_policy_mode{mode="Observe"},
              "blocked_by_namespace", "$1", "namespace", "(.+)"), "blocked_by_policy", "$1", "policy", "(.+)")
          )
          unless on (cluster, namespace, policy) unstarve_policy_mode{mode="Observe"}
          or
          max without (container, endpoint, instance, job, kubernetes_node, kubernetes_pod_name, node, pod, pod_template_hash, prometheus, prometheus_replica, service)
            (unstarve_policy_episode_open) == 1
          and on (cluster, namespace, policy) label_replace(label_replace(
            max by (cluster, blocked_by_namespace, blocked_by_policy) (
              unstarve_policy_diagnosis{blocked_by_policy!=""}
              and on (cluster, namespace, policy) unstarve_policy_limit
              unless on (cluster, namespace, policy) unstarve_policy_rejected_ratio <= 0.05
            ),
            "namespace", "$1", "blocked_by_namespace", "(.+)"), "policy", "$1", "blocked_by_policy", "(.+)")
          unless on (cluster, namespace, policy) unstarve_policy_mode{mode="Observe"}
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.policy }} is overloaded, and {{ if lt $value 1.0 }}its limit rejects {{ $value | humanizePercentage }} of its requests{{ else }}requests are rejected by its limit or by a caller's{{ end }}."
          description: *diagnosis
      - alert: UnstarvePodStuck
        expr: |
          max without (container, endpoint, instance, job, kubernetes_node, kubernetes_pod_name, node, pod, pod_template_hash, prometheus, prometheus_replica, service)
            (unstarve_policy_stuck_pods) > 0
          unless on (cluster, namespace, policy) max_over_time(unstarve_policy_diagnosis{blocked_by_policy!=""}[1m])
          unless on (cluster, namespace, policy) unstarve_policy_mode{mode="Observe"}
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.policy }} has {{ $value }} of its pods stuck."
          description: *diagnosis
      - alert: UnstarveSlow
        # The operator times it, since `for` could not be shorter than two scrapes.
        expr: |
          max without (container, endpoint, instance, job, kubernetes_node, kubernetes_pod_name, node, pod, pod_template_hash, prometheus, prometheus_replica, service, verdict)
            (unstarve_policy_verdict_duration_seconds{verdict="Slow"}) >= 20
          unless on (cluster, namespace, policy) unstarve_policy_mode{mode="Observe"}
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.policy }} misses its objective with no sign of overload."
          description: *diagnosis
      - alert: UnstarveStarvingAtMaximum
        expr: |
          max without (container, endpoint, instance, job, kubernetes_node, kubernetes_pod_name, node, pod, pod_template_hash, prometheus, prometheus_replica, service, verdict)
            (unstarve_policy_verdict{verdict=~"Starving|CpuBound|MemoryBound|Shedding"}) == 1
          and on (cluster, namespace, policy) unstarve_policy_scaling_limited == 1
          unless on (cluster, namespace, policy) max_over_time(unstarve_policy_diagnosis{blocked_by_policy!=""}[1m])
          unless on (cluster, namespace, policy) unstarve_policy_mode{mode="Observe"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.policy }} is overloaded and can get no more replicas."
          description: *diagnosis
      - alert: UnstarveDependencyBound
        expr: |
          max without (container, endpoint, instance, job, kubernetes_node, kubernetes_pod_name, node, pod, pod_template_hash, prometheus, prometheus_replica, service, verdict)
            (unstarve_policy_verdict{verdict="DependencyBound"}) == 1
          unless on (cluster, namespace, policy) max_over_time(unstarve_policy_diagnosis{blocked_by_policy!=""}[1m])
          unless on (cluster, namespace, policy) unstarve_policy_mode{mode="Observe"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.policy }} is held back by a dependency, so more replicas do not help."
          description: *diagnosis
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
          description: &reason >-
            {{- with printf "unstarve_policy_ready{cluster=%q, namespace=%q, policy=%q} == 0" $labels.cluster $labels.namespace $labels.policy | query -}}
            The reason is {{ . | first | label "reason" }}.
            {{ end -}}
            Run `unstarve explain {{ $labels.policy }} -n {{ $labels.namespace }}` to see what to fix, and see docs/on-call.md#reasons.
      - alert: UnstarvePolicyNotReady
        expr: |
          max without (container, endpoint, instance, job, kubernetes_node, kubernetes_pod_name, node, pod, pod_template_hash, prometheus, prometheus_replica, service, reason)
            (unstarve_policy_ready) == 0
          unless on (cluster, namespace, policy) unstarve_policy_verdict{verdict="Unknown"}
          unless on (cluster, namespace, policy) unstarve_policy_mode{mode="Observe"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.policy }} is not ready, so a remedy may fail when it is needed."
          description: *reason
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
          description: "Bring the operator back, or lift the limits with `unstarve release --all --all-namespaces`. Run `unstarve explain -A` to list them, and see docs/on-call.md#unstarvelimitheldwithoutleader."
