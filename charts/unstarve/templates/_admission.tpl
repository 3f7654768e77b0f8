{{/*
"true" if the release has its ValidatingAdmissionPolicy. The version decides, since a chart that is
rendered offline knows no APIs. Rights that the policy would narrow are granted without it only if the
admin says so.
*/}}
{{- define "unstarve.hasAdmissionPolicy" -}}
{{- $chosen := get (.Values.admissionPolicy | default dict) "enabled" }}
{{- $consent := "Set admissionPolicy.enabled=false to let the operator rewrite routes and autoscalers whole, or readOnly=true for a trial" }}
{{- if kindIs "bool" $chosen }}
  {{- if $chosen }}true{{ end }}
{{- else if and .Values.rbac.create (not .Values.readOnly) }}
  {{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
    {{- fail (printf "the admission policy needs Kubernetes 1.30. %s" $consent) }}
  {{- else if not .Values.serviceAccount.create }}
    {{- fail (printf "the admission policy binds all who use the service account, so set admissionPolicy.enabled=true if that is the operator alone. %s" $consent) }}
  {{- end }}true
{{- end }}
{{- end }}

{{/* CEL: two maps are equal but for the keys `k` that satisfy a condition. Takes a list of the three. */}}
{{- define "unstarve.cel.sameBut" -}}
{{- $old := index . 0 }}{{ $new := index . 1 }}{{ $free := index . 2 -}}
{{ $old }}.all(k, k in {{ $new }} || {{ $free }}) &&
{{ $new }}.all(k, {{ $old }}[?k] == {{ $new }}[?k] || {{ $free }})
{{- end }}
