{{/* A pod's template, up to its containers. `volumes` and `initContainers` are added to those that the program needs. */}}
{{- define "annal.pod" -}}
{{- $pods := .root.Values.pods -}}
{{- $program := get (include "annal.programs" .root | fromYaml) .name -}}
{{- $annotations := deepCopy $pods.annotations -}}
{{- if and $program.kafka (has .root.Values.kafka.security (list "mtls" "token")) -}}
{{- $_ := set $annotations "annal/kafka-properties" (include "annal.kafkaProperties" .root) -}}
{{- end -}}
metadata:
  labels: {{- mergeOverwrite (deepCopy $pods.labels) (include "annal.labels" . | fromYaml) | toYaml | nindent 4 }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  automountServiceAccountToken: false
  # Service links would add environment variables named ANNAL_*.
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    {{- with $pods.user }}
    runAsUser: {{ int . }}
    runAsGroup: {{ int . }}
    fsGroup: {{ int . }}
    {{- end }}
    seccompProfile: {type: RuntimeDefault}
  {{- with .root.Values.image.pullSecrets }}
  imagePullSecrets: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- if (include "annal.objectCredentials" . | fromYaml).serviceAccountAnnotations }}
  serviceAccountName: {{ include "annal.name" . }}
  {{- end }}
  {{- range $field := list "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
  {{- with get $pods $field }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  {{- with concat (include "annal.volumes" . | fromYamlArray) (.volumes | default list) }}
  volumes: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with concat (include "annal.passwordSidecar" . | fromYamlArray) (include "annal.tokenSidecar" . | fromYamlArray) (.initContainers | default list) }}
  initContainers: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{/*
A sidecar that refreshes `file` in the volume `name`, up to the first items of its `env`. `variable` is set to the
file's path, and `values` has the image and the command.
*/}}
{{- define "annal.sidecar" -}}
- name: {{ .name }}
  restartPolicy: Always
  {{- omit .values "env" | toYaml | nindent 2 }}
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
  # The program starts once the file has been written.
  startupProbe:
    exec: {command: [test, -s, /etc/annal/{{ .name }}/{{ .file }}]}
    periodSeconds: 1
    failureThreshold: 120
  volumeMounts:
    - {name: {{ .name }}, mountPath: /etc/annal/{{ .name }}}
  env:
    - {name: {{ .variable }}, value: /etc/annal/{{ .name }}/{{ .file }}}
    # The only writable directory, for tools that cache credentials.
    - {name: HOME, value: /etc/annal/{{ .name }}}
{{- end -}}

{{/* A list with the sidecar that refreshes the program's Kafka token file, or nothing. */}}
{{- define "annal.tokenSidecar" -}}
{{- $kafka := .root.Values.kafka -}}
{{- $program := get (include "annal.programs" .root | fromYaml) .name -}}
{{- if and $program.kafka $kafka.tokenSidecar -}}
{{- if not (has $kafka.security (list "token" "properties")) -}}
{{- fail (printf "kafka.tokenSidecar needs kafka.security to be token or properties, not %s" $kafka.security) -}}
{{- end -}}
{{- include "annal.sidecar" (dict "name" "kafka-token" "file" "token" "variable" "ANNAL_KAFKA_TOKEN_FILE" "values" $kafka.tokenSidecar) }}
    - {name: ANNAL_PROGRAM, value: {{ .name }}}
    {{- with $kafka.tokenSidecar.env }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}
{{- end -}}

{{/* A list with the sidecar that refreshes the program's database password file, or nothing. */}}
{{- define "annal.passwordSidecar" -}}
{{- $database := .root.Values.database -}}
{{- $program := get (include "annal.programs" .root | fromYaml) .name -}}
{{- if and $program.database $database.passwordSidecar -}}
{{- $role := dict "root" .root "role" $program.database -}}
{{- include "annal.sidecar" (dict "name" "database-password" "file" "password" "variable" "ANNAL_DATABASE_PASSWORD_FILE" "values" $database.passwordSidecar) }}
    - {name: PGHOST, value: {{ include "annal.roleHost" $role | quote }}}
    - {name: PGPORT, value: "{{ int $database.port }}"}
    - {name: PGUSER, valueFrom: {secretKeyRef: {name: {{ include "annal.roleSecret" $role | quote }}, key: username}}}
    {{- with $database.passwordSidecar.env }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}
{{- end -}}

{{/*
A container, without its command. Each of `volumes` is mounted as /etc/annal/NAME. `database` overrides the
stack's database, and `tag` overrides the image's tag.
*/}}
{{- define "annal.container" -}}
{{- $values := .root.Values -}}
image: {{ printf "%s:%s" $values.image.repository (.tag | default $values.image.tag | default .root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{- toYaml (get $values .name).resources | nindent 2 }}
{{- with concat (include "annal.volumes" . | fromYamlArray) (.volumes | default list) }}
volumeMounts:
  {{- range . }}
  - {name: {{ .name }}, mountPath: /etc/annal/{{ .name }}}
  {{- end }}
{{- end }}
{{- with and (include "annal.objectStoreUrl" .) (include "annal.objectCredentials" . | fromYaml).secret }}
envFrom:
  - secretRef: {name: {{ quote . }}}
{{- end }}
env:
  {{- include "annal.env" . | nindent 2 }}
  {{- with concat $values.pods.env (get $values .name).env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{/*
The librdkafka properties, which contain no secret. They are stored in a pod annotation, because a ConfigMap would not
exist yet when a hook runs.
*/}}
{{- define "annal.kafkaProperties" -}}
{{- if eq .Values.kafka.security "token" -}}
security.protocol=sasl_ssl
{{- else -}}
security.protocol=ssl
ssl.certificate.location=/etc/annal/kafka/user.crt
ssl.key.location=/etc/annal/kafka/user.key
{{- end }}
{{- if .Values.kafka.caSecret }}
ssl.ca.location=/etc/annal/kafka-ca/ca.crt
{{- end }}
{{- end -}}

{{/* A volume with only the listed `files` of `secret`, which may also contain a CA's private key or the signing key. */}}
{{- define "annal.secretVolume" -}}
- name: {{ .volume }}
  secret:
    secretName: {{ .secret | quote }}
    defaultMode: 288 # 0440
    items:
      {{- range uniq .files }}
      - {key: {{ quote . }}, path: {{ quote . }}}
      {{- end }}
{{- end -}}

{{/* The volumes with the credentials and certificates that the program `name` needs. */}}
{{- define "annal.volumes" -}}
{{- $values := .root.Values -}}
{{- $program := get (include "annal.programs" .root | fromYaml) .name -}}
{{- if and $program.database $values.database.passwordSidecar }}
- {name: database-password, emptyDir: {medium: Memory}}
{{- else if $program.database }}
{{- $secret := include "annal.roleSecret" (dict "root" .root "role" $program.database) }}
{{ include "annal.secretVolume" (dict "volume" "database-password" "secret" $secret "files" (list "password")) }}
{{- end }}
{{- if and $program.database $values.database.caSecret }}
{{ include "annal.secretVolume" (dict "volume" "database-ca" "secret" $values.database.caSecret "files" (list "ca.crt")) }}
{{- end }}
{{- if and $program.kafka (ne $values.kafka.security "plaintext") }}
- name: kafka
  projected:
    defaultMode: 288 # 0440
    sources:
      {{- if ne $values.kafka.security "token" }}
      - secret:
          name: {{ get $values.kafka.secrets .name | quote }}
      {{- end }}
      {{- if eq $values.kafka.security "mtls" }}
          items: [{key: user.crt, path: user.crt}, {key: user.key, path: user.key}]
      {{- end }}
      {{- if ne $values.kafka.security "properties" }}
      - downwardAPI:
          items: [{path: kafka.properties, fieldRef: {fieldPath: "metadata.annotations['annal/kafka-properties']"}}]
      {{- end }}
{{- if $values.kafka.tokenSidecar }}
- {name: kafka-token, emptyDir: {medium: Memory}}
{{- else if eq $values.kafka.security "token" }}
{{ include "annal.secretVolume" (dict "volume" "kafka-token" "secret" (get $values.kafka.secrets .name) "files" (list "token")) }}
{{- end }}
{{- with $values.kafka.caSecret }}
{{ include "annal.secretVolume" (dict "volume" "kafka-ca" "secret" . "files" (list "ca.crt")) }}
{{- end }}
{{- end }}
{{- with include "annal.accessLogSecret" . }}
{{ include "annal.secretVolume" (dict "volume" "access-log" "secret" . "files" (list "secret")) }}
{{- end }}
{{- if eq .name "forwarder" }}
{{ include "annal.forwarderVolumes" .root }}
{{- end }}
{{- if eq .name "querier" }}
{{- $secret := $values.checkpointKey.secret | default (include "annal.name" (dict "root" .root "name" "checkpoint-key")) }}
{{ include "annal.secretVolume" (dict "volume" "checkpoint-key" "secret" $secret "files" (list "checkpoint.key" "checkpoint.pub")) }}
{{- end }}
{{- if $program.api }}
{{- $files := compact (list $values.tokens.deniedFile) }}
{{- range $values.tokens.keys }}{{ $files = append $files .file }}{{ end }}
{{ include "annal.secretVolume" (dict "volume" "tokens" "secret" $values.tokens.secret "files" $files) }}
{{- with $values.tls.secret }}
{{ include "annal.secretVolume" (dict "volume" "tls" "secret" . "files" (list "tls.crt" "tls.key")) }}
{{- end }}
{{- end }}
{{- end -}}
