# yaml-language-server: $schema=../schemas/case.schema.json
name: small jobs leave a whole node for a large one
policy: gpu-packing.yaml
nodes:
  gpu: {count: 2, gpu: 8}
jobs:
  notebooks: {pods: 4, gpu: 1, cpu: 4, memory: 16Gi}
  train: {gpu: 8, cpu: 32, memory: 128Gi}
expect:
  started: [notebooks, train]
  nodeCount: {notebooks: 1}
---
name: CPU-only pods keep off GPU nodes
policy: gpu-packing.yaml
nodes:
  gpu: {gpu: 8, cpu: 128, labels: {pool: gpu}}
  plain: {cpu: 32, labels: {pool: cpu}}
jobs:
  etl: {pods: 3, cpu: 8}
expect:
  nodeLabels: {etl: {pool: cpu}}
---
name: CPU-only pods use GPU nodes when nothing else has room
policy: gpu-packing.yaml
nodes:
  gpu: {gpu: 8, cpu: 128}
  plain: {cpu: 8}
jobs:
  etl: {pods: 2, cpu: 8}
expect:
  binds: {etl-0: plain, etl-1: gpu}
