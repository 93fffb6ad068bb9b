# 20 GPUs in two pools, and two queues with settings for both capacity and proportion.
---
apiVersion: v1
kind: Node
metadata:
  name: a100-0
  labels: {kubernetes.io/hostname: a100-0, gpu-model: a100}
status:
  allocatable: {cpu: "64", memory: 256Gi, nvidia.com/gpu: "10", pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: l4-0
  labels: {kubernetes.io/hostname: l4-0, gpu-model: l4}
status:
  allocatable: {cpu: "64", memory: 256Gi, nvidia.com/gpu: "10", pods: "110"}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: small}
spec:
  weight: 1
  deserved: {nvidia.com/gpu: "2"}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: large}
spec:
  weight: 9
  deserved: {nvidia.com/gpu: "18"}
