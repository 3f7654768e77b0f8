{{- $name := include "unstarve.fullname" . }}
{{- $secrets := (include "unstarve.sources" . | fromJson).projections -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "unstarve.metadata" . | nindent 2 }}
  annotations:
    # Argo CD deletes the last wave first, so the operator still has its rights as it stops.
    argocd.argoproj.io/sync-wave: "1"
spec:
  replicas: {{ int64 .Values.replicaCount }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "unstarve.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "unstarve.selectorLabels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: unstarve
        # The configuration is read at start, so a change must replace the pods.
        checksum/config: {{ include "unstarve.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "unstarve.podSpec" . | nindent 6 }}
      {{- with include "unstarve.priorityClassName" . }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- else }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "unstarve.selectorLabels" . | nindent 20 }}
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints: {{ toJson . }}
      {{- end }}
      containers:
        - name: unstarve
          {{- include "unstarve.container" . | nindent 10 }}
          resources: {{ toJson .Values.resources }}
          args:
            - run
            - --config=/etc/unstarve/config.yaml
            - --listen={{ contains ":" .Values.metrics.address | ternary (printf "[%s]" .Values.metrics.address) .Values.metrics.address }}:{{ .Values.metrics.port }}
            - --log-format={{ .Values.log.format }}
            # With one replica too, since two overlap during a rollout.
            - --leader-elect
            - --lease-namespace={{ .Release.Namespace }}
            - --lease-name={{ $name }}
            {{- if include "unstarve.releasesOnUninstall" . }}
            # For tools that skip the uninstall hook.
            - --release-if-deleted={{ .Release.Namespace }}/{{ $name }}
            {{- end }}
            {{- range .Values.namespaces }}
            - --namespace={{ . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /etc/unstarve, readOnly: true}
            {{- if $secrets }}
            # The whole volume, since a subPath would never see a Secret rotate.
            - {name: credentials, mountPath: /var/run/secrets/unstarve, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
        {{- range .Values.sidecars }}
        - {{ toJson (hasKey . "securityContext" | ternary . (merge (dict "securityContext" $.Values.securityContext) .)) }}
        {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ quote $name }}}
        {{- with $secrets }}
        - name: credentials
          projected:
            sources:
              {{- toYaml . | nindent 14 }}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
