"""The cycle with ten pods a node that need cards, volumes or devices, as a multiple of the `gangs` cycle.

python -m tests.benchmarks.devices ../shared/yardstick [--nodes 1000] [--seed 7] [--only vgpu]
python -m tests.benchmarks.devices ../shared/yardstick --volcano VC_SCHEDULER CRDS    compares vGPU annotations
"""

import argparse
import json
import random
import re
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import yaml

from tests.benchmarks.inputs import GPU, Yardstick, save
from tests.benchmarks.timing import figure
from tests.plugins.devices import builders as b
from vcpolicy import load_policy, load_snapshot, schedule
from vcpolicy.cluster.objects import Pod

IDS = "volcano.sh/vgpu-ids-new"
CARD = 81920


def _kinds(items, *kinds):
    return [[item for item in items if item["kind"] == kind] for kind in kinds]


def _ask(items, rng, choices):
    """Gives every pod one of the choices; pods of a job that were alike stay so."""
    chosen = {}
    for pod in _kinds(items, "Pod")[0]:
        resources = pod["spec"]["containers"][0]["resources"]
        key = pod["metadata"]["labels"]["job"], str(resources)
        more = chosen.setdefault(key, rng.choice(choices))
        resources["requests"].pop(GPU, None)
        resources["requests"] |= more
        resources["limits"] = more
    return items


def vgpu(items, rng, number=1):
    for node in _kinds(items, "Node")[0]:
        cards = b.vgpu_node(node["metadata"]["name"], *[CARD] * 8)
        node["metadata"]["annotations"] = cards["metadata"]["annotations"]
        node["status"]["allocatable"] |= {k: v for k, v in cards["status"]["allocatable"].items() if "vgpu" in k}
    return _ask(items, rng, [b.vgpu(size << 10, cores, number) for size in (4, 10, 20, 40) for cores in (10, 25, 50)])


def local_volumes(items, rng):
    nodes, pods = _kinds(items, "Node", "Pod")
    names = [node["metadata"]["name"] for node in nodes]
    items += [b.storage_class(), *(b.volume(f"{name}-{n}", "100Gi", on=name) for name in names for n in range(12))]
    return _claiming(items, pods, rng)


def provisioned_volumes(items, rng):
    nodes, pods = _kinds(items, "Node", "Pod")
    items += [b.storage_class(provisioner=b.CSI), *(b.csi_node(node["metadata"]["name"], 16) for node in nodes)]
    return _claiming(items, pods, rng)


def _claiming(items, pods, rng):
    for pod in pods:
        items.append(b.claim(name := pod["metadata"]["name"], f"{rng.randint(1, 100)}Gi"))
        pod["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    return items


def resource_claims(items, rng):
    nodes, pods = _kinds(items, "Node", "Pod")
    items.append(b.device_class())
    for name in (node["metadata"]["name"] for node in nodes):
        items.append(
            b.device_slice(name, *(b.device(f"g{n}", uuid=f"{name}-{n}", model="h100") for n in range(12)), on=name)
        )
    for pod in pods:
        items.append(
            b.device_claim(
                name := pod["metadata"]["name"], b.request("gpu", f'device.attributes["{b.DRIVER}"].model == "h100"')
            )
        )
        pod["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimName": name}]
    return items


def numa(items, rng):
    nodes, pods = _kinds(items, "Node", "Pod")
    for pod in pods:
        resources = pod["spec"]["containers"][0]["resources"]
        resources["limits"] = resources["requests"]
    return [*items, *(b.numa(node["metadata"]["name"], "single-numa-node", "0-63", cells=8) for node in nodes)]


def _cards(order, **more):
    return b.deviceshare(VGPUEnable=True, SchedulePolicy=order, **more)


RUNS = {
    "vgpu": ("vGPU pods", vgpu, _cards("binpack"), 4),
    "vgpu-scored": ("vGPU pods, with `deviceshare.ScheduleWeight`", vgpu, _cards("binpack", ScheduleWeight=10), 4),
    "vgpu-two-cards": ("vGPU pods, two cards each", partial(vgpu, number=2), _cards("binpack"), 4),
    "fragmentation": ("`fragmentation` added to the default policy", None, {"name": "fragmentation"}, 4),
    "local-volumes": ("Pods that each bind a local volume", local_volumes, None, 5),
    "provisioned-volumes": ("Pods that each have a volume provisioned", provisioned_volumes, None, 5),
    "resource-claims": ("Pods that each claim a device by a CEL selector", resource_claims, None, 5),
    "numa": ("Guaranteed pods under `numa-aware`", numa, {"name": "numa-aware"}, 5),
}
"""The row's name, the change to `gangs`, the plugin to add, and the target."""


def prepare(yardstick, change, plugin, nodes, seed, folder):
    items = json.loads(json.dumps(yardstick.items("gangs", nodes, seed)))
    policy = yaml.safe_load(yardstick.policy("default").read_text())
    policy["tiers"][-1]["plugins"] += [plugin] if plugin else []
    (folder / "policy.yaml").write_text(json.dumps(policy))
    snapshot = save(change(items, random.Random(seed)) if change else items, folder / "snapshot.json")
    return load_snapshot(snapshot), load_policy(folder / "policy.yaml")


def check(binds, pods):
    """From the plan's JSON alone: all are placed, no card is overfilled, and no volume or device is given twice."""
    assert len(binds) == pods
    used, given = Counter(), Counter()
    for bind in binds:
        for card, memory, cores in re.findall(
            r"([^,:;]+),NVIDIA,(\d+),(\d+)", bind.get("annotations", {}).get(IDS, "")
        ):
            used.update({(card, 10): 1, (card, CARD): int(memory), (card, 100): int(cores)})
        given.update(each["volume"] for each in bind.get("volumes", ()) if each["volume"])
        given.update(device for each in bind.get("resourceClaims", ()) for device in each["devices"])
    assert all(amount <= most for (_, most), amount in used.items()) and set(given.values()) <= {1}


def beside_volcano(program, crds):
    """Both schedulers place the same pods, one after another, on a real API server."""
    from tests.benchmarks.live_churn import cluster
    from tests.benchmarks.live_volcano import peer
    from tests.live.plane import until
    from tests.live.schedulers import InProcess

    asks = [[b.vgpu(3000, 30)], [b.vgpu(2000, number=2)], [b.vgpu(6000, 50), {"cpu": "1"}, b.vgpu(7000)], [b.vgpu()]]
    pods = [b.pod(f"p{at}", *containers, job=f"p{at}") for at, containers in enumerate(asks)]
    with cluster(crds) as plane:
        plane.create(b.queue(), b.vgpu_node("a", *[16000] * 6), *(b.group(f"p{at}", 1) for at in range(len(pods))))
        for order in ("", "binpack", "spread"):
            (path := plane.home / "policy.yaml").write_text(b.policy_text(_cards(order)))
            flags, found = [f"--scheduler-conf={path}", "--leader-elect=false"], []
            for scheduler in (peer(plane, program, *flags, "--schedule-period=50ms"), InProcess(plane, flags)):
                with scheduler:
                    # Volcano sees a node's cards only in an update that follows its first cycle.
                    plane.create(first := b.pod("first", job="p0"))
                    until(plane.placed)
                    plane.delete(first)
                    plane.patch(b.node("a"), {"metadata": {"labels": {"round": f"{order}{len(found)}"}}})
                    time.sleep(1)
                    for count, pod in enumerate(pods, 1):
                        plane.create(pod)
                        until(lambda: len(plane.placed()) == count)  # noqa: B023
                found.append(
                    re.sub(r'"\d{10}"', '"TIME"', json.dumps([p["metadata"]["annotations"] for p in plane.pods()]))
                )
                plane.delete(*pods)
            print(
                f"SchedulePolicy {order!r}:",
                "the same annotations" if found[0] == found[1] else "\n".join(["", *found]),
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("yardstick", type=Yardstick)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--volcano", nargs=2, type=Path)
    options = parser.parse_args()
    if options.volcano:
        beside_volcano(*options.volcano)
        return
    with tempfile.TemporaryDirectory() as folder:
        plain = prepare(options.yardstick, None, None, options.nodes, options.seed, Path(folder))
        for work, change, plugin, target in map(RUNS.get, options.only):
            changed = prepare(options.yardstick, change, plugin, options.nodes, options.seed, Path(folder))
            check(binds := schedule(*changed).to_json()["binds"], sum(isinstance(o, Pod) for o in changed[0].objects))
            rounds = [[schedule(*each).seconds["cycle"] for each in (plain, changed)] for _ in range(options.repeat)]
            gangs, seconds = map(min, zip(*rounds, strict=True))
            result, ratio = f"{len(binds):,} pods in {seconds:.2f} s", seconds / gangs
            figure(work, options.nodes, result, f"{ratio:.1f} × `gangs`", f"{target} ×", ratio <= target)


if __name__ == "__main__":
    main()
