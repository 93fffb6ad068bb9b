# yaml-language-server: $schema=../schemas/policy.schema.json
# Puts each pod on the node and card where the least GPU becomes unusable to the shapes of pod seen most often.
# Use it when pods of many sizes share GPUs, and cards or nodes end up with gaps that nothing fits.
# Without Volcano's vGPU device plugin, remove deviceshare: whole GPUs are packed in the same way.
# The price: as with any packing, one node's failure hits more jobs, and preferred affinity counts for nothing.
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
  - name: fragmentation
