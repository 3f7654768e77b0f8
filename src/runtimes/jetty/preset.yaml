enable: >-
  add spring-boot-starter-actuator and micrometer-registry-prometheus, and set
  management.endpoints.web.exposure.include=prometheus, which serves /actuator/prometheus; without
  Spring Boot, bind Micrometer's JettyServerThreadPoolMetrics
families:
  - name: Micrometer (jetty_threads_jobs)
    anchor: jetty_threads_jobs
    signals:
      queue: sum $by (jetty_threads_jobs{$scope})
      busy: max $by (jetty_threads_busy{$scope} / (jetty_threads_config_max{$scope} > 0))
      threads: sum $by (jetty_threads_current{$scope})
      completed: sum $by (irate(http_server_requests_seconds_count{$scope}[$range]))
      inFlight: >-
        sum $by (http_server_requests_active_seconds_count{$scope})
        or sum $by (http_server_requests_active_seconds_gcount{$scope})
        or sum $by (http_server_requests_active_seconds_active_count{$scope})
      outboundCalls: sum $by (irate(http_client_requests_seconds_count{$scope}[$range]))

page: {path: /actuator/prometheus}
dottedNames:
  - jetty.threads.
  - jetty.threads.config.max
  - http.server.requests
  - http.server.requests.active
  - http.client.requests

detection:
  programs: [jetty.sh]
  imageWords: [jetty]
  variablePrefixes: [JETTY_, SERVER_JETTY_]

advice:
  findBlockingCall: >-
    Under load, run `jcmd PID Thread.print`: the frame that most `qtp*` threads share is the call to
    fix.
  dumpThreads: >-
    dump its threads with `jcmd PID Thread.print`
  avoidBlocking: >-
    Put a timeout on every outbound call, and move to virtual threads (in Spring Boot,
    `spring.threads.virtual.enabled=true`) or raise the pool's maximum.
  overlapCalls: >-
    Start independent calls together with `CompletableFuture.allOf`.
