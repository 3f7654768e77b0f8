enable: >-
  add prom-client, call its collectDefaultMetrics(), and answer GET /metrics with await
  register.metrics() and the Content-Type register.contentType
families:
  # The gauges describe the gaps between the ticks of a 10 ms timer since the last scrape.
  # nodejs_eventloop_lag_seconds is a single tick, and is not used.
  - name: prom-client (nodejs_eventloop_lag_mean_seconds)
    anchor: nodejs_eventloop_lag_mean_seconds
    signals:
      # Requests fall into a gap in proportion to its length, so the gaps are weighted by it. One
      # stall of 2 s among 300 prompt ticks has a plain mean of 17 ms.
      queueWait: >-
        clamp_min(max $by (nodejs_eventloop_lag_mean_seconds{$scope}
        + nodejs_eventloop_lag_stddev_seconds{$scope} ^ 2 / nodejs_eventloop_lag_mean_seconds{$scope})
        - 0.01, 0)
      # The share of the time by which the timer was overdue.
      busy: clamp_min(1 - 0.01 / max $by (nodejs_eventloop_lag_mean_seconds{$scope}), 0)

page:
  path: /metrics
  notRead: each read would reset prom-client's figures, so Node is read only through a Prometheus
