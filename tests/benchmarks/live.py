"""vcpolicy and its peers on a real API server: python -m tests.benchmarks.live YARDSTICK [--volcano VC_SCHEDULER]

Each run is the yardstick's testbed.py, which starts a control plane of its own and judges the result.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.inputs import save, yardstick_parser
from tests.benchmarks.timing import each, figure
from tests.live.plane import install

BARE, KUBE, VOLCANO = "The bare binder", "kube-scheduler", "Volcano"


def testbed_arguments(name, policy, options):
    volcano_flags = ["--kubeconfig={kubeconfig}", f"--scheduler-conf={policy}", "--leader-elect=false"]
    kube_flags = ["--secure-port=0", "--leader-elect=false", "--kube-api-qps=2000", "--kube-api-burst=2000"]
    return {
        "vcpolicy": ["--", sys.executable, "-m", "vcpolicy", "run", *volcano_flags],
        BARE: ["--", sys.executable, options.yardstick.folder / "bare_binder.py", "{kubeconfig}"],
        KUBE: ["--scheduler-name=default-scheduler", "--", KUBE, "--kubeconfig={kubeconfig}", *kube_flags],
        # Its first cycle decides everything before it binds anything.
        VOLCANO: ["--quiet=900", "--", options.volcano, *volcano_flags],
    }[name]


def measure(name, snapshot, policy, options, arrivals=0):
    """The test bed's figures. Only a fault of our own ends the benchmark."""
    environment = os.environ | {
        "PATH": f"{install()}{os.pathsep}{os.environ['PATH']}",
        "DEBUG_SOCKET_DIR": str(snapshot.parent),
    }
    testbed = [sys.executable, options.yardstick.folder / "testbed.py", snapshot, f"--arrivals={arrivals}"]
    command = [*testbed, *testbed_arguments(name, policy, options)]
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=False)
    print(snapshot.stem, name, done.stdout, end="", flush=True)
    if not done.stdout or (done.returncode and name == "vcpolicy"):
        raise SystemExit(f"{name} failed on {snapshot.stem}")
    return json.loads(done.stdout)


def side_by_side(scenario, sizes, options, folder):
    names = ["vcpolicy", *([] if options.alone else [BARE, KUBE, *([VOLCANO] if options.volcano else [])])]
    results, policy = {name: [] for name in names}, options.yardstick.policy("default")
    for nodes in sizes:
        snapshot = save(options.yardstick.items(scenario, nodes, options.seed), folder / f"{scenario}-{nodes}.json")
        for name in names:
            results[name].append(measure(name, snapshot, policy, options))
            if results[name][-1]["bound"] != results[name][-1]["waiting"]:
                raise SystemExit(f"{name} left pods waiting, so its time says nothing")
    ours = [run["startToLastBindSeconds"] for run in results["vcpolicy"]]
    for name, runs in results.items():
        seconds, peaks = [run["startToLastBindSeconds"] for run in runs], [run["peakMiB"] for run in runs]
        result, at = each(seconds, " s", 1), sizes.index(1000) if 1000 in sizes else -1
        if name == "vcpolicy":
            work = f"`{scenario}`, {each([run['bound'] for run in runs], ' pods', 0)}"
            figure(work, sizes, result, each(peaks, " MiB", 0), "300 MiB at 1,000", peaks[at] <= 300)
        else:
            ratios, most = (
                [mine / theirs for mine, theirs in zip(ours, seconds, strict=True)],
                1.5 if name == BARE else 0.5,
            )
            beside = f"Ours takes {each(ratios, ' ×')}" + ("" if name == BARE else f"; its {each(peaks, ' MiB', 0)}")
            target = f"{most} × at 1,000" if name != BARE or scenario == "gangs" else ""
            figure(f"— {name}", sizes, result, beside, target, ratios[at] <= most)


def afterwards(scenario, policy, options, folder, arrivals=0):
    snapshot = save(options.yardstick.items(scenario, 1000, options.seed), folder / f"{scenario}.json")
    return measure("vcpolicy", snapshot, options.yardstick.policy(policy), options, arrivals)


def main(options, folder):
    side_by_side("gangs", options.nodes, options, folder)
    side_by_side("affinity", [1000], options, folder)
    for scenario in ("gangs", "backlog"):
        got = afterwards(scenario, "default", options, folder, arrivals=8)
        median, idle = got["arrivalMedianMs"], got["idleCpuPercent"]
        work, result = f"A gang arrives after `{scenario}`", f"Bound in a median of {median} ms"
        figure(work, 1000, result, f"Idle CPU {idle}%", "50 ms, 1%", median <= 50 and idle <= 1)
    got = afterwards("reclaim", "reclaim", options, folder)
    result = f"{got['evicted']} evicted, {got['bound']} bound in {got['startToLastBindSeconds']:.1f} s"
    figure(
        "`reclaim`",
        1000,
        result,
        f"{got['waiting']} wait",
        "One for each",
        got["evicted"] == got["waiting"] == got["bound"],
    )


if __name__ == "__main__":
    parser = yardstick_parser(__doc__)
    parser.add_argument("--volcano", type=Path, help="the vc-scheduler program; left out of the run if not given")
    parser.add_argument("--alone", action="store_true", help="leave out the peers and the bare binder")
    with tempfile.TemporaryDirectory() as name:
        main(parser.parse_args(), Path(name))
