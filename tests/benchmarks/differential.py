"""Runs Volcano and vcpolicy on the same random clusters: python -m tests.benchmarks.differential VC_SCHEDULER CRDS

CRDS is the folder of Volcano's CRDs. Each scheduler runs on a real API server until nothing changes, terminating pods
then go, and so on to the end. The jobs that were admitted and those that started are compared. Volcano breaks ties
between nodes, and between HyperNodes, at random, so where the two differ, vcpolicy is run again, offline, with ties
broken at random.
"""

import argparse
import json
import random
import re
import sys
import time
import urllib.request
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from tests.benchmarks.differential_causes import cause_of, result_of
from tests.benchmarks.differential_inputs import example, of_kind
from tests.benchmarks.differential_plane import listed, load
from tests.benchmarks.live_churn import cluster
from tests.benchmarks.live_volcano import peer
from tests.benchmarks.timing import figure
from tests.live.plane import free_port, until
from tests.live.schedulers import InProcess
from tests.properties.running import applied, compiled, snapshot_of
from vcpolicy import schedule
from vcpolicy.api import BARRED, Solver


def _leaving(objects):
    return [each for each in objects if "deletionTimestamp" in each["metadata"]]


def _to_the_end(plane, run_cycles):
    before = None
    for _ in range(30):
        run_cycles()
        objects = listed(plane, "Pod") + listed(plane, "PodGroup")
        result = result_of(objects)
        if result == before:
            if not _leaving(objects):
                break
            plane.delete(*_leaving(objects))
        before = result
    return result


def by_volcano(plane, program, policy_file):
    address = f"127.0.0.1:{free_port()}"
    flags = ["--leader-elect=false", "--schedule-period=30ms", "--enable-metrics", f"--listen-address={address}"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with peer(plane, program, f"--scheduler-conf={policy_file}", *flags) as process:

        def cycles():
            if process.poll() is not None:
                raise ChildProcessError
            try:
                with opener.open(f"http://{address}/metrics") as answer:
                    found = re.search(rb"volcano_e2e_scheduling_latency_milliseconds_count (\d+)", answer.read())
            except OSError:
                return 0
            return int(found[1]) if found else 0

        def run_cycles():
            target = cycles() + 6
            until(lambda: cycles() >= target)

        try:
            return _to_the_end(plane, run_cycles)
        except ChildProcessError:
            return None


def by_us(plane, policy_file):
    with InProcess(plane, [f"--scheduler-conf={policy_file}"]) as ours:

        def run_cycles():
            ours.ready().run_cycles(2)
            time.sleep(0.25)

        return _to_the_end(plane, run_cycles)


class AnyOfTheBest(Solver):
    """Volcano's way: a random one of the nodes with the highest score."""

    rng = random.Random(0)

    def pick(self, options, count):
        for _ in range(count):
            scores = options.scores()
            if scores.max(initial=BARRED) == BARRED:
                return
            yield [int(self.rng.choice((scores >= scores.max() - 1e-9).nonzero()[0]))]


def _renamed(manifests):
    """Tied HyperNodes go by name, so give them names in another order."""
    text = json.dumps(manifests)
    for each in of_kind(manifests, "HyperNode"):
        name = each["metadata"]["name"]
        text = text.replace(f'"{name}"', f'"{AnyOfTheBest.rng.getrandbits(32)}-{name}"')
    return json.loads(text)


def with_random_ties(manifests, policy, now):
    policy = compiled(policy)
    policy = replace(policy, solver=replace(policy.solver, solver=AnyOfTheBest))
    for _ in range(30):
        before, manifests = manifests, applied(manifests, schedule(snapshot_of(manifests), policy, now).to_json(), now)
        if manifests == before:
            if not _leaving(manifests):
                break
            manifests = [each for each in manifests if not _leaving([each])]
    return result_of(manifests)


def compare(manifests, policy, theirs, ours):
    if theirs is None:
        return "Volcano crashes"
    if theirs == ours:
        return "the same, down to the nodes"
    created = time.time()  # the server dates everything anew, so no job is overdue
    fresh = json.loads(
        re.sub(r'"creationTimestamp": "[^"]*"', '"creationTimestamp": "2100-01-01T00:00:00Z"', json.dumps(manifests))
    )
    others = []
    while len(others) < 60 and theirs not in others:
        others.append(with_random_ties(_renamed(fresh), policy, created))
    if theirs in others:
        return "the same, down to the nodes, but for ties"
    for wording, results in (("", [ours]), (", but for ties", others)):
        if any(all(theirs[part] == each[part] for part in ("admitted", "started")) for each in results):
            return f"the same jobs admitted and started{wording}"
    return cause_of(manifests, policy, theirs, ours) or "UNEXPLAINED"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scheduler", type=Path, help="the vc-scheduler program")
    parser.add_argument("crds", type=Path)
    parser.add_argument("--clusters", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for each example and its results; Volcano's are reused")
    options, seeds_by_verdict = parser.parse_args(), defaultdict(list)
    with cluster(options.crds) as plane:
        folder = options.keep or plane.home
        folder.mkdir(exist_ok=True)
        for seed in range(options.seed, options.seed + options.clusters):
            theme, manifests, policy = example(seed)
            policy_file, kept = plane.home / "policy/conf", folder / f"{seed}.json"
            policy_file.parent.mkdir(exist_ok=True)
            policy_file.write_text(json.dumps(policy))
            record = json.loads(kept.read_text()) if kept.exists() else {}
            if (record.get("objects"), record.get("policy")) != (manifests, policy):
                load(plane, manifests)
                record = {"objects": manifests, "policy": policy}
                record["volcano"] = by_volcano(plane, options.scheduler, policy_file)
            load(plane, manifests)
            record["vcpolicy"] = by_us(plane, policy_file)
            record["verdict"] = compare(manifests, policy, record["volcano"], record["vcpolicy"])
            kept.write_text(json.dumps(record))
            seeds_by_verdict[record["verdict"]].append(seed)
            print(f"{seed} ({theme}): {record['verdict']}", file=sys.stderr)
    for verdict, seeds in sorted(seeds_by_verdict.items(), key=lambda each: -len(each[1])):
        print(f"{len(seeds):4} {verdict}" + ("" if verdict.startswith("the same") else f" {seeds}"))
    same = sum(len(seeds) for verdict, seeds in seeds_by_verdict.items() if verdict.startswith("the same"))
    unexplained = len(seeds_by_verdict.get("UNEXPLAINED", ()))
    figure(
        "Random clusters and policies on which Volcano admits and starts the same jobs",
        (),
        f"{same} of {options.clusters}",
        f"{options.clusters - same - unexplained} others look like a [listed difference](moving-from-volcano.md)",
        "None unexplained",
        not unexplained,
    )
    return "UNEXPLAINED" in seeds_by_verdict


if __name__ == "__main__":
    sys.exit(main())
