{{- range $name, $program := include "annal.programs" . | fromYaml }}
{{- if $program.server }}
{{- $component := dict "root" $ "name" $name }}
{{- $serverValues := get $.Values $name }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "annal.metadata" $component | nindent 2 }}
  {{- if eq $name "creator" }}
  annotations:
    annal/database: {{ include "annal.databaseAddress" $ | quote }}
  {{- end }}
spec:
  {{- if not $serverValues.autoscaling.enabled }}
  replicas: {{ int $serverValues.replicas }}
  {{- end }}
  {{- if not $program.api }}
  # A creator passes its probe while it tries to connect, and exits after 30 seconds. A rollout must detect that
  # before it terminates a healthy creator.
  minReadySeconds: 45
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "annal.selector" $component | nindent 6 }}
  template:
    {{- include "annal.pod" $component | nindent 4 }}
      # A server continues serving for 5 seconds after SIGTERM, then waits up to 20 seconds for in-flight requests.
      terminationGracePeriodSeconds: 35
      topologySpreadConstraints:
        {{- range $key, $whenUnsatisfiable := dict "topology.kubernetes.io/zone" $.Values.pods.zoneSpread "kubernetes.io/hostname" "ScheduleAnyway" }}
        - topologyKey: {{ $key }}
          whenUnsatisfiable: {{ $whenUnsatisfiable }}
          maxSkew: 1
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "annal.selector" $component | nindent 14 }}
        {{- end }}
      containers:
        - name: {{ $name }}
          command: [annal-{{ $name }}]
          {{- include "annal.container" $component | nindent 10 }}
          ports:
            - {name: admin, containerPort: 9090}
            {{- if $program.api }}
            - {name: api, containerPort: 8080}
            {{- end }}
          # A restart cannot fix an outage of Kafka or PostgreSQL, so this probe depends on neither.
          livenessProbe:
            httpGet: {port: admin, path: /healthz}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            {{- if $program.api }}
            # With /freshz, every querier would become unready simultaneously when the creator lags.
            httpGet: {port: api, path: /readyz, scheme: {{ if $.Values.tls.secret }}HTTPS{{ else }}HTTP{{ end }}}
            {{- else }}
            httpGet: {port: admin, path: /healthz}
            {{- end }}
            periodSeconds: 2
            timeoutSeconds: 2
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "annal.metadata" $component | nindent 2 }}
spec:
  maxUnavailable: 1
  # A stack that is still catching up has no ready querier, and would block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "annal.selector" $component | nindent 6 }}
{{- if $serverValues.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "annal.metadata" $component | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "annal.name" $component }}}
  minReplicas: {{ int $serverValues.autoscaling.minReplicas }}
  maxReplicas: {{ int $serverValues.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ int $serverValues.autoscaling.cpuPercent }}}
{{- end }}
{{- end }}
{{- end }}
