"""The table gives the very nodes, in the very order, that picking for one pod at a time would."""

import random
from dataclasses import replace

import pytest
from hypothesis import given, settings

from tests.properties.generate import NOW, clusters, policies
from tests.properties.running import compiled, snapshot_of
from tests.support import GPU, plugin, policy
from vcpolicy import schedule
from vcpolicy.api import BARRED, Solver
from vcpolicy.testing import snapshot


class OneAtATime(Solver):
    def pick(self, options, count):
        for _ in range(count):
            scores = options.scores()
            if scores.max(initial=BARRED) == BARRED:
                return
            yield [int(scores.argmax())]


def assert_same_placements(taken, greedy):
    plain = replace(greedy, solver=replace(greedy.solver, solver=OneAtATime))
    ours, theirs = (schedule(taken, each, NOW).to_json() for each in (greedy, plain))
    assert (ours["binds"], ours["pipelined"]) == (theirs["binds"], theirs["pipelined"])
    return ours


@settings(max_examples=100)
@given(clusters(), policies())
def test_on_random_clusters(manifests, written):
    assert_same_placements(snapshot_of(manifests), compiled(written))


MIXED = {"resources": {GPU: {"type": "MostAllocated", "weight": 2}, "cpu": {"type": "LeastAllocated"}}}


@pytest.mark.parametrize(
    "scoring", ["", "nodeorder", "binpack", "nodeorder, binpack", plugin("resource-strategy-fit", MIXED)]
)
@pytest.mark.parametrize("seed", range(4))
def test_on_gangs_that_put_more_pods_on_a_node_than_one_table_covers(scoring, seed):
    rng = random.Random(seed)
    nodes = {f"n{i}": {"cpu": rng.choice([8, 64, 96]), "gpu": rng.choice([16, 80])} for i in range(rng.randint(2, 9))}
    jobs = {
        f"old-{n}": {"cpu": rng.randint(1, 6), "memory": "40Gi", "runningOn": n} for n in nodes if rng.random() < 0.6
    }
    jobs["leaving"] = {"cpu": 2, "gpu": 8, "runningOn": "n0", "terminating": True}
    for index in range(3):
        size = {"cpu": rng.choice(["100m", 1]), "memory": rng.choice(["1Gi", "3Gi"]), "gpu": index % 2}
        jobs[f"new{index}"] = {"pods": rng.choice([33, 70, 100]), **size}
    assert assert_same_placements(snapshot(nodes=nodes, jobs=jobs), policy(f"gang, {scoring}"))["binds"]
