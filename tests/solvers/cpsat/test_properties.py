from random import Random

import pytest

from tests.properties.generate import random_cluster, random_policy
from tests.properties.promises import broken_promises
from tests.solvers.cpsat.support import Baseline, full_cluster, policy, shares, tight_cluster
from vcpolicy_solvers.cpsat import search

GANG_EVICTION = policy("conformance", actions="enqueue, allocate, gangpreempt")


def never_worse(manifests, rules, solver=None):
    baseline = Baseline(manifests, rules)
    plan, cycle = baseline.solved(solver) if solver else baseline.solved()
    assert not (broken := broken_promises(manifests, rules, plan.to_json())), broken
    assert baseline.levels(cycle) >= baseline.levels(baseline.cycle)
    assert all(shares(plan)[cell] >= floor for cell, floor in baseline.floors.items())
    assert "failed" not in (cause := plan.solver.details.get("cause", "")), cause
    assert all(job.reason and job.reason.code != "no-action" for job in plan.pod_groups if job.waiting) or any(
        job.reason and job.reason.code == "no-action" for job in baseline.plan.pod_groups
    )
    return baseline, plan, baseline.levels(cycle), baseline.levels(cycle) > baseline.levels(baseline.cycle)


def against_brute_force(seed, solver=None):
    """Returns whether the solver beat greedy, and its status."""
    rng = Random(seed)
    manifests, rules = (
        tight_cluster(rng),
        policy(*rng.choice([["binpack"], ["nodeorder"], ["proportion"], ["capacity"]])),
    )
    baseline, plan, levels, better = never_worse(manifests, rules, solver)
    plans, report = baseline.every_plan(), plan.solver
    assert levels <= max(plans)
    assert report.status != "optimal" or levels == max(plans)
    assert all(sum(other[0]) <= report.details["bound"] for other in plans if other >= levels)
    return better, report.status


def test_jobs_and_elastic_pods_equal_brute_force():
    results = [against_brute_force(seed) for seed in range(100)]
    assert sum(better for better, _ in results) >= 8
    assert sum(status == "optimal" for _, status in results) >= 95


def test_neighbourhoods_alone_keep_the_rules_and_a_valid_bound(monkeypatch):
    monkeypatch.setattr(search, "SMALL", 0)
    monkeypatch.setattr(search, "MEDIUM", 0)
    solver = {"solver": {"name": "cpsat", "workLimit": 0.03}}
    assert sum(against_brute_force(seed, solver)[0] for seed in range(150, 200)) >= 5


def fewest_victims(seed):
    manifests, fewest = full_cluster(Random(seed))
    _, plan, levels, better = never_worse(manifests, GANG_EVICTION)
    assert (len(plan.evictions) if levels[0] == [True] else None) == fewest
    return better


def test_evictions_equal_brute_force():
    assert sum(map(fewest_victims, range(60))) >= 3


def any_cluster(seed, evicting):
    rng = Random(seed)
    return never_worse(random_cluster(rng, crowded=evicting), random_policy(rng, evicting=evicting))


@pytest.mark.parametrize("evicting", [False, True])
def test_promises_hold_on_any_cluster_under_any_policy(evicting):
    for seed in range(60):
        any_cluster(seed, evicting)
