{{- if eq (empty .Values.game.image) (empty .Values.game.files) }}
{{- fail "give the game in exactly one way: --values <(outrigger pack GAME), or --set game.image=IMAGE" }}
{{- end }}
{{- if and .Values.canary.game.image .Values.canary.game.files }}
{{- fail "give the canary in one way: --values <(outrigger pack GAME --canary 10%), or --set canary.game.image=IMAGE" }}
{{- end }}
{{- if gt (int .Values.node.servers) (int .Values.node.maxServers) }}
{{- fail "node.servers is more than node.maxServers" }}
{{- end }}
{{- range $component := include "outrigger.nodeComponents" . | fromJsonArray }}
{{- $game := ternary $.Values.game $.Values.canary.game (eq $component "node") }}
{{- $node := list $ $component }}
{{- with $ }}
---
{{ include "outrigger.deployment" $node }}
      terminationGracePeriodSeconds: {{ add $game.drainSeconds 115 }}
      containers:
        - name: node
          image: {{ $game.image | default .Values.image | quote }}
          {{- include "outrigger.container" . | nindent 10 }}
          args:
            - node
            - /game
            - --gateway={{ include "outrigger.name" (list . "admin") }}:7771
            - --admin=0.0.0.0:7781
            - --advertise=$(POD_IP):7781
            - --servers={{ int .Values.node.servers }}
            - --max-servers={{ int .Values.node.maxServers }}
            {{- if eq $component "canary" }}
            - --canary={{ .Values.canary.percent }}
            {{- end }}
          env:
            {{- include "outrigger.env" . | nindent 12 }}
            {{- if .Values.store.bundled }}
            {{- include "outrigger.fromSecret" (list . "STORE_PASSWORD" "store-password") | nindent 12 }}
            - name: OUTRIGGER_STORE
              value: postgres://outrigger:$(STORE_PASSWORD)@{{ include "outrigger.name" (list . "store") }}/postgres
            {{- else }}
            - name: OUTRIGGER_STORE
              valueFrom:
                secretKeyRef: { name: {{ include "outrigger.secretName" . | quote }}, key: store-url, optional: true }
            {{- end }}
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            {{- range .Values.node.env }}
            - {{ toJson . }}
            {{- end }}
          {{- with .Values.node.gameSecrets }}
          envFrom:
            - { prefix: OUTRIGGER_GAME_SECRET_, secretRef: { name: {{ quote . }} } }
          {{- end }}
          ports:
            - { name: admin, containerPort: 7781 }
          {{- include "outrigger.probes" . | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.node.resources }}
{{- $sources := list }}
{{- range include "outrigger.gameParts" (list . $game) | fromJsonArray }}
{{- $items := list }}
{{- range .paths }}
{{- $items = append $items (dict "key" (sha1sum .) "path" .) }}
{{- end }}
{{- $sources = append $sources (dict "configMap" (dict "name" .name "items" $items)) }}
{{- end }}
{{- $volume := dict "name" "game" "mountPath" "/game" "projected" (dict "sources" $sources) }}
{{- include "outrigger.volumes" (list . (ternary list (list $volume) (empty $sources))) }}
{{- end }}
{{- end }}
