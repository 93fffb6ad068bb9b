"""Every offline command from JSON and from YAML, and every plugin through Python and the command line.

python -m tests.benchmarks.interfaces ../shared/yardstick [--nodes 10 1000 5000] [--only commands]
"""

import argparse
import json
import tempfile
import time
from importlib.metadata import entry_points
from pathlib import Path

import yaml

import vcpolicy
from tests.benchmarks.inputs import Yardstick, save
from tests.benchmarks.timing import row, run, table
from vcpolicy.api import Plugin

BASE = [{"name": "gang"}, {"name": "predicates"}]
ARGUMENTS = {
    "deviceshare": {"deviceshare.VGPUEnable": True},
    "nodegroup": {"strict": False},
    "rules": {"filter": [{"name": "zoned", "require": '"topology.kubernetes.io/zone" in node.labels'}]},
    "sla": {"sla-waiting-time": "1h"},
    "tdm": {"tdm.revocable-zone.night": "22:00-06:00"},
}


def commands(yardstick, snapshot, folder):
    default, packing = yardstick.policy("default"), yardstick.policy("packing")
    case = folder / "case.yaml"
    case.write_text(json.dumps({"policy": str(default), "snapshot": str(snapshot), "expect": {"evictionCount": 0}}))
    return {
        "schedule": [snapshot, "--policy", default],
        "explain": [snapshot, "--policy", default, "--pod", "default/job-000001-0"],
        "test": [case],
        "diff": [default, packing, "--snapshot", snapshot],
        "compare": [snapshot, "--policy", default, packing, "--solver", "greedy"],
    }


def time_commands(yardstick, snapshots, folder):
    files, seconds = dict(snapshots), {}
    for nodes, snapshot in snapshots.items():
        files[f"{nodes} YAML"] = snapshot.with_suffix(".yaml")
        files[f"{nodes} YAML"].write_text(yaml.dump(json.loads(snapshot.read_bytes()), Dumper=yaml.CSafeDumper))
    for file in files.values():
        for name, arguments in commands(yardstick, file, folder).items():
            seconds.setdefault(f"`{name}`", []).append(run(name, *arguments)[1])
        started = time.perf_counter()
        vcpolicy.schedule(vcpolicy.load_snapshot(file), vcpolicy.load_policy(yardstick.policy("default")))
        seconds.setdefault("`vcpolicy.schedule()`, with loading", []).append(time.perf_counter() - started)
    table("Seconds on `gangs`, by nodes", *files)
    for name, each in seconds.items():
        row(name, *(f"{value:.2f}" for value in each))
    table("Without a snapshot", "Seconds")
    for arguments in (["--help"], ["validate", yardstick.policy("default")], ["plugins"], ["schema"]):
        row(f"`{arguments[0]}`", f"{run(*arguments)[1]:.2f}")


def time_plugins(_, snapshots, folder):
    loaded = {nodes: vcpolicy.load_snapshot(snapshot) for nodes, snapshot in snapshots.items()}
    names = sorted(each.name for each in entry_points(group="vcpolicy") if issubclass(each.load(), Plugin))
    middle = sorted(snapshots)[len(snapshots) // 2]
    table("Added to gang and predicates", *(f"Cycle, {nodes} (ms)" for nodes in loaded), f"`schedule`, {middle} (s)")
    # An extender costs what its service does.
    for name in [None, *(name for name in names if name not in ("gang", "predicates", "extender"))]:
        added = [{"name": name, "arguments": ARGUMENTS.get(name, {})}] if name else []
        path = folder / "policy.yaml"
        path.write_text(json.dumps({"actions": "enqueue, allocate, backfill", "tiers": [{"plugins": BASE + added}]}))
        policy = vcpolicy.load_policy(path)
        cycles = [min(vcpolicy.schedule(each, policy).seconds["cycle"] for _ in range(2)) for each in loaded.values()]
        whole = run("schedule", snapshots[middle], "--policy", path)[1]
        row(name or "nothing", *(f"{1000 * cycle:.0f}" for cycle in cycles), f"{whole:.2f}")


PARTS = {"commands": time_commands, "plugins": time_plugins}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("yardstick", type=Yardstick)
    parser.add_argument("--nodes", type=int, nargs="+", default=[10, 1000, 5000])
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--only", choices=PARTS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, yardstick = Path(name), options.yardstick
        snapshots = {n: save(yardstick.items("gangs", n, options.seed), folder / f"{n}.json") for n in options.nodes}
        for part in [options.only] if options.only else PARTS:
            PARTS[part](yardstick, snapshots, folder)


if __name__ == "__main__":
    main()
