{{/*
What the three pod templates share. Takes (list $ component memory), and ends inside the one container,
to which the caller adds its arguments and probes. The scheduler gets neither the photos nor their keys.
*/}}
{{- define "htvw.pod" -}}
{{- $ := index . 0 -}}
{{- $component := index . 1 -}}
{{- $memory := index . 2 -}}
{{- $storage := ne $component "scheduler" | ternary $.Values.storage (dict "s3" dict) -}}
{{- $models := ne $component "scheduler" | ternary (default dict $.Values.models) dict -}}
{{- $gpus := eq $component "worker" | ternary $.Values.workers.gpus 0 -}}
{{- $role := eq $component "job" | ternary "client" $component | upper -}}
{{- $out := clean $.Values.run.out -}}
{{- $collection := clean $.Values.run.collection -}}
{{- $writes := and $storage.claim (hasPrefix "/data/" $out) -}}
metadata:
  labels:
    {{- include "htvw.selector" (list $ $component) | nindent 4 }}
  annotations:
    checksum/dask: {{ include "htvw.daskConfig" $ | sha256sum | quote }}
    {{- if eq $component "job" }}
    checksum/settings: {{ include "htvw.settings" $ | sha256sum | quote }}
    htvw/attempt: {{ $.Values.run.attempt | quote }}
    {{- end }}
spec:
  restartPolicy: {{ eq $component "job" | ternary "Never" "Always" }}
  automountServiceAccountToken: false
  enableServiceLinks: false # Dask would read the variables of a Service named dask-... as settings
  securityContext: # no fsGroup: it would change the group and mode of every photo on the claim
    runAsNonRoot: true
    runAsUser: {{ int64 $.Values.user }}
    runAsGroup: {{ int64 $.Values.group }}
    seccompProfile: {type: RuntimeDefault}
  {{- with and (eq $component "worker") $.Values.runtimeClassName }}
  runtimeClassName: {{ quote . }}
  {{- end }}
  nodeSelector: {{ toJson $.Values.nodeSelector }}
  tolerations: {{ toJson $.Values.tolerations }}
  {{- with $.Values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  volumes:
    - {name: scratch, emptyDir: {}}
    - {name: config, configMap: {name: {{ include "htvw.name" $ }}}}
    - name: tls
      secret:
        secretName: {{ $.Values.tls.secret | default (printf "%s-tls" (include "htvw.name" $)) | quote }}
        defaultMode: 292 # 0444, as the files are root's
    {{- with $storage.claim }}
    - {name: data, persistentVolumeClaim: {claimName: {{ quote . }}, readOnly: {{ not $writes }}}}
    {{- end }}
    {{- with $models.claim }}
    - {name: models, persistentVolumeClaim: {claimName: {{ quote . }}, readOnly: {{ default false $models.offline }}}}
    {{- end }}
  {{- if $writes }}
  initContainers: # Kubernetes would make a missing run folder itself, for root
    - name: run-folder
      {{- include "htvw.container" (list $ $memory 0) | nindent 6 }}
      args: [mkdir, -p, {{ include "htvw.argument" $out }}]
      volumeMounts:
        - {name: data, mountPath: /data}
  {{- end }}
  containers:
    - name: {{ $component }}
      {{- include "htvw.container" (list $ $memory $gpus) | nindent 6 }}
      volumeMounts:
        - {name: scratch, mountPath: /tmp}
        - {name: config, mountPath: /etc/htvw/config, readOnly: true}
        - {name: tls, mountPath: /etc/htvw/tls, readOnly: true}
        {{- if $models.claim }}
        - {name: models, mountPath: /models}
        {{- end }}
        {{- if $storage.claim }}
        - {name: data, mountPath: /data, readOnly: true}
        {{- end }}
        {{- if $writes }}
        - {name: data, mountPath: {{ toJson $out }}, subPath: {{ trimPrefix "/data/" $out | toJson }}}
        {{- if hasPrefix (print $out "/") $collection }}
        - name: data
          mountPath: {{ toJson $collection }}
          subPath: {{ trimPrefix "/data/" $collection | toJson }}
          readOnly: true
        {{- end }}
        {{- end }}
      env:
        - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: HOME, value: /tmp}
        - {name: TMPDIR, value: /tmp}
        - {name: NUMBA_CACHE_DIR, value: /tmp/numba}
        - {name: OMP_NUM_THREADS, value: "1"}
        - {name: OPENBLAS_NUM_THREADS, value: "1"}
        - {name: DASK_CONFIG, value: /etc/htvw/config/dask.yaml}
        - {name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION, value: "True"}
        - {name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE, value: /etc/htvw/tls/ca.crt}
        - {name: DASK_DISTRIBUTED__COMM__TLS__{{ $role }}__CERT, value: /etc/htvw/tls/tls.crt}
        - {name: DASK_DISTRIBUTED__COMM__TLS__{{ $role }}__KEY, value: /etc/htvw/tls/tls.key}
        {{- if $models.claim }}
        - {name: HF_HUB_CACHE, value: /models}
        {{- end }}
        {{- if $models.offline }}
        - {name: HF_HUB_OFFLINE, value: "1"}
        {{- end }}
        {{- with $secret := $storage.s3.secret }}
        {{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" "AWS_SESSION_TOKEN" }}
        - name: {{ . }}
          valueFrom:
            secretKeyRef: {name: {{ quote $secret }}, key: {{ . }}, optional: {{ eq . "AWS_SESSION_TOKEN" }}}
        {{- end }}
        - {name: AWS_EC2_METADATA_DISABLED, value: "true"}
        {{- with $storage.s3.endpoint }}
        - {name: AWS_ENDPOINT_URL, value: {{ quote . }}}
        {{- end }}
        {{- with $storage.s3.region }}
        - {name: AWS_DEFAULT_REGION, value: {{ quote . }}}
        {{- end }}
        {{- end }}
        {{- range ne $component "scheduler" | ternary $.Values.env list }}
        - {{ toJson . }}
        {{- end }}
{{- end -}}

{{/* Takes (list $ memory gpus). */}}
{{- define "htvw.container" -}}
{{- $ := first . -}}
image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $.Values.image.pullPolicy }}
workingDir: /tmp
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources:
  requests: {cpu: {{ default 1 $.Values.cpuRequest }}, memory: {{ index . 1 }}}
  limits:
    cpu: 1
    memory: {{ index . 1 }}
    {{- with int (last .) }}
    {{ default "nvidia.com/gpu" $.Values.workers.gpuResource }}: {{ . }}
    {{- end }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end -}}
