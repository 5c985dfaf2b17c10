{{- if (include "annal.programs" . | fromYaml).retention }}
{{- $component := dict "root" . "name" "retention" }}
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "annal.metadata" $component | nindent 2 }}
spec:
  schedule: {{ quote .Values.retention.schedule }}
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
            - name: retention
              command: [annal, retention, apply]
              args: [{{ printf "--grace=%s" .Values.retention.grace | quote }}, --yes]
              {{- include "annal.container" $component | nindent 14 }}
{{- end }}
