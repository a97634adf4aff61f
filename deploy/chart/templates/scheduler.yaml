apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "htvw.name" . }}-scheduler
  labels:
    {{- include "htvw.selector" (list . "scheduler") | nindent 4 }}
spec:
  replicas: 1
  strategy: {type: Recreate} # two schedulers would divide the workers between them
  selector:
    matchLabels:
      {{- include "htvw.selector" (list . "scheduler") | nindent 6 }}
  template:
    {{- include "htvw.pod" (list . "scheduler" .Values.scheduler.memory) | nindent 4 }}
          args:
            - dask
            - scheduler
            - --protocol=tls
            - --host=[$(POD_IP)] # Dask takes both kinds of address in brackets
            - --port=8786
            - --no-dashboard
            - --dashboard-address=$(POD_NAME):8787 # and no IPv6 address here; the name is in /etc/hosts
          ports:
            - {name: dask, containerPort: 8786}
            - {name: health, containerPort: 8787}
          startupProbe: {httpGet: {path: /health, port: health}, periodSeconds: 2, failureThreshold: 90}
          readinessProbe: {httpGet: {path: /health, port: health}, timeoutSeconds: 10, failureThreshold: 6}
          livenessProbe: {httpGet: {path: /health, port: health}, timeoutSeconds: 10, failureThreshold: 30}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "htvw.name" . }}-scheduler
  labels:
    {{- include "htvw.selector" (list . "scheduler") | nindent 4 }}
spec:
  selector:
    {{- include "htvw.selector" (list . "scheduler") | nindent 4 }}
  ports:
    - {name: dask, port: 8786, targetPort: dask}
