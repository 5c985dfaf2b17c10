{{- if and .Values.route.enabled (not .Values.shadow) }}
{{- $reads := .Values.route.reads | default (list (dict "release" .Release.Name "weight" 1)) }}
{{- $totalWeight := 0 }}
{{- range $reads }}{{ $totalWeight = add $totalWeight (int .weight) }}{{ end }}
{{- if not $totalWeight }}{{ fail "every weight in route.reads is 0, so no read would be served; raise one" }}{{ end }}
{{- if not .Values.route.parentRefs }}{{ fail "route.parentRefs is empty; name the Gateway that serves the route" }}{{ end }}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{- include "annal.metadata" (dict "root" . "name" "api") | nindent 2 }}
spec:
  parentRefs: {{- toYaml .Values.route.parentRefs | nindent 4 }}
  {{- with .Values.route.hostnames }}
  hostnames: {{- toYaml . | nindent 4 }}
  {{- end }}
  # No request satisfies two matches, because implementations differ on how a regular expression ranks against a prefix.
  rules:
    - matches:
        {{- range list "GET" "HEAD" "OPTIONS" }}
        {{- if $.Values.forwarder.enabled }}
        # RE2 has no negation, so this lists every path except those below an account that start with `d`.
        - {method: {{ . }}, path: {type: RegularExpression, value: "^/([^v].*|v[^1].*|v1/([^a].*|accounts(/[^/]+(/[^d].*)?)?))?$"}}
        {{- else }}
        - {method: {{ . }}, path: {type: PathPrefix, value: /}}
        {{- end }}
        {{- end }}
        - {method: POST, path: {type: RegularExpression, value: "^/v1/accounts/[^/]+/(timelines|occurrences)$"}}
      # Feeds and exports have no maximum duration. A proxy's default timeout would interrupt them.
      timeouts: {request: 0s}
      backendRefs:
        {{- range $reads }}
        - {name: {{ include "annal.prefix" .release }}-querier, port: 8080, weight: {{ int .weight }}}
        {{- end }}
    {{- if .Values.forwarder.enabled }}
    - matches:
        {{- range list "GET" "POST" "DELETE" "OPTIONS" }}
        - {method: {{ . }}, path: {type: RegularExpression, value: "^/v1/accounts/[^/]+/destinations(/.*)?$"}}
        {{- end }}
      timeouts: {request: 3m}
      backendRefs:
        - {name: {{ include "annal.name" (dict "root" . "name" "forwarder") }}, port: 8080}
    {{- end }}
    {{- if (include "annal.programs" . | fromYaml).gateway }}
    - matches:
        - {method: POST, path: {type: Exact, value: /v1/entries}}
        - {method: POST, path: {type: RegularExpression, value: "^/v1/accounts/[^/]+/(redactions|holds|holds/[^/]+/release|floors/[^/]+/cancel|retention/(set|unset))$"}}
      timeouts: {request: 2m}
      backendRefs:
        - {name: {{ include "annal.name" (dict "root" . "name" "gateway") }}, port: 8080}
    {{- end }}
{{- end }}
