{{- with (include "annal.programs" . | fromYaml).setup }}
{{- $component := dict "root" $ "name" "setup" }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "annal.metadata" $component | nindent 2 }}
  annotations:
    helm.sh/hook: {{ .hook }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  # `annal setup` does not wait for a database that is still starting. These retries span about five minutes.
  # There is no `activeDeadlineSeconds`, because a migration that converts entries takes time in proportion to them.
  backoffLimit: 5
  template:
    {{- include "annal.pod" $component | nindent 4 }}
      restartPolicy: Never
      containers:
        - name: setup
          command: [annal, setup]
          args:
            - --creator-role=$(CREATOR_ROLE)
            - --querier-role=$(QUERIER_ROLE)
            {{- if .kafka }}
            - --partitions={{ int $.Values.setup.partitions }}
            {{- with $.Values.setup.replicas }}
            - --replicas={{ int . }}
            {{- end }}
            {{- end }}
          {{- include "annal.container" $component | nindent 10 }}
{{- end }}
