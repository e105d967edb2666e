{{- if .Values.store.bundled }}
{{- $store := list . "store" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "outrigger.metadata" $store | nindent 2 }}
spec:
  serviceName: {{ include "outrigger.name" $store }}
  selector:
    matchLabels:
      {{- include "outrigger.selector" $store | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "outrigger.selector" $store | nindent 8 }}
    spec:
      {{- include "outrigger.pod" . | replace "65532" (toString (int .Values.store.user)) | nindent 6 }}
      containers:
        - name: postgres
          image: {{ .Values.store.image | quote }}
          {{- include "outrigger.container" . | nindent 10 }}
          command: [sh, -c, {{ .Files.Get "files/postgres.sh" | replace "$" "$$" | quote }}]
          env:
            - { name: PGDATA, value: /data/postgres }
            {{- include "outrigger.fromSecret" (list . "STORE_PASSWORD" "store-password") | nindent 12 }}
          ports:
            - { name: store, containerPort: 5432 }
          readinessProbe:
            exec: { command: [pg_isready, --host=127.0.0.1, --username=outrigger, --dbname=postgres] }
            periodSeconds: 2
            timeoutSeconds: 5
          # On SIGTERM it would wait for the nodes to hang up, which they never do.
          lifecycle:
            preStop:
              exec: { command: [sh, -c, kill -INT 1] }
          resources: {{ toJson .Values.store.resources }}
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.store.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ .Values.store.size | quote }} }
---
apiVersion: v1
kind: Service
metadata:
  {{- include "outrigger.metadata" $store | nindent 2 }}
spec:
  selector:
    {{- include "outrigger.selector" $store | nindent 4 }}
  ports:
    - { name: store, port: 5432, targetPort: store }
{{- end }}
