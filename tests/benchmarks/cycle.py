"""Loading and one cycle through the command line, beside the yardstick's limits, with the referee's verdict.

python -m tests.benchmarks.cycle YARDSTICK [--nodes 1000 5000] [--seed 7] [--only singles fat_pods]
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.benchmarks.inputs import HARD, a_tenth, save, yardstick_parser
from tests.benchmarks.timing import each, figure, run

TREE = """
actions: enqueue, allocate, backfill
tiers:
- plugins: [{name: priority}, {name: gang}, {name: conformance}]
- plugins: [{name: drf}, {name: predicates}, {name: capacity, enableHierarchy: true}]
- plugins: [{name: nodeorder}, {name: binpack}]
"""
# The input, the policy, and how many times the cycle on `gangs` it may take.
AGAINST_GANGS = [
    ("affinity", "default", 3),
    ("backlog", "default", 1),
    ("reclaim", "reclaim", 3),
    ("backlog", "reclaim and preempt", 3),
]
LEAST_NODES = 200
"""Below this a cycle takes milliseconds. The bare loop does not run, nor do the yardstick's inputs have targets."""


@dataclass
class Run:
    nodes: int
    pods: int
    cycle: float
    load: float
    json: float
    bare: float | None
    peak: int
    verdict: dict


class Bench:
    def __init__(self, options, folder):
        self.options, self.yardstick, self.folder, self.runs = options, options.yardstick, folder, []

    def policy(self, name):
        if name in ("default", "reclaim"):
            return self.yardstick.policy(name)
        reclaim = self.yardstick.policy("reclaim").read_text()
        (self.folder / "policy.yaml").write_text(
            TREE if name == "tree" else reclaim.replace("reclaim,", "preempt, reclaim,")
        )
        return self.folder / "policy.yaml"

    def measure(self, name, nodes, policy="default", change=list):
        items, repeats = change(self.yardstick.items(name, nodes, self.options.seed)), range(self.options.repeat)
        snapshot = save(items, self.folder / "snapshot.json")
        outputs = [run("schedule", snapshot, "--policy", self.policy(policy), "--format", "json") for _ in repeats]
        plans = [json.loads(output) for output, _, _ in outputs]
        # The referee knows the yardstick's own constraints only, and holds gangs whole even where the policy does not.
        judged = name not in ("own_selectors", "preferences") and policy != "reclaim and preempt"
        verdict = self.yardstick.referee.judge(items, plans[0]) if judged else {"faults": 0}
        if verdict["faults"]:
            raise SystemExit(f"{name} on {nodes} nodes: {verdict}")
        has_limit = name in ("gangs", "singles") and nodes >= LEAST_NODES
        result = Run(
            nodes,
            sum(item["kind"] == "Pod" for item in items),
            *(min(plan["seconds"][part] for plan in plans) for part in ("cycle", "load")),
            json_seconds(snapshot),
            min(self.yardstick.bare_loop.seconds(items) for _ in repeats) if has_limit else None,
            outputs[0][2],
            verdict,
        )
        self.runs.append(result)
        return result

    def row(self, work, runs, ratios, against, most, from_nodes=0):
        met = all(ratio <= most for ratio, one in zip(ratios, runs, strict=True) if one.nodes >= from_nodes)
        result = each([1000 * one.cycle for one in runs], " ms", 0)
        target = f"{most} ×" + (f" from {from_nodes} nodes" if from_nodes else "")
        figure(work, [one.nodes for one in runs], result, each(ratios, f" × {against}", 1), target, met)


def json_seconds(path):
    """In a process of its own, like the load that it is compared with."""
    load = "json.loads(open(sys.argv[1], 'rb').read())"
    code = f"import json, sys; from time import perf_counter as now; start = now(); {load}; print(now() - start)"
    return float(subprocess.check_output([sys.executable, "-c", code, path]))


def main(bench):
    sizes, only = bench.options.nodes, bench.options.only

    def wanted(name):
        return not only or name in only

    gangs = [bench.measure("gangs", nodes) for nodes in sizes]
    for name in filter(wanted, ("gangs", "singles")):
        runs = gangs if name == "gangs" else [bench.measure(name, nodes) for nodes in sizes]
        bench.row(
            f"`{name}`", runs, [one.bare and one.cycle / one.bare for one in runs], "the bare loop", 4, LEAST_NODES
        )
    for name, policy, most in (entry for entry in AGAINST_GANGS if wanted(entry[0])):
        runs = [bench.measure(name, nodes, policy) for nodes in sizes]
        ratios = [one.cycle / plain.cycle for one, plain in zip(runs, gangs, strict=True)]
        work = f"`{name}`" + (f", under {policy}" if " " in policy else "")
        bench.row(work, runs, ratios, "`gangs`", most, LEAST_NODES)
        if name == "reclaim":
            evicted, waiting = ([one.verdict[key] for one in runs] for key in ("evicted", "waiting"))
            beside = each(waiting, " wait", 0)
            figure("Pods that it evicts", sizes, each(evicted, "", 0), beside, "One for each", evicted == waiting)
    growth = {}
    for name in filter(wanted, HARD):
        policy = "tree" if name == "queue_tree" else "default"
        runs = [bench.measure(name, nodes, policy) for nodes in sizes]
        ratios = [one.cycle / one.pods * plain.pods / plain.cycle for one, plain in zip(runs, gangs, strict=True)]
        bench.row(HARD[name].__doc__.partition(".")[0], runs, ratios, "`gangs` for each pod", 5)
        whole, tenth = runs[-1], bench.measure(name, sizes[-1], policy, a_tenth)
        scale = 10 * tenth.pods / whole.pods
        growth[name] = (whole.cycle / tenth.cycle * scale, whole.peak / tenth.peak * scale)
    if growth:
        time, memory = map(max, zip(*growth.values(), strict=True))
        print(growth)
        result = f"{time:.1f} × the time, {memory:.1f} × the memory"
        figure("Ten times the pods: the worst of those", sizes[-1], result, "", "12 ×", max(time, memory) <= 12)
    worst = max(one.load / one.json for one in bench.runs if one.nodes >= LEAST_NODES)
    loads = each([1000 * one.load for one in gangs], " ms", 0)
    figure("Loading `gangs`", sizes, loads, f"Any input: at most {worst:.1f} × `json.loads`", "5 ×", worst <= 5)
    if wanted("large"):
        large = bench.measure("gangs", 15000)
        result, beside = f"{large.cycle:.1f} s, {large.peak} MiB", f"{large.cycle / large.bare:.1f} × the bare loop"
        figure(f"`gangs`, {large.pods:,} pods", 15000, result, beside, "1.5 GiB", large.peak <= 1536)
    if wanted("openb"):
        trace = bench.measure("openb", 1523)
        share = trace.verdict["gpuPercent"]
        figure("Alibaba's trace `openb`", 1523, f"{trace.cycle:.2f} s, {share}% of GPUs", "", "99%", share >= 99)


if __name__ == "__main__":
    parser = yardstick_parser(__doc__)
    parser.add_argument("--repeat", type=int, default=3, help="the best of so many runs counts")
    parser.add_argument("--only", nargs="+", help="these inputs")
    with tempfile.TemporaryDirectory() as folder:
        main(Bench(parser.parse_args(), Path(folder)))
