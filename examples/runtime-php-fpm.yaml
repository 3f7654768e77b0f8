# PHP-FPM 8.1 or later behind nginx, which also serves FPM's own metrics. Put in your image, built on
# php:fpm, with its front controller at /var/www/html/public/index.php. Both images stop gracefully.
apiVersion: v1
kind: ConfigMap
metadata:
  name: checkout
data:
  php-fpm.conf: |
    [global]
    daemonize = no
    error_log = /proc/self/fd/2
    process_control_timeout = 30s

    [www]
    user = www-data
    group = www-data
    clear_env = no
    ; On a Unix socket the queue cannot be seen.
    listen = 127.0.0.1:9000
    listen.backlog = 128
    pm = static
    pm.max_children = 8
    pm.status_path = /status
    ; Without a port of its own, the status page waits for a worker like any request.
    pm.status_listen = 127.0.0.1:9001
  nginx.conf: |
    daemon off;
    pid /tmp/nginx.pid;
    error_log stderr;
    events { worker_connections 4096; }
    http {
      access_log off;
      server {
        listen 8080;
        location / {
          fastcgi_pass 127.0.0.1:9000;
          fastcgi_param SCRIPT_FILENAME /var/www/html/public/index.php;
          fastcgi_param SCRIPT_NAME /index.php;
          fastcgi_param REQUEST_METHOD $request_method;
          fastcgi_param REQUEST_URI $request_uri;
          fastcgi_param QUERY_STRING $query_string;
          fastcgi_param CONTENT_TYPE $content_type;
          fastcgi_param CONTENT_LENGTH $content_length;
          fastcgi_param SERVER_PROTOCOL $server_protocol;
          fastcgi_param SERVER_NAME $host;
          fastcgi_param SERVER_PORT $server_port;
          fastcgi_param REMOTE_ADDR $remote_addr;
        }
      }
      server {
        listen 9253;
        location / {
          fastcgi_pass 127.0.0.1:9001;
          fastcgi_param SCRIPT_FILENAME /status;
          fastcgi_param SCRIPT_NAME /status;
          fastcgi_param REQUEST_METHOD GET;
          fastcgi_param QUERY_STRING openmetrics;
        }
      }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9253"
        kubectl.kubernetes.io/default-container: app
    spec:
      terminationGracePeriodSeconds: 40
      containers:
        - name: app
          image: registry.example.com/checkout:1
          command: [php-fpm, --fpm-config, /etc/checkout/php-fpm.conf]
          volumeMounts: [{name: config, mountPath: /etc/checkout}]
          lifecycle:
            preStop: {sleep: {seconds: 5}}
        - name: nginx
          image: nginx:1.28
          command: [nginx, -c, /etc/checkout/nginx.conf]
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9253}
          volumeMounts: [{name: config, mountPath: /etc/checkout}]
          # It shows that FPM runs, and needs none of the pool's workers.
          readinessProbe:
            httpGet: {path: /metrics, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 10
          lifecycle:
            preStop: {sleep: {seconds: 5}}
      volumes: [{name: config, configMap: {name: checkout}}]
---
apiVersion: v1
kind: Service
metadata:
  name: checkout
spec:
  selector: {app: checkout}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: checkout
spec:
  rules:
    - host: checkout.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: checkout, port: {name: http}}}
---
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata:
  name: checkout
spec:
  targetRef: {kind: Deployment, name: checkout}
  mode: Observe
  latencyObjective: 2s
  runtime: PhpFpm
  ingress:
    provider: Traefik
    targetRefs: [{kind: Service, name: checkout}]
  scaling: {maxReplicas: 12}
  rateLimit: {}
