{{- $gateway := list . "gateway" }}
{{- $auth := .Values.auth }}
{{- include "outrigger.deployment" $gateway }}
      terminationGracePeriodSeconds: 85
      containers:
        - name: gateway
          image: {{ .Values.image | quote }}
          {{- include "outrigger.container" . | nindent 10 }}
          args: [gateway, "--listen=0.0.0.0:7770", "--admin=0.0.0.0:7771"]
          env:
            {{- include "outrigger.env" . | nindent 12 }}
            {{- if not $auth.jwksUrl }}
            {{- include "outrigger.fromSecret" (list . "OUTRIGGER_AUTH_SECRET" "auth-secret") | nindent 12 }}
            {{- end }}
            {{- $flags := dict
              "ALLOW_GUESTS" (toString $auth.allowGuests)
              "ALLOW_ORIGIN" (join "," .Values.gateway.allowOrigins)
              "AUTH_AUDIENCE" $auth.audience
              "AUTH_ISSUER" $auth.issuer
              "AUTH_JWKS" $auth.jwksUrl
              "TRUSTED_PROXY" (join "," .Values.gateway.trustedProxies) }}
            {{- range $flag, $value := $flags }}
            {{- if $value }}
            - { name: OUTRIGGER_{{ $flag }}, value: {{ replace "$" "$$" $value | quote }} }
            {{- end }}
            {{- end }}
            {{- range .Values.gateway.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: players, containerPort: 7770 }
            - { name: admin, containerPort: 7771 }
          {{- include "outrigger.probes" . | nindent 10 }}
          # A gateway stops at once, so Services must have let go of it before players resume.
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
          resources: {{ toJson .Values.gateway.resources }}
{{- include "outrigger.volumes" (list . list) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "outrigger.metadata" $gateway | nindent 2 }}
  annotations: {{ toJson .Values.gateway.service.annotations }}
spec:
  type: {{ .Values.gateway.service.type }}
  {{- if ne .Values.gateway.service.type "ClusterIP" }}
  # This keeps players' addresses, which the join limit goes by.
  externalTrafficPolicy: Local
  {{- end }}
  selector:
    {{- include "outrigger.selector" $gateway | nindent 4 }}
  ports:
    - { name: players, port: {{ .Values.gateway.service.port }}, targetPort: players }
---
# The same port again, since a proxy speaks one version of HTTP to each Service.
apiVersion: v1
kind: Service
metadata:
  {{- include "outrigger.metadata" (list . "grpc") | nindent 2 }}
  annotations: {{ toJson .Values.gateway.grpcService.annotations }}
spec:
  selector:
    {{- include "outrigger.selector" $gateway | nindent 4 }}
  ports:
    - { name: players, port: {{ .Values.gateway.service.port }}, targetPort: players, appProtocol: kubernetes.io/h2c }
---
# Apart from the players' Service, so that exposing that one never exposes this.
apiVersion: v1
kind: Service
metadata:
  {{- include "outrigger.metadata" (list . "admin") | nindent 2 }}
spec:
  selector:
    {{- include "outrigger.selector" $gateway | nindent 4 }}
  ports:
    - { name: admin, port: 7771, targetPort: admin }
