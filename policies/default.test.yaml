# yaml-language-server: $schema=../schemas/case.schema.json
name: a gang starts whole or not at all
policy: default.yaml
nodes:
  gpu: {count: 3, gpu: 8}
jobs:
  first: {pods: 2, gpu: 8}
  second: {pods: 2, gpu: 8}
expect:
  started: [first]
  waiting: [second]
  bindCount: 2
---
name: busy queues share by weight
policy: default.yaml
nodes:
  gpu: {gpu: 8}
queues:
  small: {weight: 1}
  large: {weight: 3}
jobs:
  small: {queue: small, pods: 8, minMember: 1, gpu: 1}
  large: {queue: large, pods: 8, minMember: 1, gpu: 1}
expect:
  bindCount: 8
  bound: [small-1, large-5]
  unbound: [small-2, large-6]
---
name: pods are spread
policy: default.yaml
nodes:
  cpu: {count: 3}
jobs:
  workers: {pods: 3, cpu: 8, memory: 32Gi}
expect:
  nodeCount: {workers: 3}
---
name: a higher priority goes first, but evicts nobody
policy: default.yaml
nodes:
  gpu: {count: 2, gpu: 8}
jobs:
  running: {gpu: 8, runningOn: gpu-0}
  early: {gpu: 8}
  urgent: {gpu: 8, priority: 100}
  also-urgent: {gpu: 8, priority: 100}
expect:
  started: [urgent]
  evictions: []
