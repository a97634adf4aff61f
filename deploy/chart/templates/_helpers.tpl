{{/* Short enough that a Job's name, which adds 13 characters, fits a label. A Service's must start with a letter. */}}
{{- define "htvw.name" -}}
{{- $name := printf "htvw-%s" .Release.Name | replace "." "-" -}}
{{- if gt (len $name) 50 -}}
{{ trunc 41 $name }}-{{ sha256sum .Release.Name | trunc 8 }}
{{- else -}}
{{ $name }}
{{- end -}}
{{- end -}}

{{- define "htvw.labels" -}}
app.kubernetes.io/name: htvw
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes (list $ component). */}}
{{- define "htvw.selector" -}}
{{ include "htvw.labels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "htvw.address" -}}
tls://{{ include "htvw.name" . }}-scheduler:8786
{{- end -}}

{{/* A user's text as a container's argument, in which Kubernetes would expand $(NAME). */}}
{{- define "htvw.argument" -}}
{{ replace "$" "$$" . | toJson }}
{{- end -}}

{{- define "htvw.mebibytes" -}}
{{ mul (regexFind "[0-9]+" .) (hasSuffix "Gi" . | ternary 1024 1) }}
{{- end -}}

{{- define "htvw.daskConfig" -}}
distributed:
  scheduler:
    allowed-failures: 0 # htvw decides what to try again
    http: {routes: [distributed.http.health]} # plain HTTP, even under TLS
  worker:
    http: {routes: [distributed.http.health]}
    memory: {pause: false} # tasks hold no results that a pause would let go
    profile: {enabled: false}
  nanny:
    pre-spawn-environ: # Dask's own trim threshold has large arrays faulted in again and again
      MALLOC_TRIM_THRESHOLD_: 268435456
      MALLOC_MMAP_THRESHOLD_: 33554432
{{- end -}}

{{- define "htvw.settings" -}}
{{ set (deepCopy .Values.run.settings) "extends" .Values.run.preset | toYaml }}
{{- end -}}
