{{- /* The sidecars accept a limit only from the addresses that this Service's name resolves to. */ -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ printf "%s-addresses" (include "unstarve.fullname" .) | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "unstarve.labels" . | nindent 4 }}
    # `unstarve sidecar` finds the Service by this label.
    unstarve.io/operator-addresses: "true"
  {{- with .Values.namespaces }}
  annotations:
    unstarve.io/namespaces: {{ join "," . | quote }}
  {{- end }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "unstarve.selectorLabels" . | nindent 4 }}
