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
              description: Run `unstarve explain orders -n shop`, and see docs/on-call.md#unstarvestarvingatmaximum.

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
              summary: "shop/orders is held back by something behind it: more replicas did not help."
              description: Run `unstarve explain orders -n shop`, and see docs/on-call.md#unstarvedependencybound.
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
              description: Run `unstarve explain orders -n shop`, and see docs/on-call.md#unstarveblind.
      - alertname: UnstarvePolicyNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: shop, policy: search, severity: warning}
            exp_annotations:
              summary: shop/search can see its service but cannot do all of its job.
              description: Run `unstarve explain search -n shop`, and see docs/on-call.md#unstarvepolicynotready.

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
              description: Run `unstarve explain -A`, and see docs/on-call.md#unstarvelimitheldwithoutleader.
          - exp_labels: {job: gone, severity: critical}
            exp_annotations:
              summary: "Traffic is being limited for 2 of the policies, and no unstarve replica leads to adjust or lift it."
              description: Run `unstarve explain -A`, and see docs/on-call.md#unstarvelimitheldwithoutleader.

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
              summary: "shop/orders is overloaded or has a stuck pod: an episode is open."
              description: Run `unstarve explain orders -n shop`, and see docs/on-call.md#unstarveepisodeopen.
      - alertname: UnstarveRejecting
        eval_time: 40s
        exp_alerts:
          - exp_labels: {namespace: shop, policy: orders, severity: critical, team: checkout}
            exp_annotations:
              summary: "shop/orders has 62% of its requests rejected by its limit."
              description: Run `unstarve explain orders -n shop`, and see docs/on-call.md#unstarverejecting.
          - exp_labels: {namespace: shop, policy: uncounted, severity: critical}
            exp_annotations:
              summary: "shop/uncounted has requests rejected by its limit."
              description: Run `unstarve explain uncounted -n shop`, and see docs/on-call.md#unstarverejecting.
      - alertname: UnstarvePodStuck
        eval_time: 40s
        exp_alerts:
          - exp_labels: {namespace: shop, policy: orders, severity: critical, team: checkout}
            exp_annotations:
              summary: "shop/orders has 2 of its pods stuck."
              description: Run `unstarve explain orders -n shop`, and see docs/on-call.md#unstarvepodstuck.
      - alertname: UnstarveSlow
        eval_time: 40s
        exp_alerts:
          - exp_labels: {namespace: shop, policy: search, severity: warning, team: checkout}
            exp_annotations:
              summary: "shop/search misses its objective with no sign of overload."
              description: Run `unstarve explain search -n shop`, and see docs/on-call.md#unstarveslow.
      - {alertname: UnstarveEpisodeOpen, eval_time: 130s}
      - {alertname: UnstarveRejecting, eval_time: 130s}
      - {alertname: UnstarvePodStuck, eval_time: 130s}
      - {alertname: UnstarveSlow, eval_time: 130s}

  - name: Observe never pages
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
      - {expr: ALERTS, eval_time: 20m, exp_samples: []}
