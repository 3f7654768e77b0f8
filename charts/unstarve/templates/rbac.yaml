{{- if .Values.rbac.create }}
{{- $name := include "unstarve.fullname" . }}
{{- /* The empty namespace stands for the whole cluster. */}}
{{- range $namespace := .Values.namespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ empty $namespace | ternary "ClusterRole" "Role" }}
metadata:
  name: {{ quote $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "unstarve.labels" $ | nindent 4 }}
rules:
  {{- include "unstarve.rules" $ | nindent 2 }}
---
{{ include "unstarve.binding" (dict "root" $ "name" $name "namespace" $namespace) }}
{{- end }}
{{- /* A confined operator must still read the settings that a route inherits, so as not to loosen them. */}}
{{- $elsewhere := list }}
{{- $root := dig "rootNamespace" "istio-system" .Values.providers.istio }}
{{- if and .Values.namespaces .Values.providers.istio.enabled $root }}
  {{- $elsewhere = append $elsewhere (dict "for" "mesh" "namespace" $root "group" "networking.istio.io" "resources" "sidecars, destinationrules") }}
{{- end }}
{{- if and .Values.namespaces .Values.providers.envoyGateway.enabled }}
  {{- range .Values.rbac.gatewayNamespaces }}
    {{- $elsewhere = append $elsewhere (dict "for" "gateway" "namespace" . "group" "gateway.envoyproxy.io" "resources" "backendtrafficpolicies") }}
  {{- end }}
{{- end }}
{{- /*
The proxies are found by their pods, and Traefik's also show its version and arguments.
The usual namespaces get no Role: they may not exist, or not be the installer's.
*/}}
{{- range include "unstarve.proxies" . | fromJsonArray }}
  {{- $isRead := and (include "unstarve.readsDirectly" $) (not .urls) }}
  {{- if and $.Values.namespaces .isNamed (or $isRead (eq .provider "traefik")) }}
    {{- $elsewhere = append $elsewhere (dict "for" (kebabcase .provider) "namespace" (first .namespaces) "group" "" "resources" "pods" "verbs" "list, watch") }}
  {{- end }}
{{- end }}
{{- if and .Values.namespaces .Values.providers.traefik.enabled }}
  {{- range .Values.rbac.gatewayNamespaces }}
    {{- $elsewhere = append $elsewhere (dict "for" "traefik-gateway" "namespace" . "group" "gateway.networking.k8s.io" "resources" "gateways" "verbs" "list, watch") }}
  {{- end }}
  {{- range .Values.providers.traefik.otherNamespaces }}
    {{- $elsewhere = append $elsewhere (dict "for" "other-traefik" "namespace" . "group" "" "resources" "pods" "verbs" "list, watch") }}
  {{- end }}
{{- end }}
{{- range $elsewhere }}
{{- /* Releases of one name in different namespaces meet here. */}}
{{- $role := printf "%s-%s-%s" $name $.Release.Namespace .for }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $role }}
  namespace: {{ quote .namespace }}
  labels:
    {{- include "unstarve.labels" $ | nindent 4 }}
rules:
  - apiGroups: [{{ quote .group }}]
    resources: [{{ .resources }}]
    verbs: [{{ .verbs | default "get, list, watch" }}]
---
{{ include "unstarve.binding" (dict "root" $ "name" $role "namespace" .namespace) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-lease
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "unstarve.labels" . | nindent 4 }}
rules:
  # RBAC cannot tie create to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote $name }}]
    verbs: [get, update]
  {{- if include "unstarve.releasesOnUninstall" . }}
  # To tell a restart from the operator's removal.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [{{ quote $name }}]
    verbs: [get]
  {{- end }}
---
{{ include "unstarve.binding" (dict "root" . "name" (printf "%s-lease" $name) "namespace" .Release.Namespace) }}
{{- end }}
