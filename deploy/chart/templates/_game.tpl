{{/*
Takes the root context and a game. Deals its files out among ConfigMaps, and gives their names and paths in JSON. A client-side apply copies
an object into an annotation, which holds 256 KiB. A name changes with the files, so that each pod keeps
the game that it started with.
*/}}
{{- define "outrigger.gameParts" -}}
{{- $files := (index . 1).files }}
{{- $name := printf "%s-%s" (include "outrigger.name" (list (index . 0) "game")) ($files | toJson | sha256sum | trunc 10) }}
{{- $parts := list }}
{{- range $path, $contents := $files }}
{{- $bytes := add (len $contents) 50 }}
{{- if or (empty $parts) (gt (add (last $parts).bytes $bytes) 250000) }}
{{- $parts = append $parts (dict "name" (printf "%s-%d" $name (len $parts)) "bytes" 0 "paths" list) }}
{{- end }}
{{- $part := last $parts }}
{{- $_ := set $part "bytes" (add $part.bytes $bytes) }}
{{- $_ := set $part "paths" (append $part.paths $path) }}
{{- end }}
{{- toJson $parts }}
{{- end }}
