{{/*
"true" if the release has its ValidatingAdmissionPolicy. Unless told, it has one only where that cannot
fail the install or reach somebody else: the cluster has the API, the installer already creates objects
of cluster scope, and the account and its rights are the chart's own.
*/}}
{{- define "unstarve.hasAdmissionPolicy" -}}
{{- $chosen := get (.Values.admissionPolicy | default dict) "enabled" }}
{{- $served := .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" }}
{{- $clusterScoped := or (not .Values.namespaces) .Values.crds.install }}
{{- $ownAccount := and .Values.rbac.create .Values.serviceAccount.create }}
{{- if kindIs "bool" $chosen | ternary $chosen (and $served $clusterScoped $ownAccount) }}true{{ end }}
{{- end }}

{{/* CEL: two maps are equal but for the keys `k` that satisfy a condition. Takes a list of the three. */}}
{{- define "unstarve.cel.sameBut" -}}
{{- $old := index . 0 }}{{ $new := index . 1 }}{{ $free := index . 2 -}}
{{ $old }}.all(k, k in {{ $new }} || {{ $free }}) &&
{{ $new }}.all(k, {{ $old }}[?k] == {{ $new }}[?k] || {{ $free }})
{{- end }}
