"""Inputs for the benchmarks: the yardstick's scenarios, and harder ones made from them."""

import argparse
import importlib
import json
import os
import random
import sys
from collections import Counter
from pathlib import Path

from tests.live.plane import install

GPU = "nvidia.com/gpu"
ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Yardstick:
    """The folder with `scenarios.py`, `referee.py` and `bare_loop.py`."""

    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        sys.path.insert(0, str(self.folder))
        self.scenarios, self.referee, self.bare_loop = map(
            importlib.import_module, ("scenarios", "referee", "bare_loop")
        )

    def items(self, name, nodes, seed):
        rng = random.Random(seed)
        if name in HARD:
            return HARD[name](self.scenarios, nodes, rng)
        return self.scenarios.SCENARIOS[name](nodes, rng).items

    def policy(self, name):
        return self.folder / f"{name}.conf"

    def testbed(self):
        """Its module `testbed`, with a control plane's programs on the path."""
        os.environ["PATH"] = f"{install()}{os.pathsep}{os.environ['PATH']}"
        return importlib.import_module("testbed")


def yardstick_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("yardstick", type=Yardstick)
    parser.add_argument("--nodes", type=int, nargs="+", default=[10, 1000, 5000])
    parser.add_argument("--seed", type=int, default=23)
    return parser


def save(items, path):
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    return path


def _of_kind(items, kind):
    return [item for item in items if item["kind"] == kind]


def first_jobs(items, pods):
    """The first so many pods, with their PodGroups. A gang that is cut short needs only the pods that it keeps."""
    kept = _of_kind(items, "Pod")[:pods]
    sizes = Counter(pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"] for pod in kept)
    groups = [group for group in _of_kind(items, "PodGroup") if group["metadata"]["name"] in sizes]
    for at, group in enumerate(groups):
        if (size := sizes[group["metadata"]["name"]]) < group["spec"]["minMember"]:
            groups[at] = group | {"spec": {"queue": group["spec"]["queue"], "minMember": size}}
    return groups + kept


def a_tenth(items):
    """The same cluster with a tenth of the pods."""
    others = [item for item in items if item["kind"] not in ("Pod", "PodGroup")]
    return others + first_jobs(items, len(_of_kind(items, "Pod")) // 10)


def _gangs(scenarios, nodes, rng):
    """With no part shared between two objects, so that each can be changed."""
    return json.loads(json.dumps(scenarios.gangs(nodes, rng).items))


def fat_pods(scenarios, nodes, rng):
    """Pods of 4 KB, with `managedFields`."""
    items = _gangs(scenarios, nodes, rng)
    for index, pod in enumerate(_of_kind(items, "Pod")):
        env = [{"name": f"SETTING_{n}", "value": f"value-{index}-{n}"} for n in range(16)]
        fields = {f'k:{{"name":"{each["name"]}"}}': {".": {}, "f:name": {}, "f:value": {}} for each in env}
        managed = {"manager": "vc-controller-manager", "operation": "Update", "fieldsV1": {"f:env": fields}}
        pod["metadata"] |= {"uid": f"{rng.getrandbits(128):032x}", "managedFields": [managed, managed]}
        pod["metadata"]["labels"]["volcano.sh/task-index"] = str(index)
        pod["spec"]["containers"][0]["env"] = env
        pod["spec"]["volumes"] = [{"name": f"kube-api-access-{index}", "projected": {"sources": []}}]
        pod["spec"]["tolerations"] = [
            {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
            for key in ("not-ready", "unreachable")
        ]
    return items


def queue_tree(scenarios, nodes, rng):
    """1,000 queues in a tree ten deep. Run it under hierarchical `capacity`."""
    items = [item for item in _gangs(scenarios, nodes, rng) if item["kind"] != "Queue"]
    tree = scenarios.Cluster()
    for index in range(1, 1001):
        gpus = str(max(8 * nodes >> index.bit_length() - 1, 1))
        tree.queue(f"q{index}", parent=f"q{index // 2}" if index > 1 else "root", deserved={GPU: gpus})
    for group in _of_kind(items, "PodGroup"):
        group["spec"]["queue"] = f"q{rng.randint(501, 1000)}"
    return tree.items + items


def own_selectors(scenarios, nodes, rng):
    """A different node affinity on every job."""
    items, chosen = _gangs(scenarios, nodes, rng), {}
    names = [node["metadata"]["name"] for node in _of_kind(items, "Node")]
    for pod in _of_kind(items, "Pod"):
        avoided = chosen.setdefault(pod["metadata"]["labels"]["job"], rng.sample(names, 3))
        term = {"matchExpressions": [{"key": HOST, "operator": "NotIn", "values": avoided}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        pod["spec"]["affinity"] = {"nodeAffinity": required}
    return items


def preferences(scenarios, nodes, rng):
    """Preferred node and pod affinity on every pod."""
    items, chosen = _gangs(scenarios, nodes, rng), {}
    for pod in _of_kind(items, "Pod"):
        job = pod["metadata"]["labels"]["job"]
        zone = {"key": ZONE, "operator": "In", "values": [chosen.setdefault(job, f"zone-{rng.randrange(4)}")]}
        near = {"labelSelector": {"matchLabels": {"job": job}}, "topologyKey": ZONE}
        pod["spec"]["affinity"] = {
            "nodeAffinity": {PREFERRED: [{"weight": 10, "preference": {"matchExpressions": [zone]}}]},
            "podAffinity": {PREFERRED: [{"weight": 50, "podAffinityTerm": near}]},
        }
    return items


def many_resources(scenarios, nodes, rng):
    """50 extended resources, five for each job."""
    items, chosen = _gangs(scenarios, nodes, rng), {}
    names = [f"example.com/device-{index}" for index in range(50)]
    for node in _of_kind(items, "Node"):
        node["status"]["allocatable"] |= dict.fromkeys(names, "100")
    for pod in _of_kind(items, "Pod"):
        wanted = chosen.setdefault(pod["metadata"]["labels"]["job"], rng.sample(names, 5))
        pod["spec"]["containers"][0]["resources"]["requests"] |= dict.fromkeys(wanted, "1")
    return items


def one_gang(scenarios, nodes, rng):
    """One gang of five pods a node."""
    cluster, _, queues = scenarios.uniform_fleet(nodes)
    cluster.gang(queues[0], scenarios.role(5 * nodes, scenarios.resources(8000, 32 << 10, 1)))
    return cluster.items


def long_queue(scenarios, nodes, rng):
    """100,000 waiting jobs of one pod."""
    cluster, _, queues = scenarios.uniform_fleet(nodes)
    for _ in range(100_000):
        requests = scenarios.resources(
            rng.choice([2, 4, 8]) * 1000, rng.choice([8, 16]) << 10, rng.choice([1, 2, 4, 8])
        )
        cluster.gang(rng.choice(queues), scenarios.role(1, requests))
    return cluster.items


HARD = {
    make.__name__: make
    for make in (fat_pods, queue_tree, own_selectors, preferences, many_resources, one_gang, long_queue)
}
