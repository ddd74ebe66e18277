apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: journals.example.com
spec:
  group: example.com
  scope: Namespaced
  names: { kind: Journal, plural: journals }
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            stamps:
              type: array
              items: { type: object, x-kubernetes-preserve-unknown-fields: true }
