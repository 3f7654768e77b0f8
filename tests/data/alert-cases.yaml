# For `promtool test rules`.
rule_files: [../../charts/unstarve/files/alerts.yaml]
evaluation_interval: 10s
tests:
  - name: overload at the maximum outlasts a change of verdict and of leader
    interval: 1m
    input_series:
      - {series: 'unstarve_policy_verdict{namespace="shop",policy="orders",pod="a",verdict="Starving"}', values: 1x2 stale}
      - {series: 'unstarve_policy_scaling_limited{namespace="shop",policy="orders",pod="a"}', values: 1x2 stale}
      - {series: 'unstarve_policy_verdict{namespace="shop",policy="orders",pod="b",verdict="Shedding"}', values: _ _ _ 1x9}
      - {series: 'unstarve_policy_scaling_limited{namespace="shop",policy="orders",pod="b"}', values: _ _ _ 1x9}
      # Neither a service that can still grow nor a healthy one at its maximum.
      - {series: 'unstarve_policy_verdict{namespace="shop",policy="cart",verdict="Starving"}', values: 1x12}
      - {series: 'unstarve_policy_scaling_limited{namespace="shop",policy="cart"}', values: 0x12}
      - {series: 'unstarve_policy_verdict{namespace="bank",policy="cart",verdict="Healthy"}', values: 1x12}
      - {series: 'unstarve_policy_scaling_limited{namespace="bank",policy="cart"}', values: 1x12}
    alert_rule_test:
      - {alertname: UnstarveStarvingAtMaximum, eval_time: 4m}
      - alertname: UnstarveStarvingAtMaximum
        eval_time: 5m
        exp_alerts:
          - exp_labels: {namespace: shop, policy: orders, severity: critical}
            exp_annotations:
              summary: shop/orders is overloaded and can get no more replicas.
              description: For more, run `unstarve explain orders -n shop`, and see docs/on-call.md.

  - name: a full dependency fires, and resolves with the verdict
    interval: 1m
    input_series:
      - {series: 'unstarve_policy_verdict{namespace="shop",policy="orders",verdict="DependencyBound"}', values: 1x4 stale}
    alert_rule_test:
      - alertname: UnstarveDependencyBound
        eval_time: 3m
        exp_alerts:
          - exp_labels: {namespace: shop, policy: orders, severity: critical}
            exp_annotations:
              summary: "shop/orders is held back by a dependency, so more replicas do not help."
              description: For more, run `unstarve explain orders -n shop`, and see docs/on-call.md.
      - {alertname: UnstarveDependencyBound, eval_time: 6m}

  - name: a blind policy gets one alert and not two, and a short gap none
    interval: 1m
    input_series:
      - {series: 'unstarve_policy_verdict{namespace="shop",policy="orders",verdict="Unknown"}', values: 1x20}
      - {series: 'unstarve_policy_ready{namespace="shop",policy="orders",reason="SourceUnreachable"}', values: 0x20}
      - {series: 'unstarve_policy_verdict{namespace="shop",policy="cart",verdict="Unknown"}', values: _x13 1x2 stale}
      - {series: 'unstarve_policy_verdict{namespace="shop",policy="asleep",verdict="Unknown"}', values: 1x20}
      - {series: 'unstarve_policy_replicas{namespace="shop",policy="asleep"}', values: 0x20}
      - {series: 'unstarve_policy_verdict{namespace="shop",policy="search",verdict="Healthy"}', values: 1x20}
      - {series: 'unstarve_policy_ready{namespace="shop",policy="search",reason="Contested"}', values: 0x20}
    alert_rule_test:
      - alertname: UnstarveBlind
        eval_time: 15m
        exp_alerts:
          - exp_labels: {namespace: shop, policy: orders, severity: warning}
            exp_annotations:
              summary: "shop/orders has no usable data, so starvation would go unnoticed."
              description: The reason is SourceUnreachable. Run `unstarve explain orders -n shop` to see what to fix, and see docs/on-call.md#reasons.
      - alertname: UnstarvePolicyNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: shop, policy: search, severity: warning}
            exp_annotations:
              summary: shop/search is not ready, so a remedy may fail when it is needed.
              description: The reason is Contested. Run `unstarve explain search -n shop` to see what to fix, and see docs/on-call.md#reasons.

  - name: a limit with no leader fires, whether the replicas stand by or are gone
    interval: 1m
    input_series:
      - {series: 'unstarve_limits_held{job="standing-by",pod="a"}', values: 1x70}
      - {series: 'unstarve_leader{job="standing-by",pod="a"}', values: 0x70}
      - {series: 'unstarve_limits_held{job="gone",pod="a"}', values: 2x3 stale}
      - {series: 'unstarve_leader{job="gone",pod="a"}', values: 1x3 stale}
      - {series: 'unstarve_limits_held{job="led",pod="a"}', values: 1x70}
      - {series: 'unstarve_leader{job="led",pod="a"}', values: 0x70}
      - {series: 'unstarve_leader{job="led",pod="b"}', values: 1x70}
      # One pod died with a limit held, and the next lifted it before it went too.
      - {series: 'unstarve_limits_held{job="lifted",pod="a"}', values: 1x3 stale}
      - {series: 'unstarve_limits_held{job="lifted",pod="b"}', values: _x4 0x3 stale}
    alert_rule_test:
      - {alertname: UnstarveLimitHeldWithoutLeader, eval_time: 2m}
      - alertname: UnstarveLimitHeldWithoutLeader
        eval_time: 1h
        exp_alerts:
          - exp_labels: {job: standing-by, severity: critical}
            exp_annotations:
              summary: "Traffic is being limited for 1 of the policies, and no unstarve replica leads to adjust or lift it."
              description: Bring the operator back, or lift the limits with `unstarve release --all --all-namespaces`. Run `unstarve explain -A` to list them, and see docs/on-call.md#unstarvelimitheldwithoutleader.
          - exp_labels: {job: gone, severity: critical}
            exp_annotations:
              summary: "Traffic is being limited for 2 of the policies, and no unstarve replica leads to adjust or lift it."
              description: Bring the operator back, or lift the limits with `unstarve release --all --all-namespaces`. Run `unstarve explain -A` to list them, and see docs/on-call.md#unstarvelimitheldwithoutleader.

  # The trouble begins just after the scrape at 0 s.
  - name: what callers feel fires within a minute at the chart's scrape interval, with the policy's labels
    interval: 30s
    input_series:
      - {series: 'unstarve_policy_mode{namespace="shop",policy="orders",team="checkout",job="unstarve",instance="192.0.2.1:8080",pod="a",mode="Enforce"}', values: 1x9}
      - {series: 'unstarve_policy_episode_open{namespace="shop",policy="orders",team="checkout",job="unstarve",instance="192.0.2.1:8080",pod="a"}', values: 0 1 1 1 0}
      - {series: 'unstarve_policy_rejected_ratio{namespace="shop",policy="orders",team="checkout",job="unstarve",instance="192.0.2.1:8080",pod="a"}', values: 0 0.62 0.62 0.62 0.04}
      - {series: 'unstarve_policy_limit{namespace="shop",policy="orders",team="checkout",job="unstarve",instance="192.0.2.1:8080",pod="a",kind="Concurrency"}', values: _ 8x9}
      - {series: 'unstarve_policy_stuck_pods{namespace="shop",policy="orders",team="checkout",job="unstarve",instance="192.0.2.1:8080",pod="a"}', values: 0 2 2 2 0}
      - {series: 'unstarve_policy_verdict_duration_seconds{namespace="shop",policy="search",team="checkout",job="unstarve",instance="192.0.2.1:8080",pod="a",verdict="Slow"}', values: _ 20 50 80 stale}
      # Neither a brief slowness, nor what the application itself rejects, nor a few rejections.
      - {series: 'unstarve_policy_verdict_duration_seconds{namespace="shop",policy="cart",verdict="Slow"}', values: _ 19 stale}
      - {series: 'unstarve_policy_rejected_ratio{namespace="shop",policy="cart"}', values: 0.5x9}
      - {series: 'unstarve_policy_rejected_ratio{namespace="shop",policy="few"}', values: 0.01x9}
      - {series: 'unstarve_policy_limit{namespace="shop",policy="few"}', values: 8x9}
      - {series: 'unstarve_policy_verdict{namespace="shop",policy="few",verdict="Shedding"}', values: 1x9}
      # A proxy that does not count its rejections.
      - {series: 'unstarve_policy_verdict{namespace="shop",policy="uncounted",verdict="Shedding"}', values: _ 1 1 1 stale}
      - {series: 'unstarve_policy_limit{namespace="shop",policy="uncounted"}', values: 8x9}
    alert_rule_test:
      - alertname: UnstarveEpisodeOpen
        eval_time: 40s
        exp_alerts:
          - exp_labels: {namespace: shop, policy: orders, severity: warning, team: checkout}
            exp_annotations:
              summary: "shop/orders is overloaded."
              description: unstarve limits traffic to 8 requests in flight. For more, run `unstarve explain orders -n shop`, and see docs/on-call.md.
      - alertname: UnstarveRejecting
        eval_time: 40s
        exp_alerts:
          - exp_labels: {namespace: shop, policy: orders, severity: critical, team: checkout}
            exp_annotations:
              summary: "shop/orders is overloaded, and its limit rejects 62% of its requests."
              description: unstarve limits traffic to 8 requests in flight. For more, run `unstarve explain orders -n shop`, and see docs/on-call.md.
          - exp_labels: {namespace: shop, policy: uncounted, severity: critical}
            exp_annotations:
              summary: "shop/uncounted is overloaded, and requests are rejected by its limit or by a caller's."
              description: unstarve limits traffic to 8 requests in flight. For more, run `unstarve explain uncounted -n shop`, and see docs/on-call.md.
      - alertname: UnstarvePodStuck
        eval_time: 40s
        exp_alerts:
          - exp_labels: {namespace: shop, policy: orders, severity: critical, team: checkout}
            exp_annotations:
              summary: "shop/orders has 2 of its pods stuck."
              description: unstarve limits traffic to 8 requests in flight. For more, run `unstarve explain orders -n shop`, and see docs/on-call.md.
      - alertname: UnstarveSlow
        eval_time: 40s
        exp_alerts:
          - exp_labels: {namespace: shop, policy: search, severity: warning, team: checkout}
            exp_annotations:
              summary: "shop/search misses its objective with no sign of overload."
              description: For more, run `unstarve explain search -n shop`, and see docs/on-call.md.
      - {alertname: UnstarveEpisodeOpen, eval_time: 130s}
      - {alertname: UnstarveRejecting, eval_time: 130s}
      - {alertname: UnstarvePodStuck, eval_time: 130s}
      - {alertname: UnstarveSlow, eval_time: 130s}

  - name: Observe gives one alert of low severity
    interval: 1m
    input_series:
      - {series: 'unstarve_policy_mode{namespace="shop",policy="orders",mode="Observe"}', values: 1x20}
      - {series: 'unstarve_policy_mode{namespace="shop",policy="cart",mode="Observe"}', values: 1x20}
      - {series: 'unstarve_policy_mode{namespace="shop",policy="blind",mode="Observe"}', values: 1x20}
      - {series: 'unstarve_policy_episode_open{namespace="shop",policy="orders"}', values: 1x20}
      - {series: 'unstarve_policy_rejected_ratio{namespace="shop",policy="orders"}', values: 0.6x20}
      - {series: 'unstarve_policy_limit{namespace="shop",policy="orders"}', values: 8x20}
      - {series: 'unstarve_policy_stuck_pods{namespace="shop",policy="orders"}', values: 1x20}
      - {series: 'unstarve_policy_scaling_limited{namespace="shop",policy="orders"}', values: 1x20}
      - {series: 'unstarve_policy_ready{namespace="shop",policy="orders"}', values: 0x20}
      - {series: 'unstarve_policy_verdict{namespace="shop",policy="orders",verdict="Shedding"}', values: 1x20}
      - {series: 'unstarve_policy_verdict{namespace="shop",policy="cart",verdict="DependencyBound"}', values: 1x20}
      - {series: 'unstarve_policy_verdict_duration_seconds{namespace="shop",policy="cart",verdict="Slow"}', values: 60x20}
      - {series: 'unstarve_policy_verdict{namespace="shop",policy="blind",verdict="Unknown"}', values: 1x20}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 20m
        exp_samples:
          - {labels: 'ALERTS{alertname="UnstarveObservedEpisode",alertstate="firing",namespace="shop",policy="orders",severity="info"}', value: 1}

  - name: an alert has the cause, the route, the figures and the next step, and outlasts a change of cause
    interval: 30s
    input_series:
      - {series: 'unstarve_policy_episode_open{namespace="shop",policy="orders"}', values: 1x9}
      - {series: 'unstarve_policy_diagnosis{namespace="shop",policy="orders",verdict="Starving",cause="MoreTraffic",route="/quote"}', values: 1x2 stale}
      - {series: 'unstarve_policy_diagnosis{namespace="shop",policy="orders",verdict="Shedding",cause="SlowerRequests",route="/pay"}', values: _x3 1x6}
      - {series: 'unstarve_policy_signal{namespace="shop",policy="orders",signal="latency"}', values: 1.5x9}
      - {series: 'unstarve_policy_signal{namespace="shop",policy="orders",signal="queueWait"}', values: 1.1x9}
      - {series: 'unstarve_policy_signal{namespace="shop",policy="orders",signal="offered"}', values: 120x9}
      - {series: 'unstarve_policy_limit{namespace="shop",policy="orders",kind="Concurrency"}', values: 38x9}
      - {series: 'unstarve_policy_replicas{namespace="shop",policy="orders"}', values: 7x9}
      - {series: 'unstarve_policy_ready_replicas{namespace="shop",policy="orders"}', values: 2x9}
      # A namesake in another namespace must not lend its cause.
      - {series: 'unstarve_policy_diagnosis{namespace="bank",policy="orders",verdict="Healthy",cause="FewerPods"}', values: 1x9}
    alert_rule_test:
      - alertname: UnstarveEpisodeOpen
        eval_time: 40s
        exp_alerts:
          - exp_labels: {namespace: shop, policy: orders, severity: warning}
            exp_annotations:
              summary: "shop/orders is overloaded."
              description: "Latency is 1.5s. Requests wait 1.1s for a thread. Traffic is 120.0 requests a second. The cause is more traffic to /quote. unstarve limits traffic to 38 requests in flight. Ready replicas: 2 of 7. Find out who sends the extra requests. For more, run `unstarve explain orders -n shop`, and see docs/on-call.md."
      - alertname: UnstarveEpisodeOpen
        eval_time: 3m
        exp_alerts:
          - exp_labels: {namespace: shop, policy: orders, severity: warning}
            exp_annotations:
              summary: "shop/orders is overloaded."
              description: "Latency is 1.5s. Requests wait 1.1s for a thread. Traffic is 120.0 requests a second. The cause is slower requests to /pay. unstarve limits traffic to 38 requests in flight. Ready replicas: 2 of 7. Look at what these requests call. For more, run `unstarve explain orders -n shop`, and see docs/on-call.md."
    promql_expr_test:
      - {expr: 'count(count_over_time(ALERTS[4m]))', eval_time: 4m, exp_samples: [{labels: '{}', value: 1}]}

  - name: a stuck pod is named
    interval: 30s
    input_series:
      - {series: 'unstarve_policy_episode_open{namespace="shop",policy="orders"}', values: 1x3}
      - {series: 'unstarve_policy_stuck_pods{namespace="shop",policy="orders"}', values: 1x3}
      - {series: 'unstarve_policy_diagnosis{namespace="shop",policy="orders",verdict="StuckPod",stuck_pod="orders-a"}', values: 1x3}
    alert_rule_test:
      - alertname: UnstarveEpisodeOpen
        eval_time: 40s
        exp_alerts:
          - exp_labels: {namespace: shop, policy: orders, severity: warning}
            exp_annotations:
              summary: "shop/orders has a stuck pod."
              description: "The pod orders-a is stuck. Take a stack dump of that pod, and delete the pod unless unstarve evicts it. For more, run `unstarve explain orders -n shop`, and see docs/on-call.md."

  # Two callers reject, and the deepest service has no limit. It recovers after 10 minutes, and the
  # callers' rejections end 30 s later.
  - name: a chain gives one page, for the deepest starving service
    interval: 30s
    input_series:
      - {series: 'unstarve_policy_episode_open{namespace="depot",policy="stock"}', values: 1x20 0x5}
      - {series: 'unstarve_policy_diagnosis{namespace="depot",policy="stock",verdict="Starving",cause="SlowerRequests"}', values: 1x20 stale}
      - {series: 'unstarve_policy_diagnosis{namespace="shop",policy="front",verdict="DependencyBound",blocked_by_namespace="depot",blocked_by_policy="stock"}', values: 1x20 stale}
      - {series: 'unstarve_policy_verdict{namespace="shop",policy="front",verdict="DependencyBound"}', values: 1x20 stale}
      - {series: 'unstarve_policy_rejected_ratio{namespace="shop",policy="front"}', values: 0.6x21 0x4}
      - {series: 'unstarve_policy_limit{namespace="shop",policy="front"}', values: 8x25}
      - {series: 'unstarve_policy_diagnosis{namespace="shop",policy="cart",verdict="DependencyBound",blocked_by_namespace="depot",blocked_by_policy="stock"}', values: 1x20 stale}
      - {series: 'unstarve_policy_verdict{namespace="shop",policy="cart",verdict="DependencyBound"}', values: 1x20 stale}
      - {series: 'unstarve_policy_rejected_ratio{namespace="shop",policy="cart"}', values: 0.6x21 0x4}
      - {series: 'unstarve_policy_limit{namespace="shop",policy="cart"}', values: 8x25}
      - {series: 'unstarve_policy_stuck_pods{namespace="shop",policy="cart"}', values: 1x20 0x5}
      - {series: 'unstarve_policy_episode_open{namespace="shop",policy="front"}', values: 1x21 0x4}
    alert_rule_test:
      - alertname: UnstarveRejecting
        eval_time: 8m
        exp_alerts:
          - exp_labels: {namespace: depot, policy: stock, severity: critical}
            exp_annotations:
              summary: "depot/stock is overloaded, and requests are rejected by its limit or by a caller's."
              description: "The cause is slower requests. Look at what these requests call. For more, run `unstarve explain stock -n depot`, and see docs/on-call.md."
      - alertname: UnstarveEpisodeOpen
        eval_time: 8m
        exp_alerts:
          - exp_labels: {namespace: depot, policy: stock, severity: warning}
            exp_annotations:
              summary: "depot/stock is overloaded."
              description: "The cause is slower requests. Look at what these requests call. For more, run `unstarve explain stock -n depot`, and see docs/on-call.md."
          - exp_labels: {namespace: shop, policy: front, severity: warning}
            exp_annotations:
              summary: "shop/front is overloaded."
              description: "The service waits for depot/stock, which is starving. unstarve limits traffic to 8 requests in flight. Look at that service first. For more, run `unstarve explain front -n shop`, and see docs/on-call.md."
    promql_expr_test:
      - expr: count by (alertname, policy) (count_over_time(ALERTS{severity="critical"}[13m]))
        eval_time: 12m
        exp_samples: [{labels: '{alertname="UnstarveRejecting",policy="stock"}', value: 1}]

  - name: a caller that rejects is paged if the deepest service only observes
    interval: 30s
    input_series:
      - {series: 'unstarve_policy_mode{namespace="depot",policy="stock",mode="Observe"}', values: 1x6}
      - {series: 'unstarve_policy_episode_open{namespace="depot",policy="stock"}', values: 1x6}
      - {series: 'unstarve_policy_diagnosis{namespace="shop",policy="front",verdict="DependencyBound",blocked_by_namespace="depot",blocked_by_policy="stock"}', values: 1x6}
      - {series: 'unstarve_policy_rejected_ratio{namespace="shop",policy="front"}', values: 0.6x6}
      - {series: 'unstarve_policy_limit{namespace="shop",policy="front"}', values: 8x6}
    promql_expr_test:
      - expr: count by (alertname, policy) (count_over_time(ALERTS{severity="critical"}[3m]))
        eval_time: 3m
        exp_samples: [{labels: '{alertname="UnstarveRejecting",policy="front"}', value: 1}]
