"""Memory under churn: python -m tests.benchmarks.live_churn [--jobs 60000] [--minutes 10]

First, with no API server, jobs that share nothing pass through every plugin, and what is left of them is counted.
Then gangs arrive, wait, run and are deleted on a real one, while the scheduler's resident memory is read.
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

from tests.benchmarks.timing import figure
from tests.live.builders import gang, nodes, overfilled, queue
from tests.live.churn import POLICIES, Churn, entries
from tests.live.plane import REPO, Plane, install
from tests.live.schedulers import Program

NODES = 20
# Decoding keeps the last 4,096 distinct requests and constraints, so memory grows until this many gangs have passed.
WARM_UP_GANGS = 4500
ALLOWED_GROWTH = 1.03
STEP = 500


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


def leftovers(jobs):
    """Caches fill and are emptied, so the highest count of the second half is set against that of the first."""
    halves = [0, 0]
    for policy in POLICIES:
        run, counts = Churn(policy), []
        while run.jobs < jobs:
            run.run(STEP)
            counts.append(entries(run).total())
        halves[0] += max(counts[: len(counts) // 2])
        halves[1] += max(counts[len(counts) // 2 :])
    figure(
        f"Most entries that are kept of jobs that have gone, in the second half of {jobs:,} unlike jobs",
        len(run.mirror.cluster.nodes),
        f"{halves[1]:,}",
        f"{halves[0]:,} in the first half",
        "No growth",
        halves[1] <= ALLOWED_GROWTH * halves[0],
    )


def resident(minutes, rate):
    seconds, fifths = 60 * minutes, [[] for _ in range(5)]
    with cluster() as plane, Program(plane, plane.home, ["--leader-elect", "--standalone"]) as scheduler:
        plane.create(queue(), *nodes(NODES))
        cold = scheduler.says("scheduling").metric("process_resident_memory_bytes") / 2**20
        for _ in islice(churn(plane, inf, alive=10, largest=1, first=10**6), WARM_UP_GANGS):
            pass
        for _ in islice(churn(plane, inf, first=2 * 10**6), WARM_UP_GANGS // 5):
            pass
        plane.call("DELETE", "/api/v1/namespaces/default/pods?gracePeriodSeconds=0")
        plane.call("DELETE", "/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups")
        for index, elapsed in enumerate(churn(plane, rate)):
            if elapsed >= seconds:
                break
            if index % 10 == 0:
                fifths[int(5 * elapsed / seconds)].append(scheduler.metric("process_resident_memory_bytes") / 2**20)
        bound = scheduler.metric("volcano_task_scheduling_latency_milliseconds_count", stage="Bound")
        assert bound and not overfilled(plane)
    _, early, _, _, late = map(statistics.median, fifths)
    figure(
        f"Memory after {minutes:g} minutes of churn that follow {WARM_UP_GANGS * 6 // 5:,} gangs to fill the caches",
        NODES,
        f"{late:.0f} MiB",
        f"{early:.0f} MiB early in those minutes; {cold:.0f} MiB at start-up",
        "Flat",
        late <= ALLOWED_GROWTH * early,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=60_000, help="without an API server; 0 for none")
    parser.add_argument("--minutes", type=float, default=10, help="on a real API server; 0 for none")
    parser.add_argument("--rate", type=float, default=5, help="gangs a second")
    options = parser.parse_args()
    if options.jobs:
        leftovers(options.jobs)
    if options.minutes:
        resident(options.minutes, options.rate)


if __name__ == "__main__":
    main()
