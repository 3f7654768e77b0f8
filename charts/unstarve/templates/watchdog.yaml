{{- /* `helm upgrade --reuse-values` leaves out the defaults of values that the older chart did not have. */}}
{{- $watchdog := .Values.watchdog | default dict }}
{{- if and (dig "enabled" true $watchdog) (not .Values.readOnly) }}
{{- $operator := include "unstarve.fullname" . }}
{{- /* A CronJob's name has at most 52 characters. */}}
{{- $short := printf "%s-%s" (trunc 34 $operator | trimSuffix "." | trimSuffix "-") (sha256sum $operator | trunc 8) }}
{{- /* Small, to find room on full nodes: with the operator's priority, each run could evict somebody's pod. */}}
{{- $small := dict "requests" (dict "cpu" "10m" "memory" "32Mi") }}
{{- $resources := $watchdog.resources | default (merge $small (pick (.Values.resources | default dict) "limits")) -}}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ printf "%s-watchdog" (gt (len $operator) 43 | ternary $short $operator) | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "unstarve.labels" . | nindent 4 }}
spec:
  schedule: "*/3 * * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 170
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 1
  jobTemplate:
    spec:
      # The next run is the retry, and a run that hangs must not keep it from starting.
      backoffLimit: 0
      activeDeadlineSeconds: 240
      ttlSecondsAfterFinished: 900
      template:
        metadata:
          {{- include "unstarve.jobPodMetadata" (dict "root" . "component" "watchdog") | nindent 10 }}
        spec:
          {{- include "unstarve.podSpec" . | nindent 10 }}
          restartPolicy: Never
          containers:
            - name: release
              {{- include "unstarve.container" . | nindent 14 }}
              resources: {{ toJson $resources }}
              args:
                - release
                - --all
                - --if-lease-expired={{ .Release.Namespace }}/{{ $operator }}
                {{- include "unstarve.namespaceFlags" . | nindent 16 }}
{{- end }}
