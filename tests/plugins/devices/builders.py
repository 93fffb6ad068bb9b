"""Whole manifests with volumes, cards and devices. An API server accepts them too."""

import tempfile
from pathlib import Path

import yaml

from tests.live import builders
from vcpolicy import Scheduler, load_policy
from vcpolicy.cluster.objects import Pod
from vcpolicy.testing import NOW, Result, snapshot

ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
DRIVER, CSI = "gpu.example.com", "disk.example.com"
QUEUE_GATE = "scheduling.volcano.sh/queue-allocation-gate"
group, queue = builders.group, builders.queue


def policy_text(*more, actions="enqueue, allocate, backfill", predicates=None):
    first = [{"name": "priority"}, {"name": "gang", "enablePreemptable": False}]
    second = [{"name": "predicates", "arguments": predicates or {}}, *more]
    return yaml.safe_dump({"actions": actions, "tiers": [{"plugins": first}, {"plugins": second}]})


def policy(*more, **options):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "policy.yaml")).write_text(policy_text(*more, **options))
        return load_policy(path)


def deviceshare(**arguments):
    return {"name": "deviceshare", "arguments": {f"deviceshare.{key}": value for key, value in arguments.items()}}


class Run:
    """A store and a scheduler. After each cycle the store has what the live scheduler would assume."""

    def __init__(self, objects, rules=None):
        self.cluster, self.scheduler = snapshot(objects=objects).cluster(), Scheduler(rules or policy())

    def add(self, *objects):
        for each in snapshot(objects=list(objects)).objects:
            self.cluster.put(each)
        return self

    def finish(self, *names):
        for name in names:
            self.cluster.remove(Pod.kind, f"default/{name}")
        return self

    def cycle(self):
        plan = self.scheduler.cycle(self.cluster, NOW)
        assert not plan.notices, plan.notices
        for bind in plan.binds:
            self.cluster.put(bind.pod.bound_to(bind.node, bind.preparation))
        return Result(plan)


def schedule(objects, rules=None):
    return Run(objects, rules).cycle()


def written(result):
    """Each bind as the plan's JSON has it, by the pod's name."""
    return {each["pod"].partition("/")[2]: each for each in result.plan.to_json()["binds"]}


def reason(result):
    (only,) = [job.reason for job in result.plan.pod_groups if job.reason]
    return only


def manifest(version, kind, name, namespaced=False, labels=None, annotations=None, **parts):
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    return {
        "apiVersion": version,
        "kind": kind,
        "metadata": metadata | ({"namespace": "default"} if namespaced else {}),
        **parts,
    }


def node(name, zone=None, annotations=None, amounts=None):
    made = builders.node(name, **({ZONE: zone} if zone else {}))
    made["metadata"]["annotations"] = annotations or {}
    made["status"]["allocatable"].update(amounts or {})
    return made


def pod(name, *containers, job=None, claims=(), devices=(), annotations=None, labels=None, leaving=False, **spec):
    """Each of `containers` is a container's limits."""
    made = builders.pod(name, job, gpus=0, **spec)
    if containers:
        made["spec"]["containers"] = [
            {"name": f"c{at}", "image": "example.com/work", "resources": {"limits": limits}}
            for at, limits in enumerate(containers)
        ]
    made["spec"]["volumes"] = [{"name": each, "persistentVolumeClaim": {"claimName": each}} for each in claims]
    made["spec"].setdefault("resourceClaims", [{"name": each, "resourceClaimName": each} for each in devices])
    made["metadata"].setdefault("annotations", {}).update(annotations or {})
    made["metadata"].setdefault("labels", {}).update(labels or {})
    if leaving:
        made["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    return made


def gated(name, cpu, job=None, through=False, **spec):
    gates = [] if through else [{"name": QUEUE_GATE}]
    return pod(name, {"cpu": cpu}, job=job, annotations={QUEUE_GATE: "true"}, schedulingGates=gates, **spec)


def _terms(key, value):
    return {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]}


def storage_class(name="local", provisioner="kubernetes.io/no-provisioner", mode="WaitForFirstConsumer", zone=None):
    zones = {"allowedTopologies": [{"matchLabelExpressions": [{"key": ZONE, "values": [zone]}]}]} if zone else {}
    return manifest("storage.k8s.io/v1", "StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, **zones)


def volume(name, size="10Gi", on=None, zone=None, owner=None, labels=None, handle=None, **spec):
    spec = {"capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"], "storageClassName": "local"} | spec
    spec["csi"] = {"driver": CSI, "volumeHandle": handle or name}
    if on or zone:
        spec["nodeAffinity"] = {"required": _terms(HOST, on) if on else _terms(ZONE, zone)}
    if owner:
        spec["claimRef"] = {"namespace": "default", "name": owner}
    return manifest("v1", "PersistentVolume", name, labels=labels, spec=spec)


def claim(name, size="5Gi", annotations=None, **spec):
    asked = {
        "resources": {"requests": {"storage": size}},
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "local",
    }
    return manifest("v1", "PersistentVolumeClaim", name, True, annotations=annotations, spec=asked | spec)


def bound(name, **options):
    """A claim and its volume."""
    return [volume(f"pv-{name}", owner=name, **options), claim(name, volumeName=f"pv-{name}")]


def csi_node(name, limit):
    drivers = [{"name": CSI, "nodeID": name, "allocatable": {"count": limit}}]
    return manifest("storage.k8s.io/v1", "CSINode", name, spec={"drivers": drivers})


def vgpu(memory=None, cores=None, number=1, percent=None):
    amounts = {"number": number, "memory": memory, "cores": cores, "memory-percentage": percent}
    return {f"volcano.sh/vgpu-{name}": str(amount) for name, amount in amounts.items() if amount is not None}


def vgpu_node(name, *memories, slots=10, model="NVIDIA-A100", mode="hami-core", unhealthy=()):
    cards = (
        f"GPU-{name}-{at},{slots},{memory},{model},{str(at not in unhealthy).lower()},{mode}:"
        for at, memory in enumerate(memories)
    )
    amounts = vgpu(sum(memories), 100 * len(memories), slots * len(memories), 100 * len(memories))
    return node(name, annotations={"volcano.sh/node-vgpu-register": "".join(cards)}, amounts=amounts)


def on_card(name, host, card, memory, cores=0, **options):
    """A running pod."""
    annotations = {"volcano.sh/vgpu-ids-new": f"GPU-{host}-{card},NVIDIA,{memory},{cores}:"}
    return pod(name, vgpu(memory, cores), annotations=annotations, nodeName=host, **options)


def _selectors(expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name="gpu", driver=DRIVER, **spec):
    spec["selectors"] = _selectors([f'device.driver == "{driver}"'])
    return manifest("resource.k8s.io/v1", "DeviceClass", name, spec=spec)


def device(name, memory="80Gi", **attributes):
    kinds = {str: "string", int: "int", bool: "bool"}
    typed = {
        key: value if isinstance(value, dict) else {kinds[type(value)]: value} for key, value in attributes.items()
    }
    return {"name": name, "attributes": typed, "capacity": {"memory": {"value": memory}}}


def device_slice(name, *devices, on=None, zone=None, driver=DRIVER, pool=None):
    reach = {"nodeName": on} if on else {"nodeSelector": _terms(ZONE, zone)} if zone else {"allNodes": True}
    listed = [device(each) if isinstance(each, str) else each for each in devices]
    pool = {"name": name, "generation": 1, "resourceSliceCount": 1} | (pool or {})
    return manifest(
        "resource.k8s.io/v1", "ResourceSlice", name, spec={"driver": driver, "pool": pool, "devices": listed, **reach}
    )


def request(name="gpu", *selectors, of="gpu", **exactly):
    return {"name": name, "exactly": {"deviceClassName": of, "selectors": _selectors(selectors), **exactly}}


def first_available(name, *requests):
    return {"name": name, "firstAvailable": [{"name": each["name"], **each["exactly"]} for each in requests]}


def taint_rule(name, effect="NoSchedule", **selector):
    spec = {"deviceSelector": selector, "taint": {"key": name, "value": "very", "effect": effect}}
    return manifest("resource.k8s.io/v1alpha3", "DeviceTaintRule", name, spec=spec)


def device_claim(name, *requests, **devices):
    spec = {"devices": {"requests": list(requests) or [request()], **devices}}
    return manifest("resource.k8s.io/v1", "ResourceClaim", name, True, spec=spec)


def allocated(name, pool, card, consumers=()):
    """A claim that has a device of the node `pool`."""
    only = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [pool]}]}]}
    results = [{"request": "gpu", "driver": DRIVER, "pool": pool, "device": card}]
    reserved = [{"resource": "pods", "name": each, "uid": each} for each in consumers]
    status = {"allocation": {"devices": {"results": results}, "nodeSelector": only}, "reservedFor": reserved}
    return device_claim(name) | {"status": status}


def numa(name, policy, free="0-15", cells=2, static=True, reserved=None):
    """Eight cpus in each NUMA node."""
    spec = {
        "policies": {"CPUManagerPolicy": "static" if static else "none", "TopologyManagerPolicy": policy},
        "numares": {"cpu": {"allocatable": free, "capacity": 8 * cells}},
        "cpuDetail": {str(cpu): {"numa": cpu // 8, "socket": cpu // 8, "core": cpu // 2} for cpu in range(8 * cells)},
        "resReserved": {"cpu": reserved} if reserved else {},
    }
    return manifest("nodeinfo.volcano.sh/v1alpha1", "Numatopology", name, spec=spec)
