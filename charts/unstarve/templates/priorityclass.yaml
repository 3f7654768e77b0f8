{{- if .Values.priorityClass.create }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "unstarve.priorityClassName" . | quote }}
  labels:
    {{- include "unstarve.labels" . | nindent 4 }}
value: {{ int .Values.priorityClass.value }}
description: Keeps unstarve running while the replicas that it adds fill the nodes.
{{- end }}
