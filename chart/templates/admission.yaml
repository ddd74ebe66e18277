{{- /* The certificate and the registration share a file because both need the one CA made in this rendering. */}}
{{- if .Values.worker }}
{{- $it := dict "root" . "component" "webhook" }}
{{- $name := include "kinform.componentName" $it }}
{{- $webhook := .Values.webhook }}
{{- $caBundle := $webhook.tls.caBundle | b64enc }}

{{- if not $webhook.tls.existingSecret }}
{{- if $caBundle }}{{ fail "webhook.tls.caBundle needs webhook.tls.existingSecret" }}{{ end }}
{{- $names := list (printf "%s.%s.svc" $name .Release.Namespace) }}
{{- $addresses := list }}
{{- with $webhook.url }}
{{- $host := (urlParse .).hostname }}
{{- if regexMatch "^[0-9.]+$|:" $host }}{{ $addresses = list $host }}{{ else }}{{ $names = append $names $host }}{{ end }}
{{- end }}
{{- $hosts := concat $names $addresses | join "," | b64enc }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace (print $name "-tls")).data | default dict }}
{{- if ne (get $data "hosts") $hosts }}
{{- /* The CA outlives a change of hosts, so replicas that still serve the old certificate stay trusted. */}}
{{- $ca := "" }}
{{- if hasKey $data "ca.key" }}
{{- $ca = buildCustomCert (get $data "ca.crt") (get $data "ca.key") }}
{{- else }}
{{- $ca = genCA (print $name "-ca") 3650 }}
{{- end }}
{{- $cert := genSignedCert $name $addresses $names 3650 $ca }}
{{- $data = dict "hosts" $hosts "ca.crt" (b64enc $ca.Cert) "ca.key" (b64enc $ca.Key) "tls.crt" (b64enc $cert.Cert) "tls.key" (b64enc $cert.Key) }}
{{- end }}
{{- $caBundle = get $data "ca.crt" }}
apiVersion: v1
kind: Secret
metadata: {{- merge (dict "suffix" "-tls") $it | include "kinform.metadata" | nindent 2 }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
{{- end }}

{{- if $webhook.register }}
{{- $namespaces := deepCopy $webhook.namespaceSelector }}
{{- with $webhook.excludedNamespaces }}
{{- $excluded := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" . }}
{{- $_ := set $namespaces "matchExpressions" (append ($namespaces.matchExpressions | default list) $excluded) }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "kinform.labels" $it | nindent 4 }}
  {{- with $webhook.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
webhooks:
  - name: protect.podseidon.kubewharf.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: {{ ternary "Ignore" $webhook.failurePolicy $webhook.dryRun }}
    timeoutSeconds: {{ int $webhook.timeoutSeconds }}
    clientConfig:
      {{- with $caBundle }}
      caBundle: {{ . }}
      {{- end }}
      {{- if $webhook.url }}
      url: {{ printf "%s/%s" (trimSuffix "/" $webhook.url) .Values.cellId | quote }}
      {{- else }}
      service:
        namespace: {{ .Release.Namespace | quote }}
        name: {{ $name }}
        port: {{ int $webhook.service.port }}
        path: /{{ .Values.cellId }}
      {{- end }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], scope: Namespaced, operations: [DELETE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], scope: Namespaced, operations: [CREATE], resources: [pods/eviction]}
    namespaceSelector: {{ toJson $namespaces }}
    matchConditions:
      # A broken release must be able to replace its own pods. This goes by name, since an eviction has no pod labels;
      # a collection's deletion has the name only in oldObject.
      - name: not-our-own-pod
        expression: >-
          request.namespace != '{{ .Release.Namespace }}' ||
          !(oldObject == null ? request.name : oldObject.metadata.name)
          .matches('^{{ include "kinform.name" . }}-(aggregator|webhook|generator)-')
      # The kubelet's last deletion of a pod is always allowed, so it need not wait for the webhook.
      - name: not-terminating
        expression: oldObject == null || !has(oldObject.metadata.deletionTimestamp)
      # So is the deletion of a finished pod, which a StatefulSet needs before it can replace the pod.
      - name: not-finished
        expression: oldObject == null || !has(oldObject.status.phase) || !(oldObject.status.phase in ['Succeeded', 'Failed'])
{{- end }}
{{- end }}
