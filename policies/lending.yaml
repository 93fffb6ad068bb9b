# yaml-language-server: $schema=../schemas/policy.schema.json
# Each team's queue states what it owns in spec.deserved. A team borrows whatever is idle, up to spec.capability,
# and loses it again when the owner needs it.
# Use it when teams have paid for parts of one cluster, and borrowed work can be interrupted.
actions: enqueue, allocate, reclaim, backfill
tiers:
- plugins:
  - name: priority
  - name: gang
  - name: conformance
  - name: pdb
- plugins:
  - name: drf
  - name: predicates
  - name: capacity
  - name: binpack
    arguments:
      binpack.resources: nvidia.com/gpu
      binpack.resources.nvidia.com/gpu: 4
