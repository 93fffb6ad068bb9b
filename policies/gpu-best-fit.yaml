# yaml-language-server: $schema=../schemas/policy.schema.json
# Shares GPU cards, and puts each pod on the node and card that have the least left.
# Use it when pods share GPUs and their sizes divide a card evenly, or as the baseline for gpu-fragmentation.yaml.
actions: enqueue, allocate, backfill
tiers:
- plugins:
  - name: priority
  - name: gang
  - name: conformance
- plugins:
  - name: drf
  - name: predicates
  - name: proportion
  - name: deviceshare
    arguments:
      deviceshare.VGPUEnable: true
      deviceshare.SchedulePolicy: binpack
  - name: rules
    arguments:
      score:
      # What is left of cpu and of GPU, each against the largest node: 128 cores and 8 cards.
      - name: best-fit
        value: 100.0 - 50.0 * (node.free.cpu / 128.0 + node.free["volcano.sh/vgpu-cores"] / 800.0)
