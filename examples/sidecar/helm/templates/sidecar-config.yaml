{{- if .Values.sidecar.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sidecar.configMap" . }}
immutable: true
data:
  {{- include "sidecar.config" . | nindent 2 }}
{{- end }}
