{{/* What every pod's spec has. It meets the "restricted" Pod Security Standard. */}}
{{- define "outrigger.pod" -}}
automountServiceAccountToken: false
# Kubernetes would otherwise set variables whose names start with OUTRIGGER_, and so set flags.
enableServiceLinks: false
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: { type: RuntimeDefault }
{{- end }}

{{- define "outrigger.container" -}}
imagePullPolicy: {{ .Values.imagePullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* Takes the root context, a variable's name and a key of the Secret. */}}
{{- define "outrigger.fromSecret" -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef: { name: {{ include "outrigger.secretName" (index . 0) | quote }}, key: {{ index . 2 }} }
{{- end }}

{{/* The variables of gateways and nodes alike. */}}
{{- define "outrigger.env" -}}
{{ include "outrigger.fromSecret" (list . "OUTRIGGER_SECRET" "fleet-secret") }}
- name: OUTRIGGER_OTHER_SECRET
  valueFrom:
    secretKeyRef: { name: {{ include "outrigger.secretName" . | quote }}, key: other-fleet-secret, optional: true }
{{- if .Values.redis.bundled }}
{{ include "outrigger.fromSecret" (list . "REDIS_PASSWORD" "redis-password") }}
- name: OUTRIGGER_REDIS
  value: redis://:$(REDIS_PASSWORD)@{{ include "outrigger.name" (list . "redis") }}
{{- else }}
{{ include "outrigger.fromSecret" (list . "OUTRIGGER_REDIS" "redis-url") }}
{{- end }}
# Two releases that are given one Redis stay two fleets.
- { name: OUTRIGGER_FLEET, value: {{ printf "%s.%s" .Release.Namespace .Release.Name | quote }} }
- { name: OUTRIGGER_LOG_FORMAT, value: json }
{{- if .Values.trustedCa }}
- { name: SSL_CERT_FILE, value: /etc/outrigger/ca.pem }
- { name: SSL_CERT_DIR, value: /etc/ssl/certs }
{{- end }}
{{- end }}

{{/* The end of a container, and the pod's volumes. Takes the root context and a list of volumes, each with its mountPath. */}}
{{- define "outrigger.volumes" -}}
{{- $root := index . 0 }}
{{- $volumes := index . 1 }}
{{- if $root.Values.trustedCa }}
{{- $ca := dict "name" (include "outrigger.name" (list $root "ca")) }}
{{- $volumes = append $volumes (dict "name" "ca" "mountPath" "/etc/outrigger" "configMap" $ca) }}
{{- end }}
{{- with $volumes }}
          volumeMounts:
            {{- range . }}
            - { name: {{ .name }}, mountPath: {{ .mountPath }}, readOnly: true }
            {{- end }}
      volumes:
        {{- range . }}
        - {{ omit . "mountPath" | toJson }}
        {{- end }}
{{- end }}
{{- end }}

{{/*
Takes the root context and gateway or node. Gives how many pods there are, if this upgrade hands their count
over to an autoscaler. Kubernetes then sets it to 1, and the autoscaler has to bring it back.
*/}}
{{- define "outrigger.handedOver" -}}
{{- $root := index . 0 }}
{{- $live := lookup "apps/v1" "Deployment" $root.Release.Namespace (include "outrigger.name" .) }}
{{- if and $live (get $root.Values (index . 1)).autoscaling.enabled }}
{{- if ne (dig "metadata" "annotations" "outrigger/autoscaled" "" $live) "true" }}
{{- $live.spec.replicas }}
{{- end }}
{{- end }}
{{- end }}

{{- define "outrigger.probes" -}}
startupProbe:
  httpGet: { path: /healthz, port: admin }
  periodSeconds: 1
  failureThreshold: 60
# Patient, since a restart disconnects every player on the pod.
livenessProbe:
  httpGet: { path: /healthz, port: admin }
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: { path: /readyz, port: admin }
  periodSeconds: 2
  timeoutSeconds: 5
{{- end }}

{{/* A Deployment, as far as its containers. Takes the root context and gateway, node or canary. */}}
{{- define "outrigger.deployment" -}}
{{- $root := index . 0 }}
{{- $values := get $root.Values (index . 1) }}
{{- if eq (index . 1) "canary" }}
{{- $values = set (set (deepCopy $root.Values.node) "replicas" $values.replicas) "autoscaling" (dict "enabled" false) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "outrigger.metadata" . | nindent 2 }}
  annotations: { outrigger/autoscaled: "{{ $values.autoscaling.enabled }}" }
spec:
  {{- /* An autoscaler's count must not be in a release, or a rollback would bring an old one back. */}}
  {{- if not $values.autoscaling.enabled }}
  replicas: {{ $values.replicas }}
  {{- end }}
  # All the new pods start before an old one stops, so there are seats for everyone who has to move.
  strategy:
    rollingUpdate: { maxSurge: 100%, maxUnavailable: 0 }
  minReadySeconds: 2
  selector:
    matchLabels:
      {{- include "outrigger.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "outrigger.selector" . | nindent 8 }}
      annotations:
        {{- $secrets := list $root.Values.redis.url (ternary $root.Values.auth.secret $root.Values.store.url (eq (index . 1) "gateway")) }}
        # A change replaces the pods. The hash is too short to guess a secret by.
        checksum/secrets: {{ $secrets | toJson | sha256sum | trunc 4 | quote }}
        {{- with $root.Values.trustedCa }}
        checksum/ca: {{ sha256sum . | trunc 10 | quote }}
        {{- end }}
        {{- with $values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "outrigger.pod" $root | nindent 6 }}
      {{- range $key := list "nodeSelector" "tolerations" "affinity" }}
      {{- with get $values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "outrigger.selector" . | nindent 14 }}
{{- end }}
