{{/*
The sources as the operator reads them, and the Secret keys behind their files, as JSON:
{sources: {NAME: ...}, projections: [...]}. Each {secretName, key} under FIELD becomes FIELDFile,
and each under `headers` moves to `headerFiles`.
*/}}
{{- define "unstarve.sources" -}}
{{- if not (or .Values.sources (include "unstarve.readsDirectly" .)) }}
{{- fail "direct reading is off and no Prometheus is named: add --set sources.default.url=http://PROMETHEUS:9090" }}
{{- end }}
{{- $sources := deepCopy (.Values.sources | default dict) }}
{{- $projections := list }}
{{- range $name, $source := $sources }}
  {{- range $header, $value := $source.headers }}
    {{- if kindIs "map" $value }}
      {{- $path := printf "%s/headers/%s" $name $header }}
      {{- $_ := unset $source.headers $header }}
      {{- $_ := set $source "headerFiles" (set ($source.headerFiles | default dict) $header (printf "/var/run/secrets/unstarve/%s" $path)) }}
      {{- $items := list (dict "key" $value.key "path" $path) }}
      {{- $projections = append $projections (dict "secret" (dict "name" $value.secretName "items" $items)) }}
    {{- else if regexMatch "(?i)auth|cookie|key|password|secret|token" $header }}
      {{- fail (printf "sources.%s.headers.%s would be stored in a ConfigMap: give it as {secretName, key}" $name $header) }}
    {{- end }}
  {{- end }}
  {{- range $section := list $source ($source.basicAuth | default dict) ($source.tls | default dict) }}
    {{- range $field := list "bearerToken" "username" "password" "ca" "cert" "key" }}
      {{- $reference := get $section $field }}
      {{- if kindIs "map" $reference }}
        {{- $path := printf "%s/%s" $name $field }}
        {{- $_ := unset $section $field }}
        {{- $_ := set $section (printf "%sFile" $field) (printf "/var/run/secrets/unstarve/%s" $path) }}
        {{- $items := list (dict "key" $reference.key "path" $path) }}
        {{- $projections = append $projections (dict "secret" (dict "name" $reference.secretName "items" $items)) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson (dict "sources" $sources "projections" $projections) }}
{{- end }}

{{/* The operator's configuration file. */}}
{{- define "unstarve.config" -}}
{{- include "unstarve.findTraefik" . }}
{{- $config := dict "sources" (include "unstarve.sources" . | fromJson).sources "providers" .Values.providers }}
{{- with .Values.direct }}
{{- $_ := set $config "direct" . }}
{{- end }}
{{- if or (eq (toString .Values.enforce) "false") .Values.readOnly }}
{{- $_ := set $config "enforce" false }}
{{- end }}
{{- if not (kindIs "invalid" .Values.maxAddedReplicas) }}
{{- $_ := set $config "maxAddedReplicas" (int64 .Values.maxAddedReplicas) }}
{{- end }}
{{- with .Values.metricLabels }}
{{- $_ := set $config "metricLabels" . }}
{{- end }}
{{- toYaml $config }}
{{- end }}
