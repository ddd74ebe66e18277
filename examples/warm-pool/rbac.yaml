apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sandbox-operator
rules:
  - { apiGroups: [example.com], resources: [sandboxes], verbs: [get, list, watch, patch] }
  - { apiGroups: [example.com], resources: [sandboxes/status], verbs: [patch] }
  - { apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch, delete] }
  - { apiGroups: [apps], resources: [deployments], verbs: [create, patch] }
  - { apiGroups: [""], resources: [events], verbs: [create, patch] }
