{{/* The prefix of a release's resource names. The parameter is the release's name. */}}
{{- define "annal.prefix" -}}
{{- ternary . (printf "annal-%s" .) (contains "annal" .) -}}
{{- end -}}

{{- define "annal.databaseHost" -}}
{{- .Values.database.host | default (printf "%s-db-rw" (include "annal.prefix" .Release.Name)) -}}
{{- end -}}

{{/* Identifies this stack's database. */}}
{{- define "annal.databaseAddress" -}}
{{- printf "%s:%d/%s" (include "annal.databaseHost" .) (int .Values.database.port) .Values.database.name -}}
{{- end -}}

{{/*
The programs that this release runs, and the services that each may connect to. Credentials, mounts and network
policies are derived from this table, so it alone prevents a shadow from writing to the log.
*/}}
{{- define "annal.programs" -}}
{{- $mayWrite := not .Values.shadow -}}
{{- $hasObjectStore := .Values.objectStore.url -}}
creator: {server: true, database: creator, kafka: true, objectStore: "{{ if $hasObjectStore }}writer{{ end }}"}
querier: {server: true, database: querier, api: true, objectStore: "{{ if $hasObjectStore }}reader{{ end }}"}
{{- if and $mayWrite .Values.gateway.enabled }}
gateway: {server: true, kafka: true, api: true}
{{- end }}
{{- if and $mayWrite .Values.forwarder.enabled }}
forwarder: {server: true, kafka: true, api: true}
{{- end }}
{{- if .Values.setup.enabled }}
setup: {hook: "pre-install,pre-upgrade", database: owner, kafka: {{ and $mayWrite .Values.setup.createTopics }}}
{{- end }}
{{- if .Values.seed.host }}
seed: {hook: pre-install, database: owner, objectStore: "{{ if or $hasObjectStore .Values.seed.objectStoreUrl }}reader{{ end }}"}
{{- end }}
{{- $lacksGatewaySecret := and (not .Values.gateway.enabled) (eq .Values.kafka.secrets.retention .Values.kafka.secrets.gateway) }}
{{- if and $mayWrite .Values.retention.schedule (not $lacksGatewaySecret) }}
retention: {kafka: true}
{{- end }}
{{- if and $mayWrite (or .Values.prune.keepDays .Values.prune.accounts) }}
prune: {kafka: true}
{{- end }}
{{- if and (not .Values.shadow) .Values.verify.schedule }}
verify: {database: querier, kafka: true, objectStore: "{{ if $hasObjectStore }}reader{{ end }}"}
{{- end }}
{{- end -}}

{{/* The next four templates have the parameters `root` and `name`, which names a program or another component. */}}

{{- define "annal.name" -}}
{{- printf "%s-%s" (include "annal.prefix" .root.Release.Name) .name -}}
{{- end -}}

{{- define "annal.selector" -}}
app.kubernetes.io/name: annal
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .name }}
{{- end -}}

{{- define "annal.labels" -}}
{{ include "annal.selector" . }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .root.Chart.Name .root.Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* A resource's name, namespace and labels. `suffix` is appended to the name, and `labels` are added. */}}
{{- define "annal.metadata" -}}
name: {{ include "annal.name" . }}{{ .suffix | default "" }}
namespace: {{ .root.Release.Namespace | quote }}
labels: {{- mergeOverwrite (deepCopy (.labels | default dict)) (include "annal.labels" . | fromYaml) | toYaml | nindent 2 }}
{{- end -}}

{{/* The TCP port of a URL, which is the parameter. */}}
{{- define "annal.urlPort" -}}
{{- $url := urlParse . -}}
{{- regexFind ":[0-9]+$" $url.host | trimPrefix ":" | default (ternary "443" "80" (eq $url.scheme "https")) -}}
{{- end -}}

{{/* Quotes a string and escapes `$`, because Kubernetes expands $(NAME) in arguments and environment variables. */}}
{{- define "annal.literal" -}}
{{- replace "$" "$$" . | toJson -}}
{{- end -}}
