{{/*
A component's service account, with `clusterRules` everywhere and `rules` in the release's namespace. In the core
cluster it also gets `livenessVerbs` on the Leases of the liveness namespace.
*/}}
{{- define "kinform.rbac" -}}
{{- $metadata := include "kinform.metadata" . | fromYaml -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "kinform.metadata" . | nindent 2 }}
{{- include "kinform.grant" (dict "to" $metadata "kind" "ClusterRole" "metadata" (omit $metadata "namespace") "rules" .clusterRules) }}
{{- include "kinform.grant" (dict "to" $metadata "kind" "Role" "metadata" $metadata "rules" .rules) }}
{{- if .root.Values.core }}
{{- $place := dict "name" (print $metadata.name "-liveness") "namespace" (include "kinform.livenessNamespace" .root) }}
{{- $rule := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" .livenessVerbs }}
{{- include "kinform.grant" (dict "to" $metadata "kind" "Role" "metadata" (merge $place $metadata) "rules" (list $rule | toYaml)) }}
{{- end }}
{{- end -}}

{{/* A Role or ClusterRole and its binding `to` a service account. With no rules it is nothing. */}}
{{- define "kinform.grant" }}
{{- if trim (default "" .rules) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata: {{- toYaml .metadata | nindent 2 }}
rules: {{- trim .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata: {{- toYaml .metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .metadata.name }}
subjects:
  - kind: ServiceAccount
    name: {{ .to.name }}
    namespace: {{ .to.namespace | quote }}
{{- end }}
{{- end -}}

{{/* RBAC cannot limit `create` to a name. */}}
{{- define "kinform.leaseRules" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "kinform.componentName" . }}]
  verbs: [get, update]
{{- end -}}

{{/* `patch` counts the repeats of an Event. */}}
{{- define "kinform.eventRules" }}
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
{{- end -}}

{{/* What an aggregator or a webhook may do in the core cluster. */}}
{{- define "kinform.statusWriterRules" }}
{{- if .root.Values.core }}
- apiGroups: [podseidon.kubewharf.io]
  resources: [podprotectors]
  verbs: [get, list, watch]
- apiGroups: [podseidon.kubewharf.io]
  resources: [podprotectors/status]
  verbs: [update]
{{- include "kinform.eventRules" . }}
{{- end }}
{{- end -}}
