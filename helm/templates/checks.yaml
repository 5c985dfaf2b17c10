{{- /* Rejects invalid values that values.schema.json cannot detect. It renders nothing. */}}

{{- $prefix := include "annal.prefix" .Release.Name }}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,36}$" $prefix) }}
{{- fail (printf "names would start with `%s`, which must be a letter and at most 36 letters, digits or dashes; choose another release name" $prefix) }}
{{- end }}

{{- $listedAccounts := dict }}
{{- $globalKeepDays := int .Values.prune.keepDays }}
{{- range .Values.prune.accounts }}
{{- if and $globalKeepDays (gt (int .keepDays) $globalKeepDays) }}
{{- fail (printf "account %q has keepDays %d, but prune.keepDays deletes every account's entries after %d; raise that, or set it to 0 and list each account" .account (int .keepDays) $globalKeepDays) }}
{{- end }}
{{- if hasKey $listedAccounts .account }}
{{- fail (printf "account %q is in prune.accounts twice; remove one" .account) }}
{{- end }}
{{- $_ := set $listedAccounts .account true }}
{{- end }}

{{- range $name := list "creator" "querier" "gateway" "forwarder" }}
{{- with (get $.Values $name).autoscaling }}
{{- if gt (int .minReplicas) (int .maxReplicas) }}
{{- fail (printf "%s.autoscaling.minReplicas is %d, above maxReplicas; lower it" $name (int .minReplicas)) }}
{{- end }}
{{- end }}
{{- end }}

{{- if and (include "annal.programs" . | fromYaml).forwarder (not .Values.forwarder.stacks) }}
{{- fail (printf "forwarder.stacks is empty; list the releases that may deliver by priority, such as [%s]" .Release.Name) }}
{{- end }}

{{- with .Values.objectStore }}
{{- if and $.Values.pods.serviceAccountName (or .writer.serviceAccountAnnotations .reader.serviceAccountAnnotations) }}
{{- fail (printf "objectStore has serviceAccountAnnotations, but pods.serviceAccountName is %s; annotate that service account instead" $.Values.pods.serviceAccountName) }}
{{- end }}
{{- end }}

{{- /* A querier would be killed only once its cache has filled, long after the rollout. */}}
{{- $memoryLimit := dig "limits" "memory" "" .Values.querier.resources | toString }}
{{- $mebibytesPerUnit := get (dict "Mi" 1 "Gi" 1024 "M" 0.953674 "G" 953.674) (regexFind "[MG]i?$" $memoryLimit) }}
{{- $requiredMiB := add .Values.querier.cacheMiB 100 }}
{{- if and $mebibytesPerUnit (lt (mulf (regexFind "^[0-9.]+" $memoryLimit) $mebibytesPerUnit) (float64 $requiredMiB)) }}
{{- fail (printf "querier.resources.limits.memory is %s, but querier.cacheMiB needs at least %dMi; raise the limit, or lower the cache" $memoryLimit $requiredMiB) }}
{{- end }}

{{- /* A shadow that is installed with production's values would migrate production's database. */}}
{{- $address := include "annal.databaseAddress" . }}
{{- range (lookup "apps/v1" "Deployment" .Release.Namespace "").items }}
{{- $release := dig "metadata" "labels" "app.kubernetes.io/instance" "" . }}
{{- if and (eq (dig "metadata" "annotations" "annal/database" "" .) $address) (ne $release $.Release.Name) }}
{{- fail (printf "the database %s belongs to the release %s; set a separate database.host for each stack" $address $release) }}
{{- end }}
{{- end }}
