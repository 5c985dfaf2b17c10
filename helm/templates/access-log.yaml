{{- if and (include "annal.programs" . | fromYaml).gateway .Values.accessLog.enabled (not .Values.accessLog.secret) }}
{{- $component := dict "root" . "name" "access-log" }}
{{- $installedSecret := lookup "v1" "Secret" .Release.Namespace (include "annal.name" $component) }}
apiVersion: v1
kind: Secret
metadata: {{- include "annal.metadata" $component | nindent 2 }}
data:
  # Without access to the cluster, each rendering generates a new value. Pods reload it, and buffer records meanwhile.
  secret: {{ dig "data" "secret" (randAlphaNum 48 | b64enc) $installedSecret | quote }}
{{- end }}
