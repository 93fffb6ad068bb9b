# With capacity.yaml, every plugin and action.
actions: enqueue, allocate, backfill, reclaim, preempt, shuffle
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
