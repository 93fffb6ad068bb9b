# yaml-language-server: $schema=../schemas/policy.schema.json
# A job with a higher PriorityClass evicts jobs with a lower one in its own queue, and only if it then starts.
# Use it when urgent work shares a queue with work that can resume from a checkpoint.
# preempt takes the pods that jobs run beyond their minimums; where that is not enough, gangpreempt takes whole jobs.
# enqueue is left out on purpose: on a full cluster it would not admit the urgent job, which then could not evict.
actions: allocate, preempt, gangpreempt, backfill
tiers:
- plugins:
  - name: priority
  - name: gang
  - name: conformance
  - name: pdb
  - name: cdp
- plugins:
  - name: predicates
  - name: proportion
  - name: nodeorder
