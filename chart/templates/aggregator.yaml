{{- define "kinform.aggregator.clusterRules" }}
{{- include "kinform.statusWriterRules" . }}
{{- if .root.Values.worker }}
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
{{- end }}
{{- end }}

{{- define "kinform.aggregator.rules" }}
{{- if .root.Values.worker }}
{{- include "kinform.leaseRules" . }}
{{- if .root.Values.aggregator.updateTrigger.enable }}
- apiGroups: [""]
  resources: [pods]
  verbs: [create]
- apiGroups: [""]
  resources: [pods]
  resourceNames: [{{ include "kinform.componentName" . }}-trigger]
  verbs: [patch]
{{- end }}
{{- end }}
{{- end }}

{{- define "kinform.aggregator.args" }}
{{- include "kinform.electorArgs" . }}
{{- include "kinform.historyArgs" . }}
- --aggregator-cell-id={{ .root.Values.cellId }}
{{- with .root.Values.aggregator }}
- {{ print "--aggregator-pod-label-selector=" .podLabelSelector | quote }}
- {{ print "--aggregator-podprotector-label-selector=" .podProtectorLabelSelector | quote }}
- --aggregator-pod-relist-period={{ .podRelistPeriod }}
- --aggregator-informer-synctime-algorithm={{ .syncTimeAlgorithm }}
{{- if .updateTrigger.enable }}
- --update-trigger-enable
- --update-trigger-update-frequency={{ .updateTrigger.frequency }}
- --update-trigger-dummy-pod-namespace={{ $.root.Release.Namespace }}
- --update-trigger-dummy-pod-name={{ include "kinform.componentName" $ }}-trigger
{{- end }}
{{- end }}
{{- end }}

{{- if and (not .Values.core) (eq .Values.cellId "default") }}
{{- fail "set cellId to a name of this worker's own: workers that share one overwrite each other's counts" }}
{{- end }}
{{- $it := dict "root" . "component" "aggregator" }}
{{- /* Server-side apply needs both verbs. The core does not know its cells' names, and RBAC matches no prefix. */}}
{{- $liveness := dict "livenessVerbs" (list "create" "patch") }}
{{ merge (dict "clusterRules" (include "kinform.aggregator.clusterRules" $it) "rules" (include "kinform.aggregator.rules" $it)) $liveness $it | include "kinform.rbac" }}
{{- if .Values.worker }}
---
{{ merge (dict "args" (include "kinform.aggregator.args" $it)) $it | include "kinform.deployment" }}
{{- end }}
