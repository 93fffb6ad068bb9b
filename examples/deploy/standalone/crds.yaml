# Made by: python -m vcpolicy.live.crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: podgroups.scheduling.volcano.sh}
spec:
  group: scheduling.volcano.sh
  scope: Namespaced
  names:
    kind: PodGroup
    plural: podgroups
    shortNames: [pg]
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources: {}
    additionalPrinterColumns:
    - {name: Status, type: string, jsonPath: .status.phase}
    - {name: MinMember, type: integer, jsonPath: .spec.minMember}
    - {name: Running, type: integer, jsonPath: .status.running}
    - {name: Queue, type: string, jsonPath: .spec.queue}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              minMember: {type: integer, format: int32}
              minTaskMember:
                type: object
                additionalProperties: {type: integer, format: int32}
              minResources:
                type: object
                additionalProperties: {x-kubernetes-int-or-string: true, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'}
              queue: {type: string}
              priorityClassName: {type: string}
              networkTopology:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  mode:
                    type: string
                    enum: [hard, soft]
                  highestTierAllowed: {type: integer, format: int32}
                  highestTierName: {type: string}
              subGroupPolicy:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name: {type: string}
                    labelSelector:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              key: {type: string}
                              operator:
                                type: string
                                enum: [DoesNotExist, Exists, Gt, In, Lt, NotIn]
                              values:
                                type: array
                                items: {type: string}
                            required: [key, operator]
                    matchLabelKeys:
                      type: array
                      items: {type: string}
                    subGroupSize: {type: integer, format: int32}
                    minSubGroups: {type: integer, format: int32}
                    networkTopology:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        mode:
                          type: string
                          enum: [hard, soft]
                        highestTierAllowed: {type: integer, format: int32}
                        highestTierName: {type: string}
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              phase:
                type: string
                enum: ['', Completed, Inqueue, Pending, Running, Unknown]
              running: {type: integer, format: int32}
              succeeded: {type: integer, format: int32}
              failed: {type: integer, format: int32}
              conditions:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    type: {type: string}
                    status: {type: string}
                    reason: {type: string}
                    message: {type: string}
                    lastTransitionTime: {type: string, format: date-time}
                  required: [type]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: queues.scheduling.volcano.sh}
spec:
  group: scheduling.volcano.sh
  scope: Cluster
  names:
    kind: Queue
    plural: queues
    shortNames: [q]
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Parent, type: string, jsonPath: .spec.parent}
    - {name: Weight, type: integer, jsonPath: .spec.weight}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              weight: {type: integer, format: int32}
              capability:
                type: object
                additionalProperties: {x-kubernetes-int-or-string: true, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'}
              deserved:
                type: object
                additionalProperties: {x-kubernetes-int-or-string: true, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'}
              guarantee:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  resource:
                    type: object
                    additionalProperties: {x-kubernetes-int-or-string: true, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'}
              reclaimable: {type: boolean}
              priority: {type: integer, format: int32}
              parent: {type: string}
              affinity:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  nodeGroupAffinity:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      requiredDuringSchedulingIgnoredDuringExecution:
                        type: array
                        items: {type: string}
                      preferredDuringSchedulingIgnoredDuringExecution:
                        type: array
                        items: {type: string}
                  nodeGroupAntiAffinity:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      requiredDuringSchedulingIgnoredDuringExecution:
                        type: array
                        items: {type: string}
                      preferredDuringSchedulingIgnoredDuringExecution:
                        type: array
                        items: {type: string}
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              state:
                type: string
                enum: ['', Closed, Closing, Open, Unknown]
              allocated:
                type: object
                additionalProperties: {x-kubernetes-int-or-string: true, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: hypernodes.topology.volcano.sh}
spec:
  group: topology.volcano.sh
  scope: Cluster
  names:
    kind: HyperNode
    plural: hypernodes
    shortNames: [hn]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {}
    additionalPrinterColumns:
    - {name: Tier, type: integer, jsonPath: .spec.tier}
    - {name: TierName, type: string, jsonPath: .spec.tierName}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              tier: {type: integer, format: int32}
              tierName: {type: string}
              members:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    type:
                      type: string
                      enum: [HyperNode, Node]
                    selector:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        exactMatch:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            name: {type: string}
                          required: [name]
                        regexMatch:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            pattern: {type: string}
                          required: [pattern]
                        labelMatch:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            matchLabels:
                              type: object
                              additionalProperties: {type: string}
                            matchExpressions:
                              type: array
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  key: {type: string}
                                  operator:
                                    type: string
                                    enum: [DoesNotExist, Exists, Gt, In, Lt, NotIn]
                                  values:
                                    type: array
                                    items: {type: string}
                                required: [key, operator]
                  required: [type]
            required: [tier]
