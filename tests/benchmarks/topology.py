"""Topology-bound gangs against plain ones: python -m tests.benchmarks.topology [--nodes 1000] [--seed 1]

Each workload has the pods of the yardstick's `gangs`.
The network has racks of 16 nodes, blocks of 8 racks and zones of 4 blocks.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import vcpolicy

YARDSTICK = Path(__file__).resolve().parents[3] / "shared" / "yardstick"
TIERS = (("rack", 16), ("block", 128), ("zone", 512))
PARTITION, GROUP = "volcano.sh/partition-id", "scheduling.k8s.io/group-name"


def hyper_nodes(nodes):
    for tier, (name, size) in enumerate(TIERS, 1):
        for first in range(0, nodes, size):
            if tier == 1:
                label = {"matchLabels": {"example.com/rack": f"rack-{first // size}"}}
                members = [{"type": "Node", "selector": {"labelMatch": label}}]
            else:
                below, step = TIERS[tier - 2]
                members = [
                    {"type": "HyperNode", "selector": {"exactMatch": {"name": f"{below}-{node // step}"}}}
                    for node in range(first, min(first + size, nodes), step)
                ]
            yield {
                "apiVersion": "topology.volcano.sh/v1alpha1",
                "kind": "HyperNode",
                "metadata": {"name": f"{name}-{first // size}"},
                "spec": {"tier": tier, "tierName": name, "members": members},
            }


def bound(spec, rng):
    """Within a rack, a block or a zone, or as close as can be."""
    tier = rng.randrange(4)
    spec["networkTopology"] = {"mode": "hard", "highestTierAllowed": tier} if tier else {"mode": "soft"}


def partitioned(spec, rng):
    """Within a block, and every eight pods within a rack."""
    spec["networkTopology"] = {"mode": "hard", "highestTierName": "block"}
    size = min(spec["minMember"], 8)
    spec["subGroupPolicy"] = [
        {
            "name": "stage",
            "matchLabelKeys": [PARTITION],
            "subGroupSize": size,
            "minSubGroups": spec["minMember"] // size,
            "networkTopology": {"mode": "hard", "highestTierName": "rack"},
        }
    ]


def merged(items):
    """Every 16 gangs become one, too large for a rack, that must stay within a zone."""
    groups, kept = {}, []
    for item in items:
        if item["kind"] == "PodGroup":
            if len(groups) % 16 == 0:
                head = item
                head["spec"] |= {"minMember": 0, "networkTopology": {"mode": "hard", "highestTierName": "zone"}}
                kept.append(head)
            groups[item["metadata"]["name"]] = head
        else:
            if item["kind"] == "Pod":
                head = groups[item["metadata"]["annotations"][GROUP]]
                item["metadata"]["annotations"][GROUP] = head["metadata"]["name"]
                item["metadata"]["name"] = f"{head['metadata']['name']}-{head['spec']['minMember']}"
                item["spec"].pop("nodeSelector", None)
                head["spec"]["minMember"] += 1
            kept.append(item)
    return kept


def each_group(change, items):
    rng = random.Random(len(items))
    for item in items:
        if item["kind"] == "PodGroup":
            change(item["spec"], rng)
        elif item["kind"] == "Pod":
            item["metadata"]["labels"][PARTITION] = str(int(item["metadata"]["name"].rpartition("-")[2]) // 8)
    return items


WORKLOADS = {
    "bound": partial(each_group, bound),
    "partitioned": partial(each_group, partitioned),
    "spanning racks": merged,
    "unbound, with the plugin": list,
}


def scenario(plain, nodes, change):
    items = change(json.loads(plain)["items"])
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": [*items, *hyper_nodes(nodes)]})


def best_of(snapshot, policy, runs):
    seconds = []
    for _ in range(runs):
        started = time.process_time()
        plan = vcpolicy.schedule(snapshot, policy)
        seconds.append(time.process_time() - started)
    return min(seconds), plan


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    command = [YARDSTICK / "scenarios.py", "gangs", f"--nodes={options.nodes}", f"--seed={options.seed}"]
    plain = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True).stdout
    default = (YARDSTICK / "default.conf").read_text()
    with tempfile.TemporaryDirectory() as folder:
        snapshot, policy = Path(folder, "snapshot.json"), Path(folder, "policy.yaml")
        base = None
        for name, change in {"gangs": None, **WORKLOADS}.items():
            snapshot.write_text(scenario(plain, options.nodes, change) if change else plain)
            policy.write_text(default + ("  - {name: network-topology-aware}\n" if change else ""))
            seconds, plan = best_of(vcpolicy.load_snapshot(snapshot), vcpolicy.load_policy(policy), options.runs)
            base = base or seconds
            racks = {(each.pod.group, int(each.node.rpartition("-")[2]) // TIERS[0][1]) for each in plan.binds}
            per_job = Counter(job for job, _ in racks)
            print(
                f"{name:26} {seconds:6.3f} s of CPU, {seconds / base:4.1f} times; {len(plan.binds)} pods bound, "
                f"{sum(job.waiting for job in plan.pod_groups)} wait; {len(racks) / len(per_job):.2f} racks a job"
            )


if __name__ == "__main__":
    main()
