"""Loading and one cycle through the command line, beside the yardstick's limits, with the referee's verdict.

python -m tests.benchmarks.cycle ../shared/yardstick [--nodes 1000 5000] [--seed 7] [--only gangs singles]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.inputs import HARD, Yardstick, save
from tests.benchmarks.timing import row, run, table

TREE = """
actions: enqueue, allocate, backfill
tiers:
- plugins: [{name: priority}, {name: gang}, {name: conformance}]
- plugins: [{name: drf}, {name: predicates}, {name: capacity, enableHierarchy: true}]
- plugins: [{name: nodeorder}, {name: binpack}]
"""
RUNS = [
    *((name, "default") for name in ("gangs", "singles", "affinity", "backlog")),
    ("reclaim", "reclaim"),
    ("backlog", "reclaim+preempt"),
    *((name, "tree" if name == "queue_tree" else "default") for name in HARD),
]


def policy_file(yardstick, name, folder):
    if name in ("default", "reclaim", "packing"):
        return yardstick.policy(name)
    text = TREE if name == "tree" else yardstick.policy("reclaim").read_text().replace("reclaim,", "preempt, reclaim,")
    (folder / "policy.yaml").write_text(text)
    return folder / "policy.yaml"


def json_seconds(path):
    """In a process of its own, like the load that it is compared with."""
    load = "json.loads(open(sys.argv[1], 'rb').read())"
    code = f"import json, sys; from time import perf_counter as now; start = now(); {load}; print(now() - start)"
    return float(subprocess.check_output([sys.executable, "-c", code, path]))


def measure(yardstick, name, policy, nodes, options, folder):
    items = yardstick.items(name, nodes, options.seed)
    snapshot, rules = save(items, folder / "snapshot.json"), policy_file(yardstick, policy, folder)
    runs = [run("schedule", snapshot, "--policy", rules, "--format", "json") for _ in range(options.repeat)]
    plans = [json.loads(output) for output, _, _ in runs]
    # The referee knows the yardstick's own constraints only, and holds every gang whole even where the policy does not.
    judged = name not in ("own_selectors", "preferences") and policy != "reclaim+preempt"
    return {
        "pods": sum(item["kind"] == "Pod" for item in items),
        "plan": plans[0],
        "cycle": min(plan["seconds"]["cycle"] for plan in plans),
        "load": min(plan["seconds"]["load"] for plan in plans),
        "peak": runs[0][2],
        "json": min(json_seconds(snapshot) for _ in range(options.repeat)),
        "bare": yardstick.bare_loop.seconds(items) if name in ("gangs", "singles") else None,
        "faults": yardstick.referee.judge(items, plans[0])["faults"] if judged else "",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("yardstick", type=Yardstick)
    parser.add_argument("--nodes", type=int, nargs="+", default=[1000])
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--repeat", type=int, default=3, help="the best of so many runs counts")
    parser.add_argument("--only", nargs="+", help="these inputs, besides gangs")
    options = parser.parse_args()
    counts = ("Input", "Policy", "Nodes", "Pods", "Bound", "Evicted", "Faults")
    table(*counts, "Cycle", "/ bare loop", "/ gangs", "Per pod / gangs", "Load", "/ json.loads", "Peak MiB")
    with tempfile.TemporaryDirectory() as folder:
        for nodes in options.nodes:
            gangs = None
            for name, policy in RUNS:
                if gangs and options.only and name not in options.only:
                    continue
                got = measure(options.yardstick, name, policy, nodes, options, Path(folder))
                gangs = gangs or got
                ratio = got["cycle"] / gangs["cycle"]
                cells = [
                    *(name, policy, f"{nodes:,}", f"{got['pods']:,}"),
                    *(f"{len(got['plan'][part]):,}" for part in ("binds", "evictions")),
                    *(
                        got["faults"],
                        f"{got['cycle']:.2f} s",
                        f"{got['cycle'] / got['bare']:.1f}" if got["bare"] else "",
                    ),
                    *(f"{ratio:.1f}", f"{ratio * gangs['pods'] / got['pods']:.1f}"),
                    *(f"{got['load']:.2f} s", f"{got['load'] / got['json']:.1f}"),
                ]
                row(*cells, got["peak"])


if __name__ == "__main__":
    main()
