# Accepts exactly the objects that Podseidon's CRD accepts, so either can replace the other in a live cluster.
# Add no field and tighten no rule: the other CRD would prune the field, and stored objects would fail the rule.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podprotectors.podseidon.kubewharf.io
spec:
  group: podseidon.kubewharf.io
  scope: Namespaced
  names:
    kind: PodProtector
    listKind: PodProtectorList
    plural: podprotectors
    singular: podprotector
    shortNames: [ppr]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Minimum
          type: integer
          jsonPath: .spec.minAvailable
          description: Deletions stop at this many available pods.
        - name: Available
          type: integer
          jsonPath: .status.summary.aggregatedAvailableReplicas
          description: Available pods, as last counted.
        - name: Estimated
          type: integer
          jsonPath: .status.summary.estimatedAvailableReplicas
          description: Available pods, less the deletions admitted since the count.
        - name: Total
          type: integer
          jsonPath: .status.summary.totalReplicas
          description: Pods that are neither terminating nor finished.
        - name: Lag-ms
          type: integer
          jsonPath: .status.summary.maxLatencyMillis
          description: How far the slowest cell with reservations is behind.
          priority: 1
        - name: Deleted
          type: date
          jsonPath: .metadata.deletionTimestamp
          description: Set on a deleted protector that a finalizer keeps in force.
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: Refuses any pod deletion or eviction that would leave too few available pods.
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              description: Which pods to guard, and how many must stay.
              type: object
              required: [minAvailable, minReadySeconds, selector]
              properties:
                minAvailable:
                  description: Deletions stop at this many available pods, summed over all cells.
                  type: integer
                  format: int32
                  minimum: 0
                minReadySeconds:
                  description: A pod is available once it has been ready for this long.
                  type: integer
                  format: int32
                selector:
                  description: The pods whose deletion is reviewed, in this namespace.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels:
                      description: Labels that a pod must all have.
                      type: object
                      additionalProperties: { type: string }
                    matchExpressions:
                      description: Requirements that a pod must all meet.
                      type: array
                      x-kubernetes-list-type: atomic
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: { type: string, description: A label's name. }
                          operator: { type: string, description: "In, NotIn, Exists or DoesNotExist." }
                          values:
                            description: At least one for In and NotIn, otherwise none.
                            type: array
                            x-kubernetes-list-type: atomic
                            items: { type: string }
                aggregationSelector:
                  description: The pods that are counted, if more than `selector` matches. It must cover all of those.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels:
                      description: Labels that a pod must all have.
                      type: object
                      additionalProperties: { type: string }
                    matchExpressions:
                      description: Requirements that a pod must all meet.
                      type: array
                      x-kubernetes-list-type: atomic
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: { type: string, description: A label's name. }
                          operator: { type: string, description: "In, NotIn, Exists or DoesNotExist." }
                          values:
                            description: At least one for In and NotIn, otherwise none.
                            type: array
                            x-kubernetes-list-type: atomic
                            items: { type: string }
                admissionHistoryConfig:
                  description: Overrides the components' defaults for this protector. The generator leaves it alone.
                  type: object
                  properties:
                    maxConcurrentLag:
                      description: The most reservations that may be open at once. 0 sets no limit.
                      type: integer
                      format: int32
                    compactThreshold:
                      description: Past this many buckets in a cell, the oldest are merged into one.
                      type: integer
                      format: int32
                    aggregationRateMillis:
                      description: How long pod events are gathered before a recount.
                      type: integer
                      format: int32
            status:
              description: Counts and reservations, written by the aggregators and the webhook.
              type: object
              required: [cells, summary]
              properties:
                cells:
                  description: One entry for each cell, which is usually a cluster.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [cellID]
                  items:
                    type: object
                    required: [cellID]
                    properties:
                      cellID:
                        description: The id that the cell's aggregator runs with.
                        type: string
                      aggregation:
                        description: The cell's last count. Terminating and finished pods are in none of the figures.
                        type: object
                        required: [availableReplicas, totalReplicas]
                        properties:
                          totalReplicas: { type: integer, format: int32, minimum: 0, description: All matching pods. }
                          scheduledReplicas: { type: integer, format: int32, description: Those given a node. }
                          runningReplicas: { type: integer, format: int32, description: Those running. }
                          readyReplicas: { type: integer, format: int32, description: Those ready. }
                          availableReplicas:
                            description: Those ready for `minReadySeconds`.
                            type: integer
                            format: int32
                            minimum: 0
                          lastEventTime:
                            description: The cell's sync time at this count.
                            type: string
                            format: date-time
                      admissionHistory:
                        description: Admitted deletions that the count does not show yet.
                        type: object
                        properties:
                          buckets:
                            description: Reservations, each for one pod or, once compacted, for several.
                            type: array
                            items:
                              type: object
                              required: [startTime]
                              properties:
                                podUID: { type: string, description: The one pod's UID. }
                                podName: { type: string, description: The one pod's name. }
                                startTime: { type: string, format: date-time, description: The first admission. }
                                endTime:
                                  { type: string, format: date-time, description: A compacted bucket's last admission. }
                                counter: { type: integer, format: int32, description: A compacted bucket's deletions. }
                summary:
                  description: Sums over all cells, for people. No decision reads them.
                  type: object
                  required: [aggregatedAvailableReplicas, estimatedAvailableReplicas, totalReplicas]
                  properties:
                    totalReplicas: { type: integer, format: int32, description: All matching pods. }
                    aggregatedScheduled: { type: integer, format: int32, description: Those given a node. }
                    aggregatedRunning: { type: integer, format: int32, description: Those running. }
                    aggregatedReady: { type: integer, format: int32, description: Those ready. }
                    aggregatedAvailableReplicas: { type: integer, format: int32, description: Those available. }
                    estimatedAvailableReplicas:
                      description: Those available, less all reservations.
                      type: integer
                      format: int32
                    maxLatencyMillis:
                      description: How far the slowest cell with reservations is behind.
                      type: integer
                      format: int64
