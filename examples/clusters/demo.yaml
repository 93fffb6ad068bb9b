# A small GPU cluster: four training nodes (one of them cordoned), two inference nodes and three queues.
---
apiVersion: v1
kind: Node
metadata:
  name: a100-0
  labels: {kubernetes.io/hostname: a100-0, gpu-model: a100}
status:
  allocatable: {cpu: "96", memory: 1Ti, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: a100-1
  labels: {kubernetes.io/hostname: a100-1, gpu-model: a100}
status:
  allocatable: {cpu: "96", memory: 1Ti, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: a100-2
  labels: {kubernetes.io/hostname: a100-2, gpu-model: a100}
status:
  allocatable: {cpu: "96", memory: 1Ti, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: a100-3
  labels: {kubernetes.io/hostname: a100-3, gpu-model: a100}
spec: {unschedulable: true}
status:
  allocatable: {cpu: "96", memory: 1Ti, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: l4-0
  labels: {kubernetes.io/hostname: l4-0, gpu-model: l4}
status:
  allocatable: {cpu: "48", memory: 192Gi, nvidia.com/gpu: "4", pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: l4-1
  labels: {kubernetes.io/hostname: l4-1, gpu-model: l4}
status:
  allocatable: {cpu: "48", memory: 192Gi, nvidia.com/gpu: "4", pods: "110"}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: research}
spec: {weight: 3}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: serving}
spec: {weight: 1}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: students}
spec: {weight: 1, capability: {nvidia.com/gpu: "3"}}
---
# Already running, on a100-0.
apiVersion: v1
kind: Pod
metadata:
  name: notebook
  namespace: research
  creationTimestamp: "2026-01-05T08:00:00Z"
  annotations: {scheduling.volcano.sh/queue-name: research}
spec:
  schedulerName: volcano
  nodeName: a100-0
  containers:
  - name: main
    image: registry.example/notebook:1
    resources:
      limits: {cpu: "8", memory: 64Gi, nvidia.com/gpu: "1"}
status: {phase: Running}
---
# A gang that needs three whole nodes. Two are free, so none of its pods starts.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: pretrain, namespace: research, creationTimestamp: "2026-01-05T09:00:00Z"}
spec:
  queue: research
  minAvailable: 3
  tasks:
  - name: worker
    replicas: 3
    template:
      spec:
        nodeSelector: {gpu-model: a100}
        containers:
        - name: main
          image: registry.example/pretrain:1
          resources:
            requests: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8"}
            limits: {nvidia.com/gpu: "8"}
---
# A gang that fits, and takes the room that pretrain cannot use.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: finetune, namespace: research, creationTimestamp: "2026-01-05T09:05:00Z"}
spec:
  queue: research
  minAvailable: 2
  tasks:
  - name: worker
    replicas: 2
    template:
      spec:
        nodeSelector: {gpu-model: a100}
        containers:
        - name: main
          image: registry.example/finetune:1
          resources:
            requests: {cpu: "32", memory: 256Gi, nvidia.com/gpu: "4"}
            limits: {nvidia.com/gpu: "4"}
---
# Six trials that can run one by one. The queue allows three GPUs.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: sweep, namespace: students, creationTimestamp: "2026-01-05T09:10:00Z"}
spec:
  queue: students
  minAvailable: 1
  tasks:
  - name: worker
    replicas: 6
    template:
      spec:
        nodeSelector: {gpu-model: l4}
        containers:
        - name: main
          image: registry.example/sweep:1
          resources:
            requests: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
            limits: {nvidia.com/gpu: "1"}
---
# Asks for a GPU model that the cluster does not have.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: benchmark, namespace: research, creationTimestamp: "2026-01-05T09:15:00Z"}
spec:
  queue: research
  minAvailable: 1
  tasks:
  - name: worker
    replicas: 1
    template:
      spec:
        nodeSelector: {gpu-model: h100}
        containers:
        - name: main
          image: registry.example/benchmark:1
          resources:
            requests: {cpu: "8", memory: 64Gi, nvidia.com/gpu: "1"}
            limits: {nvidia.com/gpu: "1"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: chat, namespace: serving, creationTimestamp: "2026-01-05T09:20:00Z"}
spec:
  replicas: 4
  selector: {matchLabels: {app: chat}}
  template:
    metadata:
      labels: {app: chat}
      annotations: {scheduling.volcano.sh/queue-name: serving}
    spec:
      schedulerName: volcano
      nodeSelector: {gpu-model: l4}
      containers:
      - name: main
        image: registry.example/chat:1
        resources:
          limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
