# For `runtime: DotNetFramework`. Start windows_exporter 0.31 or later in the application's
# container with --config.file=config.yaml, and have Prometheus scrape the pod's port 9182.
# Add --collector.netframework.enabled=clrlocksandthreads, which saves seven WMI queries a read.
collectors:
  enabled: iis,netframework,performancecounter
collector:
  performancecounter:
    # The exporter wants this list as a string.
    objects: |-
      - name: aspnet
        object: ASP.NET
        counters:
          - name: Requests Queued
            metric: windows_aspnet_requests_queued
            type: gauge
