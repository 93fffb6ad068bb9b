"""Each property on a few seeded examples. `explore.py` tries many more."""

import random

import pytest
from hypothesis import given, settings

from tests.properties.generate import Maker, seeds
from tests.properties.laws import LAWS
from tests.properties.promises import broken_promises
from tests.properties.running import plan_for


@pytest.mark.parametrize("name", LAWS)
def test_law_holds(name):
    make, law = LAWS[name]

    @settings(max_examples=60 if "time" in name or "settle" in name else 150)
    @given(seeds().map(make))
    def check(example):
        assert list(law(*example)) == []

    check()


@pytest.mark.parametrize(
    ("name", "seed"),
    [
        *(("lending-settles", seed) for seed in (338, 1955, 5449, 6858, 21850, 24968, 31510, 31652, 33712, 39160)),
        ("evictions-settle", 2169),
        ("gang-gets-room", 173),
        ("evictions-in-any-order", 868),
    ],
)
def test_an_example_that_once_failed(name, seed):
    make, law = LAWS[name]
    assert list(law(*make(random.Random(seed)))) == []


def _on_one_node(rng):
    maker = Maker(rng, [])
    return [maker.node("n0"), *maker.queues(), *maker.job(running=True, pods=1), *maker.job(running=False, pods=20)]


def test_the_checker_notices_broken_promises():
    manifests = _on_one_node(random.Random(1))
    policy = {"actions": "allocate, preempt", "tiers": [{"plugins": [{"name": "gang"}]}]}
    plan = plan_for(manifests, policy)
    pods = [{"pod": f"default/j2-task-{index}", "node": "n0"} for index in range(20)]
    victim = {"pod": "default/j1-task-0", "node": "n0", "for": "default/j2", "action": "preempt"}
    silent = [{"name": "default/j2", "phase": "Inqueue", "waiting": 20}]

    def kinds(**changes):
        return {text.partition(":")[0] for text in broken_promises(manifests, policy, plan | changes)}

    assert kinds() == set()
    assert "filter" in kinds(binds=pods)
    assert "kept" in kinds(pipelined=pods)
    assert "minimum" in kinds(binds=pods[:1])
    assert "reason" in kinds(podGroups=silent)
    assert {"for nothing", "in vain"} <= kinds(evictions=[victim])
