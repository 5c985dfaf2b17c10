{{/*
The credentials of a program that uses the object store: `secret` and `serviceAccountAnnotations`. The result is empty
for any other program. Parameters: `root` and `name`.
*/}}
{{- define "annal.objectCredentials" -}}
{{- $objectStore := .root.Values.objectStore -}}
{{- $role := (get (include "annal.programs" .root | fromYaml) .name).objectStore | default "" -}}
{{- if and (eq $role "reader") (or $objectStore.reader.secret $objectStore.reader.serviceAccountAnnotations) -}}
{{- toYaml $objectStore.reader -}}
{{- else if $role -}}
{{- toYaml $objectStore.writer -}}
{{- end -}}
{{- end -}}

{{/*
The object store URL of a container, or nothing. Parameters: those of `annal.container`. In the seed job, only the
container that reads the other stack's `database` has one.
*/}}
{{- define "annal.objectStoreUrl" -}}
{{- $values := .root.Values -}}
{{- if .database -}}
{{- $values.seed.objectStoreUrl | default $values.objectStore.url -}}
{{- else if and (ne .name "seed") (include "annal.objectCredentials" .) -}}
{{- $values.objectStore.url -}}
{{- end -}}
{{- end -}}

{{/* The object store's environment variables. Parameters: those of `annal.container`. */}}
{{- define "annal.objectStoreEnv" -}}
{{- $objectStore := .root.Values.objectStore -}}
{{- with include "annal.objectStoreUrl" . }}
- {name: ANNAL_OBJECT_STORE_URL, value: {{ include "annal.literal" . }}}
{{- if eq $.name "creator" }}
- {name: ANNAL_OBJECT_STORE_AFTER, value: {{ quote $objectStore.after }}}
- {name: ANNAL_OBJECT_STORE_GRACE, value: {{ quote $objectStore.grace }}}
{{- end }}
{{- with $objectStore.s3.region }}
- {name: AWS_REGION, value: {{ quote . }}}
{{- end }}
{{- with $objectStore.s3.endpoint }}
- {name: AWS_ENDPOINT, value: {{ include "annal.literal" . }}}
{{- if hasPrefix "http://" . }}
- {name: AWS_ALLOW_HTTP, value: "true"}
{{- end }}
{{- end }}
{{- with $objectStore.env }}
{{ toYaml . }}
{{- end }}
{{- end }}
{{- end -}}
