{{/* The kinds that the operator may scale, as a JSON list of {apiGroup, resource}. */}}
{{- define "unstarve.workloadKinds" -}}
{{- $builtIn := list (dict "apiGroup" "apps" "resource" "deployments") (dict "apiGroup" "apps" "resource" "statefulsets") }}
{{- concat $builtIn .Values.rbac.extraTargets | toJson }}
{{- end }}

{{/* What the operator may do in each namespace that it serves. It can read no Secret. */}}
{{- define "unstarve.rules" -}}
{{- $patch := empty .Values.readOnly | ternary ", patch" "" }}
{{- $write := empty .Values.readOnly | ternary ", create, patch, delete" "" -}}
# Policies: patch removes the finalizer that an earlier version added.
- apiGroups: [unstarve.io]
  resources: [starvationpolicies]
  verbs: [get, list, watch{{ $patch }}]
- apiGroups: [unstarve.io]
  resources: [starvationpolicies/status]
  verbs: [patch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
# Which pods are ready, starting or gone, and whether a quota has room for more.
- apiGroups: [""]
  resources: [pods, resourcequotas]
  verbs: [list, watch]
{{- if and (.Values.eviction | default dict).enabled (not .Values.readOnly) }}
# A stuck pod is evicted, never deleted, so that its PodDisruptionBudget has the last word.
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
{{- end }}
{{- if include "unstarve.readsDirectly" . }}
# The pods' CPU and memory.
- apiGroups: [metrics.k8s.io]
  resources: [pods]
  verbs: [list]
{{- if not .Values.namespaces }}
# Whether a node is short of CPU.
- apiGroups: ["", metrics.k8s.io]
  resources: [nodes]
  verbs: [get]
{{- end }}
# The port that takes a pod's traffic, for the queue probe.
- apiGroups: [""]
  resources: [services]
  verbs: [list, watch]
{{- end }}
# Replicas go through the scale subresource. Patch on the workload itself is for a label and
# managedFields, and is granted only while the admission policy keeps it from the pod template.
{{- range include "unstarve.workloadKinds" . | fromJsonArray }}
- apiGroups: [{{ quote .apiGroup }}]
  resources: [{{ quote .resource }}]
  verbs: [get, list, watch{{ if include "unstarve.hasAdmissionPolicy" $ }}{{ $patch }}{{ end }}]
- apiGroups: [{{ quote .apiGroup }}]
  resources: [{{ .resource }}/scale]
  verbs: [get{{ $patch }}]
{{- end }}
# Beside another autoscaler, its minimum is raised instead.
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [get, list, watch{{ $patch }}]
- apiGroups: [keda.sh]
  resources: [scaledobjects]
  verbs: [get, list, watch{{ $patch }}]
{{- if .Values.providers.traefik.enabled }}
# Traefik: a Middleware holds the limit, and is attached to one of five kinds.
- apiGroups: [traefik.io]
  resources: [middlewares]
  verbs: [get, list, watch{{ $write }}]
- apiGroups: [""]
  resources: [services]
  verbs: [get, list, watch{{ $patch }}]
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [get, list, watch{{ $patch }}]
- apiGroups: [traefik.io]
  resources: [ingressroutes]
  verbs: [get, list, watch{{ $patch }}]
# Which Services a weighted or mirrored route leads to.
- apiGroups: [traefik.io]
  resources: [traefikservices]
  verbs: [get, list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [httproutes, grpcroutes]
  verbs: [get, list, watch{{ $patch }}]
# Whether a route's Gateways are all of one class.
- apiGroups: [gateway.networking.k8s.io]
  resources: [gateways]
  verbs: [list, watch]
{{- if not .Values.namespaces }}
# Whether a pod with Traefik's labels is a real Traefik: where it was installed, and who has rights.
- apiGroups: [networking.k8s.io]
  resources: [ingressclasses]
  verbs: [list, watch]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterrolebindings, rolebindings]
  verbs: [list, watch]
{{- end }}
{{- end }}
{{- if .Values.providers.envoyGateway.enabled }}
# Envoy Gateway: a BackendTrafficPolicy holds the limit, and the route is only read.
- apiGroups: [gateway.envoyproxy.io]
  resources: [backendtrafficpolicies]
  verbs: [get, list, watch{{ $write }}]
- apiGroups: [gateway.networking.k8s.io]
  resources: [httproutes, grpcroutes, listenersets]
  verbs: [get, list, watch]
{{- end }}
{{- if .Values.providers.istio.enabled }}
# Istio: a Sidecar holds the limit, and must not loosen a DestinationRule's.
- apiGroups: [networking.istio.io]
  resources: [sidecars]
  verbs: [get, list, watch{{ $write }}]
- apiGroups: [networking.istio.io]
  resources: [destinationrules]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [services]
  verbs: [get, list, watch]
{{- end }}
{{- if .Values.providers.ingressNginx.enabled }}
# ingress-nginx: the limit is an annotation.
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [get, list, watch{{ $patch }}]
{{- end }}
{{- if or .Values.providers.envoyGateway.enabled .Values.providers.ingressNginx.enabled }}
# Whether a route also leads to another workload.
- apiGroups: [""]
  resources: [services]
  verbs: [list, watch]
{{- end }}
{{- end }}
