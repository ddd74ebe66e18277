{{/* Short enough that a component's name and a pod's suffix still fit in 63 characters. */}}
{{- define "kinform.name" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- if gt (len $name) 32 -}}
{{ trunc 25 $name }}-{{ sha256sum $name | trunc 6 }}
{{- else -}}
{{ $name }}
{{- end -}}
{{- end -}}

{{/* The core cluster's namespace for the aggregators' liveness Leases. */}}
{{- define "kinform.livenessNamespace" -}}
{{ .Values.livenessNamespace | default .Release.Namespace }}
{{- end -}}

{{/* The templates below take a dict of `root` and `component`. */}}
{{- define "kinform.componentName" -}}
{{ include "kinform.name" .root }}-{{ .component }}
{{- end -}}

{{- define "kinform.selectorLabels" -}}
app.kubernetes.io/name: {{ .root.Chart.Name }}
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .component }}
{{- end -}}

{{- define "kinform.labels" -}}
{{ include "kinform.selectorLabels" . }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end -}}

{{/* A namespaced object's metadata. `suffix` is optional. */}}
{{- define "kinform.metadata" -}}
name: {{ include "kinform.componentName" . }}{{ .suffix }}
namespace: {{ .root.Release.Namespace | quote }}
labels: {{- include "kinform.labels" . | nindent 2 }}
{{- end -}}
