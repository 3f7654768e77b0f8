# FastAPI with plain `def` endpoints, and one uvicorn process in each pod. Put in your image, and add
# two lines to your application: `from starvation import instrument` and `instrument(app)`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: storefront
data:
  starvation.py: |
    import anyio.to_thread
    from fastapi import FastAPI
    from fastapi.responses import PlainTextResponse

    def instrument(app: FastAPI) -> None:
        completed = 0

        # The queue probe needs only this endpoint. As a plain `def`, it waits for a thread.
        @app.get("/.well-known/unstarve", include_in_schema=False)
        def probe() -> None:
            pass

        # As an `async def`, this one answers while every thread is blocked.
        @app.get("/metrics", include_in_schema=False)
        async def metrics() -> PlainTextResponse:
            pool = anyio.to_thread.current_default_thread_limiter().statistics()
            return PlainTextResponse(
                f"fastapi_threads_limit {pool.total_tokens}\n"
                f"fastapi_threads_busy {pool.borrowed_tokens}\n"
                f"fastapi_threads_waiting {pool.tasks_waiting}\n"
                f"fastapi_requests_completed_total {completed}\n"
            )

        def count_requests(app):
            async def counted(scope, receive, send):
                nonlocal completed
                try:
                    await app(scope, receive, send)
                finally:
                    completed += scope["type"] == "http" and scope["path"] != "/metrics"

            return counted

        app.add_middleware(count_requests)
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: storefront
spec:
  selector:
    matchLabels: {app: storefront}
  template:
    metadata:
      labels: {app: storefront}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      terminationGracePeriodSeconds: 40
      containers:
        - name: app
          image: registry.example.com/storefront:1
          command: [python3, -m, uvicorn, "main:app", --host=0.0.0.0, --port=8080, --timeout-graceful-shutdown=30]
          env:
            - {name: PYTHONPATH, value: /etc/starvation}
            - {name: INVENTORY_URL, value: "http://inventory"}
          ports: [{name: http, containerPort: 8080}]
          volumeMounts: [{name: starvation, mountPath: /etc/starvation}]
          startupProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
            failureThreshold: 90
          lifecycle:
            preStop: {sleep: {seconds: 5}}
      volumes: [{name: starvation, configMap: {name: storefront}}]
---
apiVersion: v1
kind: Service
metadata:
  name: storefront
spec:
  selector: {app: storefront}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: storefront
spec:
  rules:
    - host: storefront.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: storefront, port: {name: http}}}
---
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata:
  name: storefront
spec:
  targetRef: {kind: Deployment, name: storefront}
  mode: Observe
  latencyObjective: 2s
  runtime: FastApi
  # The service that it calls is in gunicorn-threads.yaml.
  dependsOn: [{name: inventory}]
  ingress:
    provider: Traefik
    targetRefs: [{kind: Service, name: storefront}]
  scaling: {maxReplicas: 12}
  rateLimit: {}
