name: production's training starts although research asked first
policy: ../policy/configmap.yaml
snapshot: ../snapshots/cluster.yaml
expect:
  started: [production/retrain]
  reasons: {research/sweep: deserved}
---
name: small jobs leave a whole node for a large one
policy: ../policy/configmap.yaml
nodes:
  gpu: {count: 2, gpu: 8}
jobs:
  notebooks: {pods: 4, gpu: 1}
  train: {gpu: 8}
expect:
  started: [notebooks, train]
