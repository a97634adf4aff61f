apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "htvw.name" . }}-worker
  labels:
    {{- include "htvw.selector" (list . "worker") | nindent 4 }}
spec:
  replicas: {{ int .Values.workers.replicas }}
  strategy: {type: Recreate} # all workers must have the same version
  selector:
    matchLabels:
      {{- include "htvw.selector" (list . "worker") | nindent 6 }}
  template:
    {{- include "htvw.pod" (list . "worker" .Values.workers.memory) | nindent 4 }}
          args:
            - dask
            - worker
            - {{ include "htvw.address" . }}
            - --host=[$(POD_IP)] # Dask takes both kinds of address in brackets
            - --worker-port=8788
            - --nanny-port=8789
            - --no-dashboard
            - --dashboard-address=$(POD_NAME):8787 # and no IPv6 address here; the name is in /etc/hosts
            - --nthreads=1
            # The rest is the nanny's, which restarts a swollen worker before the kernel kills the container.
            - --memory-limit={{ sub (include "htvw.mebibytes" .Values.workers.memory) 256 }}MiB
          ports:
            - {name: dask, containerPort: 8788}
            - {name: nanny, containerPort: 8789}
            - {name: health, containerPort: 8787}
          startupProbe: {httpGet: {path: /health, port: health}, periodSeconds: 2, failureThreshold: 90}
          # A long task may keep a worker from answering. The scheduler restarts one that stays silent.
          livenessProbe: {tcpSocket: {port: health}, periodSeconds: 30, failureThreshold: 6}
