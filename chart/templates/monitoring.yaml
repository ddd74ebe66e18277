{{- $monitoring := .Values.monitoring | default dict }}
{{- $metadata := include "kinform.metadata" (dict "root" . "component" "monitoring") }}

{{- if dig "podMonitor" "enable" false $monitoring }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- merge (fromYaml $metadata) (pick $monitoring.podMonitor "labels") | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ .Chart.Name }}
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}

{{- if dig "prometheusRule" "enable" false $monitoring }}
{{- $groups := list }}
{{- range $role := list "core" "worker" }}
{{- if get $.Values $role }}
{{- $groups = concat $groups ($.Files.Get (printf "rules/%s.yaml" $role) | fromYaml).groups }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- merge (fromYaml $metadata) (pick $monitoring.prometheusRule "labels") | toYaml | nindent 2 }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
