# yaml-language-server: $schema=../schemas/policy.schema.json
# What Volcano does without a configuration, and vcpolicy without --policy.
# Use it for mixed work on a cluster with room to spare: gangs start whole, busy queues share by weight,
# pods are spread over the nodes, and nothing is ever evicted.
actions: enqueue, allocate, backfill
tiers:
- plugins:
  - name: priority
  - name: gang
  - name: conformance
- plugins:
  - name: overcommit
  - name: drf
  - name: predicates
  - name: proportion
  - name: nodeorder
