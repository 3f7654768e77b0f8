{{/* "true" or nothing. The section is absent after an upgrade that reuses an earlier chart's values. */}}
{{- define "unstarve.readsDirectly" -}}
{{- if ne (toString (.Values.direct | default dict).enabled) "false" }}true{{ end }}
{{- end }}

{{/*
Where the operator looks for each enabled provider's proxies, as a JSON list of
{provider, urls, isNamed, namespaces, selector, ports}. The usual places must match the operator's own.
*/}}
{{- define "unstarve.proxies" -}}
{{- $usual := dict
  "traefik" (dict "namespaces" (list "traefik" "kube-system") "selector" "app.kubernetes.io/name=traefik" "ports" (list "metrics" 9100))
  "envoyGateway" (dict "namespaces" (list "envoy-gateway-system") "selector" "app.kubernetes.io/managed-by=envoy-gateway,app.kubernetes.io/component=proxy" "ports" (list 19001))
  "ingressNginx" (dict "namespaces" (list "ingress-nginx") "selector" "app.kubernetes.io/name=ingress-nginx,app.kubernetes.io/component=controller" "ports" (list "metrics" 10254))
  "istio" (dict "namespaces" list "selector" "istio=ingressgateway" "ports" (list 15090))
}}
{{- $all := list }}
{{- range $provider, $values := .Values.providers }}
  {{- if $values.enabled }}
    {{- $pods := $values.pods | default dict }}
    {{- $proxies := get $usual $provider }}
    {{- $_ := set $proxies "provider" $provider }}
    {{- $_ := set $proxies "urls" ($values.metricsUrls | default list) }}
    {{- $_ := set $proxies "isNamed" (not (empty $pods.namespace)) }}
    {{- with $pods.namespace }}{{ $_ := set $proxies "namespaces" (list .) }}{{ end }}
    {{- with $pods.selector }}{{ $_ := set $proxies "selector" . }}{{ end }}
    {{- with $pods.port }}{{ $_ := set $proxies "ports" (list .) }}{{ end }}
    {{- $all = append $all $proxies }}
  {{- end }}
{{- end }}
{{- toJson $all }}
{{- end }}
