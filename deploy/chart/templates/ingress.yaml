{{- with .Values.ingress }}
{{- if .enabled }}
{{- $ingress := . }}
{{- $paths := dict "web" (list "/v1" "/play") "grpc" (list "/outrigger.v1.Gateway" "/outrigger.v1.Play") }}
{{- range $kind, $prefixes := $paths }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "outrigger.metadata" (list $ $kind) | nindent 2 }}
  annotations: {{ merge dict (ternary $ingress.grpcAnnotations dict (eq $kind "grpc")) $ingress.annotations | toJson }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tlsSecret }}
  tls:
    - { secretName: {{ quote . }}, hosts: [{{ quote $ingress.host }}] }
  {{- end }}
  rules:
    - host: {{ required "ingress.enabled needs ingress.host" $ingress.host | quote }}
      http:
        paths:
          {{- range $prefixes }}
          - path: {{ . }}
            # Some controllers refuse a Prefix with a dot in it.
            pathType: {{ ternary "ImplementationSpecific" "Prefix" (eq $kind "grpc") }}
            backend:
              service:
                name: {{ include "outrigger.name" (list $ (ternary "grpc" "gateway" (eq $kind "grpc"))) }}
                port: { name: players }
          {{- end }}
{{- end }}
{{- end }}
{{- end }}
