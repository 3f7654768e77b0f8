{{- /* Kubernetes adds these to its own roles view, edit and admin. They take cluster scope, like the CRD. */}}
{{- if and .Values.rbac.create (dig "aggregate" true .Values.rbac) (or (not .Values.namespaces) .Values.crds.install) }}
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "create, update, patch, delete, deletecollection" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "unstarve.fullname" $ }}-{{ $.Release.Namespace }}-{{ $role }}
  labels:
    {{- include "unstarve.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - apiGroups: [unstarve.io]
    resources: [starvationpolicies]
    verbs: [{{ $verbs }}]
{{- end }}
{{- end }}
