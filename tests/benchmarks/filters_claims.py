"""Random volumes, devices and claims, and the nodes on which kube-scheduler would let each pod have them.

kube-scheduler is set to check claims first and resources last, and each pod asks for one resource that each node lacks.
So nothing is bound, and the reason names every node that passed.
"""

import json
import random
import re
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.benchmarks.live_volcano import peer
from tests.live.plane import Plane, install, path_of, until
from tests.plugins.devices import builders as b

NODES, ZONES = ["n0", "n1", "n2", "n3"], ["east", "west"]
GATES = "--feature-gates=DRADeviceTaints=true"
FIRST = ["VolumeRestrictions", "NodeVolumeLimits", "VolumeBinding", "VolumeZone", "DynamicResources"]
NIC, MODEL = "nic.example.com", f'device.attributes["{b.DRIVER}"].model'


class _Plane(Plane):
    def _start(self, name, *arguments):
        more = [GATES, "--runtime-config=resource.k8s.io/v1alpha3=true"] if name == "kube-apiserver" else []
        super()._start(name, *arguments, *more)


@contextmanager
def cluster(scheduler):
    with tempfile.TemporaryDirectory() as folder, _Plane(install(), Path(folder)) as plane:
        plugins = {
            "filter": {"enabled": [{"name": name} for name in FIRST]},
            "postFilter": {"disabled": [{"name": "*"}]},
        }
        settings = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(plane.kubeconfig("rival")), "qps": 1000, "burst": 1000},
            "leaderElection": {"leaderElect": False},
            "profiles": [{"plugins": plugins}],
        }
        (path := plane.home / "scheduler.json").write_text(json.dumps(settings))
        with peer(plane, scheduler, f"--config={path}", "--secure-port=0", GATES):
            yield plane


def _some(rng, chance, **fields):
    return {name: value for name, value in fields.items() if rng.random() < chance}


def _storage(rng):
    """Claims and volumes vary in one way a class, so that taking the smallest volume first is never a mistake."""
    name = rng.choice(["local", "local", "zonal", "anywhere", "at-once"] if rng.random() < 0.3 else ["local", "zonal"])
    rare = _some(rng, 0.1, volumeMode="Block", volumeAttributesClassName="gold")
    return {"size": f"{rng.randint(1, 4)}Gi", "storageClassName": name} | rare


def _volume(rng, name, **options):
    place = rng.choice([{"on": rng.choice(NODES)}, {"zone": rng.choice(ZONES)}, {}])
    made = b.volume(name, **_storage(rng) | place | options)
    if (
        made["spec"]["storageClassName"] == "local"
    ):  # kube-scheduler counts no attachment for these until they are bound
        made["spec"]["csi"]["driver"] = "local.example.com"
    return made


def volumes(rng):
    """The objects, and the names of the claims."""
    items = [b.storage_class(), b.storage_class("zonal", b.CSI, zone="west"), b.storage_class("anywhere", b.CSI)]
    items += [b.storage_class("at-once", b.CSI, "Immediate")]
    items += [b.csi_node(name, rng.randint(1, 3)) for name in NODES if rng.random() < 0.7]
    for at in range(rng.randint(4, 14)):
        phase = "Available" if rng.random() < 0.9 else "Released"
        items.append(_volume(rng, f"free{at}", **_some(rng, 0.2, owner=f"open{at}")) | {"status": {"phase": phase}})
    for at in range(6):
        chosen = _some(rng, 0.15, annotations={"volume.kubernetes.io/selected-node": rng.choice(NODES)})
        items.append(b.claim(f"open{at}", **_storage(rng), **chosen))
        zone = {rng.choice([b.ZONE, "failure-domain.beta.kubernetes.io/zone"]): rng.choice([*ZONES, "east__west"])}
        options = _some(rng, 0.3, labels=zone, handle="common")
        items.append(_volume(rng, f"pv{at}", owner=f"bound{at}", **options))
        done, modes = {"pv.kubernetes.io/bind-completed": "yes"}, _some(rng, 0.2, accessModes=["ReadWriteOncePod"])
        items.append(
            b.claim(f"bound{at}", annotations=done, volumeName=f"pv{at}", **modes) | {"status": {"phase": "Bound"}}
        )
        if rng.random() < 0.4:
            items.append(b.pod(f"user{at}", claims=[f"bound{at}"], nodeName=rng.choice(NODES)))
        if rng.random() < 0.2:
            # Never a pod's own volume, which kube-scheduler would count twice.
            source = {"persistentVolumeName": rng.choice([f"free{at}", "gone"])}
            spec = {"attacher": b.CSI, "nodeName": rng.choice(NODES), "source": source}
            items.append(b.manifest("storage.k8s.io/v1", "VolumeAttachment", f"left{at}", spec=spec))
    return items, [f"{state}{at}" for state in ("open", "bound") for at in range(6)]


def _device(rng, name):
    attributes = {"model": rng.choice("ab")} | _some(rng, 0.8, **{"example.com/root": rng.randrange(2)})
    taints = [{"key": "hot", "effect": rng.choice(["NoSchedule", "NoExecute"])}]
    return b.device(name, rng.choice(["40Gi", "80Gi"]), **attributes) | _some(rng, 0.1, taints=taints)


def _request(rng, name, **more):
    large = f'device.capacity["{b.DRIVER}"].memory.isGreaterThan(quantity("40Gi"))'
    rooted = '"example.com" in device.attributes && device.attributes["example.com"].root == 0'
    selectors = rng.choice([[], [], [f'{MODEL} == "a"'], [large], [rooted]])
    amount = more or rng.choice([{}, {}, {"count": 2}])
    tolerated = _some(rng, 0.25, tolerations=[{"operator": "Exists"} | _some(rng, 0.5, key="hot", effect="NoSchedule")])
    return b.request(name, of="nic") if rng.random() < 0.2 else b.request(name, *selectors, **amount, **tolerated)


def devices(rng):
    items = [b.device_class(), b.device_class("nic", NIC)]
    for name in NODES:
        # All pools are whole: Kubernetes 1.34 takes devices from one that is not, and later versions do not.
        items.append(b.device_slice(name, *(_device(rng, f"g{at}") for at in range(rng.randint(1, 5))), on=name))
        if rng.random() < 0.5:
            items.append(b.allocated(f"has-{name}", name, "g0", consumers=["somebody"]))
    items.append(b.device_slice("fabric", _device(rng, "x0"), zone=rng.choice([*ZONES, None]), driver=NIC))
    if rng.random() < 0.5:
        by_model = [{"cel": {"expression": f'{MODEL} == "b"'}}]
        chosen = _some(rng, 0.4, pool=rng.choice(NODES), device="g1", deviceClassName="gpu", selectors=by_model)
        items.append(b.taint_rule("sick", **chosen))
    for at in range(6):
        requests = [_request(rng, f"r{n}") for n in range(rng.choice([1, 1, 2]))]
        names = [each["name"] for each in requests]
        if rng.random() < 0.4:
            requests[-1] = b.first_available(names[-1], _request(rng, "best"), _request(rng, "next"))
            names[-1] += rng.choice(["", "/best"])
        same = {"matchAttribute": "example.com/root"} | _some(rng, 0.5, requests=names)
        items.append(b.device_claim(f"wants{at}", *requests, **_some(rng, 0.4, constraints=[same])))
    # A pod lists its claims in this order. In another, kube-scheduler 1.34 gives up on some nodes that would do.
    items.insert(0, b.device_claim("all", _request(rng, "all", allocationMode="All")))
    items.append(
        b.device_claim("admin", _request(rng, "admin", adminAccess=True, **_some(rng, 0.5, allocationMode="All")))
    )
    return items, [each["metadata"]["name"] for each in items if each["kind"] == "ResourceClaim"]


def verdicts(plane, seed, pods):
    """For each pod, the cluster with it, and the nodes that pass."""
    rng, lacking = random.Random(seed), {f"example.com/{name}": "1" for name in NODES}
    field, (items, claims) = ("claims", volumes(rng)) if seed % 2 else ("devices", devices(rng))
    for name in NODES:
        items.append(b.node(name, rng.choice([*ZONES, *ZONES, None]), amounts=lacking | {f"example.com/{name}": "0"}))
    plane.call(
        "PATCH", "/api/v1/namespaces/default", {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}}
    )
    plane.create(*items)
    time.sleep(0.7)  # each kind reaches kube-scheduler on a watch of its own
    wishes = [{field: sorted(rng.sample(claims, rng.choice([1, 1, 2, 3])), key=claims.index)} for _ in range(pods)]
    probes = [
        b.pod(f"p{seed}-{at}", lacking, **wish, schedulerName="default-scheduler") for at, wish in enumerate(wishes)
    ]
    plane.create(*probes)
    for probe, wish in zip(probes, wishes, strict=True):
        said = until(lambda: plane.get(probe)["status"].get("conditions"))[0]["message"]  # noqa: B023
        yield [*items, b.pod("probe", **wish)], set(re.findall(r"Insufficient example.com/(\w+)", said)), said
    for collection in dict.fromkeys(path_of(each, named=False) for each in (*probes, *items)):
        plane.call("DELETE", f"{collection}?gracePeriodSeconds=0")
