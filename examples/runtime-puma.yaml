# Rails or Rack on Puma. Put in your image, with the gems yabeda-puma-plugin and yabeda-prometheus.
apiVersion: v1
kind: ConfigMap
metadata:
  name: storefront
data:
  puma.rb: |
    port 8080
    environment "production"
    workers 2
    threads 3, 3
    preload_app!
    worker_shutdown_timeout 30

    # The master serves /metrics on port 9394, from the control app's figures.
    require "yabeda/prometheus"
    activate_control_app
    plugin :yabeda
    plugin :yabeda_prometheus
    before_fork { Yabeda.configure! unless Yabeda.already_configured? }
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
        prometheus.io/port: "9394"
    spec:
      terminationGracePeriodSeconds: 40
      containers:
        - name: app
          image: registry.example.com/storefront:1
          command: [bundle, exec, puma, --config, /etc/puma/puma.rb]
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9394}
          volumeMounts: [{name: config, mountPath: /etc/puma}]
          # This port opens once the workers have booted, and needs none of their threads.
          startupProbe:
            tcpSocket: {port: metrics}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            tcpSocket: {port: metrics}
          lifecycle:
            preStop: {sleep: {seconds: 5}}
      volumes: [{name: config, configMap: {name: storefront}}]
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
  runtime: Puma
  ingress:
    provider: Traefik
    targetRefs: [{kind: Service, name: storefront}]
  scaling: {maxReplicas: 12}
  rateLimit: {}
