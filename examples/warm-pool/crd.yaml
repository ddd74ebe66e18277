apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sandboxes.example.com
spec:
  group: example.com
  scope: Namespaced
  names: { kind: Sandbox, plural: sandboxes }
  versions:
    - name: v1
      served: true
      storage: true
      subresources: { status: {} }
      additionalPrinterColumns:
        - { name: Pod, type: string, jsonPath: .status.pod }
      schema:
        openAPIV3Schema:
          type: object
          properties:
            metadata:
              type: object
              properties:
                # The name becomes the value of a label on the pod.
                name: { type: string, maxLength: 63 }
            status:
              type: object
              properties:
                observedGeneration: { type: integer }
                pod: { type: string }
                conditions:
                  type: array
                  items: { type: object, x-kubernetes-preserve-unknown-fields: true }
