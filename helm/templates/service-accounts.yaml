{{- range $name, $program := include "annal.programs" . | fromYaml }}
{{- $component := dict "root" $ "name" $name }}
{{- with (include "annal.objectCredentials" $component | fromYaml).serviceAccountAnnotations }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "annal.metadata" $component | nindent 2 }}
  annotations:
    {{- toYaml . | nindent 4 }}
    {{- with $program.hook }}
    # The job runs before the release's other resources exist.
    helm.sh/hook: {{ . }}
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation
    {{- end }}
automountServiceAccountToken: false
{{- end }}
{{- end }}
