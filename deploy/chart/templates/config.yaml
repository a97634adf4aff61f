apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "htvw.name" . }}
  labels:
    {{- include "htvw.labels" . | nindent 4 }}
data:
  dask.yaml: |
    {{- include "htvw.daskConfig" . | nindent 4 }}
  settings.yaml: |
    {{- include "htvw.settings" . | nindent 4 }}
