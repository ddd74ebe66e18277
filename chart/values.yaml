# The defaults protect one cluster. For several, see examples/core.yaml and examples/worker.yaml.

# This cluster holds the PodProtectors and the workloads they come from, and runs the generator.
core: true
# This cluster runs the protected pods, an aggregator and the webhook.
worker: true
# Names this worker's entry in each protector's status. Two workers must never share one.
cellId: default
# The core cluster's namespace in which aggregators show that they are alive. It must exist, and be the same in every
# release. Default: the release's, so set it in a worker whose namespace differs from the core release's.
livenessNamespace: ""

image:
  # Build the Dockerfile, push the image, and name it here.
  repository: kinform
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

logLevel: info

# Defaults for a protector's spec.admissionHistoryConfig.
admissionHistory:
  maxConcurrentLag: 0
  compactThreshold: 100
  aggregationRate: 1s

# For the pods of all three components. A key under a component's own `pod` replaces the one here.
pod:
  labels: {}
  annotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  resources:
    requests: { cpu: 100m, memory: 192Mi }
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile: { type: RuntimeDefault }
  containerSecurityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: { drop: [ALL] }

generator:
  replicas: 2
  # Workloads with these labels get a protector. Empty selects all.
  protectionSelector: podseidon.kubewharf.io/protect=true
  # Hold a deleted workload, and its protector, until it is scaled to zero.
  protectNonZero: false
  statefulSets: true
  # More flags, which override the chart's.
  extraArgs: []
  pod: {}

aggregator:
  replicas: 2
  # Where `core` is false: a Secret whose key `kubeconfig` reaches the core cluster.
  coreKubeconfigSecret: ""
  podLabelSelector: ""
  podProtectorLabelSelector: ""
  podRelistPeriod: 0s
  # Only `observed` keeps the minimum under watch lag and clock skew.
  syncTimeAlgorithm: observed
  # Keeps pod events coming in a quiet cluster, which `clock` and `status` need.
  updateTrigger:
    enable: false
    frequency: 1s
  extraArgs: []
  pod: {}

webhook:
  replicas: 2
  # Where `core` is false: a Secret whose key `kubeconfig` reaches the core cluster.
  coreKubeconfigSecret: ""
  # Allow every deletion, and report those that would be denied. It implies failurePolicy Ignore.
  dryRun: false
  # Count a cell as empty once its aggregator has been silent this long. 0s trusts a cell's last count for ever.
  silentCellTimeout: 1m
  # False removes the ValidatingWebhookConfiguration, so nothing is reviewed.
  register: true
  # What happens to a deletion while no replica answers.
  failurePolicy: Fail
  timeoutSeconds: 10
  # Pods here are never reviewed. List the namespaces of all that the webhook needs in order to run: network, DNS.
  # The release's own pods are always exempt.
  excludedNamespaces: [kube-system]
  # Narrows the review further.
  namespaceSelector: {}
  # For an API server that cannot reach Services: https://HOST[:PORT], which must pass TLS through to the Service.
  url: ""
  service:
    type: ClusterIP
    port: 443
    annotations: {}
  # On the ValidatingWebhookConfiguration, such as cert-manager.io/inject-ca-from.
  annotations: {}
  tls:
    # A kubernetes.io/tls Secret of your own. Default: the chart makes a CA and a certificate, and keeps them on upgrade.
    existingSecret: ""
    # The PEM of that Secret's CA, unless something injects it.
    caBundle: ""
    # PEM. If set, the API server must show a client certificate that this CA signed.
    clientCa: ""
  extraArgs: []
  pod: {}

# Objects for the Prometheus Operator, whose CRDs must be installed. `labels` are those that your Prometheus selects.
monitoring:
  # Scrapes all of the release's pods.
  podMonitor:
    enable: false
    labels: {}
  # Holds the alerts of rules/core.yaml, rules/worker.yaml or both, as `core` and `worker` say.
  prometheusRule:
    enable: false
    labels: {}
