enable: >-
  set pm.status_path = /status and pm.status_listen = 127.0.0.1:9001, and run
  hipages/php-fpm_exporter beside it with --phpfpm.scrape-uri=tcp://127.0.0.1:9001/status, which
  serves /metrics on port 9253; or have the web server pass
  /status?openmetrics to port 9001
families:
  - name: php-fpm (phpfpm_active_processes)
    anchor: phpfpm_active_processes
    signals:
      # listen_queue_length is the queue's capacity. On a Unix socket both always read 0.
      queue: sum $by (phpfpm_listen_queue{$scope} and phpfpm_listen_queue_length{$scope} > 0)
      # Neither pm nor max_children is exported, and a pool with no idle process may just start
      # another. So it is full only if requests wait, or if it is as large as it has ever been and
      # has met its limit before. A static pool never counts that; where its queue cannot be seen,
      # it is known by a steady size of at least FPM's default of 5.
      busy: >-
        max $by (
        phpfpm_active_processes{$scope} / (phpfpm_total_processes{$scope} > 0) <= 0.9
        or (phpfpm_active_processes{$scope} / (phpfpm_total_processes{$scope} > 0) and (
        phpfpm_listen_queue{$scope} > 0
        or ((phpfpm_max_children_reached{$scope} > 0
        or (phpfpm_total_processes{$scope} >= 5
        unless phpfpm_listen_queue_length{$scope} > 0
        unless rate(phpfpm_total_processes{$scope}[60s]) > 0))
        unless phpfpm_total_processes{$scope} < phpfpm_max_active_processes{$scope}))))
      threads: sum $by (phpfpm_total_processes{$scope})
      completed: sum $by (irate(phpfpm_accepted_connections{$scope}[$range]))
      inFlight: sum $by (phpfpm_active_processes{$scope})
liveness:
  name: phpfpm_up
  anchor: phpfpm_up
  signals:
    up: min $by (phpfpm_up{$scope})

# The status page needs the query, and the exporter ignores it.
page: {path: /metrics, query: openmetrics}

detection:
  programs: [php-fpm]
  imageWords: [fpm]
  variablePrefixes: [PHP_FPM_]
  exporterPorts: [9253]

words:
  thread: process
  threads: processes
  aThread: a process
  noFreeThread: no free process

advice:
  findBlockingCall: >-
    Set `request_slowlog_timeout` and `slowlog`, which need `SYS_PTRACE`: the frame that most entries
    share is the call to fix.
  dumpThreads: >-
    read its `slowlog`
  avoidBlocking: >-
    Put a timeout on every outbound call, move slow ones to a queue, and raise `pm.max_children` as far
    as memory allows.
  overlapCalls: >-
    Start independent calls together with `curl_multi_exec`.
