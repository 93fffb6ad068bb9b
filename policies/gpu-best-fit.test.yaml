# yaml-language-server: $schema=../schemas/case.schema.json
name: parts of a card share one, and leave a whole card for a large pod
policy: gpu-best-fit.yaml
nodes:
  gpu:
    count: 2
    resources: {volcano.sh/vgpu-number: 10, volcano.sh/vgpu-cores: 100, volcano.sh/vgpu-memory: 16000}
    annotations: {volcano.sh/node-vgpu-register: "card,10,16000,NVIDIA-T4,true,hami-core:"}
jobs:
  halves: {pods: 2, cpu: 1, resources: {volcano.sh/vgpu-number: 1, volcano.sh/vgpu-cores: 50, volcano.sh/vgpu-memory: 8000}}
  whole: {cpu: 1, resources: {volcano.sh/vgpu-number: 1, volcano.sh/vgpu-cores: 100, volcano.sh/vgpu-memory: 16000}}
expect:
  started: [halves, whole]
  nodeCount: {halves: 1}
