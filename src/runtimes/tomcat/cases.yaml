# The fields are described in ../cases.rs.

- case: Tomcat with a management port
  family: tomcat_threads_busy_threads
  series:
    tomcat_threads_busy_threads{name="http-nio-8080"}: [0, 10, 200]
    tomcat_threads_config_max_threads{name="http-nio-8080"}: [200, 200, 200]
    tomcat_threads_current_threads{name="http-nio-8080"}: [10, 12, 200]
    tomcat_threads_busy_threads{name="http-nio-8081"}: [1, 1, 1]
    tomcat_threads_config_max_threads{name="http-nio-8081"}: [200, 200, 200]
    tomcat_global_request_seconds_count{name="http-nio-8080"}: [0, 500, 550]
    tomcat_connections_current_connections{name="http-nio-8080"}: [900, 900, 900]
  reads: {busy: [0.05, 1], threads: [12, 200], completed: [100, 10], queue: [~, ~]}

- case: Tomcat through the JMX exporter
  family: JMX exporter
  series:
    tomcat_threadpool_currentthreadsbusy{port="8080",protocol="http-nio"}: [0, 10, 200]
    tomcat_threadpool_maxthreads{port="8080",protocol="http-nio"}: [200, 200, 200]
    tomcat_threadpool_currentthreadcount{port="8080",protocol="http-nio"}: [10, 12, 200]
    tomcat_requestcount_total{port="8080",protocol="http-nio"}: [0, 500, 550]
  reads: {busy: [0.05, 1], threads: [12, 200], completed: [100, 10], inFlight: [10, 200]}

- case: Tomcat on virtual threads
  missing: virtual threads
  series:
    tomcat_threads_busy_threads{name="http-nio-8080"}: [-1, -1, .nan]
    tomcat_threads_config_max_threads{name="http-nio-8080"}: [-1, -1, .nan]
    tomcat_threads_current_threads{name="http-nio-8080"}: [-1, -1, .nan]
  reads: {busy: [~, ~], threads: [~, ~]}

- case: Tomcat without its MBean registry
  missing: server.tomcat.mbeanregistry.enabled=true
  series:
    executor_queued_tasks{name="applicationTaskExecutor"}: [0, 0]
  reads: {busy: [~]}
