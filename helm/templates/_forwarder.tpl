{{/* The forwarder's own environment variables, volumes and egress rules. The parameter of each is the root context. */}}

{{- define "annal.forwarderEnv" -}}
{{- $forwarder := .Values.forwarder -}}
{{- $scheme := ternary "http" "https" (empty .Values.tls.secret) -}}
{{- $serviceUrl := printf "%s://%s:8080" $scheme (include "annal.name" (dict "root" . "name" "querier")) -}}
- {name: ANNAL_URL, value: {{ include "annal.literal" ($forwarder.querierUrl | default $serviceUrl) }}}
- {name: ANNAL_TOKEN_FILE, value: /etc/annal/destinations/feed.token}
- {name: ANNAL_DELIVERY_STACKS, value: {{ join "," $forwarder.stacks | quote }}}
- {name: ANNAL_DESTINATION_KEY, value: "/etc/annal/destinations/{{ join ",/etc/annal/destinations/" $forwarder.keyFiles }}"}
{{- with $forwarder.topic }}
- {name: ANNAL_DESTINATION_TOPIC, value: {{ quote . }}}
{{- end }}
{{- with $forwarder.allowedNetworks }}
- {name: ANNAL_ALLOWED_DESTINATION_NETWORKS, value: {{ join "," . | quote }}}
{{- end }}
{{- if $forwarder.caSecret }}
{{- /* SSL_CERT_FILE alone would replace the public roots. */}}
- {name: SSL_CERT_DIR, value: /etc/ssl/certs}
- {name: SSL_CERT_FILE, value: /etc/annal/forwarder-ca/ca.crt}
{{- end }}
{{- end -}}

{{- define "annal.forwarderVolumes" -}}
{{- $forwarder := .Values.forwarder -}}
{{ include "annal.secretVolume" (dict "volume" "destinations" "secret" $forwarder.secret "files" (append $forwarder.keyFiles "feed.token")) }}
{{- with $forwarder.caSecret }}
{{ include "annal.secretVolume" (dict "volume" "forwarder-ca" "secret" . "files" (list "ca.crt")) }}
{{- end }}
{{- end -}}

{{/* Destinations may use any port, so the rule excludes private networks instead. */}}
{{- define "annal.forwarderEgress" -}}
- to:
    - podSelector:
        matchLabels: {{- include "annal.selector" (dict "root" . "name" "querier") | nindent 10 }}
  ports: [{port: 8080}]
- to:
    - ipBlock:
        cidr: 0.0.0.0/0
        except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
    - ipBlock: {cidr: "2000::/3"}
    - ipBlock: {cidr: "64:ff9b::/96"}
    {{- range .Values.forwarder.allowedNetworks }}
    - ipBlock: {cidr: {{ quote . }}}
    {{- end }}
{{- end -}}
