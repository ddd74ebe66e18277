{{/* A component's service account, with `clusterRules` everywhere and `rules` in the release's namespace. */}}
{{- define "kinform.rbac" -}}
{{- $name := include "kinform.componentName" . -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "kinform.metadata" . | nindent 2 }}
{{- range $kind, $rules := dict "ClusterRole" .clusterRules "Role" .rules }}
{{- if trim (default "" $rules) }}
{{- $metadata := include "kinform.metadata" $ | fromYaml }}
{{- if eq $kind "ClusterRole" }}{{ $metadata = omit $metadata "namespace" }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- trim $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ $.root.Release.Namespace | quote }}
{{- end }}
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

{{/* What an aggregator or a webhook may do in the core cluster. */}}
{{- define "kinform.statusWriterRules" }}
{{- if .root.Values.core }}
- apiGroups: [podseidon.kubewharf.io]
  resources: [podprotectors]
  verbs: [get, list, watch]
- apiGroups: [podseidon.kubewharf.io]
  resources: [podprotectors/status]
  verbs: [update]
{{- end }}
{{- end -}}
