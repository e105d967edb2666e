{{- if .Values.networkPolicy.enabled }}
{{- /* A canary that has been removed drains for a while yet, so its pods are always provided for. */}}
{{- $callers := dict "gateway" (list "node" "canary") "node" (list "gateway") "canary" (list "gateway") }}
{{- if .Values.redis.bundled }}
{{- $_ := set $callers "redis" (list "gateway" "node" "canary") }}
{{- end }}
{{- if .Values.store.bundled }}
{{- $_ := set $callers "store" (list "node" "canary") }}
{{- end }}
{{- range $component, $from := $callers }}
{{- $isOurs := has $component (list "gateway" "node" "canary") }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "outrigger.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "outrigger.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- if eq $component "gateway" }}
    - ports: [{ port: players }]
    {{- end }}
    - ports: [{ port: {{ ternary "admin" $component $isOurs }} }]
      from:
        {{- range $from }}
        - podSelector:
            matchLabels:
              {{- include "outrigger.selector" (list $ .) | nindent 14 }}
        {{- end }}
        {{- if $isOurs }}
        - podSelector:
            matchLabels: { outrigger-admin: {{ $.Release.Name | quote }} }
        {{- range $.Values.networkPolicy.adminFrom }}
        - {{ toJson . }}
        {{- end }}
        {{- end }}
{{- end }}
{{- end }}
