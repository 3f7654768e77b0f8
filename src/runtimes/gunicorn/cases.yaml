# The fields are described in ../cases.rs.

- case: gunicorn with the hooks, idle, at work, all stuck, and then with callers waiting
  family: with the hooks
  series:
    gunicorn_worker_busy{slot="0"}: [0, 0, 1, 1, 1]
    gunicorn_worker_busy{slot="1"}: [0, 0, 0, 1, 1]
    gunicorn_worker_threads{slot="0"}: [1, 1, 1, 1, 1]
    gunicorn_worker_threads{slot="1"}: [1, 1, 1, 1, 1]
    gunicorn_backlog_sum: [0, 0, 0, 0, 50]
    gunicorn_backlog_count: [80, 85, 90, 95, 100]
    gunicorn_requests: [9, 9, 19, 19, 19]
  reads:
    {queue: [0, 0, 0, 10], busy: [0, 0.5, 1, 1], threads: [2, 2, 2, 2], inFlight: [0, 1, 2, 2], completed: [0, 2, 0, 0]}

- case: gunicorn with the hooks, where callers wait unseen in one full gthread worker, beside one that has left
  family: with the hooks
  series:
    gunicorn_worker_busy{slot="0"}: [0, 1, 4]
    gunicorn_worker_busy{slot="1"}: [0, 0, 1]
    gunicorn_worker_busy{slot="2"}: [0, 0, 0]
    gunicorn_worker_threads{slot="0"}: [4, 4, 4]
    gunicorn_worker_threads{slot="1"}: [4, 4, 4]
    gunicorn_worker_threads{slot="2"}: [0, 0, 0]
    gunicorn_backlog_sum: [0, 0, 0]
    gunicorn_backlog_count: [80, 85, 90]
  reads: {queue: [0, ~], busy: [0.125, 1], threads: [8, 8], inFlight: [1, 5]}

- case: gunicorn's gthread workers without the hooks, at work, starved and stuck, with no backlog
  family: (gunicorn_backlog)
  series:
    gunicorn_workers: [2, 2, 2, 2]
    gunicorn_backlog_sum: [0, 0, 0, 0]
    gunicorn_backlog_count: [80, 85, 90, 95]
    gunicorn_requests: [0, 5, 55, 55]
    gunicorn_request_duration_sum: [0, 4, 44, 44]
  reads: {queue: [0, ~, ~], busy: [0.4, ~, ~], completed: [1, 10, 0]}

- case: gunicorn, whose backlog is a summary with slow quantiles
  family: statsd_exporter
  series:
    gunicorn_workers: [4, 4, 4]
    gunicorn_backlog{quantile="0.5"}: [0, 0, 0]
    gunicorn_backlog_sum: [0, 0, 1000]
    gunicorn_backlog_count: [80, 85, 90]
    gunicorn_requests: [0, 500, 550]
    gunicorn_request_duration_sum: [0, 2, 23]
  reads: {queue: [0, 200], busy: [0.1, 1], completed: [100, 10]}

- case: gunicorn whose workers are all stuck, so that no request ends
  family: without --enable-backlog-metric
  series:
    gunicorn_workers: [4, 4, 4]
    gunicorn_requests: [0, 50, 50]
    gunicorn_request_duration_sum: [0, 10, 10]
  reads: {busy: [0.5, ~], inFlight: [2, ~], completed: [10, 0]}

- case: gunicorn with threads, and no backlog metric
  family: without --enable-backlog-metric
  series:
    gunicorn_workers: [4, 4]
    gunicorn_requests: [0, 500]
    gunicorn_request_duration_sum: [0, 60]
  reads: {queue: [~], busy: [~], inFlight: [12]}

- case: gunicorn that announced its workers before the exporter listened
  family: (gunicorn_backlog)
  series:
    gunicorn_backlog_sum: [0, 0, 1000]
    gunicorn_backlog_count: [80, 85, 90]
    gunicorn_request_duration_sum: [0, 2, 2]
  reads: {queue: [0, 200], busy: [~, ~]}
