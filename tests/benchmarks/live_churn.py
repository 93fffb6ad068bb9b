"""Memory under steady churn: python -m tests.benchmarks.live_churn [--minutes 10]

Gangs arrive, wait, run and are deleted. It fails if resident memory grows from the second fifth of the run to the last.
"""

import argparse
import random
import statistics
import tempfile
import time
from collections import deque
from contextlib import contextmanager
from itertools import count, islice
from math import inf
from pathlib import Path

from tests.live.builders import gang, nodes, overfilled, queue
from tests.live.plane import REPO, Plane, install
from tests.live.schedulers import Program

NODES = 20
# Decoding keeps the last 4,096 distinct requests and constraints. Before the clock starts, gangs of one fill
# those caches, and a fifth as many of the usual size open the connections.
WARM_UP_GANGS = 4500
ALLOWED_GROWTH = 1.03


@contextmanager
def cluster(*crds):
    """A control plane with these CRDs, else with ours."""
    with tempfile.TemporaryDirectory() as folder, Plane(install(), Path(folder)) as plane:
        plane.kubectl("create", "namespace", "volcano-system")
        for path in crds or [REPO / "examples/deploy/standalone/crds.yaml"]:
            plane.kubectl("create", "-f", path)
        plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield plane


def churn(plane, rate, alive=30, largest=6, first=0):
    """Makes `rate` gangs a second, each unlike the others and a few more than fit, and yields after each."""
    rng, jobs, started = random.Random(1), deque(), time.monotonic()
    for index in count(first):
        jobs.append(job := gang(f"job{index}", rng.randint(1, largest), rng.choice([0, 1, 2, 4])))
        for pod in job[1:]:
            pod["spec"]["containers"][0]["resources"]["requests"]["memory"] = f"{1000 + index}Ki"
            pod["spec"]["tolerations"] = [{"key": f"job{index}", "operator": "Exists"}]
        plane.create(*job)
        if len(jobs) > alive:
            plane.delete(*reversed(jobs.popleft()))
        time.sleep(max(started + (index - first) / rate - time.monotonic(), 0))
        yield time.monotonic() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rate", type=float, default=5, help="gangs a second")
    options = parser.parse_args()
    seconds, fifths = 60 * options.minutes, [[] for _ in range(5)]
    with cluster() as plane, Program(plane, plane.home, ["--leader-elect", "--standalone"]) as scheduler:
        plane.create(queue(), *nodes(NODES))
        scheduler.says("scheduling")
        for _ in islice(churn(plane, inf, alive=10, largest=1, first=10**6), WARM_UP_GANGS):
            pass
        for _ in islice(churn(plane, inf, first=2 * 10**6), WARM_UP_GANGS // 5):
            pass
        plane.call("DELETE", "/api/v1/namespaces/default/pods?gracePeriodSeconds=0")
        plane.call("DELETE", "/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups")
        for index, elapsed in enumerate(churn(plane, options.rate)):
            if elapsed >= seconds:
                break
            if index % 10 == 0:
                fifths[int(5 * elapsed / seconds)].append(scheduler.metric("process_resident_memory_bytes") / 2**20)
        bound = scheduler.metric("volcano_task_scheduling_latency_milliseconds_count", stage="Bound")
        cpu, full = scheduler.metric("process_cpu_seconds_total"), overfilled(plane)
    medians = [round(statistics.median(each), 1) for each in fifths]
    print(f"{index} gangs, {bound:.0f} binds, {cpu:.0f} s of CPU; MiB in each fifth of the run: {medians}")
    assert bound and not full
    assert medians[-1] <= ALLOWED_GROWTH * medians[1], "memory grows"


if __name__ == "__main__":
    main()
