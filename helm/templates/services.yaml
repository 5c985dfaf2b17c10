{{- range $name, $program := include "annal.programs" . | fromYaml }}
{{- if $program.api }}
{{- /* NAME-pods resolves to each ready pod, for a load balancer that checks them itself. */}}
{{- range $suffix := list "" "-pods" }}
{{- $component := dict "root" $ "name" $name "suffix" $suffix }}
---
apiVersion: v1
kind: Service
metadata: {{- include "annal.metadata" $component | nindent 2 }}
spec:
  {{- if $suffix }}
  clusterIP: None
  {{- end }}
  selector: {{- include "annal.selector" $component | nindent 4 }}
  ports:
    - {name: api, port: 8080, targetPort: api, appProtocol: {{ if $.Values.tls.secret }}https{{ else }}http{{ end }}}
{{- end }}
{{- end }}
{{- end }}
