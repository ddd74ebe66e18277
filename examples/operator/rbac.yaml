apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: app-operator
rules:
  - { apiGroups: [example.com], resources: [apps], verbs: [get, list, watch, patch] }
  - { apiGroups: [example.com], resources: [apps/status], verbs: [patch] }
  - { apiGroups: [example.com], resources: [apps/finalizers], verbs: [update] }
  - { apiGroups: [apps], resources: [deployments], verbs: [list, watch, create, patch] }
  - { apiGroups: [""], resources: [events], verbs: [create, patch] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [app-operator], verbs: [get, update] }
