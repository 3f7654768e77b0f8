enable: >-
  start gunicorn 24.1 or later on a TCP socket with --statsd-host=localhost:9125 and
  --enable-backlog-metric and no --statsd-prefix, add the hooks in unstarve's
  examples/runtime-gunicorn.yaml, and run statsd_exporter beside it, which serves /metrics on port 9102
# gunicorn_workers cannot mark a family: it is sent once, perhaps before the exporter listens.
# The backlog is a summary, whose quantiles span ten minutes. A gthread worker accepts connections
# that it has no thread for, so a backlog of 0 counts only beside a sign of free threads.
families:
  - name: statsd_exporter, with the hooks (gunicorn_worker_busy)
    anchor: gunicorn_worker_busy
    signals:
      queue: >-
        (sum $by (irate(gunicorn_backlog_sum{$scope}[$range])) > 0
        or (sum $by (irate(gunicorn_backlog_sum{$scope}[$range]))
        unless max $by (gunicorn_worker_busy{$scope} / (gunicorn_worker_threads{$scope} > 1)) >= 1))
        / sum $by (irate(gunicorn_backlog_count{$scope}[$range]))
      # Requests wait in a full gthread worker however idle the others are.
      busy: >-
        max $by (gunicorn_worker_busy{$scope} / (gunicorn_worker_threads{$scope} > 1)) >= 1
        or sum $by (gunicorn_worker_busy{$scope}) / (sum $by (gunicorn_worker_threads{$scope}) > 0)
      threads: sum $by (gunicorn_worker_threads{$scope})
      completed: &completed sum $by (irate(gunicorn_requests{$scope}[$range]))
      inFlight: sum $by (gunicorn_worker_busy{$scope})

  # A request is reported when it ends, so with none the workers may be idle or all stuck.
  - name: statsd_exporter, without the hooks that tell idle workers from stuck ones (gunicorn_backlog)
    anchor: gunicorn_backlog_count
    signals:
      queue: >-
        (sum $by (irate(gunicorn_backlog_sum{$scope}[$range])) > 0
        or (sum $by (irate(gunicorn_backlog_sum{$scope}[$range]))
        and sum $by (irate(gunicorn_request_duration_sum{$scope}[$range])) > 0
        unless sum $by (irate(gunicorn_request_duration_sum{$scope}[$range]))
        / max $by (gunicorn_workers{$scope}) >= 1.25))
        / sum $by (irate(gunicorn_backlog_count{$scope}[$range]))
      # Seconds worked per worker and second. Well above 1 means workers with several threads,
      # whose number is not exported.
      busy: &busy >-
        clamp_max((sum $by (irate(gunicorn_request_duration_sum{$scope}[$range])) > 0)
        / (max $by (gunicorn_workers{$scope}) > 0) < 1.25, 1)
      threads: &workers max $by (gunicorn_workers{$scope})
      completed: *completed
      inFlight: &working sum $by (irate(gunicorn_request_duration_sum{$scope}[$range])) > 0

  - name: statsd_exporter, without --enable-backlog-metric or the hooks (gunicorn_requests)
    anchor: gunicorn_requests
    signals: {busy: *busy, threads: *workers, completed: *completed, inFlight: *working}

page: {path: /metrics}

probeAdvice: >-
  The queue probe measures sync and threaded workers with no set-up, so the runtime's metrics are
  optional.

detection:
  programs: [gunicorn]
  imageWords: [gunicorn]
  variablePrefixes: [GUNICORN_]

words:
  thread: worker
  threads: workers
  aThread: a worker
  noFreeThread: no free worker

advice:
  findBlockingCall: >-
    Under load, run `py-spy dump --pid PID` on a few workers: the frame that most share is the call to
    fix.
  dumpThreads: >-
    dump a worker with `py-spy dump --pid PID`
  avoidBlocking: >-
    Put a timeout on every outbound call, and let a worker wait for several at once, with `--threads` or
    an asynchronous worker class.
