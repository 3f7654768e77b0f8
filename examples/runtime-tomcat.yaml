# Spring Boot on Tomcat. Put in your image, with spring-boot-starter-actuator and
# micrometer-registry-prometheus.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: catalog
spec:
  selector:
    matchLabels: {app: catalog}
  template:
    metadata:
      labels: {app: catalog}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8081"
        prometheus.io/path: /actuator/prometheus
    spec:
      terminationGracePeriodSeconds: 40
      containers:
        - name: app
          image: registry.example.com/catalog:1
          env:
            # Without it there are no thread metrics.
            - {name: SERVER_TOMCAT_MBEANREGISTRY_ENABLED, value: "true"}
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
  name: catalog
spec:
  selector: {app: catalog}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: catalog
spec:
  rules:
    - host: catalog.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: catalog, port: {name: http}}}
---
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata:
  name: catalog
spec:
  targetRef: {kind: Deployment, name: catalog}
  mode: Observe
  latencyObjective: 2s
  runtime: Tomcat
  ingress:
    provider: Traefik
    targetRefs: [{kind: Service, name: catalog}]
  scaling: {maxReplicas: 12}
  rateLimit: {}
  # Names the code that blocks. Add threaddump to the endpoints above, and let only the operator and
  # Prometheus reach that port.
  # stacks: {port: management}
  # Replaces a pod that hangs. Needs the chart's eviction.enabled.
  # eviction: {maxPerHour: 3}
