# yaml-language-server: $schema=../schemas/case.schema.json
name: batch jobs wait for spot nodes
policy: rules.yaml
nodes:
  on-demand: {gpu: 8}
  spot: {gpu: 8, labels: {capacity-type: spot}}
queues:
  batch: {}
jobs:
  first: {queue: batch, gpu: 8}
  second: {queue: batch, gpu: 8}
expect:
  binds: {first-0: spot}
  waiting: {second: batch-runs-on-spot}
---
name: a job goes to the zone of its data
policy: rules.yaml
nodes:
  east: {labels: {topology.kubernetes.io/zone: east}}
  west: {labels: {topology.kubernetes.io/zone: west}}
jobs:
  etl: {pods: 2, cpu: 16, labels: {data-zone: west}}
expect:
  binds: {etl-0: west, etl-1: west}
---
name: a job that has waited six hours goes before one with a smaller share
policy: rules.yaml
nodes:
  gpu: {count: 2, gpu: 8}
jobs:
  overdue: {pods: 2, minMember: 1, gpu: 8, runningOn: [gpu-0], age: 7h}
  fresh: {pods: 1, minMember: 0, gpu: 8, age: 1h}
expect:
  binds: {overdue-1: gpu-1}
---
name: a giant is not admitted
policy: rules.yaml
nodes:
  cpu: {count: 10}
jobs:
  giant: {pods: 513}
expect:
  waiting: {giant: need a reservation}
---
name: a pod is not evicted in its first ten minutes
policy: rules.yaml
nodes:
  gpu: {gpu: 8}
jobs:
  starting: {gpu: 8, priority: 1, runningOn: gpu, age: 2m}
  urgent: {gpu: 8, priority: 100}
cycles:
- expect: {evictions: []}
- after: 9m
  expect: {evictions: [starting-0]}
---
name: each user holds at most 16 GPUs
policy: rules.yaml
nodes:
  gpu: {count: 4, gpu: 8}
jobs:
  ann-running: {pods: 2, gpu: 8, labels: {user: ann}, runningOn: [gpu-0, gpu-1]}
  ann-next: {gpu: 1, labels: {user: ann}}
  bob: {gpu: 8, labels: {user: bob}}
expect:
  started: [bob]
  waiting: {ann-next: gpus-per-user}
