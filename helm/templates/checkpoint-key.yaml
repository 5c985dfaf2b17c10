{{- if not .Values.checkpointKey.secret }}
{{- $component := dict "root" . "name" "checkpoint-key" }}
{{- $installedData := dig "data" dict (lookup "v1" "Secret" .Release.Namespace (include "annal.name" $component)) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "annal.metadata" $component | nindent 2 }}
  annotations:
    # Auditors trust this key, so it must outlive an uninstall.
    helm.sh/resource-policy: keep
data:
  {{- if $installedData }}
  {{- toYaml $installedData | nindent 2 }}
  {{- else }}
  {{- /* Helm cannot derive the public key that the signed-note format includes, so the key is PEM. */}}
  {{- $keyName := printf "%s-%s" .Release.Name (randAlphaNum 8 | lower) }}
  checkpoint.key: {{ printf "Name: %s\n%s" $keyName (genPrivateKey "ed25519") | b64enc }}
  checkpoint.pub: {{ b64enc "# The public keys of earlier checkpoint keys.\n" }}
  {{- end }}
{{- end }}
