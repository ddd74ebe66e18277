# A cluster of protected pods whose protectors live elsewhere. Add --set cellId=NAME, a different one for each worker.
core: false
worker: true
aggregator:
  coreKubeconfigSecret: core-aggregator
webhook:
  coreKubeconfigSecret: core-webhook
