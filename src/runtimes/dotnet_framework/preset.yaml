enable: >-
  run windows_exporter in each pod with the iis, netframework and performancecounter collectors, as
  in unstarve's examples/windows-exporter/config.yaml; it serves /metrics on port 9182
families:
  # IIS hands a request to the CLR's pool and frees its own thread, so its thread gauges look idle
  # during starvation. clrlocksandthreads_current_queue_length counts waits for a lock.
  - name: windows_exporter with ASP.NET counters (windows_aspnet_requests_queued)
    anchor: windows_aspnet_requests_queued
    signals:
      queue: >-
        max $by (windows_aspnet_requests_queued{$scope})
        + sum $by (windows_iis_http_requests_current_queue_size{$scope})
        or max $by (windows_aspnet_requests_queued{$scope})
      threads: &threads >-
        sum $by (windows_netframework_clrlocksandthreads_current_logical_threads{process=~"w3wp.*",$scope})
      completed: &completed sum $by (irate(windows_iis_worker_requests_total{$scope}[$range]))
      inFlight: &requests sum $by (windows_iis_worker_current_requests{$scope})

  - name: windows_exporter, blind to ASP.NET's queue (windows_iis_worker_current_requests)
    anchor: windows_iis_worker_current_requests
    signals:
      # An empty HTTP.sys queue says nothing about the queues behind it.
      queue: sum $by (windows_iis_http_requests_current_queue_size{$scope}) > 0
      threads: *threads
      completed: *completed
      inFlight: *requests

page: {path: /metrics}
# IIS answers for a missing file by itself, unless the extension is one of ASP.NET's.
probePath: /unstarve-probe.aspx

detection:
  programs: [w3svc, servicemonitor.exe]
  imageWords: [dotnet framework, servercore iis]
  exporterPorts: [9182]

advice:
  findBlockingCall: >-
    That is the mark of a synchronous action, of a blocking call in `Task.Run`, or of `.Result` or
    `.Wait()`. Under load, take a dump of w3wp with `procdump -ma PID`: the frame that most threads
    share in Visual Studio's Parallel Stacks is the call to fix.
  dumpThreads: >-
    dump w3wp with `procdump -ma PID`
  avoidBlocking: >-
    Await each I/O call's asynchronous form from the endpoint down, and drop the `Task.Run`, `.Result`
    and `.Wait()` around it. A request that waits then holds no thread.
  overlapCalls: >-
    Start independent calls together with `Task.WhenAll`.
