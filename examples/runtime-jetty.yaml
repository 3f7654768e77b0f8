# Spring Boot on Jetty. Put in your image, with spring-boot-starter-actuator and
# micrometer-registry-prometheus.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
spec:
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8081"
        prometheus.io/path: /actuator/prometheus
    spec:
      terminationGracePeriodSeconds: 40
      containers:
        - name: app
          image: registry.example.com/search:1
          env:
            - {name: SERVER_SHUTDOWN, value: graceful}
            # With a pool of its own, the actuator answers while the application's is exhausted.
            - {name: MANAGEMENT_SERVER_PORT, value: "8081"}
            - {name: MANAGEMENT_ENDPOINTS_WEB_EXPOSURE_INCLUDE, value: "health,prometheus"}
          ports:
            - {name: http, containerPort: 8080}
            - {name: management, containerPort: 8081}
          startupProbe:
            httpGet: {path: /actuator/health/liveness, port: management}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /actuator/health/readiness, port: management}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /actuator/health/liveness, port: management}
            timeoutSeconds: 5
          lifecycle:
            preStop: {sleep: {seconds: 5}}
---
apiVersion: v1
kind: Service
metadata:
  name: search
spec:
  selector: {app: search}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: search
spec:
  rules:
    - host: search.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: search, port: {name: http}}}
---
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata:
  name: search
spec:
  targetRef: {kind: Deployment, name: search}
  mode: Observe
  latencyObjective: 2s
  runtime: Jetty
  ingress:
    provider: Traefik
    targetRefs: [{kind: Service, name: search}]
  scaling: {maxReplicas: 12}
  rateLimit: {}
