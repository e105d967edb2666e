{{- if and .Values.redis.bundled .Values.redis.url }}
{{- fail "redis.url needs redis.bundled=false" }}
{{- end }}
{{- if and .Values.store.bundled .Values.store.url }}
{{- fail "store.url needs store.bundled=false" }}
{{- end }}
{{- if and .Values.auth.secret .Values.auth.jwksUrl }}
{{- fail "give auth.secret or auth.jwksUrl, not both" }}
{{- end }}
{{- if not .Values.existingSecret }}
{{- /* What an earlier install made up is kept, so that old pods and new ones accept each other. */}}
{{- $earlier := (lookup "v1" "Secret" .Release.Namespace (include "outrigger.secretName" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "outrigger.metadata" (list . "secrets") | nindent 2 }}
data:
  {{- range $key, $given := dict "fleet-secret" "" "redis-password" "" "store-password" "" "auth-secret" .Values.auth.secret }}
  {{ $key }}: {{ coalesce (b64enc $given) (get $earlier $key) (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
  {{- with .Values.store.url }}
  store-url: {{ b64enc . | quote }}
  {{- end }}
  {{- if not .Values.redis.bundled }}
  redis-url: {{ required "redis.bundled=false needs redis.url or existingSecret" .Values.redis.url | b64enc | quote }}
  {{- end }}
{{- else if or .Values.auth.secret .Values.redis.url .Values.store.url }}
{{- fail "with existingSecret, put auth.secret, redis.url and store.url in that Secret, as auth-secret, redis-url and store-url" }}
{{- end }}
