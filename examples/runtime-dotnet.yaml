# ASP.NET Core. Put in your image, with the packages OpenTelemetry.Extensions.Hosting,
# OpenTelemetry.Instrumentation.Runtime and OpenTelemetry.Exporter.Prometheus.AspNetCore, and:
#
#   builder.Services.AddOpenTelemetry().WithMetrics(metrics => metrics
#       .AddRuntimeInstrumentation()
#       .AddMeter("Microsoft.AspNetCore.Hosting", "System.Net.Http")
#       .AddPrometheusExporter());
#   app.MapPrometheusScrapingEndpoint();
#
# prometheus-net's and dotnet-monitor's names are found too.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
spec:
  selector:
    matchLabels: {app: orders}
  template:
    metadata:
      labels: {app: orders}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      terminationGracePeriodSeconds: 40
      containers:
        - name: app
          image: registry.example.com/orders:1
          ports: [{name: http, containerPort: 8080}]
          # Any later probe would wait for a thread of the same pool as the callers, and so take
          # starved pods out of service.
          startupProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
            failureThreshold: 90
          lifecycle:
            preStop: {sleep: {seconds: 5}}
---
apiVersion: v1
kind: Service
metadata:
  name: orders
spec:
  selector: {app: orders}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: orders
spec:
  rules:
    - host: orders.example.com
      http:
        paths:
          # Not /, which would publish /metrics.
          - path: /api
            pathType: Prefix
            backend: {service: {name: orders, port: {name: http}}}
---
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata:
  name: orders
spec:
  targetRef: {kind: Deployment, name: orders}
  mode: Observe
  latencyObjective: 2s
  runtime: DotNet
  ingress:
    provider: Traefik
    targetRefs: [{kind: Service, name: orders}]
  scaling: {maxReplicas: 12}
  rateLimit: {}
  # Names the code that blocks. Needs the sidecars of dotnet-monitor/patch.yaml.
  # stacks: {port: stacks}
  # Replaces a pod that hangs. Needs the chart's eviction.enabled.
  # eviction: {maxPerHour: 3}
