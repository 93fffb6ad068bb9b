"""How fast the simulator is, and what reservation does for big gangs.

python -m tests.benchmarks.simulation [speed] [backlog] [reservation]
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from tests.benchmarks.timing import figure
from vcpolicy.offline.compact import snapshot
from vcpolicy.offline.simulate.recipe import Mix, Recipe
from vcpolicy.offline.simulate.study import Scenario, load_scenario
from vcpolicy.policy import load_policy

REPO = Path(__file__).resolve().parents[2]
GPU = "nvidia.com/gpu"


def kind(share, pods, gpus, duration, queue):
    size = {"pods": pods, "gpu": gpus, "cpu": 8 * gpus, "memory": f"{64 * gpus}Gi"}
    return {"share": share, **size, "duration": duration, "longest": "8h", "overestimate": 2, "queue": queue}


def timed(jobs, nodes, load, policy=None):
    """Three queues of single pods and gangs. The seconds taken, and the most jobs that waited."""
    kinds = {"one": kind(2, 1, 1, "1h", "a"), "two": kind(2, 1, 2, "1h", "b"), "four": kind(3, 1, 4, "1h", "c")}
    kinds |= {"gang": kind(3, 4, 4, "2h", "a")}
    cluster = snapshot(nodes={"node": {"count": nodes, "gpu": 8, "cpu": 96, "memory": "768Gi"}})
    recipe = Recipe("", Mix(jobs=jobs, load=load, kinds=kinds), dict.fromkeys(kinds, 0))
    started = time.perf_counter()
    summary = Scenario(cluster, recipe).replay(load_policy(policy)).run().summary()
    return time.perf_counter() - started, max(summary["series"]["waitingJobs"])


def speed():
    (few, _), (many, _) = timed(10_000, 1000, 0.75), timed(100_000, 1000, 0.75)
    beside, met = f"{many / few:.1f} × 10,000 jobs", many <= 120 and many / few <= 12
    figure("100,000 jobs at 75% load", 1000, f"{many:.0f} s", beside, "120 s, 12 ×", met)
    seconds, waiting = timed(100_000, 1000, 0.9)
    figure("The same at 90% load", 1000, f"{seconds:.0f} s", f"Up to {waiting:,.0f} wait", "120 s", seconds <= 120)


def backlog():
    for name in ("default", "lending", "preemption", "fairshare"):
        seconds, waiting = timed(10_000, 200, 1.3, REPO / f"policies/{name}.yaml")
        figure(f"10,000 jobs at 130% load, `{name}.yaml`", 200, f"{seconds:.0f} s", f"Up to {waiting:,.0f} wait")


def reservation():
    """The example workload: 90% load, with gangs of a quarter of the cluster. The mean of five seeds of 4,000 jobs."""
    examples = REPO / "examples/workloads"
    scenario = load_scenario(str(examples / "mixed.yaml"), [str(examples / "nodes.csv")])
    scenario.workload.mix.jobs = 4000
    holding = load_policy(REPO / "policies/reservation.yaml")
    without = tuple(tuple(use for use in tier if use.name != "reservation") for tier in holding.tiers)
    nodes = sum(each.kind == "Node" for each in scenario.cluster.objects)

    def means(policy):
        runs = [scenario.replay(policy, seed).run().summary() for seed in range(1, 6)]
        hours = fmean(run["waitBySize"]["9 to 64"]["p95"] / 3600 for run in runs)
        used = fmean(run["utilisation"][GPU] for run in runs)
        return hours, used, f"{hours:.1f} h; {used:.1%} of GPUs used"

    default, ours, bare = map(means, (load_policy(), holding, replace(holding, tiers=without)))
    met = ours[0] <= default[0] / 2 and ours[1] >= default[1] - 0.02
    work = "Big gangs' p95 wait at 90% load, `reservation.yaml`"
    figure(work, nodes, ours[2], f"Default policy: {default[2]}", "Half the wait, at most 2 points less use", met)
    figure("The same policy without its plugin", nodes, bare[2])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, backlog, reservation)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    for name in parser.parse_args().parts:
        parts[name]()
