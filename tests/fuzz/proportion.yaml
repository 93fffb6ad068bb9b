# With capacity.yaml, every action, and every plugin but the extender, which needs a service.
actions: enqueue, allocate, backfill, reclaim, preempt, shuffle
metrics: {type: prometheus, address: "http://127.0.0.1:9090"}
tiers:
- plugins:
  - name: priority
  - name: gang
    enableReclaimable: false
  - name: resourcequota
  - name: drf
    enableHierarchy: true
  - name: overcommit
    arguments: {overcommit-factor: 2.0}
  - name: reservation
    arguments: {reservation.minShare: 0.05, reservation.after: 1s, reservation.assumedRunTime: 1h}
- plugins:
  - name: predicates
    arguments: {volumebinding.bindTimeoutSeconds: 60}
  - name: proportion
  - name: tdm
    arguments: {tdm.revocable-zone.night: "1:00-1:01", tdm.evict.period: 1m}
  - name: deviceshare
    arguments: {deviceshare.GPUSharingEnable: true}
  - name: binpack
    arguments: {binpack.weight: 2, binpack.cpu: 3, binpack.resources: nvidia.com/gpu, binpack.resources.nvidia.com/gpu: 2}
  - name: resource-strategy-fit
    arguments:
      resourceStrategyFitWeight: 5
      resources: {cpu: {type: MostAllocated, weight: 2}}
      sra: {enable: true, resources: nvidia.com/gpu, weight: 2, resourceWeight: {nvidia.com/gpu: 1}}
      proportional: {enable: true, resources: nvidia.com/gpu, resourceProportion: {nvidia.com/gpu.cpu: 1}}
  - name: task-topology
    arguments: {task-topology.weight: 2}
  - name: usage
    arguments: {usage.weight: 2, cpu.weight: 1, memory.weight: 1, thresholds: {cpu: 90, mem: 90}}
  - name: rescheduling
    arguments:
      interval: 5m
      strategies:
      - {name: lowNodeUtilization, params: {thresholds: {cpu: 20, memory: 20}, targetThresholds: {cpu: 50, memory: 50}}}
