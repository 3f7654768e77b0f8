{{/* The port of a URL. */}}
{{- define "unstarve.portOf" -}}
{{- $url := urlParse . }}
{{- regexFind ":[0-9]+$" $url.host | trimPrefix ":" | default (eq $url.scheme "https" | ternary 443 80) }}
{{- end }}

{{/* A list of names and numbers as a rule's ports, in JSON. */}}
{{- define "unstarve.tcpPorts" -}}
{{- $ports := list }}
{{- range . }}{{ $ports = append $ports (dict "protocol" "TCP" "port" .) }}{{ end }}
{{- toJson $ports }}
{{- end }}

{{/* The namespaceSelector for a list of names, in JSON. An empty list selects all. */}}
{{- define "unstarve.namespaceSelector" -}}
{{- if . }}
{{- toJson (dict "matchExpressions" (list (dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" .))) }}
{{- else }}{}{{ end }}
{{- end }}

{{/* The podSelector for a selector's KEY=VALUE terms, in JSON. Leaving out the others can only admit more pods. */}}
{{- define "unstarve.podSelector" -}}
{{- $labels := dict }}
{{- range splitList "," (nospace .) }}
  {{- if regexMatch "^[-\\w./]+==?[-\\w.]*$" . }}
    {{- $term := regexSplit "==?" . 2 }}
    {{- $_ := set $labels (first $term) (last $term) }}
  {{- end }}
{{- end }}
{{- toJson (dict "matchLabels" $labels) }}
{{- end }}

{{/* The egress rules for reading the proxies. */}}
{{- define "unstarve.proxyEgress" -}}
{{- range include "unstarve.proxies" . | fromJsonArray }}
  {{- range .urls }}
    {{- $host := (urlParse .).hostname }}
- ports: {{ include "unstarve.tcpPorts" (list (include "unstarve.portOf" . | int)) }}
    {{- /* A rule cannot name a host. */}}
    {{- if regexMatch "^[0-9.]+$|:" $host }}
  to: [{ipBlock: {cidr: {{ printf "%s/%d" $host (contains ":" $host | ternary 128 32) | quote }}}}]
    {{- end }}
  {{- end }}
  {{- if and .namespaces (not .urls) }}
- ports: {{ include "unstarve.tcpPorts" .ports }}
  to:
    - namespaceSelector: {{ include "unstarve.namespaceSelector" .namespaces }}
      podSelector: {{ include "unstarve.podSelector" .selector }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
The egress rule for reading the targets' metrics and stacks. Each target chooses its own ports, so
only the admin can say which ones are in use.
*/}}
{{- define "unstarve.targetEgress" -}}
{{- $targets := .Values.networkPolicy.targets | default dict }}
{{- $served := dict "namespaceSelector" (include "unstarve.namespaceSelector" .Values.namespaces | fromJson) }}
- to: {{ toJson ($targets.to | default (list $served)) }}
{{- with $targets.ports }}
  {{- /* These are the ports of the operator's own sidecar, and of Istio's. */}}
  ports: {{ include "unstarve.tcpPorts" (concat . (include "unstarve.readsDirectly" $ | empty | ternary list (list 15481)) ($.Values.providers.istio.enabled | ternary (list 15090) list)) }}
{{- else }}
  ports: [{protocol: TCP}]
{{- end }}
{{- end }}
