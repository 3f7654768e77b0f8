# ASP.NET on IIS. Put in your image, built on dotnet/framework/aspnet, with windows_exporter 0.31 or
# later at C:\windows_exporter.exe. Only in the application's container does it see IIS's counters.
apiVersion: v1
kind: ConfigMap
metadata:
  name: billing
data:
  config.yaml: |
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
  start.ps1: |
    Start-Service w3svc
    Start-Process C:\windows_exporter.exe -NoNewWindow -ArgumentList '--config.file=C:\config\config.yaml', '--collector.netframework.enabled=clrlocksandthreads'
    C:\ServiceMonitor.exe w3svc
  stop.ps1: |
    # The ingress must first stop sending. IIS then finishes the requests that it has.
    Start-Sleep -Seconds 5
    Stop-WebAppPool -Name DefaultAppPool
    while ((Get-WebAppPoolState -Name DefaultAppPool).Value -ne 'Stopped') { Start-Sleep -Seconds 1 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: billing
spec:
  selector:
    matchLabels: {app: billing}
  template:
    metadata:
      labels: {app: billing}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9182"
    spec:
      terminationGracePeriodSeconds: 100
      os: {name: windows}
      nodeSelector: {kubernetes.io/os: windows}
      containers:
        - name: app
          image: registry.example.com/billing:1
          command: [powershell, -File, 'C:\config\start.ps1']
          ports:
            - {name: http, containerPort: 80}
            - {name: metrics, containerPort: 9182}
          volumeMounts: [{name: config, mountPath: 'C:\config'}]
          # IIS starts the application at its first request. Any later probe of this port would
          # wait for a thread of the same pool as the callers.
          startupProbe:
            httpGet: {path: /, port: http}
            timeoutSeconds: 30
            periodSeconds: 2
            failureThreshold: 90
          lifecycle:
            preStop:
              exec: {command: [powershell, -File, 'C:\config\stop.ps1']}
      volumes: [{name: config, configMap: {name: billing}}]
---
apiVersion: v1
kind: Service
metadata:
  name: billing
spec:
  selector: {app: billing}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: billing
spec:
  rules:
    - host: billing.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: billing, port: {name: http}}}
---
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata:
  name: billing
spec:
  targetRef: {kind: Deployment, name: billing}
  mode: Observe
  latencyObjective: 3s
  runtime: DotNetFramework
  ingress:
    provider: Traefik
    targetRefs: [{kind: Service, name: billing}]
  scaling: {maxReplicas: 12}
  rateLimit: {}
