{{- if .Values.networkPolicy.enabled }}
{{- /* By port, since the addresses of DNS and the API server differ from cluster to cluster. OpenShift's DNS pods listen on 5353. */}}
{{- $ports := list 53 5353 443 6443 }}
{{- range .Values.sources }}
  {{- $ports = append $ports (include "unstarve.portOf" .url | int) }}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "unstarve.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "unstarve.releaseLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: metrics}]
      {{- with .Values.networkPolicy.ingressFrom }}
      from: {{ toJson . }}
      {{- end }}
  egress:
    {{- range .Values.networkPolicy.egress }}
    - {{ toJson . }}
    {{- else }}
    - ports:
        - {protocol: UDP, port: 53}
        - {protocol: UDP, port: 5353}
        {{- range uniq $ports }}
        - {protocol: TCP, port: {{ . }}}
        {{- end }}
    {{- if include "unstarve.readsDirectly" $ }}
    {{- include "unstarve.proxyEgress" $ | trim | nindent 4 }}
    {{- end }}
    {{- $targets := $.Values.networkPolicy.targets | default dict }}
    {{- if or (include "unstarve.readsDirectly" $) $targets.to $targets.ports }}
    {{- include "unstarve.targetEgress" $ | trim | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
