"""Jobs with a topology limit against the same without: python -m tests.benchmarks.topology ../shared/yardstick

The network has racks of 16 nodes, blocks of 8 racks and zones of 4 blocks.
"""

import argparse
import json
import random
import tempfile
import time
from functools import partial
from pathlib import Path

import vcpolicy
from tests.benchmarks.inputs import Yardstick, save
from tests.benchmarks.timing import figure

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
    "Gangs, each kept to a rack, block or zone": ("gangs", partial(each_group, bound)),
    "The same in sub-groups of 8, each kept to a rack": ("gangs", partial(each_group, partitioned)),
    "Gangs too large for a rack": ("gangs", merged),
    "Gangs with a topology limit and pod affinity or spreading": ("affinity", partial(each_group, bound)),
    "One-pod jobs, each with a topology limit": ("singles", partial(each_group, bound)),
}
TARGET = 4


def without_limits(items):
    for item in items:
        if item["kind"] == "PodGroup":
            item["spec"].pop("networkTopology", None)
            item["spec"].pop("subGroupPolicy", None)
    return items


def prepared(yardstick, work, nodes, seed):
    """The snapshot and policy with the limits, and then with neither limits nor the plugin."""
    scenario, change = WORKLOADS[work]
    items = change(json.loads(json.dumps(yardstick.items(scenario, nodes, seed))))
    with tempfile.TemporaryDirectory() as folder:
        snapshot, plain, aware = Path(folder, "snapshot.json"), yardstick.policy("default"), Path(folder, "policy.yaml")
        aware.write_text(plain.read_text() + "  - {name: network-topology-aware}\n")
        return [
            (vcpolicy.load_snapshot(save([*items, *hyper_nodes(nodes)], snapshot)), vcpolicy.load_policy(aware)),
            (vcpolicy.load_snapshot(save(without_limits(items), snapshot)), vcpolicy.load_policy(plain)),
        ]


def timed(snapshot, policy):
    started = time.process_time()
    plan = vcpolicy.schedule(snapshot, policy)
    if plan.notices:
        raise SystemExit(plan.notices[0])
    return time.process_time() - started, len(plan.binds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("yardstick", type=Yardstick)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    for work in WORKLOADS:
        pair = prepared(options.yardstick, work, options.nodes, options.seed)
        runs = [[timed(*each) for each in pair] for _ in range(options.runs)]
        (seconds, binds), (plain, plain_binds) = map(min, zip(*runs, strict=True))
        result, ratio = f"{seconds:.2f} s; {binds:,} of {plain_binds:,} pods bound", seconds / plain
        figure(work, options.nodes, result, f"{ratio:.1f} × without the limits", f"{TARGET} ×", ratio <= TARGET)


if __name__ == "__main__":
    main()
