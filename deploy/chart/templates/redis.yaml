{{- if .Values.redis.bundled }}
{{- $redis := list . "redis" }}
# A StatefulSet never runs two at once, which would split the fleet.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "outrigger.metadata" $redis | nindent 2 }}
spec:
  serviceName: {{ include "outrigger.name" $redis }}
  selector:
    matchLabels:
      {{- include "outrigger.selector" $redis | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "outrigger.selector" $redis | nindent 8 }}
    spec:
      {{- include "outrigger.pod" . | nindent 6 }}
      containers:
        - name: redis
          image: {{ .Values.redis.image | quote }}
          {{- include "outrigger.container" . | nindent 10 }}
          command: [redis-server]
          args: [--save, "", --maxmemory, {{ .Values.redis.maxMemory }}, --maxmemory-policy, noeviction, --requirepass, $(REDISCLI_AUTH)]
          env:
            {{- include "outrigger.fromSecret" (list . "REDISCLI_AUTH" "redis-password") | nindent 12 }}
          ports:
            - { name: redis, containerPort: 6379 }
          readinessProbe:
            tcpSocket: { port: redis }
            periodSeconds: 1
          livenessProbe:
            exec: { command: [redis-cli, ping] }
            timeoutSeconds: 5
          resources: {{ toJson .Values.redis.resources }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "outrigger.metadata" $redis | nindent 2 }}
spec:
  selector:
    {{- include "outrigger.selector" $redis | nindent 4 }}
  ports:
    - { name: redis, port: 6379, targetPort: redis }
{{- end }}
