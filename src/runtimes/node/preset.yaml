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

detection:
  programs: [node, npm, yarn, pnpm, pm2-runtime]
  imageWords: [nodejs]
  variablePrefixes: [NODE_ENV, NODE_OPTIONS]
  # Many other images have "node" in their names, for the nodes of a cluster.
  imageNames: [node]

words:
  thread: event loop
  threads: event loops
  aThread: the event loop
  noFreeThread: a blocked event loop

advice:
  findBlockingCall: >-
    Run with `--trace-sync-io` to see synchronous calls, and with `--cpu-prof` to see what else holds
    the event loop.
  dumpThreads: >-
    send it `SIGUSR1`, and pause it with `node inspect -p PID`
  avoidBlocking: >-
    Replace `*Sync` calls with their promise forms. If file, DNS or crypto work queues, raise
    `UV_THREADPOOL_SIZE`.
  overlapCalls: >-
    Start independent calls together with `Promise.all`.
