# yaml-language-server: $schema=../schemas/policy.schema.json
# Plans as the greedy solver does, then lets CP-SAT rearrange the cycle's placements so that waiting jobs fit too.
# Use it on a nearly full cluster where jobs of awkward sizes arrive together, and a cycle may take a few seconds.
# `vcpolicy compare` shows whether it helps on your cluster.
actions: enqueue, allocate, backfill
solver: {name: cpsat, timeLimit: 2s}
tiers:
- plugins:
  - name: priority
  - name: gang
  - name: conformance
- plugins:
  - name: drf
  - name: predicates
  - name: proportion
  - name: binpack
    arguments:
      binpack.resources: nvidia.com/gpu
      binpack.resources.nvidia.com/gpu: 4
