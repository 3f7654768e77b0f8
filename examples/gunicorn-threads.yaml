# An internal service on threaded gunicorn, which runtime-fastapi.yaml calls. The queue probe measures
# its wait, so it needs no exporter, hooks or ingress. Put in your image and your WSGI module.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inventory
spec:
  selector:
    matchLabels: {app: inventory}
  template:
    metadata:
      labels: {app: inventory}
    spec:
      terminationGracePeriodSeconds: 40
      containers:
        - name: app
          image: registry.example.com/inventory:1
          # With --preload, the port opens only once the application has loaded.
          command: [gunicorn, --bind=0.0.0.0:8080, --workers=2, --threads=2, --preload, "wsgi:application"]
          ports: [{name: http, containerPort: 8080}]
          # Any later probe of this port would wait in the same queue as the callers.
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
  name: inventory
spec:
  selector: {app: inventory}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata:
  name: inventory
spec:
  targetRef: {kind: Deployment, name: inventory}
  mode: Observe
  queueObjective: 500ms
  # Each thread keeps a connection, so the database must allow maxReplicas x workers x threads of them.
  scaling: {maxReplicas: 6}
