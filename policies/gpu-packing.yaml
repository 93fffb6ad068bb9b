# yaml-language-server: $schema=../schemas/policy.schema.json
# Fills GPU nodes one at a time, so that whole nodes stay free for large jobs, and keeps CPU-only pods off them
# while there is room elsewhere.
# Use it when jobs of 1 or 2 GPUs share a cluster with jobs of 8, or when an autoscaler removes empty nodes.
# The price: one node's failure hits more jobs, and preferred affinity counts for little.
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
  - name: resource-strategy-fit
    arguments:
      resources:
        nvidia.com/gpu: {type: MostAllocated, weight: 2}
        cpu: {type: MostAllocated, weight: 1}
      sra: {enable: true, resources: nvidia.com/gpu, weight: 30}
  # Packing alone uses up a node's CPUs before its GPUs, which then sit idle. Balance prevents that.
  - name: nodeorder
    arguments:
      leastrequested.weight: 0
      balancedresource.weight: 15
