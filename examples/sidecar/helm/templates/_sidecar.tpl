{{/* The name of the application's port. The sidecar takes over the name `http`. */}}
{{- define "sidecar.applicationPort" -}}
{{ .Values.sidecar.enabled | ternary "unstarve-app" "http" }}
{{- end }}

{{- define "sidecar.config" -}}
{{- $files := .Files.Glob "files/unstarve-proxy/*" }}
{{- if not $files }}
{{- fail "In the chart's folder, run: unstarve sidecar --write-config files/unstarve-proxy" }}
{{- end }}
{{- $files.AsConfig }}
{{- end }}

{{/* The name holds a digest, so a new configuration replaces the pods. */}}
{{- define "sidecar.configMap" -}}
{{ .Release.Name }}-unstarve-proxy-{{ include "sidecar.config" . | sha256sum | trunc 8 }}
{{- end }}

{{- define "sidecar.container" -}}
- name: unstarve-proxy
  image: {{ quote .Values.sidecar.image }}
  restartPolicy: Always
  command: [haproxy, -W, -db, -p, /dev/shm/unstarve-proxy.pid, -f, /etc/unstarve-proxy]
  env:
    - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
    - {name: APPLICATION_PORT, value: {{ quote .Values.port }}}
    - {name: OPERATOR, value: {{ quote .Values.sidecar.operator }}}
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
{{- end }}
