{{- if (include "annal.programs" . | fromYaml).verify }}
{{- $component := dict "root" . "name" "verify" "volumes" (list (dict "name" "scratch" "emptyDir" dict)) }}
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "annal.metadata" $component | nindent 2 }}
spec:
  schedule: {{ quote .Values.verify.schedule }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      # A retry would read the entire log again to report the same differences.
      backoffLimit: 0
      # A pod that cannot start would otherwise block every later run.
      activeDeadlineSeconds: {{ int .Values.verify.timeoutSeconds }}
      template:
        {{- include "annal.pod" $component | nindent 8 }}
          restartPolicy: Never
          containers:
            - name: verify
              command: [annal, verify]
              # Without this flag, every run would fail once Kafka's retention has deleted a record.
              args: [--retained-only]
              {{- include "annal.container" $component | nindent 14 }}
                # The check sorts in temporary files, and the root file system is read-only.
                - {name: TMPDIR, value: /etc/annal/scratch}
{{- end }}
