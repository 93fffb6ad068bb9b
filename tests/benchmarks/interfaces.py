"""Every offline command from JSON and from YAML, and every plugin through Python, the command line and live.

python -m tests.benchmarks.interfaces ../shared/yardstick [--nodes 10 1000 5000] [--only commands] [--live-nodes 100]
"""

import argparse
import json
import tempfile
import time
from importlib.metadata import entry_points
from pathlib import Path

import yaml

import vcpolicy
from tests.benchmarks import live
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


def plugin_policies(folder):
    """Each plugin's name, and a policy file that adds it to the base. An extender would cost what its service does."""
    names = sorted(each.name for each in entry_points(group="vcpolicy") if issubclass(each.load(), Plugin))
    for name in [None, *(name for name in names if name not in ("gang", "predicates", "extender"))]:
        added = [{"name": name, "arguments": ARGUMENTS.get(name, {})}] if name else []
        path = folder / "policy.yaml"
        path.write_text(json.dumps({"actions": "enqueue, allocate, backfill", "tiers": [{"plugins": BASE + added}]}))
        yield name or "nothing", path


def time_plugins(snapshots, folder):
    loaded = {nodes: vcpolicy.load_snapshot(snapshot) for nodes, snapshot in snapshots.items()}
    middle = sorted(snapshots)[len(snapshots) // 2]
    table("Added to gang and predicates", *(f"Cycle, {nodes} (ms)" for nodes in loaded), f"`schedule`, {middle} (s)")
    for name, path in plugin_policies(folder):
        policy = vcpolicy.load_policy(path)
        cycles = [min(vcpolicy.schedule(each, policy).seconds["cycle"] for _ in range(2)) for each in loaded.values()]
        whole = run("schedule", snapshots[middle], "--policy", path)[1]
        row(name, *(f"{1000 * cycle:.0f}" for cycle in cycles), f"{whole:.2f}")


def time_plugins_live(yardstick, snapshot, folder):
    options = argparse.Namespace(yardstick=yardstick.folder, quiet=20, wrap="", arrivals=0, volcano=None)
    table("Added to gang and predicates, live", "Start to last bind (s)", "Bound", "Waiting", "Faults")
    for name, path in plugin_policies(folder):
        got = live.measure("vcpolicy", snapshot, options, path)
        row(name, got["startToLastBindSeconds"], got["bound"], got["waiting"] - got["bound"], got["faults"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("yardstick", type=Yardstick)
    parser.add_argument("--nodes", type=int, nargs="+", default=[10, 1000, 5000])
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--only", choices=["commands", "plugins", "live"])
    parser.add_argument("--live-nodes", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, yardstick = Path(name), options.yardstick

        def gangs(nodes):
            return save(yardstick.items("gangs", nodes, options.seed), folder / f"{nodes}.json")

        if options.only in (None, "commands"):
            time_commands(yardstick, {nodes: gangs(nodes) for nodes in options.nodes}, folder)
        if options.only in (None, "plugins"):
            time_plugins({nodes: gangs(nodes) for nodes in options.nodes}, folder)
        if options.only in (None, "live"):
            time_plugins_live(yardstick, gangs(options.live_nodes), folder)


if __name__ == "__main__":
    main()
