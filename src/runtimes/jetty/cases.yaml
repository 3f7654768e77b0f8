# The fields are described in ../cases.rs.

- case: Jetty
  family: jetty_threads_jobs
  series:
    jetty_threads_jobs: [0, 0, 200]
    jetty_threads_busy: [4, 10, 200]
    jetty_threads_current: [8, 12, 200]
    jetty_threads_config_max: [200, 200, 200]
    http_server_requests_seconds_count{uri="/"}: [0, 500, 550]
    http_server_requests_active_seconds_count{uri="UNKNOWN"}: [9, 6, 196]
  reads: {queue: [0, 200], busy: [0.05, 1], threads: [12, 200], completed: [100, 10], inFlight: [6, 196]}
