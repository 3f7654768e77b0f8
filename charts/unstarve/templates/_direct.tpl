{{/* "true" or nothing. The section is absent after an upgrade that reuses an earlier chart's values. */}}
{{- define "unstarve.readsDirectly" -}}
{{- if ne (toString (.Values.direct | default dict).enabled) "false" }}true{{ end }}
{{- end }}

{{/*
Sets providers.traefik.pods to the Helm release that owns Traefik's IngressClass, unless the values
say where Traefik runs. Only an admin can create an IngressClass, whereas a tenant may be able to
create a namespace named traefik. Rendering without a cluster finds nothing.
*/}}
{{- define "unstarve.findTraefik" -}}
{{- $traefik := .Values.providers.traefik }}
{{- $pods := $traefik.pods | default dict }}
{{- if and $traefik.enabled .Values.rbac.create (not (or .Values.namespaces $pods.namespace $pods.selector $traefik.metricsUrls)) }}
  {{- $found := dict }}
  {{- range (lookup "networking.k8s.io/v1" "IngressClass" "" "").items }}
    {{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" . }}
    {{- $name := dig "metadata" "labels" "app.kubernetes.io/name" "" . }}
    {{- if and (eq (dig "spec" "controller" "" .) "traefik.io/ingress-controller") $namespace $name (or (not $found) (eq .metadata.name "traefik")) }}
      {{- $found = dict "namespace" $namespace "selector" (printf "app.kubernetes.io/name=%s" $name) }}
    {{- end }}
  {{- end }}
  {{- with $found }}{{ $_ := set $traefik "pods" (merge . $pods) }}{{ end }}
{{- end }}
{{- end }}

{{/*
Where the operator looks for each enabled provider's proxies, as a JSON list of
{provider, urls, isNamed, namespaces, selector, ports}. The usual places must match the operator's own.
*/}}
{{- define "unstarve.proxies" -}}
{{- include "unstarve.findTraefik" . }}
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
