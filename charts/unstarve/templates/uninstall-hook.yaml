{{- if include "unstarve.releasesOnUninstall" . }}
{{- $operator := include "unstarve.fullname" . }}
{{- $name := printf "%s-release" $operator }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- if .Values.rbac.create }}
{{- $beforeTheJob := merge (dict "helm.sh/hook-weight" "-1") $hook }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{ toJson $beforeTheJob }}
  labels:
    {{- include "unstarve.labels" . | nindent 4 }}
rules:
  # To stop the operator, and to see that it has stopped.
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [{{ quote $operator }}]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
{{ include "unstarve.binding" (dict "root" . "name" $name "namespace" .Release.Namespace "annotations" $beforeTheJob) }}
---
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{ toJson $hook }}
  labels:
    {{- include "unstarve.labels" . | nindent 4 }}
spec:
  backoffLimit: 3
  activeDeadlineSeconds: {{ int64 .Values.releaseOnUninstall.timeoutSeconds }}
  template:
    metadata:
      {{- include "unstarve.jobPodMetadata" (dict "root" . "component" "release") | nindent 6 }}
    spec:
      {{- include "unstarve.podSpec" . | nindent 6 }}
      {{- with include "unstarve.priorityClassName" . }}
      priorityClassName: {{ quote . }}
      {{- end }}
      restartPolicy: Never
      containers:
        - name: release
          {{- include "unstarve.container" . | nindent 10 }}
          resources: {{ toJson .Values.resources }}
          args:
            - release
            - --all
            # A running operator would put back whatever is released.
            - --stop-operator={{ .Release.Namespace }}/{{ $operator }}
            {{- include "unstarve.namespaceFlags" . | nindent 12 }}
{{- end }}
