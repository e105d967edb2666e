{{/* Each of these takes the root context and a component, such as gateway or node. */}}

{{- define "outrigger.name" -}}
{{ (index . 0).Release.Name | trunc 45 | trimSuffix "-" }}-{{ index . 1 }}
{{- end }}

{{- define "outrigger.selector" -}}
app.kubernetes.io/name: outrigger
app.kubernetes.io/instance: {{ (index . 0).Release.Name | quote }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- define "outrigger.metadata" -}}
name: {{ include "outrigger.name" . }}
namespace: {{ (index . 0).Release.Namespace | quote }}
labels:
  {{- include "outrigger.selector" . | nindent 2 }}
{{- end }}

{{- define "outrigger.secretName" -}}
{{ .Values.existingSecret | default (include "outrigger.name" (list . "secrets")) }}
{{- end }}

{{/* Takes only the root context. Gives the components whose pods are nodes, in JSON. */}}
{{- define "outrigger.nodeComponents" -}}
{{ ternary (list "node") (list "node" "canary") (empty (or .Values.canary.game.image .Values.canary.game.files)) | toJson }}
{{- end }}
