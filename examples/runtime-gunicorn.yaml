# Gunicorn 24.1 or later, read through statsd_exporter. Put in your image and your WSGI module.
apiVersion: v1
kind: ConfigMap
metadata:
  name: reports
data:
  gunicorn.conf.py: |
    import itertools
    import threading

    bind = "0.0.0.0:8080"
    workers = 4
    # The port then opens only once the application has loaded.
    preload_app = True
    graceful_timeout = 30
    statsd_host = "127.0.0.1:9125"
    enable_backlog_metric = True

    # Gunicorn reports a request only when it ends, so idle workers and stuck ones look alike.
    # These hooks report the busy threads of each sync or gthread worker.
    lock = threading.Lock()

    def report(worker, busy, threads):
        worker.log.gauge(f"gunicorn.worker.busy,slot={worker.slot}", busy)
        worker.log.gauge(f"gunicorn.worker.threads,slot={worker.slot}", threads)

    def count(worker, change):
        with lock:
            worker.busy += change
            report(worker, worker.busy, worker.cfg.threads)

    def pre_fork(server, worker):
        taken = {other.slot for other in server.WORKERS.values()}
        worker.slot = next(slot for slot in itertools.count() if slot not in taken)
        worker.busy = 0

    def post_worker_init(worker):
        count(worker, 0)

    def pre_request(worker, request):
        count(worker, 1)

    def post_request(worker, request):
        count(worker, -1)

    def child_exit(server, worker):
        report(worker, 0, 0)
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reports
spec:
  selector:
    matchLabels: {app: reports}
  template:
    metadata:
      labels: {app: reports}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9102"
    spec:
      terminationGracePeriodSeconds: 40
      initContainers:
        # As a sidecar it listens before gunicorn starts, and until gunicorn has stopped.
        - name: statsd-exporter
          image: prom/statsd-exporter:v0.30.0
          restartPolicy: Always
          args: [--statsd.listen-udp=127.0.0.1:9125, --statsd.listen-tcp=]
          ports: [{name: metrics, containerPort: 9102}]
          startupProbe:
            tcpSocket: {port: 9102}
            periodSeconds: 1
            failureThreshold: 90
      containers:
        - name: app
          image: registry.example.com/reports:1
          command: [gunicorn, --config, /etc/gunicorn/gunicorn.conf.py, "wsgi:application"]
          ports: [{name: http, containerPort: 8080}]
          volumeMounts: [{name: config, mountPath: /etc/gunicorn}]
          # Any later probe of this port would wait in the same queue as the callers.
          startupProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
            failureThreshold: 90
          lifecycle:
            preStop: {sleep: {seconds: 5}}
      volumes: [{name: config, configMap: {name: reports}}]
---
apiVersion: v1
kind: Service
metadata:
  name: reports
spec:
  selector: {app: reports}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: reports
spec:
  rules:
    - host: reports.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: reports, port: {name: http}}}
---
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata:
  name: reports
spec:
  targetRef: {kind: Deployment, name: reports}
  mode: Observe
  latencyObjective: 2s
  runtime: Gunicorn
  ingress:
    provider: Traefik
    targetRefs: [{kind: Service, name: reports}]
  scaling: {maxReplicas: 12}
  rateLimit: {}
