"""Checks the filters against kube-scheduler: python -m tests.benchmarks.filters PATH_OF_KUBE_SCHEDULER

Random pods are offered, one at a time, to random clusters on a real API server. Both must find the same number of
nodes feasible, and the node that kube-scheduler chooses must be one of ours. For pods with volumes or resource
claims, both must find the very same nodes.
"""

import argparse
import json
import random
import re
import sys
import time
from collections import Counter
from pathlib import Path

from tests.benchmarks import filters_claims
from tests.benchmarks.differential_plane import listed, load
from tests.benchmarks.live_churn import cluster
from tests.benchmarks.live_volcano import peer
from tests.benchmarks.timing import figure
from tests.live.plane import until
from tests.properties.generate import FILTERS, NOW, manifest, random_maker
from tests.properties.plain import Pod, key_of
from tests.properties.running import compiled, snapshot_of
from vcpolicy.api import BARRED, Options
from vcpolicy.engine.scheduler import examine

FEATURES = (*FILTERS, "namespaces", "terminating", "finished", "overfull", "best-effort")
POLICY = {"actions": "enqueue", "tiers": [{"plugins": [{"name": "predicates"}]}]}


def feasible(manifests):
    """The nodes that could take the one waiting pod now, and those that could once terminating pods have gone."""
    _, cycle = examine(snapshot_of(manifests), compiled(POLICY), NOW)
    ((shape,),) = (job.shapes for job in cycle.waiting if job.unplaced)
    return (
        {
            name
            for name, score in zip(cycle.nodes.names, Options(shape, (world,)).scores(), strict=True)
            if score > BARRED and not shape.statement.refusal
        }
        for world in (cycle.room.now, cycle.room.later)
    )


def verdict(plane, pod):
    """The node that kube-scheduler chooses and how many it found feasible, or None and 0."""

    def decided():
        stored = plane.get(pod)
        return stored["status"].get("conditions") and stored

    plane.create(pod)
    stored = until(decided)
    node, count = stored["spec"].get("nodeName"), 0
    if node:
        said = rf'Successfully bound pod to node" pod="{key_of(pod)}".* feasibleNodes=(\d+)'
        count = int(until(lambda: re.search(said, (plane.home / "peers.log").read_text()[-200_000:]))[1])
    plane.delete(pod)
    return stored, node, count


def compare(plane, seed, pods):
    rng = random.Random(seed)
    maker = random_maker(rng, FEATURES, always=rng.sample(["affinity", "anti-affinity", "spread"], 1))
    manifests = [each for each in maker.cluster(rng.randint(2, 5), rng.randint(1, 5), 0) if each["kind"] != "PodGroup"]
    # kube-scheduler keeps a node's ports as a set, so a pod that ends would free one that another pod still holds.
    load(plane, [each for each in manifests if each["kind"] != "Pod" or Pod(each).occupies or not Pod(each).ports])
    time.sleep(0.5)  # nodes and pods reach kube-scheduler on separate watches
    there = [each for kind in ("Node", "Pod", "Namespace") for each in listed(plane, kind)]
    for index in range(pods):
        labels, spec, _ = maker.template()
        namespace = "other" if maker.some("namespaces") else "default"
        spec |= {"schedulerName": "default-scheduler"}
        pod = manifest("v1", "Pod", f"probe-{seed}-{index}", namespace, {"labels": labels}, spec=spec)
        stored, node, count = verdict(plane, pod)
        # As written and as the API server stores it, with defaults filled in and label keys merged into selectors.
        for each in (pod, stored):
            waiting = each | {"spec": each["spec"] | {"schedulerName": "volcano", "nodeName": None}, "status": {}}
            now, later = feasible([*there, waiting])
            if len(now) != count or node not in (now or {None}):
                print(
                    f"seed {seed}: kube-scheduler chose {node} of {count}; we allow {sorted(now)} for {json.dumps(pod)}"
                )
                yield "different"
                break
        else:
            yield "both refuse" if not now else "both place" if now & later else "both find room, which we hold unsafe"


def compare_claims(plane, seed, pods):
    for manifests, theirs, said in filters_claims.verdicts(plane, seed, pods):
        ours = next(feasible(manifests))
        if ours != theirs:
            print(
                f"seed {seed}: we allow {sorted(ours)} for {json.dumps(manifests[-1]['spec'])}; kube-scheduler: {said}"
            )
        yield "different" if ours != theirs else "both place" if ours else "both refuse"


def report(work, results):
    counts = Counter(results)
    same, refused = counts.total() - counts["different"], counts["both refuse"]
    result, beside = f"{same:,} of {counts.total():,} agree", f"{refused:,} fit nowhere"
    figure(f"{work}, beside kube-scheduler", 0, result, beside, "all", not counts["different"])
    return counts["different"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scheduler", type=Path, help="the kube-scheduler program")
    parser.add_argument("--clusters", type=int, default=100)
    parser.add_argument("--pods", type=int, default=10, help="offered to each cluster")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.clusters)
    with cluster() as plane, peer(plane, options.scheduler, "--secure-port=0", "--leader-elect=false", "-v=2"):
        results = (result for seed in seeds for result in compare(plane, seed, options.pods))
        different = report("Feasible nodes of random pods", results)
    with filters_claims.cluster(options.scheduler) as plane:
        results = (result for seed in seeds for result in compare_claims(plane, seed, options.pods))
        different += report("Feasible nodes of random pods with volumes or resource claims", results)
    return different > 0


if __name__ == "__main__":
    sys.exit(main())
