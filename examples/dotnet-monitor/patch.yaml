# Adds to runtime-dotnet.yaml what `stacks: {port: stacks}` needs. Use it as a Kustomize patch, or:
#
#   kubectl patch deployment orders --patch-file patch.yaml
#
# The application must run as dotnet-monitor's user, 1654, or as root.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
spec:
  template:
    spec:
      initContainers:
        # unstarve sends no credentials, and without them dotnet-monitor gives memory dumps to anyone.
        # So it listens inside the pod alone, and nginx passes on nothing but /stacks.
        - name: monitor
          image: mcr.microsoft.com/dotnet/monitor:10
          restartPolicy: Always
          args: [collect, --no-auth, --urls, "http://127.0.0.1:52323"]
          env:
            - {name: DOTNETMONITOR_DiagnosticPort__ConnectionMode, value: Listen}
            - {name: DOTNETMONITOR_Storage__DefaultSharedPath, value: /diag}
            - {name: DOTNETMONITOR_InProcessFeatures__CallStacks__Enabled, value: "true"}
            - {name: DOTNETMONITOR_Metrics__Enabled, value: "false"}
          resources:
            limits: {memory: 256Mi}
          volumeMounts: [{name: diag, mountPath: /diag}]
        - name: stacks
          image: nginx:1.28
          restartPolicy: Always
          command: [sh, -c, 'echo "$CONFIG" >/tmp/nginx.conf && exec nginx -c /tmp/nginx.conf']
          env:
            - name: CONFIG
              value: |
                daemon off;
                events {}
                http {
                  server {
                    listen 52324;
                    location = /stacks { set $args ""; proxy_pass http://127.0.0.1:52323; }
                    location / { return 404; }
                  }
                }
          ports: [{name: stacks, containerPort: 52324}]
          resources:
            limits: {memory: 64Mi}
      containers:
        - name: app
          env: [{name: DOTNET_DiagnosticPorts, value: /diag/dotnet-monitor.sock}]
          volumeMounts: [{name: diag, mountPath: /diag}]
      volumes: [{name: diag, emptyDir: {}}]
