# Each exporter's own names and labels, scraped every 5 s. `reads` has what the last few scrapes
# must give, usually a healthy one and then a starved one; ~ is no sample. `pages` has what
# direct reading gives instead: it measures a stepping counter over a whole span, and Prometheus extrapolates.

- case: OpenTelemetry on .NET 9, whose queue is a level named like a counter
  runtime: DotNet
  family: (dotnet_thread_pool_queue_length_total)
  series:
    dotnet_thread_pool_queue_length_total{otel_scope_name="System.Runtime"}: [0, 0, 200]
    dotnet_thread_pool_thread_count_total: [8, 8, 30]
    dotnet_thread_pool_work_item_count_total: [0, 500, 550]
    http_server_active_requests{http_request_method="GET"}: [1, 2, 20]
    http_server_active_requests{http_request_method="POST"}: [1, 1, 10]
    http_client_request_duration_seconds_count{server_address="a"}: [0, 50, 60]
    http_client_request_duration_seconds_count{server_address="b"}: [0, 50, 60]
  reads: {queue: [0, 200], threads: [8, 30], completed: [100, 10], inFlight: [3, 30], outboundCalls: [20, 4]}

- case: a queue that falls is not a counter's reset
  runtime: DotNet
  family: (dotnet_thread_pool_queue_length_total)
  series:
    dotnet_thread_pool_queue_length_total: [0, 200, 50, 0]
  reads: {queue: [200, 50, 0], threads: [~, ~, ~]}

- case: OpenTelemetry with only the thread count corrected
  runtime: DotNet
  family: (dotnet_thread_pool_queue_length_total)
  series:
    dotnet_thread_pool_queue_length_total: [0, 0, 200]
    dotnet_thread_pool_thread_count: [8, 8, 30]
  reads: {queue: [0, 200], threads: [8, 30]}

- case: OpenTelemetry without suffixes
  runtime: DotNet
  family: (dotnet_thread_pool_queue_length)
  series:
    dotnet_thread_pool_queue_length: [0, 0, 200]
    dotnet_thread_pool_thread_count: [8, 8, 30]
    dotnet_thread_pool_work_item_count: [0, 500, 550]
  reads: {queue: [0, 200], threads: [8, 30], completed: [100, 10]}

- case: OpenTelemetry on .NET 8
  runtime: DotNet
  family: process_runtime_dotnet
  series:
    process_runtime_dotnet_thread_pool_queue_length: [0, 0, 200]
    process_runtime_dotnet_thread_pool_threads_count: [8, 8, 30]
    process_runtime_dotnet_thread_pool_completed_items_count_total: [0, 500, 550]
  reads: {queue: [0, 200], threads: [8, 30], completed: [100, 10]}

- case: OpenTelemetry of 2023, with no _total
  runtime: DotNet
  family: process_runtime_dotnet
  series:
    process_runtime_dotnet_thread_pool_queue_length: [0, 0, 200]
    process_runtime_dotnet_thread_pool_completed_items_count: [0, 500, 550]
  reads: {queue: [0, 200], completed: [100, 10]}

- case: both of prometheus-net's adapters, which must not be added up
  runtime: DotNet
  family: prometheus-net meters
  series:
    system_runtime_dotnet_thread_pool_queue_length: [0, 0, 200]
    system_runtime_dotnet_thread_pool_thread_count: [8, 8, 30]
    system_runtime_dotnet_thread_pool_work_item_count: [0, 500, 550]
    system_runtime_threadpool_queue_length: [0, 0, 190]
    system_runtime_threadpool_thread_count: [8, 8, 29]
    http_requests_in_progress{method="GET"}: [1, 2, 30]
    httpclient_requests_sent_total{host="a"}: [0, 50, 60]
  reads: {queue: [0, 200], threads: [8, 30], completed: [100, 10], inFlight: [2, 30], outboundCalls: [10, 2]}

- case: event counters, which stand still at every other scrape
  runtime: DotNet
  family: event counters
  series:
    system_runtime_threadpool_queue_length: [0, 0, 0, 0, 0, 0, 0, 200]
    system_runtime_threadpool_thread_count: [8, 8, 8, 8, 8, 8, 8, 30]
    system_runtime_threadpool_completed_items_count_total: [9000, 9000, 9100, 9100, 9200, 9200, 9300, 9300]
  reads: {queue: [0, 200], threads: [8, 30], completed: [12, 8]}
  pages: {completed: [10, 10]}

- case: prometheus-net.DotNetRuntime, whose queue is a histogram
  runtime: DotNet
  family: DotNetRuntime
  series:
    dotnet_threadpool_queue_length_sum: [0, 0, 1000]
    dotnet_threadpool_queue_length_count: [80, 85, 90]
    dotnet_threadpool_num_threads: [8, 8, 30]
    dotnet_threadpool_throughput_total: [0, 500, 550]
  reads: {queue: [0, 200], threads: [8, 30], completed: [100, 10]}

- case: a DotNetRuntime collector that was disposed of
  runtime: DotNet
  missing: AddRuntimeInstrumentation
  series:
    dotnet_threadpool_queue_length_sum: [0, 0]
    dotnet_threadpool_queue_length_count: [0, 0]
    dotnet_threadpool_num_threads: [0, 0]
  reads: {queue: [~], threads: [~]}

- case: dotnet-monitor, whose completions are a gauge
  runtime: DotNet
  family: dotnet-monitor
  series:
    systemruntime_threadpool_queue_length: [0, 0, 200]
    systemruntime_threadpool_thread_count: [8, 8, 30]
    systemruntime_threadpool_completed_items_count: [500, 500, 50]
  reads: {queue: [0, 200], threads: [8, 30], completed: [100, 10]}

- case: IIS, whose own threads idle and whose lock queue is no request queue
  runtime: DotNetFramework
  family: with ASP.NET counters
  series:
    windows_aspnet_requests_queued: [0, 0, 200]
    windows_iis_http_requests_current_queue_size{site="DefaultAppPool"}: [0, 0, 5]
    windows_iis_worker_current_requests{app="DefaultAppPool",pid="7"}: [1, 2, 230]
    windows_iis_worker_requests_total{app="DefaultAppPool",pid="7"}: [0, 500, 550]
    windows_iis_worker_threads{app="DefaultAppPool",pid="7",state="busy"}: [0, 0, 0]
    windows_netframework_clrlocksandthreads_current_queue_length{process="w3wp"}: [40, 40, 40]
    windows_netframework_clrlocksandthreads_current_logical_threads{process="w3wp"}: [20, 20, 60]
    windows_netframework_clrlocksandthreads_current_logical_threads{process="powershell"}: [9, 9, 9]
  reads: {queue: [0, 205], threads: [20, 60], completed: [100, 10], inFlight: [2, 230], busy: [~, ~]}

- case: IIS without ASP.NET's counters, where an empty queue proves nothing
  runtime: DotNetFramework
  family: blind to ASP.NET's queue
  series:
    windows_iis_http_requests_current_queue_size{site="DefaultAppPool"}: [0, 0, 5]
    windows_iis_worker_current_requests{app="DefaultAppPool",pid="7"}: [1, 2, 230]
    windows_netframework_clrlocksandthreads_current_logical_threads{process="w3wp#1"}: [20, 20, 60]
  reads: {queue: [~, 5], threads: [20, 60]}

- case: windows_exporter with its default collectors
  runtime: DotNetFramework
  missing: performancecounter
  series:
    windows_os_info: [1, 1]
  reads: {queue: [~]}

- case: Tomcat with a management port
  runtime: Tomcat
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
  runtime: Tomcat
  family: JMX exporter
  series:
    tomcat_threadpool_currentthreadsbusy{port="8080",protocol="http-nio"}: [0, 10, 200]
    tomcat_threadpool_maxthreads{port="8080",protocol="http-nio"}: [200, 200, 200]
    tomcat_threadpool_currentthreadcount{port="8080",protocol="http-nio"}: [10, 12, 200]
    tomcat_requestcount_total{port="8080",protocol="http-nio"}: [0, 500, 550]
  reads: {busy: [0.05, 1], threads: [12, 200], completed: [100, 10], inFlight: [10, 200]}

- case: Tomcat on virtual threads
  runtime: Tomcat
  missing: virtual threads
  series:
    tomcat_threads_busy_threads{name="http-nio-8080"}: [-1, -1, .nan]
    tomcat_threads_config_max_threads{name="http-nio-8080"}: [-1, -1, .nan]
    tomcat_threads_current_threads{name="http-nio-8080"}: [-1, -1, .nan]
  reads: {busy: [~, ~], threads: [~, ~]}

- case: Tomcat without its MBean registry
  runtime: Tomcat
  missing: server.tomcat.mbeanregistry.enabled=true
  series:
    executor_queued_tasks{name="applicationTaskExecutor"}: [0, 0]
  reads: {busy: [~]}

- case: Jetty
  runtime: Jetty
  family: jetty_threads_jobs
  series:
    jetty_threads_jobs: [0, 0, 200]
    jetty_threads_busy: [4, 10, 200]
    jetty_threads_current: [8, 12, 200]
    jetty_threads_config_max: [200, 200, 200]
    http_server_requests_seconds_count{uri="/"}: [0, 500, 550]
    http_server_requests_active_seconds_count{uri="UNKNOWN"}: [9, 6, 196]
  reads: {queue: [0, 200], busy: [0.05, 1], threads: [12, 200], completed: [100, 10], inFlight: [6, 196]}

- case: Puma, whose running threads are not busy ones and whose backlog may stay at 0
  runtime: Puma
  family: yabeda
  series:
    puma_backlog{index="0"}: [0, 0, 0, 12]
    puma_backlog{index="1"}: [0, 0, 0, 8]
    puma_running{index="0"}: [5, 5, 5, 5]
    puma_running{index="1"}: [5, 5, 5, 5]
    puma_pool_capacity{index="0"}: [5, 4, 0, 0]
    puma_pool_capacity{index="1"}: [5, 5, 0, 0]
    puma_max_threads{index="0"}: [5, 5, 5, 5]
    puma_max_threads{index="1"}: [5, 5, 5, 5]
    puma_busy_threads{index="0"}: [0, 1, 5, 17]
  reads: {queue: [0, ~, 20], busy: [0.1, 1, 1], threads: [10, 10, 10]}

- case: Puma's workers, whose reports fall unevenly between scrapes
  runtime: Puma
  family: yabeda
  series:
    puma_backlog{index="0"}: [0, 0, 0, 0, 0, 0, 0]
    puma_requests_count{index="0"}: [9000, 9050, 9100, 9150, 9200, 9200, 9300]
  reads: {completed: [10, 6.667, 10]}
  pages: {completed: [10, 7.5, 10]}

- case: Puma through prometheus_exporter
  runtime: Puma
  family: prometheus_exporter
  series:
    ruby_puma_request_backlog{phase="0"}: [0, 0, 20]
    ruby_puma_thread_pool_capacity{phase="0"}: [10, 9, 0]
    ruby_puma_max_threads{phase="0"}: [10, 10, 10]
    ruby_puma_running_threads{phase="0"}: [10, 10, 10]
    ruby_http_requests_total{status="200"}: [0, 500, 550]
    ruby_http_request_queue_duration_seconds_sum: [0, 5, 105]
    ruby_http_request_queue_duration_seconds_count: [0, 500, 550]
  reads: {queue: [0, 20], busy: [0.1, 1], completed: [100, 10], queueWait: [0.01, 2]}

- case: Puma through prometheus_exporter, full and no longer accepting
  runtime: Puma
  family: prometheus_exporter
  series:
    ruby_puma_request_backlog{phase="0"}: [0, 0, 0]
    ruby_puma_thread_pool_capacity{phase="0"}: [3, 2, 0]
    ruby_puma_max_threads{phase="0"}: [3, 3, 3]
  reads: {queue: [0, ~], busy: [0.333, 1]}

- case: php-fpm, whose listen_queue_length is a capacity
  runtime: PhpFpm
  family: php-fpm
  series:
    phpfpm_up{pool="www"}: [1, 1, 1]
    phpfpm_listen_queue{pool="www"}: [0, 0, 200]
    phpfpm_listen_queue_length{pool="www"}: [511, 511, 511]
    phpfpm_active_processes{pool="www"}: [1, 1, 10]
    phpfpm_total_processes{pool="www"}: [10, 10, 10]
    phpfpm_accepted_connections{pool="www"}: [0, 500, 550]
  reads: {queue: [0, 200], busy: [0.1, 1], completed: [100, 10], up: [1, 1]}

- case: php-fpm on a Unix socket, where the queue always reads 0
  runtime: PhpFpm
  family: php-fpm
  series:
    phpfpm_listen_queue: [0, 0, 0]
    phpfpm_listen_queue_length: [0, 0, 0]
    phpfpm_active_processes: [1, 1, 10]
    phpfpm_total_processes: [10, 10, 10]
  reads: {queue: [~, ~], busy: [0.1, 1]}

- case: php-fpm on demand, which has no idle process until it meets its limit
  runtime: PhpFpm
  family: php-fpm
  series:
    phpfpm_listen_queue: [0, 0, 0, 0, 0]
    phpfpm_listen_queue_length: [511, 511, 511, 511, 511]
    phpfpm_active_processes: [1, 1, 8, 20, 2]
    phpfpm_total_processes: [1, 1, 8, 20, 2]
    phpfpm_max_active_processes: [1, 1, 8, 20, 20]
    phpfpm_max_children_reached: [0, 0, 0, 1, 1]
  reads: {busy: [~, ~, ~, 1, ~]}

- case: php-fpm on demand on a Unix socket
  runtime: PhpFpm
  family: php-fpm
  series:
    phpfpm_listen_queue: [0, 0, 0, 0]
    phpfpm_listen_queue_length: [0, 0, 0, 0]
    phpfpm_active_processes: [1, 1, 8, 20]
    phpfpm_total_processes: [1, 1, 8, 20]
    phpfpm_max_active_processes: [1, 1, 8, 20]
    phpfpm_max_children_reached: [0, 0, 0, 1]
  reads: {busy: [~, ~, ~, 1]}

- case: php-fpm's exporter answers while the status page does not
  runtime: PhpFpm
  family: php-fpm
  series:
    up: [1, 1, 1]
    phpfpm_up: [1, 1, 0]
    phpfpm_active_processes: [1, 1]
  reads: {up: [1, 0]}

- case: gunicorn with the hooks, idle, at work, all stuck, and then with callers waiting
  runtime: Gunicorn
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
  runtime: Gunicorn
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
  runtime: Gunicorn
  family: (gunicorn_backlog)
  series:
    gunicorn_workers: [2, 2, 2, 2]
    gunicorn_backlog_sum: [0, 0, 0, 0]
    gunicorn_backlog_count: [80, 85, 90, 95]
    gunicorn_requests: [0, 5, 55, 55]
    gunicorn_request_duration_sum: [0, 4, 44, 44]
  reads: {queue: [0, ~, ~], busy: [0.4, ~, ~], completed: [1, 10, 0]}

- case: gunicorn, whose backlog is a summary with slow quantiles
  runtime: Gunicorn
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
  runtime: Gunicorn
  family: without --enable-backlog-metric
  series:
    gunicorn_workers: [4, 4, 4]
    gunicorn_requests: [0, 50, 50]
    gunicorn_request_duration_sum: [0, 10, 10]
  reads: {busy: [0.5, ~], inFlight: [2, ~], completed: [10, 0]}

- case: gunicorn with threads, and no backlog metric
  runtime: Gunicorn
  family: without --enable-backlog-metric
  series:
    gunicorn_workers: [4, 4]
    gunicorn_requests: [0, 500]
    gunicorn_request_duration_sum: [0, 60]
  reads: {queue: [~], busy: [~], inFlight: [12]}

- case: gunicorn that announced its workers before the exporter listened
  runtime: Gunicorn
  family: (gunicorn_backlog)
  series:
    gunicorn_backlog_sum: [0, 0, 1000]
    gunicorn_backlog_count: [80, 85, 90]
    gunicorn_request_duration_sum: [0, 2, 2]
  reads: {queue: [0, 200], busy: [~, ~]}

- case: Node idle, blocked, and stalled once among 300 prompt ticks
  runtime: Node
  family: prom-client
  series:
    nodejs_eventloop_lag_seconds: [3, 3, 0, 0]
    nodejs_eventloop_lag_mean_seconds: [0.01, 0.01, 1, 0.01661]
    nodejs_eventloop_lag_stddev_seconds: [0, 0.0001, 0, 0.1145]
  reads: {queueWait: [0, 0.99, 0.796], busy: [0, 0.99, 0.398]}

- case: a sidecar that always answers and a port that never does
  runtime: Node
  missing: collectDefaultMetrics
  series:
    up{instance="app"}: [1, 1, 0]
    up{instance="sidecar"}: [1, 1, 1]
    up{instance="closed"}: [0, 0, 0]
  reads: {up: [1, 0]}
