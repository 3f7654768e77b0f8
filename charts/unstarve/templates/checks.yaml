{{- /* Refuses values that would leave the operator blind, or unable to undo what it has done. It renders nothing. */}}

{{- if and .Values.namespaces .Values.rbac.create (not .Values.sources) (include "unstarve.readsDirectly" .) }}
  {{- range include "unstarve.proxies" . | fromJsonArray }}
    {{- if and .namespaces (not .isNamed) (not .urls) }}
      {{- fail (printf "a confined operator would see no traffic: set providers.%s.pods.namespace to where the proxies run, or providers.%s.enabled to false" .provider .provider) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- /* An upgrade must not take away the rights that giving back needs. Offline, lookup finds nothing. */}}
{{- $running := dict }}
{{- if and .Release.IsUpgrade (.Capabilities.APIVersions.Has "unstarve.io/v1alpha1") }}
  {{- $running = lookup "apps/v1" "Deployment" .Release.Namespace (include "unstarve.fullname" .) }}
{{- end }}
{{- if $running }}
  {{- $served := list }}
  {{- range $running.spec.template.spec.containers }}
    {{- range eq .name "unstarve" | ternary .args list }}
      {{- if hasPrefix "--namespace=" . }}{{ $served = append $served (trimPrefix "--namespace=" .) }}{{ end }}
    {{- end }}
  {{- end }}
  {{- range $served | default (list "") }}
    {{- range (lookup "unstarve.io/v1alpha1" "StarvationPolicy" . "").items }}
      {{- $undo := dig "status" "undo" dict . }}
      {{- $provider := dig "spec" "ingress" "provider" "" . | untitle }}
      {{- $lost := "" }}
      {{- if $.Values.readOnly }}
        {{- $lost = "readOnly is true" }}
      {{- else if and $.Values.namespaces (not (has .metadata.namespace $.Values.namespaces)) }}
        {{- $lost = "its namespace is not among namespaces" }}
      {{- else if and $undo.limit (not (dig $provider "enabled" true $.Values.providers)) }}
        {{- $lost = printf "providers.%s is not enabled" $provider }}
      {{- end }}
      {{- if and $lost (or $undo.limit $undo.replicas) }}
        {{- fail (printf "the policy %s/%s holds replicas or a limit that could not be given back, since %s: first set its mode to Observe, or upgrade with only enforce=false" .metadata.namespace .metadata.name $lost) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
