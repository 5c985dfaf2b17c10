{{- $policy := .Values.networkPolicy }}
{{- $kafkaPorts := list }}
{{- range splitList "," .Values.kafka.brokers }}{{ $kafkaPorts = splitList ":" . | last | atoi | append $kafkaPorts }}{{ end }}
{{- if $policy.enabled }}
{{- range $name, $program := include "annal.programs" . | fromYaml }}
{{- $component := dict "root" $ "name" $name }}
{{- $ports := ternary $kafkaPorts list ($program.kafka | default false) }}
{{- if $program.database }}{{ $ports = append $ports (int $.Values.database.port) }}{{ end }}
{{- if and $program.server $.Values.tracing.endpoint }}
{{- $ports = include "annal.urlPort" $.Values.tracing.endpoint | atoi | append $ports }}
{{- end }}
{{- with and (eq $name "querier") (include "annal.accessLogUrl" $) }}
{{- $ports = include "annal.urlPort" . | atoi | append $ports }}
{{- end }}
{{- $extraEgress := $policy.egress }}
{{- if eq $name "forwarder" }}
{{- $extraEgress = concat $extraEgress (include "annal.forwarderEgress" $ | fromYamlArray) }}
{{- end }}
{{- if $program.objectStore }}
{{- $objectStore := $.Values.objectStore }}
{{- with $objectStore.s3.endpoint }}{{ $ports = include "annal.urlPort" . | atoi | append $ports }}{{ end }}
{{- /* A provider's own endpoints use HTTPS, including the one that exchanges a service account's token. */}}
{{- if not (and $objectStore.s3.endpoint (include "annal.objectCredentials" $component | fromYaml).secret) }}
{{- $ports = append $ports 443 }}
{{- end }}
{{- $extraEgress = concat $extraEgress $objectStore.egress }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "annal.metadata" $component | nindent 2 }}
  {{- with $program.hook }}
  # In a namespace that denies by default, the job needs this policy before the release's other resources exist.
  annotations:
    helm.sh/hook: {{ . }}
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation
  {{- end }}
spec:
  podSelector:
    matchLabels: {{- include "annal.selector" $component | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with an empty `from` would allow every source. */}}
  {{- $ingress := list }}
  {{- if and $program.api $policy.clients }}
  {{- $ingress = dict "from" $policy.clients "ports" (list (dict "port" "api")) | append $ingress }}
  {{- end }}
  {{- if and (eq $name "gateway") $.Values.accessLog.enabled }}
  {{- /* The queriers of every release in the namespace, so that a shadow can send its access records too. */}}
  {{- $queriers := dict "matchLabels" (dict "app.kubernetes.io/name" "annal" "app.kubernetes.io/component" "querier") }}
  {{- $ingress = dict "from" (list (dict "podSelector" $queriers)) "ports" (list (dict "port" "api")) | append $ingress }}
  {{- end }}
  {{- if and (eq $name "querier") (include "annal.programs" $ | fromYaml).forwarder }}
  {{- $forwarders := dict "matchLabels" (include "annal.selector" (dict "root" $ "name" "forwarder") | fromYaml) }}
  {{- $ingress = dict "from" (list (dict "podSelector" $forwarders)) "ports" (list (dict "port" "api")) | append $ingress }}
  {{- end }}
  {{- if and $program.server $policy.scrapers }}
  {{- $ingress = dict "from" $policy.scrapers "ports" (list (dict "port" "admin")) | append $ingress }}
  {{- end }}
  ingress: {{- toYaml $ingress | nindent 4 }}
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53}
        # A policy applies to the DNS pods' own port, which is 5353 on OpenShift.
        - {port: 5353, protocol: UDP}
        - {port: 5353}
        {{- range uniq $ports }}
        - {port: {{ . }}}
        {{- end }}
    {{- with $extraEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
{{- end }}
