# The fields are described in ../cases.rs.

- case: IIS, whose own threads idle and whose lock queue is no request queue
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
  family: blind to ASP.NET's queue
  series:
    windows_iis_http_requests_current_queue_size{site="DefaultAppPool"}: [0, 0, 5]
    windows_iis_worker_current_requests{app="DefaultAppPool",pid="7"}: [1, 2, 230]
    windows_netframework_clrlocksandthreads_current_logical_threads{process="w3wp#1"}: [20, 20, 60]
  reads: {queue: [~, 5], threads: [20, 60]}

- case: windows_exporter with its default collectors
  missing: performancecounter
  series:
    windows_os_info: [1, 1]
  reads: {queue: [~]}
