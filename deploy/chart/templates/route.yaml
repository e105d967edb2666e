{{- with .Values.httpRoute }}
{{- if .enabled }}
{{- if not .parentRefs }}
{{- fail "httpRoute.enabled needs httpRoute.parentRefs" }}
{{- end }}
# gRPC is in this route too, since a Gateway may refuse a GRPCRoute for a host that has an HTTPRoute.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "outrigger.metadata" (list $ "players") | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  parentRefs: {{ toJson .parentRefs }}
  {{- with .hostnames }}
  hostnames: {{ toJson . }}
  {{- end }}
  rules:
    {{- range $service, $prefixes := dict "gateway" (list "/v1" "/play") "grpc" (list "/outrigger.v1.Gateway" "/outrigger.v1.Play") }}
    - matches:
        {{- range $prefixes }}
        - path: { type: PathPrefix, value: {{ . }} }
        {{- end }}
      # A player's whole visit is one request.
      timeouts: { request: 0s }
      backendRefs:
        - { name: {{ include "outrigger.name" (list $ $service) }}, port: {{ $.Values.gateway.service.port }} }
    {{- end }}
{{- end }}
{{- end }}
