{{- if (include "annal.programs" . | fromYaml).prune }}
{{- $retentionRules := .Values.prune.accounts }}
{{- with .Values.prune.keepDays }}{{ $retentionRules = append $retentionRules (dict "keepDays" .) }}{{ end }}
{{- range $retentionRules }}
{{- /* An account's name may be any string, so the job's name contains a hash of it. */}}
{{- $component := dict "root" $ "name" "prune" "suffix" (and .account (printf "-%.8s" (sha256sum (toString .account)))) }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "annal.metadata" $component | nindent 2 }}
spec:
  schedule: {{ quote $.Values.prune.schedule }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      backoffLimit: 3
      # A pod that cannot start would otherwise block every later run.
      activeDeadlineSeconds: 1800
      template:
        {{- include "annal.pod" $component | nindent 8 }}
          restartPolicy: Never
          containers:
            - name: prune
              command: [annal, prune]
              args:
                {{- if .account }}
                - {{ include "annal.literal" (printf "--account=%s" .account) }}
                {{- else }}
                - --all-accounts
                {{- end }}
                - --keep={{ int .keepDays }}d
                - --reason=Retention of {{ int .keepDays }} days
                - --yes
              {{- include "annal.container" $component | nindent 14 }}
{{- end }}
{{- end }}
