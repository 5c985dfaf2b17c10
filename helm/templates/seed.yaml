{{- with (include "annal.programs" . | fromYaml).seed }}
{{- $seed := $.Values.seed }}
{{- /* Helm merges the default into the values, and a volume has only one source. */}}
{{- $source := omit $seed.volume "emptyDir" | default $seed.volume }}
{{- $volumes := list (merge (dict "name" "seed") $source) }}
{{- with $seed.caSecret }}
{{- $volumes = include "annal.secretVolume" (dict "volume" "seed-ca" "secret" . "files" (list "ca.crt")) | fromYamlArray | concat $volumes }}
{{- end }}
{{- $component := dict "root" $ "name" "seed" "volumes" $volumes }}
{{- $secret := required "seed.secret must name the Secret of the other stack's querier role" $seed.secret }}
{{- $sourceDatabase := dict "host" $seed.host "secret" $secret "ca" (and $seed.caSecret "seed-ca") }}
{{- /* The job has two containers, because each program needs the schema of its own version. */}}
{{- $snapshot := include "annal.container" (merge (dict "database" $sourceDatabase "tag" $seed.imageTag) $component) | fromYaml }}
{{- $snapshot = merge (dict "name" "snapshot" "command" (list "annal" "snapshot" "/etc/annal/seed/snapshot")) $snapshot }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "annal.metadata" $component | nindent 2 }}
  annotations:
    helm.sh/hook: {{ .hook }}
    # This job runs after the setup job, whose weight is 0.
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template:
    {{- include "annal.pod" (merge (dict "initContainers" (list $snapshot)) $component) | nindent 4 }}
      restartPolicy: Never
      containers:
        - name: restore
          command: [annal, restore, /etc/annal/seed/snapshot]
          {{- include "annal.container" $component | nindent 10 }}
{{- end }}
