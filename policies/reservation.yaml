# yaml-language-server: $schema=../schemas/policy.schema.json
# Gathers room for the big gang that has waited longest, and lends it to jobs that declare that they will end in time.
# Use it when a stream of small jobs keeps large ones waiting. It works best if pods set activeDeadlineSeconds.
# The price: small jobs wait longer while room is gathered.
actions: enqueue, allocate, backfill
tiers:
- plugins:
  - name: priority
  - name: reservation
  - name: gang
  - name: conformance
- plugins:
  - name: drf
  - name: predicates
  # Admission by quota would set the gang's share aside, and keep short jobs from borrowing it. Shares still bind.
  - name: proportion
    enableJobEnqueued: false
  # Small jobs fill few nodes, so that the gang needs fewer to drain.
  - name: binpack
    arguments:
      binpack.resources: nvidia.com/gpu
      binpack.resources.nvidia.com/gpu: 5
