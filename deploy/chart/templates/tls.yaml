{{- if not .Values.tls.secret }}
{{- $name := printf "%s-tls" (include "htvw.name" .) }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}
  labels:
    {{- include "htvw.labels" . | nindent 4 }}
data:
  {{- /* An upgrade keeps the keys, or new pods could not talk to those that stay. */}}
  {{- with lookup "v1" "Secret" .Release.Namespace $name }}
  {{- toYaml .data | nindent 2 }}
  {{- else }}
  {{- $authority := genCA "htvw authority" 3650 }}
  {{- $own := genSignedCert "htvw" nil nil 3650 $authority }}
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $own.Cert }}
  tls.key: {{ b64enc $own.Key }}
  {{- end }}
{{- end }}
