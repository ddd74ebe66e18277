{{- define "kinform.generator.clusterRules" }}
# `patch` adds and removes the finalizer.
- apiGroups: [apps]
  resources: [deployments{{ if .root.Values.generator.statefulSets }}, statefulsets{{ end }}]
  verbs: [get, list, watch, patch]
- apiGroups: [podseidon.kubewharf.io]
  resources: [podprotectors]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [podseidon.kubewharf.io]
  resources: [podprotectors/status]
  verbs: [update]
{{- include "kinform.eventRules" . }}
# The pods of an earlier release record their Events in this group, and run on during an upgrade.
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
{{- end }}

{{- define "kinform.generator.args" }}
{{- include "kinform.electorArgs" . }}
{{- with .root.Values.generator }}
- {{ print "--deployment-plugin-protection-selector=" .protectionSelector | quote }}
- --deployment-plugin-protect-non-zero={{ .protectNonZero }}
- --statefulset-plugin-enable={{ .statefulSets }}
{{- end }}
{{- end }}

{{- if not (or .Values.core .Values.worker) }}{{ fail "set core, worker or both to true" }}{{ end }}
{{- if .Values.core }}
{{- $it := dict "root" . "component" "generator" }}
{{ merge (dict "clusterRules" (include "kinform.generator.clusterRules" $it) "rules" (include "kinform.leaseRules" $it) "livenessVerbs" (list "list" "watch")) $it | include "kinform.rbac" }}
---
{{ merge (dict "args" (include "kinform.generator.args" $it)) $it | include "kinform.deployment" }}
{{- end }}
