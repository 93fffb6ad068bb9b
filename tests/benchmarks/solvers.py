"""Measure cpsat against greedy: python -m tests.benchmarks.solvers YARDSTICK [PART...]

The parts are packing, openb, overrun and gangs, and on a real API server live and backlog.
Every plan goes to the yardstick's referee. Each line ends with its target, and with whether that was met.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.live.plane import install


class Bench:
    def __init__(self, yardstick, folder, seeds):
        self.yardstick, self.folder, self.seeds = yardstick, folder, seeds

    def _tool(self, name, *arguments, **options):
        command = [sys.executable, self.yardstick / name, *map(str, arguments)]
        return subprocess.run(command, stdout=subprocess.PIPE, check=False, **options).stdout

    def snapshot(self, scenario, nodes, seed):
        path = self.folder / f"{scenario}-{nodes}-{seed}.json"
        if not path.exists():
            path.write_bytes(self._tool("scenarios.py", scenario, "--nodes", nodes, "--seed", seed))
        return path

    def schedule(self, snapshot, policy, solver, limit=10):
        plan = self.folder / "plan.json"
        command = [
            sys.executable,
            "-m",
            "vcpolicy",
            "schedule",
            snapshot,
            "--policy",
            self.yardstick / f"{policy}.conf",
        ]
        with plan.open("wb") as out:
            process = subprocess.Popen(
                [*command, f"--solver={solver}", f"--time-limit={limit}s", "--format=json"], stdout=out
            )
            usage = os.wait4(process.pid, 0)[2]
        made, verdict = json.loads(plan.read_bytes()), json.loads(self._tool("referee.py", snapshot, plan))
        return verdict | made["solver"] | {"seconds": made["seconds"]["cycle"], "MiB": usage.ru_maxrss // 1024}

    def _allocation(self, scenario, nodes, policy, limit, target, seeds):
        for seed in seeds:
            snapshot = self.snapshot(scenario, nodes, seed)
            plain, run = (self.schedule(snapshot, policy, solver, limit) for solver in ("greedy", "cpsat"))
            figures = f"{plain['gpuPercent']}% -> {run['gpuPercent']}% in {run['seconds']:.1f} s, {run['status']}"
            met = run["gpuPercent"] >= target and not run["faults"]
            say(f"{scenario} {nodes} {policy} seed {seed}: {figures}, {run['faults']} faults", f"{target}%", met)

    def packing(self):
        for nodes, policy, target in ((200, "packing", 100), (200, "default", 99), (1000, "packing", 99.5)):
            self._allocation("planted", nodes, policy, 10, target, self.seeds)

    def openb(self):
        self._allocation("openb", 1523, "packing", 30, 99.5, self.seeds)

    def overrun(self):
        cases = [("planted", 5000, "packing", 10), ("planted", 5000, "default", 2), ("openb", 1523, "default", 2)]
        cases += [("planted", 1000, "default", 1), ("backlog", 5000, "default", 2), ("reclaim", 5000, "reclaim", 2)]
        for scenario, nodes, policy, limit in cases:
            snapshot = self.snapshot(scenario, nodes, self.seeds[0])
            plain, run = (self.schedule(snapshot, policy, solver, limit) for solver in ("greedy", "cpsat"))
            ratio = run["seconds"] / (plain["seconds"] + limit)
            figures = f"{run['seconds']:.2f} s is {ratio:.2f} of {plain['seconds']:.2f} + {limit} s, {run['MiB']} MiB"
            outcome = f"{plain['gpuPercent']}% -> {run['gpuPercent']}%, {run['status']}"
            met = ratio <= 1.1 and run["MiB"] < 2048 and not run["faults"]
            say(f"{scenario} {nodes} {policy}: {figures}, {outcome}", "1.1 and 2 GiB", met)

    def gangs(self):
        snapshot = self.snapshot("gangs", 1000, self.seeds[0])
        pairs = [
            [self.schedule(snapshot, "default", solver)["seconds"] for solver in ("greedy", "cpsat")] for _ in range(5)
        ]
        plain, run = map(statistics.median, zip(*pairs, strict=True))
        say(f"gangs 1000: {run:.3f} s is {run / plain:.2f} of {plain:.3f} s", "1.2", run <= 1.2 * plain)

    def _live(self, scenario, nodes, quiet):
        policy = self.folder / "live.conf"
        policy.write_text((self.yardstick / "packing.conf").read_text() + "solver: {name: cpsat, timeLimit: 10s}\n")
        scheduler = [sys.executable, "-m", "vcpolicy", "run", "--kubeconfig={kubeconfig}", "--leader-elect=false"]
        environment = os.environ | {"PATH": f"{install()}{os.pathsep}{os.environ['PATH']}"}
        arguments = self.snapshot(scenario, nodes, self.seeds[0]), "--arrivals=8", f"--quiet={quiet}", "--", *scheduler
        run = json.loads(self._tool("testbed.py", *arguments, f"--scheduler-conf={policy}", env=environment))
        met = run["gpuPercent"] >= 99.5 and not run["faults"] and run["arrivalMedianMs"] <= 50
        say(f"live {scenario} {nodes}: {json.dumps(run)}", "99.5% and 50 ms", met)

    def live(self):
        self._live("planted", 200, quiet=13)

    def backlog(self):
        self._live("backlog", 1000, quiet=10)


def say(figures, target, met):
    print(f"{figures} (target {target}: {'met' if met else 'MISSED'})", flush=True)


def main():
    parts = ["packing", "openb", "overrun", "gangs", "live", "backlog"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("yardstick", type=Path)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103, 104, 105])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.yardstick.resolve(), Path(folder), options.seeds)
        for part in options.parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
