# The fields are described in ../cases.rs.

- case: Node idle, blocked, and stalled once among 300 prompt ticks
  family: prom-client
  series:
    nodejs_eventloop_lag_seconds: [3, 3, 0, 0]
    nodejs_eventloop_lag_mean_seconds: [0.01, 0.01, 1, 0.01661]
    nodejs_eventloop_lag_stddev_seconds: [0, 0.0001, 0, 0.1145]
  reads: {queueWait: [0, 0.99, 0.796], busy: [0, 0.99, 0.398]}

- case: a sidecar that always answers and a port that never does
  missing: collectDefaultMetrics
  series:
    up{instance="app"}: [1, 1, 0]
    up{instance="sidecar"}: [1, 1, 1]
    up{instance="closed"}: [0, 0, 0]
  reads: {up: [1, 0]}
