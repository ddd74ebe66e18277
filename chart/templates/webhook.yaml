{{- define "kinform.webhook.clusterRules" }}
{{- include "kinform.statusWriterRules" . }}
{{- if .root.Values.worker }}
# The review of an eviction carries no pod.
- apiGroups: [""]
  resources: [pods]
  verbs: [get]
# An eviction that a budget will refuse reserves no quota.
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list]
{{- end }}
{{- end }}

{{- /* `helm upgrade --reuse-values` does not read values.yaml, so the default stands here too. */}}
{{- define "kinform.silentCellTimeout" }}{{ .Values.webhook.silentCellTimeout | default "1m" }}{{ end }}

{{- define "kinform.webhook.args" }}
{{- include "kinform.historyArgs" . }}
- --webhook-dry-run={{ .root.Values.webhook.dryRun }}
- --webhook-silent-cell-timeout={{ include "kinform.silentCellTimeout" .root }}
{{- /* No aggregator would release another cell's reservations, and its evictions would be looked up in this cluster. */}}
- --webhook-cells={{ .root.Values.cellId }}
- --webhook-worker-client-provider=single
- --webhook-enable=false
- --webhook-https-enable
- "--webhook-https-bind-addr=::"
- --webhook-https-cert-file=/etc/kinform/tls/tls.crt
- --webhook-https-key-file=/etc/kinform/tls/tls.key
{{- if .root.Values.webhook.tls.clientCa }}
- --webhook-https-client-ca-file=/etc/kinform/client-ca/ca.crt
{{- end }}
{{- end }}

{{- $it := dict "root" . "component" "webhook" }}
{{- $name := include "kinform.componentName" $it }}
{{ merge (dict "clusterRules" (include "kinform.webhook.clusterRules" $it) "livenessVerbs" (list "list" "watch")) $it | include "kinform.rbac" }}
{{- if .Values.worker }}
{{- /* Naming the keys keeps the CA's own key out of the pod. */}}
{{- $keys := list (dict "key" "tls.crt" "path" "tls.crt") (dict "key" "tls.key" "path" "tls.key") }}
{{- $secret := .Values.webhook.tls.existingSecret | default (print $name "-tls") }}
{{- $volumes := dict "tls" (dict "secret" (dict "secretName" $secret "items" $keys)) }}
{{- with .Values.webhook.tls.clientCa }}
{{- $_ := set $volumes "client-ca" (dict "configMap" (dict "name" (print $name "-client-ca"))) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- merge (dict "suffix" "-client-ca") $it | include "kinform.metadata" | nindent 2 }}
data:
  ca.crt: {{ quote . }}
{{- end }}
---
{{ merge (dict "args" (include "kinform.webhook.args" $it) "volumes" $volumes) $it | include "kinform.deployment" }}
---
apiVersion: v1
kind: Service
metadata: {{- include "kinform.metadata" $it | nindent 2 }}
  {{- with .Values.webhook.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.webhook.service.type }}
  selector: {{- include "kinform.selectorLabels" $it | nindent 4 }}
  ports:
    - {name: https, port: {{ int .Values.webhook.service.port }}, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "kinform.metadata" $it | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "kinform.selectorLabels" $it | nindent 6 }}
{{- end }}
