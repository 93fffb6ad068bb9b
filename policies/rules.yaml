# yaml-language-server: $schema=../schemas/policy.schema.json
# House rules in CEL, one of each kind. docs/rules.md lists what an expression can read.
# Use it as a source of rules to copy, where Volcano's plugins cannot say what you need.
# Volcano skips the rules plugin, so going back to it drops these rules.
actions: allocate, preempt, gangpreempt, backfill
tiers:
- plugins:
  - name: priority
  - name: gang
  - name: conformance
  - name: rules
    arguments:
      filter:
      - name: batch-runs-on-spot
        when: job.queue == "batch"
        require: node.labels[?"capacity-type"].orValue("") == "spot"
        message: Batch jobs run on spot nodes only.
      score:
      - name: near-the-data
        when: '"data-zone" in job.labels'
        value: node.labels[?"topology.kubernetes.io/zone"].orValue("") == job.labels["data-zone"]
        weight: 5
      order:
      - name: overdue-first
        when: job.age > duration("6h")
      admit:
      - name: no-giants
        require: job.minMember <= 512
        message: Jobs of more than 512 pods need a reservation.
      protect:
      - name: first-ten-minutes
        when: pod.runtime < duration("10m")
      limit:
      - name: gpus-per-user
        when: '"user" in job.labels'
        per: job.labels["user"]
        max: {nvidia.com/gpu: 16}
        message: Each user may hold 16 GPUs.
- plugins:
  - name: drf
  - name: predicates
  - name: proportion
  - name: nodeorder
