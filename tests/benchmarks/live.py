"""Time vcpolicy and its peers on a real API server: python -m tests.benchmarks.live --volcano PATH/vc-scheduler

Each run is the yardstick's testbed.py, which starts a control plane of its own and judges the result.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.live.plane import REPO, install

SCHEDULERS = ("vcpolicy", "bare_binder", "kube-scheduler", "volcano")


def testbed_arguments(name, options, policy):
    volcano_flags = ["--kubeconfig={kubeconfig}", f"--scheduler-conf={policy}", "--leader-elect=false"]
    kube_flags = ["--secure-port=0", "--leader-elect=false", "--kube-api-qps=2000", "--kube-api-burst=2000"]
    return {
        "vcpolicy": [f"--arrivals={options.arrivals}", "--", sys.executable, "-m", "vcpolicy", "run", *volcano_flags],
        "bare_binder": ["--", sys.executable, options.yardstick / "bare_binder.py", "{kubeconfig}"],
        "kube-scheduler": [
            *("--scheduler-name=default-scheduler", "--", "kube-scheduler", "--kubeconfig={kubeconfig}"),
            *kube_flags,
        ],
        # Its first cycle decides everything before it binds anything.
        "volcano": ["--quiet=300", "--", options.volcano, *volcano_flags],
    }[name]


def measure(name, snapshot, options, policy=None):
    policy = policy or options.yardstick / ("reclaim.conf" if snapshot.stem == "reclaim" else "default.conf")
    testbed = [sys.executable, options.yardstick / "testbed.py", snapshot, f"--quiet={options.quiet}"]
    environment = os.environ | {
        "PATH": f"{install()}{os.pathsep}{os.environ['PATH']}",
        "DEBUG_SOCKET_DIR": str(snapshot.parent),
    }
    command = [*shlex.split(options.wrap), *testbed, *testbed_arguments(name, options, policy)]
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=False)
    if not done.stdout:
        raise SystemExit(f"testbed.py gave no result for {name}")
    return json.loads(done.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=["gangs", "affinity"])
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--volcano", type=Path, help="the vc-scheduler program; left out of the run if not given")
    parser.add_argument("--only", action="append", choices=SCHEDULERS)
    parser.add_argument(
        "--arrivals", type=int, default=0, help="then measure our idle CPU and this many arriving gangs"
    )
    parser.add_argument("--quiet", type=float, default=20, help="seconds without a bind after which a run is over")
    parser.add_argument("--wrap", default="", help="a command to run each testbed under, such as 'taskset -c 0,1'")
    parser.add_argument("--yardstick", type=Path, default=REPO.parent / "shared" / "yardstick")
    options = parser.parse_args()
    names = [name for name in options.only or SCHEDULERS if name != "volcano" or options.volcano]
    with tempfile.TemporaryDirectory() as folder:
        for scenario in options.scenarios:
            snapshot, seconds = Path(folder, f"{scenario}.json"), {}
            make = [sys.executable, options.yardstick / "scenarios.py", scenario, f"--nodes={options.nodes}"]
            snapshot.write_bytes(subprocess.run(make, stdout=subprocess.PIPE, check=True).stdout)
            for name in names:
                figures = measure(name, snapshot, options)
                seconds[name] = figures["startToLastBindSeconds"]
                print(scenario, name, json.dumps(figures), flush=True)
            ours = seconds.pop("vcpolicy", None)
            for name, theirs in seconds.items() if ours else ():
                print(f"{scenario}: vcpolicy takes {ours / theirs:.2f} of the time of {name}", flush=True)


if __name__ == "__main__":
    main()
