"""Random jobs on the small network, judged by plain counting."""

import random
from collections import Counter

import pytest

from tests.plugins.topology.network import NODES, job, pipelined, policy, run, running, staged

ALL = [f"{rack}-{index}" for rack in NODES for index in range(2)]
DOMAIN_OF = {
    1: lambda node: node[0],
    2: lambda node: node[0] in "ab",
    "soft": lambda node: None,
    None: lambda node: None,
}
POLICIES = [policy("allocate"), policy("allocate, gangpreempt"), policy("gangpreempt, allocate, backfill")]


def cluster(rng):
    jobs, used = {}, Counter()
    for node in ALL:
        if gpus := rng.choice([0, 2, 4, 8]):
            leaving = rng.random() < 0.15
            jobs[f"on{node}"] = running(node, gpu=gpus, priority=rng.choice([1, 1, 20]), terminating=leaving)
            used[node] = 0 if leaving else gpus
    return jobs, used


def most_in_a_domain(tier, used, gpus):
    slots = Counter()
    for node in ALL:
        slots[DOMAIN_OF[tier](node)] += (8 - used[node]) // gpus
    return max(slots.values())


@pytest.mark.parametrize("seed", range(120))
def test_one_gang_starts_exactly_when_a_domain_has_room_and_in_the_lowest(seed):
    rng = random.Random(seed)
    (jobs, used), pods, gpus, tier = cluster(rng), rng.randint(1, 6), rng.choice([2, 4, 8]), rng.choice([1, 2, "soft"])
    rules = POLICIES[seed % 2]
    result = run(jobs | {"new": job(pods, tier, gpus, priority=9, minResources={})}, rules=rules)
    placed = result.binds | pipelined(result)
    allowed = [1, 2, "soft"][: [1, 2, "soft"].index(tier) + 1]
    lowest = next((each for each in allowed if most_in_a_domain(each, used, gpus) >= pods), None)
    protected = Counter({node: gpus for node, gpus in used.items() if gpus and jobs[f"on{node}"]["priority"] > 9})
    could_evict = "gangpreempt" in rules.actions and most_in_a_domain(tier, protected, gpus) >= pods
    assert len(placed) == (pods if lowest or could_evict else 0)
    assert len({DOMAIN_OF[lowest or tier](node) for node in placed.values()}) <= 1
    victims = {pod[2:5] for pod in result.evicted}
    assert bool(victims) == (could_evict and not lowest)
    for spared in victims:
        rest = Counter({node: gpus for node, gpus in used.items() if node == spared or node not in victims})
        assert most_in_a_domain(tier, rest, gpus) < pods


@pytest.mark.parametrize("seed", range(150))
def test_jobs_with_sub_groups_keep_every_limit_and_minimum(seed):
    rng = random.Random(seed)
    (jobs, used), asked = cluster(rng), {}
    for name in ("x", "y", "z"):
        size, count = rng.randint(1, 3), rng.randint(1, 3)
        tiers = rng.choice([None, 1, 2, "soft"]), rng.choice([None, 1, 2, "soft"])
        asked[name] = size, rng.randint(0, count), *tiers, rng.choice([1, 2, 4])
        stages = [size + rng.choice([0, 0, 1]) for _ in range(count)]
        jobs[name] = staged(stages, size, tiers[0], asked[name][1], tiers[1], asked[name][-1], priority=9)
    result = run(jobs, rules=rng.choice(POLICIES))
    everything = result.binds | pipelined(result)
    for pod in result.evicted:
        used[pod[2:5]] = 0
    for pod, node in everything.items():
        used[node] += asked[pod[0]][-1]
    assert max(used.values(), default=0) <= 8
    for name, (size, at_least, tier, job_tier, _) in asked.items():
        for placed in (result.binds, everything):
            ours = {pod: node for pod, node in placed.items() if pod[0] == name}
            counts = Counter(pod[2] for pod in ours)
            assert not ours or (min(counts.values()) >= size and len(counts) >= at_least)
            assert len({DOMAIN_OF[job_tier](node) for node in ours.values()}) <= 1
            assert len({(pod[2], DOMAIN_OF[tier](node)) for pod, node in ours.items()}) == len(counts)
        pods = sum(role["pods"] for role in jobs[name]["roles"].values())
        assert (name in result.waiting) == (sum(pod[0] == name for pod in result.binds) < pods)
    assert not [each for each in result.plan.pod_groups if each.reason and each.reason.code == "no-action"]
