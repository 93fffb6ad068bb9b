# yaml-language-server: $schema=../schemas/case.schema.json
name: an urgent job evicts the lowest priority first
policy: preemption.yaml
nodes:
  gpu: {count: 2, gpu: 8}
jobs:
  normal: {gpu: 8, priority: 50, runningOn: gpu-0}
  spare-time: {gpu: 8, priority: 1, runningOn: gpu-1}
  urgent: {gpu: 8, priority: 100}
cycles: 3
expect:
  evicted: {spare-time: 1}
  binds: {urgent-0: gpu-1}
---
name: a gang is evicted whole, never in part
policy: preemption.yaml
nodes:
  gpu: {count: 2, gpu: 8}
jobs:
  training: {pods: 2, gpu: 8, priority: 1, runningOn: [gpu-0, gpu-1]}
  urgent: {gpu: 8, priority: 100}
expect:
  evicted: {training: 2}
---
name: nobody is evicted for a gang that still would not fit
policy: preemption.yaml
nodes:
  gpu: {count: 2, gpu: 8}
jobs:
  critical: {gpu: 8, priority: 1000, runningOn: gpu-0}
  spare-time: {gpu: 8, priority: 1, runningOn: gpu-1}
  urgent: {pods: 2, gpu: 8, priority: 100}
expect:
  evictions: []
  waiting: [urgent]
---
name: equal priorities wait their turn
policy: preemption.yaml
nodes:
  gpu: {gpu: 8}
jobs:
  first: {gpu: 8, priority: 100, runningOn: gpu}
  second: {gpu: 8, priority: 100}
expect:
  evictions: []
