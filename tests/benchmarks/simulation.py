"""How fast the simulator is, and what reservation does for big gangs.

python -m tests.benchmarks.simulation speed [--jobs 10000 100000] [--nodes 1000]
python -m tests.benchmarks.simulation reservation [--jobs 4000] [--seeds 5]
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from vcpolicy.offline.compact import snapshot
from vcpolicy.offline.simulate.recipe import Mix, Recipe
from vcpolicy.offline.simulate.study import Scenario, load_scenario
from vcpolicy.policy import load_policy

REPO = Path(__file__).resolve().parents[2]
GPU = "nvidia.com/gpu"


def kind(share, pods, gpus, duration, queue):
    size = {"pods": pods, "gpu": gpus, "cpu": 8 * gpus, "memory": f"{64 * gpus}Gi"}
    return {"share": share, **size, "duration": duration, "longest": "8h", "overestimate": 2, "queue": queue}


def speed(options):
    """Three queues of single pods and gangs."""
    kinds = {"one": kind(2, 1, 1, "1h", "a"), "two": kind(2, 1, 2, "1h", "b"), "four": kind(3, 1, 4, "1h", "c")}
    kinds |= {"gang": kind(3, 4, 4, "2h", "a")}
    cluster = snapshot(nodes={"node": {"count": options.nodes, "gpu": 8, "cpu": 96, "memory": "768Gi"}})
    for jobs in options.jobs or (10_000, 100_000):
        recipe = Recipe("", Mix(jobs=jobs, load=options.load, kinds=kinds), dict.fromkeys(kinds, 0))
        wall, cpu = time.perf_counter(), time.process_time()
        summary = Scenario(cluster, recipe, period=options.period).replay(load_policy(options.policy)).run().summary()
        print(
            f"{jobs:,} jobs on {options.nodes:,} nodes: {time.process_time() - cpu:.1f} s of CPU, "
            f"{time.perf_counter() - wall:.1f} s in all; {summary['cycles']:,} cycles, "
            f"{summary['utilisationUntilLastArrival'][GPU]:.1%} of GPUs used, "
            f"at most {max(summary['series']['waitingJobs']):.0f} jobs waiting",
            flush=True,
        )


def reservation(options):
    """The example workload: 90% load, with gangs of a quarter of the cluster."""
    examples = REPO / "examples/workloads"
    scenario = load_scenario(str(examples / "mixed.yaml"), [str(examples / "nodes.csv")])
    scenario.workload.mix.jobs = options.jobs[0] if options.jobs else 4000
    holding = load_policy(REPO / "policies/reservation.yaml")
    without = tuple(tuple(use for use in tier if use.name != "reservation") for tier in holding.tiers)
    policies = {
        "default": load_policy(),
        "reservation": holding,
        "the same without the plugin": replace(holding, tiers=without),
    }
    for name, policy in policies.items():
        runs = [scenario.replay(policy, seed).run().summary() for seed in range(1, options.seeds + 1)]
        gangs = [run["waitBySize"]["9 to 64"]["p95"] / 3600 for run in runs]
        print(
            f"{name}: gangs' p95 wait {fmean(gangs):.1f} h ({', '.join(f'{hours:.1f}' for hours in gangs)}); "
            f"all jobs' p95 wait {fmean(run['wait']['p95'] for run in runs) / 3600:.1f} h; "
            f"GPUs used {fmean(run['utilisation'][GPU] for run in runs):.1%}, "
            f"{fmean(run['utilisationUntilLastArrival'][GPU] for run in runs):.1%} until the last arrival",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("which", choices=["speed", "reservation"])
    parser.add_argument("--jobs", type=int, nargs="+")
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--load", type=float, default=0.75)
    parser.add_argument("--period", type=float, default=0.0, help="seconds")
    parser.add_argument("--policy")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    {"speed": speed, "reservation": reservation}[arguments.which](arguments)
