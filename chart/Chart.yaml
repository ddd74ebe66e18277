apiVersion: v2
name: kinform-protect
description: Keeps a workload's pods from being deleted below its declared minimum, in one cluster or across many
type: application
version: 0.2.0
appVersion: 0.2.0
# The webhook exempts its own pods with matchConditions, which older servers drop.
kubeVersion: ">=1.28.0-0"
keywords: [availability, admission-webhook, podseidon]
