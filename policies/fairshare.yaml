# yaml-language-server: $schema=../schemas/policy.schema.json
# Within a queue, the namespace that has used the fewest GPU-hours lately goes first. Usage halves every four hours.
# Use it when people share a queue, and whoever submits the most jobs gets the most GPUs.
# It evicts nothing: a newcomer goes first as running jobs end.
actions: enqueue, allocate, backfill
tiers:
- plugins:
  - name: priority
  - name: gang
  - name: conformance
  - name: fairshare
    arguments:
      fairshare.resourceKey: nvidia.com/gpu
      fairshare.halfLifeMinutes: "240"
- plugins:
  - name: overcommit
  - name: drf
  - name: predicates
  - name: proportion
  - name: nodeorder
