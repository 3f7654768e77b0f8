apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
    spec:
      containers:
        - name: inventory
          image: {{ quote .Values.image }}
          ports:
            - name: {{ include "sidecar.applicationPort" . }}
              containerPort: {{ .Values.port }}
          readinessProbe:
            httpGet:
              path: /healthz
              port: {{ include "sidecar.applicationPort" . }}
          # During this pause the sidecar moves the callers to other pods.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
      {{- if .Values.sidecar.enabled }}
      initContainers:
        {{- include "sidecar.container" . | nindent 8 }}
      volumes:
        - name: unstarve-proxy
          configMap:
            name: {{ include "sidecar.configMap" . }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    app: {{ .Release.Name }}
  # The targetPort must be a name, and the running pods must have that name.
  ports: [{port: 80, targetPort: http}]
