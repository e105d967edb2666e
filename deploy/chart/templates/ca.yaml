{{- with .Values.trustedCa }}
{{- if or (not (contains "-----BEGIN CERTIFICATE-----" .)) (contains "PRIVATE KEY" .) }}
{{- fail "trustedCa must be certificates in PEM, with no private key: --set-file trustedCa=ca.pem" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "outrigger.metadata" (list $ "ca") | nindent 2 }}
data:
  ca.pem: {{ toJson . }}
{{- end }}
