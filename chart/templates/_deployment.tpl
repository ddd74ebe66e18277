{{- define "kinform.electorArgs" }}
- --{{ .component }}-leader-elector-namespace={{ .root.Release.Namespace }}
- --{{ .component }}-leader-elector-name={{ include "kinform.componentName" . }}
{{- end -}}

{{- define "kinform.historyArgs" }}
{{- with .root.Values.admissionHistory }}
- --default-admission-history-config-max-concurrent-lag={{ int .maxConcurrentLag }}
- --default-admission-history-config-compact-threshold={{ int .compactThreshold }}
- --default-admission-history-config-aggregation-rate={{ .aggregationRate }}
{{- end }}
{{- end -}}

{{/* A component's Deployment. `args` is a YAML list; `volumes` maps a folder under /etc/kinform to its source. */}}
{{- define "kinform.deployment" -}}
{{- $all := .root.Values -}}
{{- $own := get $all .component -}}
{{- $pod := deepCopy $all.pod -}}
{{- range $key, $value := $own.pod }}{{ $_ := set $pod $key $value }}{{ end -}}
{{- $volumes := .volumes | default dict -}}
{{- $webhook := eq .component "webhook" -}}
{{- if not $all.core -}}
{{- $secret := required (printf "%s.coreKubeconfigSecret must name a Secret where core is false" .component) $own.coreKubeconfigSecret -}}
{{- $_ := set $volumes "core" (dict "secret" (dict "secretName" $secret)) -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "kinform.metadata" . | nindent 2 }}
spec:
  replicas: {{ int $own.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "kinform.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "kinform.labels" . | fromYaml) ($pod.labels | default dict) | toYaml | nindent 8 }}
      {{- with $pod.annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "kinform.componentName" . }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      {{- range $key := list "securityContext" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $pod $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with $all.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "kinform.selectorLabels" . | nindent 14 }}
      containers:
        - name: {{ .component }}
          image: {{ printf "%s:%v" $all.image.repository ($all.image.tag | default .root.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $all.image.pullPolicy }}
          args:
            - protect
            - {{ .component }}
            - --log-level={{ $all.logLevel }}
            - "--healthz-bind-addr=::"
            - "--prometheus-http-bind-addr=::"
            - --liveness-namespace={{ include "kinform.livenessNamespace" .root }}
            {{- if not $all.core }}
            - --core-kube-config=/etc/kinform/core/kubeconfig
            {{- end }}
            {{- trim .args | nindent 12 }}
            {{- range $own.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: healthz, containerPort: 8081}
            - {name: metrics, containerPort: 9090}
            {{- if $webhook }}
            - {name: https, containerPort: 8843}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: healthz}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: healthz}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: healthz}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if $webhook }}
          # Reviews keep arriving until every API server has seen the pod leave the Service.
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]
          {{- end }}
          resources: {{ toJson $pod.resources }}
          securityContext: {{ toJson $pod.containerSecurityContext }}
      {{- with $volumes }}
          volumeMounts:
            {{- range $name, $_ := . }}
            - {name: {{ $name }}, mountPath: /etc/kinform/{{ $name }}, readOnly: true}
            {{- end }}
      volumes:
        {{- range $name, $source := . }}
        - {{ merge (dict "name" $name) $source | toJson }}
        {{- end }}
      {{- end }}
{{- end -}}
