"""cpsat against greedy: python -m tests.benchmarks.solvers YARDSTICK [PART...]

Every plan goes to the yardstick's referee, and a fault ends the benchmark. `live` runs on a real API server.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.inputs import Yardstick, save
from tests.benchmarks.timing import figure, run
from vcpolicy.api import counted

PARTS = ("packing", "overrun", "gangs", "live")


def span(values, unit, form="g"):
    return " to ".join(dict.fromkeys(format(each, form) for each in (min(values), max(values)))) + unit


def judged(verdict, what):
    if verdict["faults"]:
        raise SystemExit(f"{what}: {verdict['firstFaults']}")
    return verdict


class Bench:
    def __init__(self, yardstick, folder, seeds):
        self.yardstick, self.folder, self.seeds = yardstick, folder, seeds

    def _pairs(self, scenario, nodes, policy, limit, seeds):
        """Greedy's runs and cpsat's, one of each for each seed."""
        runs = {"greedy": [], "cpsat": []}
        for seed in seeds:
            items = self.yardstick.items(scenario, nodes, seed)
            inputs = save(items, self.folder / "snapshot.json"), "--policy", self.yardstick.policy(policy)
            for solver, ours in runs.items():
                output, _, peak = run(
                    "schedule", *inputs, f"--solver={solver}", f"--time-limit={limit}s", "--format=json"
                )
                plan = json.loads(output)
                verdict = judged(self.yardstick.referee.judge(items, plan), f"{solver} on {scenario}, seed {seed}")
                ours.append({"gpus": verdict["gpuPercent"], "seconds": plan["seconds"]["cycle"], "MiB": peak})
        return runs.values()

    def packing(self):
        for scenario, nodes, policy, limit, seeds, target in (
            ("planted", 200, "packing", 10, self.seeds, 100),
            ("planted", 200, "default", 10, self.seeds, 99),
            ("planted", 1000, "packing", 10, self.seeds, 99.5),
            ("planted", 5000, "packing", 10, self.seeds[:1], None),
            ("openb", 1523, "packing", 30, self.seeds[:1], 99.5),
        ):
            plain, searched = self._pairs(scenario, nodes, policy, limit, seeds)
            gpus, seconds = [each["gpus"] for each in searched], [each["seconds"] for each in searched]
            figure(
                f"GPUs allocated on `{scenario}` under `{policy}`, {limit} s limit, {counted(len(seeds), 'seed')}",
                nodes,
                f"{span(gpus, '%')} in {span(seconds, ' s', '.1f')}",
                f"greedy {span([each['gpus'] for each in plain], '%')}",
                f"{target}%" if target else "",
                target and min(gpus) >= target,
            )

    def overrun(self, limit=2):
        cases = {"planted": "default", "backlog": "default", "reclaim": "reclaim"}
        ratios, peaks = [], []
        for scenario, policy in cases.items():
            (plain,), (searched,) = self._pairs(scenario, 5000, policy, limit, self.seeds[:1])
            ratios.append(searched["seconds"] / (plain["seconds"] + limit))
            peaks.append(searched["MiB"])
        work = f"The cycle over greedy's plus a {limit} s limit, worst of {', '.join(f'`{name}`' for name in cases)}"
        met = max(ratios) <= 1.1 and max(peaks) < 2048
        figure(work, 5000, f"{max(ratios):.2f} ×", f"{max(peaks)} MiB", "1.1 ×, 2 GiB", met)

    def gangs(self):
        pairs = self._pairs("gangs", 1000, "default", 10, self.seeds[:3])
        plain, searched = (statistics.median(each["seconds"] for each in runs) for runs in pairs)
        beside = f"{searched / plain:.2f} × greedy"
        figure(
            "The cycle on `gangs`, where all fits", 1000, f"{searched:.2f} s", beside, "1.2 ×", searched <= 1.2 * plain
        )

    def _on_testbed(self, scenario, nodes, quiet):
        testbed, policy = self.yardstick.testbed(), self.folder / "live.conf"
        policy.write_text(self.yardstick.policy("packing").read_text() + "solver: {name: cpsat, timeLimit: 10s}\n")
        flags = "--kubeconfig={kubeconfig}", "--leader-elect=false", f"--scheduler-conf={policy}"
        options = argparse.Namespace(
            snapshot=save(self.yardstick.items(scenario, nodes, self.seeds[0]), self.folder / "snapshot.json"),
            command=[sys.executable, "-m", "vcpolicy", "run", *flags],
            crds=testbed.CRDS,
            scheduler_name="volcano",
            quiet=quiet,
            arrivals=8,
            log=None,
        )
        got = judged(testbed.measure(options), f"live on {scenario}")
        median, worst = got["arrivalMedianMs"], f"At most {got['arrivalMaxMs']} ms"
        work = f"Live, a gang arrives after `{scenario}`"
        figure(work, nodes, f"Bound in a median of {median} ms", worst, "50 ms", median <= 50)
        return got

    def live(self):
        self._on_testbed("backlog", 1000, quiet=3)
        got = self._on_testbed("planted", 200, quiet=12)
        gpus, beside = got["gpuPercent"], f"{got['startToLastBindSeconds']:.1f} s to the last bind"
        figure("Live, GPUs allocated on `planted` under `packing`", 200, f"{gpus:g}%", beside, "99.5%", gpus >= 99.5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("yardstick", type=Yardstick)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[201, 202, 203, 204, 205])
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.yardstick, Path(folder), options.seeds)
        for part in options.parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
