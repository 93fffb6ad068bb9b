# Stands in for the output of `vcpolicy snapshot`: four nodes, two queues and two waiting jobs.
apiVersion: v1
kind: Node
metadata: {name: gpu-0}
status:
  allocatable: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-1}
status:
  allocatable: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-2}
status:
  allocatable: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-3}
status:
  allocatable: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: production, creationTimestamp: "2025-06-01T00:00:00Z"}
spec: {weight: 3}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: research, creationTimestamp: "2025-01-01T00:00:00Z"}
spec: {weight: 1}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: sweep, namespace: research, creationTimestamp: "2026-01-01T09:00:00Z"}
spec:
  queue: research
  minAvailable: 4
  tasks:
  - name: worker
    replicas: 8
    minAvailable: 4
    template:
      spec:
        containers:
        - name: main
          image: trainer
          resources:
            limits: {nvidia.com/gpu: "4"}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: retrain, namespace: production, creationTimestamp: "2026-01-01T09:05:00Z"}
spec:
  queue: production
  minAvailable: 3
  tasks:
  - name: worker
    replicas: 3
    minAvailable: 3
    template:
      spec:
        containers:
        - name: main
          image: trainer
          resources:
            limits: {nvidia.com/gpu: "8"}
