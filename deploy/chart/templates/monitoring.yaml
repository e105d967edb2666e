{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.serviceMonitor }}
{{- if and .Values.networkPolicy.enabled (not .Values.networkPolicy.adminFrom) }}
{{- fail "monitoring.serviceMonitor needs Prometheus in networkPolicy.adminFrom" }}
{{- end }}
{{- range $component := list "node" "canary" }}
---
# Draining nodes are not ready, and still worth watching.
apiVersion: v1
kind: Service
metadata:
  {{- include "outrigger.metadata" (list $ $component) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "outrigger.selector" (list $ $component) | nindent 4 }}
  ports:
    - { name: admin, port: 7781, targetPort: admin }
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "outrigger.metadata" (list . "metrics") | nindent 2 }}
    {{- range $key, $value := $monitoring.labels }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: outrigger
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  endpoints:
    - { port: admin, interval: 15s }
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "outrigger.metadata" (list . "alerts") | nindent 2 }}
    {{- range $key, $value := $monitoring.labels }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "outrigger.metadata" (list . "dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  outrigger.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
