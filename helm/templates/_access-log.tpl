{{/* The URL of the gateway to which the queriers send access records, or nothing if they record nothing. */}}
{{- define "annal.accessLogUrl" -}}
{{- $accessLog := .Values.accessLog -}}
{{- if and $accessLog.enabled $accessLog.gatewayUrl -}}
{{- $_ := required "accessLog.gatewayUrl needs accessLog.secret, the Secret that this gateway mounts" $accessLog.secret -}}
{{- $accessLog.gatewayUrl -}}
{{- else if and $accessLog.enabled (include "annal.programs" . | fromYaml).gateway -}}
{{- printf "%s://%s:8080" (ternary "http" "https" (empty .Values.tls.secret)) (include "annal.name" (dict "root" . "name" "gateway")) -}}
{{- end -}}
{{- end -}}

{{/* The name of the access log's Secret if the program `name` needs it. Parameters: `root` and `name`. */}}
{{- define "annal.accessLogSecret" -}}
{{- if and (has .name (list "querier" "gateway")) (include "annal.accessLogUrl" .root) -}}
{{- .root.Values.accessLog.secret | default (include "annal.name" (dict "root" .root "name" "access-log")) -}}
{{- end -}}
{{- end -}}

{{/* The access log's environment variables for the program `name`. Parameters: `root` and `name`. */}}
{{- define "annal.accessLogEnv" -}}
{{- $values := .root.Values -}}
{{- if include "annal.accessLogSecret" . }}
- {name: ANNAL_ACCESS_LOG_SECRET_FILE, value: /etc/annal/access-log/secret}
{{- if eq .name "querier" }}
{{- $url := include "annal.accessLogUrl" .root }}
- {name: ANNAL_ACCESS_LOG_URL, value: {{ include "annal.literal" $url }}}
- {name: ANNAL_ACCESS_LOG_INTERVAL, value: {{ quote $values.accessLog.interval }}}
{{- /* A name without a dot is a Service of this namespace, which a certificate for public names omits. */}}
{{- if and $values.tls.secret (regexMatch "^https://[^./]+/?$" $url) }}
- {name: ANNAL_ACCESS_LOG_GATEWAY_CERT, value: /etc/annal/tls/tls.crt}
{{- end }}
{{- with $values.accessLog.trustedProxies }}
- {name: ANNAL_TRUSTED_PROXIES, value: {{ join "," . | quote }}}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}
