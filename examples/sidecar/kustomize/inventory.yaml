# The service as it is without the sidecar.
apiVersion: apps/v1
kind: Deployment
metadata: {name: inventory}
spec:
  selector: {matchLabels: {app: inventory}}
  template:
    metadata: {labels: {app: inventory}}
    spec:
      containers:
        - name: inventory
          image: registry.example/inventory:1
          ports: [{name: http, containerPort: 8080}]
          readinessProbe: {httpGet: {path: /healthz, port: http}}
          # During this pause the sidecar moves the callers to other pods.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
---
apiVersion: v1
kind: Service
metadata: {name: inventory}
spec:
  selector: {app: inventory}
  # The targetPort must be a name, and the running pods must have that name.
  ports: [{port: 80, targetPort: http}]
