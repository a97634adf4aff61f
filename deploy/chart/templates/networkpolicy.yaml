{{- if .Values.networkPolicy.enabled }}
# Whoever reaches Dask can run code on it, so only this release's pods may. Probes come from the node,
# which a policy never blocks.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "htvw.name" . }}
  labels:
    {{- include "htvw.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "htvw.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{- include "htvw.labels" . | nindent 14 }}
      ports: [{port: 8786}, {port: 8788}, {port: 8789}]
{{- end }}
