# One of everything that scheduling reads. The objects named "bystander" share nothing with the rest.
kind: List
apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata: {name: bystander}
  spec: {taints: [{key: bystander, effect: NoSchedule}]}
  status: {allocatable: {cpu: 8, memory: 8Gi, example.com/bystander: 1}}
- apiVersion: scheduling.volcano.sh/v1beta1
  kind: Queue
  metadata: {name: bystander}
  spec: {weight: 1, guarantee: {resource: {example.com/bystander: 1}}, deserved: {example.com/bystander: 1}}
- apiVersion: scheduling.volcano.sh/v1beta1
  kind: PodGroup
  metadata: {name: bystander, namespace: bystander, creationTimestamp: "2026-01-01T00:00:00Z"}
  spec: {minMember: 1, queue: bystander}
- apiVersion: v1
  kind: Pod
  metadata: {name: bystander, namespace: bystander, annotations: {scheduling.k8s.io/group-name: bystander}}
  spec:
    schedulerName: volcano
    tolerations: [{key: bystander, operator: Exists}]
    containers: [{name: c, resources: {requests: {example.com/bystander: 1}}}]

- apiVersion: v1
  kind: Node
  metadata:
    name: a
    labels: {kubernetes.io/hostname: a, topology.kubernetes.io/zone: east, size: "8", volcano.sh/nodegroup-name: g}
    annotations:
      volcano.sh/node-vgpu-register: "GPU-0,10,16000,NVIDIA-T4,true,hami-core:GPU-1,10,16000,NVIDIA-T4,true,hami-core:"
      volcano.sh/oversubscription-cpu: "1000"
      volcano.sh/gpu-unhealthy-ids: "1"
  spec: {unschedulable: false, taints: [{key: slow, value: "3", effect: PreferNoSchedule}]}
  status:
    capacity: {volcano.sh/gpu-memory: 32000, volcano.sh/gpu-number: 2}
    allocatable:
      {cpu: 32, memory: 64Gi, pods: 20, nvidia.com/gpu: 4, volcano.sh/vgpu-number: 20, volcano.sh/vgpu-memory: 32000,
       volcano.sh/vgpu-cores: 200, volcano.sh/gpu-memory: 32000, volcano.sh/gpu-number: 2}
    images: [{names: ["train:1"], sizeBytes: 500000000}]
- apiVersion: v1
  kind: Node
  metadata:
    name: b
    labels: {kubernetes.io/hostname: b, topology.kubernetes.io/zone: west, volcano.sh/nodegroup-name: g}
  status: {allocatable: {cpu: 32, memory: 64Gi, nvidia.com/gpu: 4}}
- apiVersion: v1
  kind: Node
  metadata: {name: c, labels: {volcano.sh/revocable-zone: night}}
  status: {allocatable: {cpu: 4, memory: 8Gi}}
- apiVersion: topology.volcano.sh/v1alpha1
  kind: HyperNode
  metadata: {name: rack}
  spec:
    tier: 1
    tierName: rack
    members:
    - {type: Node, selector: {regexMatch: {pattern: "^a$"}}}
    - {type: Node, selector: {labelMatch: {matchLabels: {kubernetes.io/hostname: b}}}}
- apiVersion: topology.volcano.sh/v1alpha1
  kind: HyperNode
  metadata: {name: hall}
  spec: {tier: 2, members: [{type: HyperNode, selector: {exactMatch: {name: rack}}}]}
- apiVersion: nodeinfo.volcano.sh/v1alpha1
  kind: Numatopology
  metadata: {name: a}
  spec:
    policies: {CPUManagerPolicy: static, TopologyManagerPolicy: single-numa-node}
    resReserved: {cpu: 1}
    numares: {cpu: {allocatable: 0-3, capacity: 4}}
    cpuDetail: {"0": {numa: 0}, "1": {numa: 0}, "2": {numa: 1}, "3": {numa: 1}}

- apiVersion: scheduling.volcano.sh/v1beta1
  kind: Queue
  metadata: {name: org}
  spec: {parent: root, capability: {cpu: 64}, deserved: {cpu: 48, memory: 96Gi, nvidia.com/gpu: 8}}
- apiVersion: scheduling.volcano.sh/v1beta1
  kind: Queue
  metadata: {name: lab, annotations: {volcano.sh/hierarchy: root/org/lab, volcano.sh/hierarchy-weights: 1/2/3}}
  spec:
    parent: org
    weight: 3
    priority: 1
    reclaimable: true
    capability: {nvidia.com/gpu: 8, deviceclass/fpga: 2}
    deserved: {cpu: 32, memory: 64Gi, nvidia.com/gpu: 6}
    guarantee: {resource: {cpu: 2}}
    affinity:
      nodeGroupAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [g], preferredDuringSchedulingIgnoredDuringExecution: [g]}
  status: {state: Open, allocated: {cpu: 1}}
- apiVersion: scheduling.volcano.sh/v1beta1
  kind: Queue
  metadata: {name: web}
  spec: {parent: org, weight: 1, deserved: {cpu: 1, nvidia.com/gpu: 1}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 100, globalDefault: false}
- {apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {team: x}}}
- {apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {cpu: 100}}, status: {used: {cpu: 1}}}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: web}
  spec: {selector: {matchLabels: {app: web}}}
  status: {disruptionsAllowed: 2, currentHealthy: 2}
- {apiVersion: v1, kind: Service, metadata: {name: train}, spec: {selector: {app: train}}}

- apiVersion: scheduling.volcano.sh/v1beta1
  kind: PodGroup
  metadata:
    name: web
    creationTimestamp: "2026-01-01T00:00:00Z"
    annotations: {volcano.sh/preemptable: "true", volcano.sh/jdb-min-available: 50%, volcano.sh/jdb-max-unavailable: "1"}
  spec: {minMember: 1, queue: web, minResources: {cpu: 1}}
  status: {phase: Running, running: 2}
- apiVersion: v1
  kind: Pod
  metadata:
    name: web-0
    creationTimestamp: "2026-01-01T00:00:00Z"
    labels: {app: web}
    annotations:
      scheduling.k8s.io/group-name: web
      volcano.sh/cooldown-time: 1m
      volcano.sh/preemptable: "true"
      volcano.sh/vgpu-ids-new: "GPU-0,NVIDIA,4000,30:;"
      volcano.sh/gpu-index: "0"
      vcpolicy/run-time: 48h
  spec:
    schedulerName: volcano
    nodeName: a
    priority: 0
    activeDeadlineSeconds: 200000
    terminationGracePeriodSeconds: 30
    containers:
    - name: c
      ports: [{hostPort: 80}]
      resources: {limits: {cpu: 1, nvidia.com/gpu: 4, volcano.sh/vgpu-number: 1, volcano.sh/gpu-memory: 1000}}
  status:
    phase: Running
    startTime: "2026-01-01T00:01:00Z"
    conditions: [{type: PodScheduled, status: "True", lastTransitionTime: "2026-01-01T00:01:00Z"}]
- apiVersion: v1
  kind: Pod
  metadata: {name: web-1, labels: {app: web}, annotations: {scheduling.k8s.io/group-name: web, volcano.sh/revocable-zone: "*"}}
  spec: {schedulerName: volcano, nodeName: c, containers: [{name: c, resources: {requests: {cpu: 1}}}]}
  status: {phase: Running}
- apiVersion: v1
  kind: Pod
  metadata: {name: leaving, deletionTimestamp: "2026-01-02T00:00:00Z"}
  spec: {nodeName: b, containers: [{name: c, resources: {requests: {cpu: 1}}}]}

- apiVersion: scheduling.volcano.sh/v1beta1
  kind: PodGroup
  metadata:
    name: train
    creationTimestamp: "2026-01-01T12:00:00Z"
    labels: {user: ann}
    annotations:
      volcano.sh/sla-waiting-time: 100h
      volcano.sh/task-topology-affinity: worker
      volcano.sh/task-topology-task-order: worker
  spec:
    minMember: 2
    minTaskMember: {worker: 2}
    minResources: {cpu: 2, nvidia.com/gpu: 6}
    queue: lab
    priorityClassName: high
    networkTopology: {mode: hard, highestTierAllowed: 2}
    subGroupPolicy:
    - {name: part, subGroupSize: 2, minSubGroups: 1, matchLabelKeys: [app], networkTopology: {highestTierName: rack}}
- apiVersion: v1
  kind: Pod
  metadata:
    name: train-worker-0
    labels: {app: train}
    annotations:
      scheduling.k8s.io/group-name: train
      volcano.sh/task-spec: worker
      volcano.sh/task-priority: "3"
      volcano.sh/resource-strategy-scoring-type: MostAllocated
      volcano.sh/resource-strategy-weight: '{"cpu": 2}'
  spec:
    schedulerName: volcano
    priority: 100
    overhead: {cpu: 100m}
    initContainers: [{name: side, restartPolicy: Always, resources: {requests: {memory: 1Gi}}}]
    containers: [{name: c, image: "train:1", resources: {requests: {cpu: 1, memory: 1Gi, nvidia.com/gpu: 3}}}]
    tolerations: [{key: slow, operator: Gt, value: "1"}]
    topologySpreadConstraints:
    - {maxSkew: 1, minDomains: 1, topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: train}}}
    - {maxSkew: 2, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, matchLabelKeys: [app], labelSelector: {}}
    affinity:
      nodeAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 10, preference: {matchExpressions: [{key: size, operator: Gt, values: ["4"]}]}}
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 5, podAffinityTerm: {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: web}}}}
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          namespaceSelector: {matchLabels: {team: x}}
          labelSelector: {matchExpressions: [{key: app, operator: In, values: [train]}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: train-worker-1, labels: {app: train}, annotations: {scheduling.k8s.io/group-name: train, volcano.sh/task-spec: worker}}
  spec: {schedulerName: volcano, containers: [{name: c, resources: {requests: {cpu: 1, nvidia.com/gpu: 3}}}]}
  status: {nominatedNodeName: b}

- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: local}, provisioner: disk, volumeBindingMode: WaitForFirstConsumer}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: disk}
  spec:
    storageClassName: local
    capacity: {storage: 1Ti}
    csi: {driver: disk}
    nodeAffinity: {required: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [a]}]}]}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: local, resources: {requests: {storage: 1Gi}}}}
- {apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: a}, spec: {drivers: [{name: disk, allocatable: {count: 2}}]}}
- {apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: fpga}, spec: {selectors: [{cel: {expression: 'device.driver == "fpga"'}}]}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata: {name: a}
  spec:
    driver: fpga
    nodeName: a
    pool: {name: a, generation: 1, resourceSliceCount: 1}
    devices: [{name: one, attributes: {bus: {int: 1}, firmware: {version: 1.2.3}}, capacity: {memory: {value: 8Gi}}}]
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata: {name: fpga}
  spec: {devices: {requests: [{name: r, exactly: {deviceClassName: fpga, count: 1}}], constraints: [{matchAttribute: fpga/bus}]}}
- apiVersion: v1
  kind: Pod
  metadata:
    name: devices
    annotations:
      scheduling.volcano.sh/queue-name: lab
      volcano.sh/numa-topology-policy: single-numa-node
      nvidia.com/use-gputype: T4
  spec:
    schedulerName: volcano
    activeDeadlineSeconds: 60
    nodeSelector: {kubernetes.io/hostname: a}
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
    resourceClaims: [{name: fpga, resourceClaimName: fpga}]
    containers:
    - name: c
      resources:
        limits:
          {cpu: 2, memory: 1Gi, volcano.sh/vgpu-number: 1, volcano.sh/vgpu-memory: 1000, volcano.sh/vgpu-cores: 10,
           volcano.sh/gpu-memory: 1000}
- apiVersion: v1
  kind: Pod
  metadata: {name: gated, annotations: {scheduling.volcano.sh/queue-allocation-gate: "true"}}
  spec:
    schedulerName: volcano
    schedulingGates: [{name: scheduling.volcano.sh/queue-allocation-gate}]
    containers: [{name: c, resources: {requests: {cpu: 1}}}]

- apiVersion: batch.volcano.sh/v1alpha1
  kind: Job
  metadata: {name: mpi}
  spec:
    schedulerName: volcano
    queue: lab
    minAvailable: 2
    tasks:
    - name: worker
      replicas: 2
      minAvailable: 2
      partitionPolicy: {totalPartitions: 1, partitionSize: 2, minPartitions: 1}
      template: {spec: {containers: [{name: c, resources: {requests: {cpu: 1}}}]}}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: sweep, annotations: {scheduling.volcano.sh/group-min-member: "2"}}
  spec:
    parallelism: 2
    completions: 4
    template: {spec: {schedulerName: volcano, containers: [{name: c}]}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: api}
  spec:
    replicas: 1
    template: {metadata: {labels: {app: api}}, spec: {schedulerName: volcano, containers: [{name: c, resources: {requests: {cpu: 1}}}]}}
- {apiVersion: vcpolicy/v1, kind: NodeUsage, metadata: {name: a}, cpu: 60, memory: 40, measuredAt: "2026-01-01T23:59:00Z"}
- {apiVersion: vcpolicy/v1, kind: NodeUsage, metadata: {name: b}, cpu: 10, memory: 10}
