{{- range $component := include "outrigger.nodeComponents" . | fromJsonArray | concat (list "gateway") }}
{{- $part := list $ $component }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "outrigger.metadata" $part | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "outrigger.selector" $part | nindent 6 }}
{{- with (get $.Values $component).autoscaling }}
{{- if .enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "outrigger.metadata" $part | nindent 2 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ include "outrigger.name" $part }} }
  minReplicas: {{ include "outrigger.handedOver" $part | int | min .maxReplicas | max .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ .cpuPercent }} }
  # Each pod that goes moves its players, so they go one at a time.
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - { type: Pods, value: 1, periodSeconds: 120 }
{{- end }}
{{- end }}
{{- end }}
