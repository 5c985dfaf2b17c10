{{/* The name of a database role's Secret. Parameters: `root`, and `role`, which is owner, creator or querier. */}}
{{- define "annal.roleSecret" -}}
{{- $defaultName := printf "%s-db-%s" (include "annal.prefix" .root.Release.Name) (.role | replace "owner" "app") -}}
{{- get .root.Values.database.secrets .role | default $defaultName -}}
{{- end -}}

{{/* The database host that a role connects to. Parameters: `root` and `role`. */}}
{{- define "annal.roleHost" -}}
{{- ternary .root.Values.database.readHost "" (eq .role "querier") | default (include "annal.databaseHost" .root) -}}
{{- end -}}

{{/* The environment variables of the program `name`. `database`, if set, replaces the stack's own database. */}}
{{- define "annal.env" -}}
{{- $values := .root.Values -}}
{{- $program := get (include "annal.programs" .root | fromYaml) .name -}}
- {name: ANNAL_STACK, value: {{ .root.Release.Name | quote }}}

{{- with $program.database }}
{{- $role := dict "root" $.root "role" . }}
{{- $stackDatabase := dict "host" (include "annal.roleHost" $role) "secret" (include "annal.roleSecret" $role) }}
{{- $database := $.database | default (set $stackDatabase "ca" (and $values.database.caSecret "database-ca")) }}
{{- $ca := and (ne $values.database.sslMode "disable") $database.ca }}
{{- /* As in libpq, `require` with a CA verifies the certificate but not the host name. */}}
{{- $sslMode := ternary "verify-ca" $values.database.sslMode (and (eq $values.database.sslMode "require") (not (empty $ca))) }}
- name: ANNAL_DATABASE_URL
  value: postgres://{{ $database.host }}:{{ int $values.database.port }}/{{ $values.database.name }}?sslmode={{ $sslMode }}
    {{- with $ca }}&sslrootcert=/etc/annal/{{ . }}/ca.crt{{ end }}
{{- /* Outside the URL, a password needs no escaping. */}}
- {name: PGUSER, valueFrom: {secretKeyRef: {name: {{ quote $database.secret }}, key: username}}}
{{- if $.database }}
{{- /* The other stack's image may be a version that reads no password file. */}}
- {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: {{ quote $database.secret }}, key: password}}}
{{- else }}
- {name: ANNAL_DATABASE_PASSWORD_FILE, value: /etc/annal/database-password/password}
{{- end }}
{{- end }}

{{- include "annal.objectStoreEnv" . }}
{{- include "annal.accessLogEnv" . }}

{{- if $program.kafka }}
- {name: ANNAL_KAFKA_BROKERS, value: {{ quote $values.kafka.brokers }}}
- {name: ANNAL_TOPIC, value: {{ quote $values.kafka.topic }}}
{{- if ne $values.kafka.security "plaintext" }}
- {name: ANNAL_KAFKA_CONFIG, value: /etc/annal/kafka/kafka.properties}
{{- end }}
{{- if or (eq $values.kafka.security "token") $values.kafka.tokenSidecar }}
- {name: ANNAL_KAFKA_TOKEN_FILE, value: /etc/annal/kafka-token/token}
{{- end }}
{{- end }}

{{- if $program.server }}
- {name: ANNAL_ADMIN_LISTEN, value: "0.0.0.0:9090"}
{{- with $values.tracing.endpoint }}
- {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ include "annal.literal" . }}}
{{- end }}
{{- end }}

{{- if $program.api }}
{{- $keys := list }}
{{- range $values.tokens.keys }}
{{- if and .readOnly .scopes }}{{ fail (printf "tokens.keys: %s has both readOnly and scopes; remove one" .file) }}{{ end }}
{{- $scopeLimit := .scopes | default (ternary (list "read") list (.readOnly | default false)) | join "+" }}
{{- $keys = list (printf "/etc/annal/tokens/%s" .file) $scopeLimit | compact | join ":" | append $keys }}
{{- end }}
- {name: ANNAL_LISTEN, value: "0.0.0.0:8080"}
- {name: ANNAL_PUBLIC_KEY, value: {{ join "," $keys | quote }}}
{{- with $values.tokens.deniedFile }}
- {name: ANNAL_DENIED_TOKENS, value: "/etc/annal/tokens/{{ . }}"}
{{- end }}
{{- if $values.tls.secret }}
- {name: ANNAL_TLS_CERT, value: /etc/annal/tls/tls.crt}
- {name: ANNAL_TLS_KEY, value: /etc/annal/tls/tls.key}
{{- end }}
{{- end }}

{{- if eq .name "creator" }}
- {name: ANNAL_WRITERS, value: "{{ int $values.creator.writers }}"}
{{- else if eq .name "querier" }}
- {name: ANNAL_CHECKPOINT_KEY, value: /etc/annal/checkpoint-key/checkpoint.key}
- {name: ANNAL_CONNECTIONS, value: "{{ int $values.querier.connections }}"}
- {name: ANNAL_CACHE_MIB, value: "{{ int $values.querier.cacheMiB }}"}
- {name: ANNAL_LAG_THRESHOLD, value: {{ quote $values.querier.lagThreshold }}}
{{- with $values.querier.publicUrl }}
- {name: ANNAL_PUBLIC_URL, value: {{ include "annal.literal" . }}}
{{- end }}
{{- with $values.querier.allowedOrigins }}
- {name: ANNAL_ALLOWED_ORIGINS, value: {{ include "annal.literal" (join "," .) }}}
{{- end }}
{{- else if eq .name "gateway" }}
{{- with $values.gateway.mask }}
- {name: ANNAL_MASK, value: {{ include "annal.literal" (join "," .) }}}
{{- end }}
{{- else if eq .name "forwarder" }}
{{ include "annal.forwarderEnv" .root }}
{{- else if eq .name "setup" }}
{{- range $role := list "creator" "querier" }}
- name: {{ upper $role }}_ROLE
  valueFrom: {secretKeyRef: {name: {{ include "annal.roleSecret" (dict "root" $.root "role" $role) | quote }}, key: username}}
{{- end }}
{{- else if has .name (list "prune" "retention") }}
{{- /* The actor that an erasure's notice records. */}}
- {name: USER, value: retention}
{{- end }}
{{- end -}}
