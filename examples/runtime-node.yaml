# Node.js with prom-client. Put in your image, whose server.js must call server.close() on SIGTERM.
# Each read resets prom-client's figures, so they reach unstarve only through your Prometheus.
apiVersion: v1
kind: ConfigMap
metadata:
  name: gateway
data:
  metrics.cjs: |
    const http = require("node:http");
    const client = require(require.resolve("prom-client", { paths: [process.cwd()] }));

    client.collectDefaultMetrics();
    const server = http.createServer(async (request, response) => {
      // A connection that is kept open would keep the process from stopping.
      response.setHeader("Connection", "close");
      response.setHeader("Content-Type", client.register.contentType);
      response.end(await client.register.metrics());
    });
    server.listen(9464).unref();
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  selector:
    matchLabels: {app: gateway}
  template:
    metadata:
      labels: {app: gateway}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      terminationGracePeriodSeconds: 40
      containers:
        - name: app
          image: registry.example.com/gateway:1
          command: [node, --require, /etc/gateway/metrics.cjs, server.js]
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9464}
          volumeMounts: [{name: config, mountPath: /etc/gateway}]
          # Any later probe would wait for the same event loop as the callers.
          startupProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
            failureThreshold: 90
          lifecycle:
            preStop: {sleep: {seconds: 5}}
      volumes: [{name: config, configMap: {name: gateway}}]
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector: {app: gateway}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: gateway
spec:
  rules:
    - host: gateway.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: gateway, port: {name: http}}}
---
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata:
  name: gateway
spec:
  targetRef: {kind: Deployment, name: gateway}
  mode: Observe
  latencyObjective: 2s
  runtime: Node
  ingress:
    provider: Traefik
    targetRefs: [{kind: Service, name: gateway}]
  scaling: {maxReplicas: 12}
  rateLimit: {}
