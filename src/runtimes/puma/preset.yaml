enable: >-
  add the gems yabeda-puma-plugin and yabeda-prometheus, and put activate_control_app, plugin
  :yabeda and plugin :yabeda_prometheus in puma.rb, which serves /metrics on port 9394; the master
  must load and configure them, as in unstarve's examples/runtime-puma.yaml
families:
  # puma_running counts idle threads too, and puma_busy_threads counts queued requests. A full
  # Puma may stop accepting, so its backlog of 0 says nothing of how many wait.
  - name: yabeda-puma-plugin (puma_backlog)
    anchor: puma_backlog
    # Workers report every 5 s, so one scrape may see no report and the next two.
    span: 20
    signals:
      queue: >-
        sum $by (puma_backlog{$scope}) > 0
        or (sum $by (puma_backlog{$scope}) unless sum $by (puma_pool_capacity{$scope}) == 0)
      busy: 1 - sum $by (puma_pool_capacity{$scope}) / (sum $by (puma_max_threads{$scope}) > 0)
      threads: sum $by (puma_running{$scope})
      completed: >-
        sum $by (rate(puma_requests_count{$scope}[20s]))
        or sum $by (irate(puma_requests_count{$scope}[$range]))
      inFlight: sum $by (puma_max_threads{$scope}) - sum $by (puma_pool_capacity{$scope})

  - name: prometheus_exporter (ruby_puma_request_backlog)
    anchor: ruby_puma_request_backlog
    signals:
      queue: >-
        sum $by (ruby_puma_request_backlog{$scope}) > 0
        or (sum $by (ruby_puma_request_backlog{$scope})
        unless sum $by (ruby_puma_thread_pool_capacity{$scope}) == 0)
      # Present when the proxy sets X-Request-Start.
      queueWait: >-
        sum $by (irate(ruby_http_request_queue_duration_seconds_sum{$scope}[$range]))
        / (sum $by (irate(ruby_http_request_queue_duration_seconds_count{$scope}[$range])) > 0)
      busy: >-
        1 - sum $by (ruby_puma_thread_pool_capacity{$scope})
        / (sum $by (ruby_puma_max_threads{$scope}) > 0)
      threads: sum $by (ruby_puma_running_threads{$scope})
      completed: sum $by (irate(ruby_http_requests_total{$scope}[$range]))
      inFlight: sum $by (ruby_puma_max_threads{$scope}) - sum $by (ruby_puma_thread_pool_capacity{$scope})

page: {path: /metrics}

detection:
  programs: [puma, config/puma.rb]
  imageWords: [puma]
  variablePrefixes: [PUMA_, RAILS_MAX_THREADS]
  exporterPorts: [9394]

advice:
  findBlockingCall: >-
    Under load, send `SIGPWR` to a worker of Puma 8, or in single mode run `pumactl thread-backtraces`,
    which in cluster mode shows only the master: the frame that most threads share is the call to fix.
  dumpThreads: >-
    send `SIGPWR` to a worker, or in single mode run `pumactl thread-backtraces`
  avoidBlocking: >-
    Put a timeout on every outbound call, move slow ones to a background job, and raise `threads`
    together with the database pool.
