# The fields are described in ../cases.rs.

- case: OpenTelemetry on .NET 9, whose queue is a level named like a counter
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
  family: (dotnet_thread_pool_queue_length_total)
  series:
    dotnet_thread_pool_queue_length_total: [0, 200, 50, 0]
  reads: {queue: [200, 50, 0], threads: [~, ~, ~]}

- case: OpenTelemetry with only the thread count corrected
  family: (dotnet_thread_pool_queue_length_total)
  series:
    dotnet_thread_pool_queue_length_total: [0, 0, 200]
    dotnet_thread_pool_thread_count: [8, 8, 30]
  reads: {queue: [0, 200], threads: [8, 30]}

- case: OpenTelemetry without suffixes
  family: (dotnet_thread_pool_queue_length)
  series:
    dotnet_thread_pool_queue_length: [0, 0, 200]
    dotnet_thread_pool_thread_count: [8, 8, 30]
    dotnet_thread_pool_work_item_count: [0, 500, 550]
  reads: {queue: [0, 200], threads: [8, 30], completed: [100, 10]}

- case: OpenTelemetry on .NET 8
  family: process_runtime_dotnet
  series:
    process_runtime_dotnet_thread_pool_queue_length: [0, 0, 200]
    process_runtime_dotnet_thread_pool_threads_count: [8, 8, 30]
    process_runtime_dotnet_thread_pool_completed_items_count_total: [0, 500, 550]
  reads: {queue: [0, 200], threads: [8, 30], completed: [100, 10]}

- case: OpenTelemetry of 2023, with no _total
  family: process_runtime_dotnet
  series:
    process_runtime_dotnet_thread_pool_queue_length: [0, 0, 200]
    process_runtime_dotnet_thread_pool_completed_items_count: [0, 500, 550]
  reads: {queue: [0, 200], completed: [100, 10]}

- case: both of prometheus-net's adapters, which must not be added up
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
  family: event counters
  series:
    system_runtime_threadpool_queue_length: [0, 0, 0, 0, 0, 0, 0, 200]
    system_runtime_threadpool_thread_count: [8, 8, 8, 8, 8, 8, 8, 30]
    system_runtime_threadpool_completed_items_count_total: [9000, 9000, 9100, 9100, 9200, 9200, 9300, 9300]
  reads: {queue: [0, 200], threads: [8, 30], completed: [12, 8]}
  pages: {completed: [10, 10]}

- case: prometheus-net.DotNetRuntime, whose queue is a histogram
  family: DotNetRuntime
  series:
    dotnet_threadpool_queue_length_sum: [0, 0, 1000]
    dotnet_threadpool_queue_length_count: [80, 85, 90]
    dotnet_threadpool_num_threads: [8, 8, 30]
    dotnet_threadpool_throughput_total: [0, 500, 550]
  reads: {queue: [0, 200], threads: [8, 30], completed: [100, 10]}

- case: a DotNetRuntime collector that was disposed of
  missing: AddRuntimeInstrumentation
  series:
    dotnet_threadpool_queue_length_sum: [0, 0]
    dotnet_threadpool_queue_length_count: [0, 0]
    dotnet_threadpool_num_threads: [0, 0]
  reads: {queue: [~], threads: [~]}

- case: dotnet-monitor, whose completions are a gauge
  family: dotnet-monitor
  series:
    systemruntime_threadpool_queue_length: [0, 0, 200]
    systemruntime_threadpool_thread_count: [8, 8, 30]
    systemruntime_threadpool_completed_items_count: [500, 500, 50]
  reads: {queue: [0, 200], threads: [8, 30], completed: [100, 10]}
