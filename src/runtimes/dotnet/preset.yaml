enable: >-
  add the packages OpenTelemetry.Extensions.Hosting, OpenTelemetry.Instrumentation.Runtime and
  OpenTelemetry.Exporter.Prometheus.AspNetCore, and call
  builder.Services.AddOpenTelemetry().WithMetrics(m =>
  m.AddRuntimeInstrumentation().AddPrometheusExporter()) and app.MapPrometheusScrapingEndpoint(),
  which serves /metrics
families:
  # .NET 9 and 10 declare the queue and the threads as counters, so exporters add _total. They are
  # levels all the same. The two were corrected separately, and suffixes can be turned off.
  - name: OpenTelemetry (dotnet_thread_pool_queue_length_total)
    anchor: dotnet_thread_pool_queue_length_total
    signals:
      queue: max $by (dotnet_thread_pool_queue_length_total{$scope})
      threads: &threads >-
        max $by (dotnet_thread_pool_thread_count_total{$scope})
        or max $by (dotnet_thread_pool_thread_count{$scope})
      completed: &completed >-
        max $by (irate(dotnet_thread_pool_work_item_count_total{$scope}[$range]))
        or max $by (irate(dotnet_thread_pool_work_item_count{$scope}[$range]))
      inFlight: &otel_requests sum $by (http_server_active_requests{$scope})
      outboundCalls: &otel_calls >-
        sum $by (irate(http_client_request_duration_seconds_count{$scope}[$range]))

  - name: OpenTelemetry (dotnet_thread_pool_queue_length)
    anchor: dotnet_thread_pool_queue_length
    signals:
      queue: max $by (dotnet_thread_pool_queue_length{$scope})
      threads: *threads
      completed: *completed
      inFlight: *otel_requests
      outboundCalls: >-
        sum $by (irate(http_client_request_duration_seconds_count{$scope}[$range]))
        or sum $by (irate(http_client_request_duration_count{$scope}[$range]))

  - name: OpenTelemetry for .NET 8 and older (process_runtime_dotnet_thread_pool_queue_length)
    anchor: process_runtime_dotnet_thread_pool_queue_length
    signals:
      queue: max $by (process_runtime_dotnet_thread_pool_queue_length{$scope})
      threads: max $by (process_runtime_dotnet_thread_pool_threads_count{$scope})
      completed: >-
        max $by (irate(process_runtime_dotnet_thread_pool_completed_items_count_total{$scope}[$range]))
        or max $by (irate(process_runtime_dotnet_thread_pool_completed_items_count{$scope}[$range]))
      inFlight: *otel_requests
      outboundCalls: *otel_calls

  # On .NET 9 prometheus-net exports this and the next. This one is read at each scrape.
  - name: prometheus-net meters (system_runtime_dotnet_thread_pool_queue_length)
    anchor: system_runtime_dotnet_thread_pool_queue_length
    signals:
      queue: max $by (system_runtime_dotnet_thread_pool_queue_length{$scope})
      threads: max $by (system_runtime_dotnet_thread_pool_thread_count{$scope})
      completed: max $by (irate(system_runtime_dotnet_thread_pool_work_item_count{$scope}[$range]))
      inFlight: &net_requests >-
        sum $by (http_requests_in_progress{$scope})
        or sum $by (microsoft_aspnetcore_hosting_http_server_active_requests{$scope})
      outboundCalls: &net_calls >-
        sum $by (irate(httpclient_requests_sent_total{$scope}[$range]))
        or sum $by (irate(system_net_http_http_client_request_duration_count{$scope}[$range]))

  # Event counters move every 10 s, so between two close scrapes they may not move at all.
  - name: prometheus-net event counters (system_runtime_threadpool_queue_length)
    anchor: system_runtime_threadpool_queue_length
    span: 30
    signals:
      queue: max $by (system_runtime_threadpool_queue_length{$scope})
      threads: max $by (system_runtime_threadpool_thread_count{$scope})
      completed: >-
        max $by (rate(system_runtime_threadpool_completed_items_count_total{$scope}[30s]))
        or max $by (irate(system_runtime_threadpool_completed_items_count_total{$scope}[$range]))
      inFlight: *net_requests
      outboundCalls: *net_calls

  - name: prometheus-net.DotNetRuntime (dotnet_threadpool_queue_length_sum)
    anchor: dotnet_threadpool_num_threads
    # A collector that was disposed of leaves every series at zero.
    valid: max $by (dotnet_threadpool_num_threads{$scope}) > 0
    signals:
      queue: >-
        sum $by (irate(dotnet_threadpool_queue_length_sum{$scope}[$range]))
        / sum $by (irate(dotnet_threadpool_queue_length_count{$scope}[$range]))
      threads: max $by (dotnet_threadpool_num_threads{$scope})
      completed: sum $by (irate(dotnet_threadpool_throughput_total{$scope}[$range]))
      inFlight: *net_requests
      outboundCalls: *net_calls

  - name: dotnet-monitor (systemruntime_threadpool_queue_length)
    anchor: systemruntime_threadpool_queue_length
    signals:
      queue: max $by (systemruntime_threadpool_queue_length{$scope})
      threads: max $by (systemruntime_threadpool_thread_count{$scope})
      # A count for each collection, which is every 5 s by default.
      completed: max $by (systemruntime_threadpool_completed_items_count{$scope}) / 5
      inFlight: max $by (microsoftaspnetcorehosting_current_requests{$scope})

page: {path: /metrics}
dottedNames:
  - dotnet.thread_pool.queue.length
  - dotnet.thread_pool.thread.count
  - dotnet.thread_pool.work_item.count
  - process.runtime.dotnet.thread_pool.queue.length
  - process.runtime.dotnet.thread_pool.threads.count
  - process.runtime.dotnet.thread_pool.completed_items.count
  - http.server.active_requests
  - http.client.request.duration

detection:
  programs: [dotnet]
  imageWords: [dotnet, aspnet, aspnetcore]
  variablePrefixes: [ASPNETCORE_, DOTNET_, COMPlus_]
  exporterPorts: [52323, 52325]

advice:
  findBlockingCall: >-
    That is the mark of a blocking call in `Task.Run`, or of `.Result`, `.Wait()` or
    `.GetAwaiter().GetResult()`. Under load, run `dotnet-stack report -p PID`: the frame that most pool
    threads share is the call to fix.
  dumpThreads: >-
    dump its threads with `dotnet-stack report -p PID`
  avoidBlocking: >-
    Await each I/O call's asynchronous form from the endpoint down, and drop the `Task.Run`, `.Result`
    and `.Wait()` around it. A request that waits then holds no thread.
  overlapCalls: >-
    Start independent calls together with `Task.WhenAll`.
