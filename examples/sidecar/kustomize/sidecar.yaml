# Adds the sidecar, and moves the port name `http` to it.
apiVersion: apps/v1
kind: Deployment
metadata: {name: inventory}
spec:
  template:
    spec:
      containers:
        - name: inventory
          ports: [{name: unstarve-app, containerPort: 8080}]
          # Every probe and hook that used the old name must use the new one.
          readinessProbe: {httpGet: {port: unstarve-app}}
      initContainers:
        - name: unstarve-proxy
          image: haproxy:3.2
          restartPolicy: Always
          command: [haproxy, -W, -db, -p, /dev/shm/unstarve-proxy.pid, -f, /etc/unstarve-proxy]
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: APPLICATION_PORT, value: "8080"}
            - {name: OPERATOR, value: unstarve-addresses.unstarve.svc.cluster.local}
            # Write "::" if the Service has the IPv6 family.
            - {name: LISTEN, value: 0.0.0.0}
          ports:
            - {name: http, containerPort: 15480}
            - {name: unstarve-ctl, containerPort: 15481}
          readinessProbe:
            httpGet: {path: /healthz, port: 15481}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 10
          lifecycle:
            preStop:
              exec: {command: [sh, /etc/unstarve-proxy/drain.sh, /dev/shm/unstarve-proxy.pid]}
          resources:
            requests: {cpu: 25m, memory: 20Mi}
            limits: {memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 99
            runAsGroup: 99
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: unstarve-proxy, mountPath: /etc/unstarve-proxy, readOnly: true}
      volumes:
        - {name: unstarve-proxy, configMap: {name: inventory-unstarve-proxy}}
