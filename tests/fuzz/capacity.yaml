# With proportion.yaml, every action, and every plugin but the extender, which needs a service.
actions: enqueue, allocate, backfill, gangreclaim, gangpreempt
tiers:
- plugins:
  - name: sla
    arguments: {sla-waiting-time: 1000h}
  - name: priority
  - name: gang
    enableReclaimable: false
  - name: conformance
  - name: cdp
  - name: pdb
  - name: rules
    arguments:
      filter:
      - {name: cores, when: pod.requests.gpu > 0.0, require: node.free.cpu - pod.requests.cpu >= 1.0}
      score:
      - {name: zone, value: 'node.labels[?"topology.kubernetes.io/zone"].orValue("") == "east"', weight: 2}
      order:
      - {name: overdue, when: job.age > duration("6h"), by: job.priority + queue.weight}
      admit:
      - {name: small, require: job.minMember <= 512 && job.requests.cpu < 1000.0}
      protect:
      - {name: young, when: pod.runtime < duration("10m") && pod.priority > 0}
      limit:
      - {name: per-user, per: 'job.labels[?"user"].orValue(job.namespace)', max: {gpu: 16}}
- plugins:
  - name: predicates
  - name: capacity
    enableHierarchy: true
    arguments: {ancestorReclaimLevel: 1}
  - name: nodegroup
    enableHierarchy: true
    arguments: {strict: false}
  - name: deviceshare
    arguments: {deviceshare.VGPUEnable: true, deviceshare.SchedulePolicy: binpack, deviceshare.ScheduleWeight: 2}
  - name: numa-aware
    arguments: {weight: 2}
  - name: network-topology-aware
    arguments: {weight: 2, hypernode.binpack.cpu: 2, hypernode.binpack.normal-pod.fading: 0.5}
  - name: nodeorder
    arguments: {mostrequested.weight: 1, podaffinity.weight: 3, imagelocality.weight: 1}
  - name: fragmentation
    arguments: {fragmentation.weight: 1, fragmentation.shapes: 8}
  - name: fairshare
    arguments: {fairshare.halfLifeMinutes: 60}
