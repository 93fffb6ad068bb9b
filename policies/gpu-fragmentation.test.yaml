# yaml-language-server: $schema=../schemas/case.schema.json
name: a pod avoids the card on which it would leave a gap too small for the others
about: Best-fit would put "small" beside "first", and leave 20% of a card that nothing fits.
policy: gpu-fragmentation.yaml
nodes:
  a: &one-card
    resources: {volcano.sh/vgpu-number: 10, volcano.sh/vgpu-cores: 100, volcano.sh/vgpu-memory: 100}
    annotations: {volcano.sh/node-vgpu-register: "card,10,100,NVIDIA-T4,true,hami-core:"}
  b: *one-card
jobs:
  first: &half
    resources: {volcano.sh/vgpu-number: 1, volcano.sh/vgpu-cores: 50, volcano.sh/vgpu-memory: 50}
  small:
    resources: {volcano.sh/vgpu-number: 1, volcano.sh/vgpu-cores: 30, volcano.sh/vgpu-memory: 30}
  second: *half
  most:
    resources: {volcano.sh/vgpu-number: 1, volcano.sh/vgpu-cores: 70, volcano.sh/vgpu-memory: 70}
expect:
  binds: {first-0: a, second-0: a, small-0: b, most-0: b}
---
name: a CPU-only pod keeps off the cores that idle GPUs need
policy: gpu-fragmentation.yaml
nodes:
  gpu: {gpu: 4, cpu: 64}
  plain: {cpu: 48}
jobs:
  etl: {cpu: 40}
  train: {pods: 4, gpu: 1, cpu: 16}
expect:
  started: [etl, train]
