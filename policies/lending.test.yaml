# yaml-language-server: $schema=../schemas/case.schema.json
name: a team borrows idle GPUs, up to its capability
policy: lending.yaml
nodes:
  gpu: {count: 4, gpu: 8}
queues:
  vision: {deserved: {gpu: 16}, capability: {gpu: 24}}
  speech: {deserved: {gpu: 16}}
jobs:
  sweep: {queue: vision, pods: 4, minMember: 1, gpu: 8}
expect:
  bindCount: 3
---
name: the owner takes back only what it needs
policy: lending.yaml
nodes:
  gpu: {count: 4, gpu: 8}
queues:
  vision: {deserved: {gpu: 16}}
  speech: {deserved: {gpu: 16}}
jobs:
  sweep: {queue: vision, pods: 4, minMember: 1, gpu: 8, runningOn: [gpu-0, gpu-1, gpu-2, gpu-3]}
  asr: {queue: speech, gpu: 8}
cycles: 3
expect:
  evicted: {sweep: 1}
  started: [asr]
---
name: nobody evicts in order to borrow
policy: lending.yaml
nodes:
  gpu: {count: 2, gpu: 8}
queues:
  vision: {deserved: {gpu: 8}}
  speech: {deserved: {gpu: 8}}
jobs:
  detect: {queue: vision, gpu: 8, runningOn: gpu-0}
  asr: {queue: speech, gpu: 8, runningOn: gpu-1}
  more-asr: {queue: speech, gpu: 8, priority: 100}
expect:
  evictions: []
  waiting: [more-asr]
