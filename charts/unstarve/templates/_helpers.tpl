{{- define "unstarve.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* Short enough that the longest suffix still fits in 63 characters. */}}
{{- define "unstarve.fullname" -}}
{{- $name := include "unstarve.name" . }}
{{- $full := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $full | trunc 53 | trimSuffix "-" }}
{{- end }}

{{/* The labels of every pod of the release. */}}
{{- define "unstarve.releaseLabels" -}}
app.kubernetes.io/name: {{ include "unstarve.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The labels of the operator's pods, and not of the Jobs'. */}}
{{- define "unstarve.selectorLabels" -}}
{{ include "unstarve.releaseLabels" . }}
app.kubernetes.io/component: operator
{{- end }}

{{- define "unstarve.labels" -}}
{{ include "unstarve.releaseLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end }}

{{/* The metadata of an object that is named after the release and lives in its namespace. */}}
{{- define "unstarve.metadata" -}}
name: {{ include "unstarve.fullname" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "unstarve.labels" . | nindent 2 }}
{{- end }}

{{- define "unstarve.serviceAccountName" -}}
{{- if .Values.serviceAccount.create }}
{{- .Values.serviceAccount.name | default (include "unstarve.fullname" .) }}
{{- else }}
{{- required "serviceAccount.name is required when serviceAccount.create is false" .Values.serviceAccount.name }}
{{- end }}
{{- end }}

{{- define "unstarve.priorityClassName" -}}
{{- if .Values.priorityClass.create }}
{{- .Values.priorityClassName | default (include "unstarve.fullname" .) }}
{{- else }}
{{- .Values.priorityClassName }}
{{- end }}
{{- end }}

{{/* What the operator's pods and the Jobs' have in common. */}}
{{- define "unstarve.podSpec" -}}
serviceAccountName: {{ include "unstarve.serviceAccountName" . | quote }}
enableServiceLinks: false
securityContext: {{ toJson .Values.podSecurityContext }}
{{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with $value }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* The metadata of a Job's pods. Takes root and component. A mesh's sidecar would keep them from ever finishing. */}}
{{- define "unstarve.jobPodMetadata" -}}
{{- $labels := dict "app.kubernetes.io/component" .component "sidecar.istio.io/inject" "false" -}}
labels:
  {{- merge $labels (include "unstarve.releaseLabels" .root | fromYaml) .root.Values.podLabels | toYaml | nindent 2 }}
annotations:
  linkerd.io/inject: disabled
{{- end }}

{{/* "true" if everything is given back when the operator is removed. */}}
{{- define "unstarve.releasesOnUninstall" -}}
{{- if and .Values.releaseOnUninstall.enabled (not .Values.readOnly) }}true{{ end }}
{{- end }}

{{/* The arguments that give `unstarve release` the operator's namespaces. */}}
{{- define "unstarve.namespaceFlags" -}}
{{- $flags := list }}
{{- range .Values.namespaces }}{{ $flags = append $flags (printf "--namespace=%s" .) }}{{ end }}
{{- $flags | default (list "--all-namespaces") | toYaml }}
{{- end }}

{{/* Helm reads a number in a values file as a float, which prints with an exponent and is exact only below 2^53. */}}
{{- define "unstarve.tag" -}}
{{- $tag := .Values.image.tag }}
{{- if or (kindIs "invalid" $tag) (kindIs "string" $tag) }}
{{- $tag | default .Chart.AppVersion }}
{{- else if and (kindIs "float64" $tag) (ge (float64 $tag) 9007199254740992.0) }}
{{- fail "image.tag was read as a number too large to keep its digits: put it in quotes" }}
{{- else }}
{{- int64 $tag }}
{{- end }}
{{- end }}

{{/* What the operator's container and the Jobs' have in common. */}}
{{- define "unstarve.container" -}}
{{- $image := .Values.image -}}
{{- if $image.digest -}}
image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
{{- else -}}
image: {{ printf "%s:%s" $image.repository (include "unstarve.tag" .) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
securityContext: {{ toJson .Values.securityContext }}
terminationMessagePolicy: FallbackToLogsOnError
env:
  - name: POD_NAME
    valueFrom: {fieldRef: {fieldPath: metadata.name}}
  {{- with .Values.log.level }}
  - name: RUST_LOG
    value: {{ quote . }}
  {{- end }}
  {{- range .Values.extraEnv }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{/* Binds the role `name` to the operator. Takes root, name and, for a Role, namespace. */}}
{{- define "unstarve.binding" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ quote .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
  labels:
    {{- include "unstarve.labels" .root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote .name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "unstarve.serviceAccountName" .root | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
