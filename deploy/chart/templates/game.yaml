{{- /* A canary that has been promoted has the same files as the game. */}}
{{- range $files := list .Values.game.files .Values.canary.game.files | uniq }}
{{- range include "outrigger.gameParts" (list $ (dict "files" $files)) | fromJsonArray }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "outrigger.selector" (list $ "game") | nindent 4 }}
  # Old pods need their game for as long as an update has not succeeded, and no upgrade deletes a hook.
  # Helm 3 cannot roll back to what "resource-policy: keep" has kept.
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    argocd.argoproj.io/hook: PreSync
    {{- if gt (int .bytes) 250000 }}
    argocd.argoproj.io/sync-options: ServerSideApply=true
    {{- end }}
immutable: true
# A key cannot hold a slash, so each is the hash of a path.
binaryData:
  {{- range .paths }}
  {{ sha1sum . | quote }}: {{ get $files . | quote }}
  {{- end }}
{{- end }}
{{- end }}
