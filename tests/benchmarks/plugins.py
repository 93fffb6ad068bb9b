"""Each plugin on `gangs`: the cycle in Python, the whole `schedule` command, and the live scheduler.

python -m tests.benchmarks.plugins YARDSTICK [--nodes 10 1000 5000] [--only binpack drf]
"""

import json
import sys
import tempfile
import time
from collections import defaultdict, deque
from contextlib import ExitStack
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path

import vcpolicy
from tests.benchmarks.inputs import first_jobs, save, yardstick_parser
from tests.benchmarks.timing import each, figure, run
from tests.service import serving
from vcpolicy.api import Plugin

BASE = ["gang", "predicates"]
ARGUMENTS = {
    "deviceshare": {"deviceshare.VGPUEnable": True},
    "nodegroup": {"strict": False},
    "rules": {"filter": [{"name": "zoned", "require": '"topology.kubernetes.io/zone" in node.labels'}]},
    "sla": {"sla-waiting-time": "1h"},
    "tdm": {"tdm.revocable-zone.night": "22:00-06:00"},
}
LIVE_PODS = 200
"""Few, or the API server's time to bind them would hide the plugin's."""


def policies(folder, only, extender_url):
    names = sorted(entry.name for entry in entry_points(group="vcpolicy") if issubclass(entry.load(), Plugin))
    # The stand-in runs in this process, whose collector can pause it for longer than the default time-out.
    extender = {"urlPrefix": extender_url, "predicateVerb": "predicate", "httpTimeout": "1m"}
    arguments = ARGUMENTS | {"extender": {f"extender.{key}": value for key, value in extender.items()}}
    for name in [None, *(name for name in only or names if name not in BASE)]:
        plugins = [{"name": plugin, "arguments": arguments.get(plugin, {})} for plugin in [*BASE, name] if plugin]
        path = folder / f"{name}.yaml"
        path.write_text(json.dumps({"actions": "enqueue, allocate, backfill", "tiers": [{"plugins": plugins}]}))
        yield name or "No other", path


def offline_seconds(file, snapshot, policy_file):
    policy = replace(vcpolicy.load_policy(policy_file), extenders="ask")
    cycles = []
    while len(cycles) < 3 and sum(cycles) < 2:
        cycles.append((plan := vcpolicy.schedule(snapshot, policy)).seconds["cycle"])
    output, seconds, _ = run("schedule", file, "--policy", policy_file, "--call-extenders")
    if any(job.waiting for job in plan.pod_groups) or b"\nWaiting" in output:
        raise SystemExit(f"{policy_file.name} left pods waiting, so its time says nothing")
    return min(cycles), seconds


def live_seconds(testbed, plane, jobs, policy_file):
    """From the scheduler's start to its last bind. The jobs are made before, and deleted after."""
    plane.load(jobs)
    plane.bound.clear()
    pods, started = sum(item["kind"] == "Pod" for item in jobs), time.time()
    flags = [f"--kubeconfig={plane.kubeconfig}", f"--scheduler-conf={policy_file}", "--leader-elect=false"]
    with testbed.running([sys.executable, "-m", "vcpolicy", "run", *flags], plane.home / "scheduler.log") as scheduler:
        plane.settle(scheduler, pods, quiet=30)
    if len(plane.bound) != pods:
        raise SystemExit(f"{policy_file.name}: {len(plane.bound)} of {pods} pods were bound")
    for group in (
        "/api/v1/namespaces/default/pods",
        "/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups",
    ):
        plane.call("DELETE", f"{group}?gracePeriodSeconds=0")
    return max(plane.bound.values()) - started


def main(options, folder, extender_url):
    files, seconds, saving = dict(policies(folder, options.only, extender_url)), defaultdict(list), []
    testbed = options.yardstick.testbed()
    for nodes in options.nodes:
        items = options.yardstick.items("gangs", nodes, options.seed)
        snapshot = vcpolicy.load_snapshot(file := save(items, folder / "snapshot.json"))
        offline = {name: offline_seconds(file, snapshot, policy) for name, policy in files.items()}
        jobs = first_jobs(items, LIVE_PODS)
        with ExitStack() as stack:
            plane = testbed.ControlPlane(stack)
            plane.load([item for item in items if item["kind"] not in ("Pod", "PodGroup")])
            for name, policy in files.items():
                seconds[name].append((*offline[name], live_seconds(testbed, plane, jobs, policy)))
            plane.load(jobs)
            saving.append(run("snapshot", f"--kubeconfig={plane.kubeconfig}")[1])
    for name, sizes in seconds.items():
        cycle, command, live = zip(*sizes, strict=True)
        beside = f"`schedule` {each(command, ' s', 1)}; `run` {each(live, ' s', 1)}"
        figure(name, options.nodes, each([1000 * one for one in cycle], " ms", 0), beside)
    figure("`snapshot` of the same live cluster", options.nodes, each(saving, " s"))


if __name__ == "__main__":
    parser = yardstick_parser(__doc__)
    parser.add_argument("--only", nargs="+", help="these plugins")
    with tempfile.TemporaryDirectory() as name, serving() as extender:
        extender.calls = deque(maxlen=0)  # it consents to everything, and need not remember
        main(parser.parse_args(), Path(name), extender.url)
