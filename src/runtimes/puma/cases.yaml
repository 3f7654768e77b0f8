# The fields are described in ../cases.rs.

- case: Puma, whose running threads are not busy ones and whose backlog may stay at 0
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
  family: yabeda
  series:
    puma_backlog{index="0"}: [0, 0, 0, 0, 0, 0, 0]
    puma_requests_count{index="0"}: [9000, 9050, 9100, 9150, 9200, 9200, 9300]
  reads: {completed: [10, 6.667, 10]}
  pages: {completed: [10, 7.5, 10]}

- case: Puma through prometheus_exporter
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
  family: prometheus_exporter
  series:
    ruby_puma_request_backlog{phase="0"}: [0, 0, 0]
    ruby_puma_thread_pool_capacity{phase="0"}: [3, 2, 0]
    ruby_puma_max_threads{phase="0"}: [3, 3, 3]
  reads: {queue: [0, ~], busy: [0.333, 1]}
