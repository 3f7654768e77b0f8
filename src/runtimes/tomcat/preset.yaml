enable: >-
  add spring-boot-starter-actuator and micrometer-registry-prometheus, and set
  server.tomcat.mbeanregistry.enabled=true and management.endpoints.web.exposure.include=prometheus,
  which serves /actuator/prometheus; or run the JMX exporter with its examples/tomcat.yml,
  maxThreads included; with virtual threads there is no pool to measure
families:
  # Tomcat does not export its queue. A management port adds a second connector with another name.
  - name: Micrometer (tomcat_threads_busy_threads)
    anchor: tomcat_threads_busy_threads
    # With virtual threads every gauge is -1, and -1 over -1 would be a full pool.
    valid: max $by (tomcat_threads_config_max_threads{$scope} > 0)
    signals:
      busy: max $by (tomcat_threads_busy_threads{$scope} / (tomcat_threads_config_max_threads{$scope} > 0))
      threads: max $by (tomcat_threads_current_threads{$scope})
      completed: sum $by (irate(tomcat_global_request_seconds_count{$scope}[$range]))
      inFlight: max $by (tomcat_threads_busy_threads{$scope})
      outboundCalls: sum $by (irate(http_client_requests_seconds_count{$scope}[$range]))

  - name: JMX exporter (tomcat_threadpool_currentthreadsbusy)
    anchor: tomcat_threadpool_currentthreadsbusy
    # A connector that borrows a shared executor reports -1.
    valid: max $by (tomcat_threadpool_maxthreads{$scope} > 0)
    signals:
      busy: >-
        max $by (tomcat_threadpool_currentthreadsbusy{$scope} / (tomcat_threadpool_maxthreads{$scope} > 0))
      threads: max $by (tomcat_threadpool_currentthreadcount{$scope})
      completed: sum $by (irate(tomcat_requestcount_total{$scope}[$range]))
      inFlight: max $by (tomcat_threadpool_currentthreadsbusy{$scope})

page: {path: /actuator/prometheus}
dottedNames:
  - tomcat.threads.busy
  - tomcat.threads.current
  - tomcat.threads.config.max
  - tomcat.global.request
  - http.client.requests

detection:
  programs: [catalina.sh]
  imageWords: [tomcat, tomee]
  # Spring Boot runs on Tomcat by default.
  variablePrefixes: [CATALINA_, SERVER_TOMCAT_, SPRING_]

advice:
  findBlockingCall: >-
    Under load, run `jcmd PID Thread.print`: the frame that most `http-nio-*-exec-*` threads share is
    the call to fix.
  dumpThreads: >-
    dump its threads with `jcmd PID Thread.print`
  avoidBlocking: >-
    Put a timeout on every outbound call, and move to virtual threads (in Spring Boot,
    `spring.threads.virtual.enabled=true`) or raise the pool's maximum.
  overlapCalls: >-
    Start independent calls together with `CompletableFuture.allOf`.
