"""Whom priority, gang, drf, the quotas, conformance, pdb, cdp and tdm let go."""

from datetime import datetime

import pytest

from tests.support import elastic, feasible, kept, plugin, run, scores
from vcpolicy.testing import NOW

FOUR = {"n": {"cpu": 4}}
PREEMPT, RECLAIM = "enqueue, allocate, preempt", "enqueue, allocate, reclaim"
LAX_GANG = plugin("gang", enablePreemptable=False, enableReclaimable=False)
TREE = plugin("capacity", enableHierarchy=True)


def running(pods, **more):
    return elastic(pods, runningOn="n", **more)


def urgent(pods=1, **more):
    return {"pods": pods, "priority": 100, "minResources": {}, **more}


def losses(result):
    jobs = [pod.rpartition("-")[0] for pod in result.evicted]
    return {job: jobs.count(job) for job in jobs}


@pytest.mark.parametrize(("priority", "evicted"), [(99, ["old-3"]), (100, []), (101, [])])
def test_priority_preempts_only_lower_jobs_and_their_last_pods_first(priority, evicted):
    assert (
        run("priority", PREEMPT, nodes=FOUR, jobs={"old": running(4, priority=priority), "new": urgent()}).evicted
        == evicted
    )


def test_the_lowest_priority_goes_even_if_that_takes_more_pods():
    jobs = {"low": running(2, priority=1), "middle": running(1, cpu=2, priority=2), "new": urgent(cpu=2)}
    assert losses(run("priority", PREEMPT, nodes=FOUR, jobs=jobs)) == {"low": 2}


def test_a_later_tier_never_takes_from_a_higher_priority():
    assert (
        run("priority | gang", PREEMPT, nodes=FOUR, jobs={"old": running(4, priority=101), "new": urgent()}).evicted
        == []
    )


def test_a_pod_preempts_a_lesser_pod_of_its_own_job():
    def role(priority, **more):
        return {"annotations": {"volcano.sh/task-priority": priority}, "minMember": 0, **more}

    job = {"minMember": 1, "roles": {"lesser": role("1", pods=4, runningOn="n"), "greater": role("2")}}
    result = run("priority", PREEMPT, nodes=FOUR, jobs={"j": job})
    assert (result.evicted, kept(result)) == (["j-lesser-3"], {"j-greater-0": "n"})


@pytest.mark.parametrize(("wanted", "lost"), [(1, {"old": 1}), (2, {})])
def test_gang_offers_only_the_surplus(wanted, lost):
    jobs = {"old": running(4, minMember=3), "new": urgent(wanted)}
    assert losses(run("priority, gang", PREEMPT, nodes=FOUR, jobs=jobs)) == lost


def test_gang_keeps_each_roles_minimum():
    roles = {"worker": {"pods": 3, "minMember": 1, "runningOn": "n"}, "zchief": {"runningOn": "n"}}
    result = run("priority, gang", PREEMPT, nodes=FOUR, jobs={"old": {"roles": roles}, "new": urgent(2)})
    assert result.evicted == ["old-worker-1", "old-worker-2"]


@pytest.mark.parametrize(
    ("tiers", "actions"), [("gang | priority", PREEMPT), ("priority, gang", "allocate, gangpreempt")]
)
def test_a_gang_that_must_give_more_than_its_surplus_goes_whole(tiers, actions):
    assert losses(run(tiers, actions, nodes=FOUR, jobs={"old": running(4, minMember=3), "new": urgent(2)})) == {
        "old": 4
    }


def test_a_later_tier_is_asked_about_the_same_pods_that_an_earlier_one_would_not_give():
    jobs = {"old": running(4), "new": urgent(3)}
    assert losses(run(f"{LAX_GANG}, drf", PREEMPT, nodes=FOUR, jobs=jobs)) == {}
    assert losses(run(f"{LAX_GANG}, drf | priority", PREEMPT, nodes=FOUR, jobs=jobs)) == {"old": 3}


@pytest.mark.parametrize(("held", "lost"), [(0, 2), (1, 1), (2, 0)])
def test_drf_preempts_until_the_shares_are_level(held, lost):
    jobs = {"old": running(4 - held), "new": elastic(4, runningOn=["n"] * held, phase="Inqueue")}
    starving = plugin("priority", enablePreemptable=False)
    assert losses(run(f"{starving}, drf", PREEMPT, nodes=FOUR, jobs=jobs)) == ({"old": lost} if lost else {})


def lent(tiers, queues, wanted=4, **jobs):
    jobs = {"old": running(4, queue="a"), "new": elastic(wanted, queue="b")} | jobs
    return losses(run(f"priority | {tiers}", RECLAIM, nodes=FOUR, queues=queues, jobs=jobs))


def deserves(amount, **more):
    return {"deserved": {"cpu": amount}, **more}


@pytest.mark.parametrize(
    ("quota", "queues", "lost"),
    [
        ("proportion", {"a": {}, "b": {}}, 2),
        ("proportion", {"a": {}, "b": {"weight": 3}}, 3),
        ("proportion", {"a": {"reclaimable": False}, "b": {}}, 0),
        ("proportion", {"a": {"guarantee": {"cpu": 3}}, "b": {"weight": 9}}, 1),
        ("capacity", {"a": deserves(1), "b": deserves(3)}, 3),
        ("capacity", {"a": deserves(3), "b": deserves(3)}, 1),
        ("capacity", {"a": deserves(1), "b": deserves(1)}, 1),
        ("capacity", {"a": {}, "b": deserves(4)}, 4),
        ("capacity", {"a": deserves(1), "b": {}}, 0),
        (TREE, {"a": deserves(1, guarantee={"cpu": 2}), "b": deserves(4)}, 2),
    ],
)
def test_a_queue_takes_back_what_it_deserves_and_no_more(quota, queues, lost):
    assert lent(quota, queues) == ({"old": lost} if lost else {})


def test_a_quota_holds_although_an_earlier_tier_names_victims():
    jobs = {"old": running(4, queue="a"), "new": {"pods": 2, "queue": "b"}}
    queues = {"a": deserves(4), "b": deserves(4)}
    assert run("gang | capacity", RECLAIM, nodes=FOUR, queues=queues, jobs=jobs).evicted == []


@pytest.mark.parametrize(("level", "lost"), [(0, {}), (1, {"old": 2})])
def test_an_ancestors_deserved_amount_can_justify_a_reclaim(level, lost):
    queues = {"x": deserves(2), "y": deserves(2), "a": {"parent": "x"}, "b": {"parent": "y"}}
    assert lent(plugin("capacity", {"ancestorReclaimLevel": level}, enableHierarchy=True), queues) == lost


def test_hierarchical_drf_reclaims_while_the_claimant_stays_the_poorer():
    queues = {name: {"annotations": {"volcano.sh/hierarchy": f"root/{name}"}} for name in "ab"}
    old = elastic(9, queue="a", runningOn=["n"] * 4)
    assert lent(plugin("drf", enableHierarchy=True), queues, 9, old=old) == {"old": 1}


def budget(allowed, selector=None, **status):
    spec = {"selector": {"matchLabels": {"app": "db"}} if selector is None else selector}
    head = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": f"allows-{allowed}"}}
    return head | {"spec": spec, "status": {"disruptionsAllowed": allowed, **status}}


DB = {"labels": {"app": "db"}}
PROTECTED = {
    "kube-system": ("conformance", "kube-system/old", {}),
    "critical": ("conformance", "old", {"pod": {"spec": {"priorityClassName": "system-node-critical"}}}),
    "budget": ("pdb", "old", DB),
    "cooldown": ("cdp", "old", {"labels": {"volcano.sh/cooldown-time": "1h"}}),
    "bad cooldown": ("cdp", "old", {"annotations": {"volcano.sh/cooldown-time": "1 day"}}),
}


@pytest.mark.parametrize("action", ["preempt", "reclaim", "gangpreempt", "gangreclaim"])
@pytest.mark.parametrize("tiers", ["{} | priority, capacity", "priority, capacity | {}"])
@pytest.mark.parametrize("kind", PROTECTED)
def test_a_protection_holds_in_every_tier_and_action(kind, tiers, action):
    guard, name, marks = PROTECTED[kind]
    jobs = {name: running(4, **marks), "new": urgent(queue="b" if "reclaim" in action else "default")}
    cluster = {"nodes": FOUR, "queues": {"b": deserves(4)}, "jobs": jobs, "objects": [budget(0)]}
    assert run(tiers.format(guard), f"allocate, {action}", **cluster).evicted == []
    assert len(run(tiers.format(""), f"allocate, {action}", **cluster).evicted) == 1


@pytest.mark.parametrize(
    ("budgets", "lost"),
    [
        ([budget(2)], 2),
        ([budget(3), budget(1)], 1),
        ([budget(1, {})], 1),
        ([budget(1, disruptedPods={"old-0": "2026-01-01T00:00:00Z"})], 2),
        ([budget(0, {"matchLabels": {"app": "web"}})], 4),
    ],
)
def test_all_claims_of_a_cycle_share_a_budget(budgets, lost):
    jobs = {"old": running(4, **DB)} | {f"new{index}": urgent() for index in range(4)}
    assert losses(run("priority, pdb", PREEMPT, nodes=FOUR, jobs=jobs, objects=budgets)) == {"old": lost}


def test_pdb_gives_shuffle_no_victims_of_its_own():
    assert (
        run("pdb", "allocate, shuffle", nodes=FOUR, jobs={"old": running(4, **DB)}, objects=[budget(4)]).evicted == []
    )


@pytest.mark.parametrize(("age", "evicted", "wake"), [("9m", [], NOW + 60), ("10m", ["old-3"], None)])
def test_a_cooldown_ends(age, evicted, wake):
    old = running(4, age=age, annotations={"volcano.sh/cooldown-time": "10m"})
    result = run("priority, cdp", PREEMPT, nodes=FOUR, jobs={"old": old, "new": urgent()})
    assert (result.evicted, result.plan.wake_at) == (evicted, wake)


LENT = {"n": {"labels": {"volcano.sh/revocable-zone": "night"}}, "own": {}}
MARKED = {"annotations": {"volcano.sh/preemptable": "true"}}
NIGHTS = plugin("tdm", {"tdm.revocable-zone.night": "22:00-6:00"})


def at(hour, minute=0):
    return datetime(2026, 1, 10, hour, minute).timestamp()


@pytest.mark.parametrize(("now", "is_open"), [(at(21, 59), False), (at(22), True), (at(3), True), (at(6, 1), False)])
def test_tdm_lends_a_zone_to_revocable_pods_in_its_window(now, is_open):
    assert scores(NIGHTS, now, nodes=LENT, jobs={"new": MARKED}) == {"own": 0} | ({"n": 100} if is_open else {})
    assert feasible(NIGHTS, now=now, nodes=LENT, jobs={"new": {}}) == {"own"}


@pytest.mark.parametrize(
    ("limit", "now", "lost"),
    [
        ({}, at(7), 1),
        ({}, at(5), 0),
        ({"volcano.sh/jdb-min-available": "1"}, at(7), 3),
        ({"volcano.sh/jdb-max-unavailable": "30%"}, at(7), 2),
    ],
)
def test_shuffle_clears_a_closed_zone_within_each_jobs_limit(limit, now, lost):
    jobs = {"old": running(4, annotations=MARKED["annotations"] | limit)}
    plan = run(NIGHTS, "allocate, shuffle", now=now, nodes=LENT, jobs=jobs).plan
    assert [(each.action, each.for_job) for each in plan.evictions] == [("shuffle", "")] * lost
    assert plan.wake_at == (now + 60 if lost else at(6))


def test_shuffle_keeps_to_disruption_budgets():
    jobs = {name: running(1, **MARKED, **DB) for name in "abc"}
    result = run(f"{NIGHTS} | pdb", "allocate, shuffle", now=at(7), nodes=LENT, jobs=jobs, objects=[budget(2)])
    assert len(result.evicted) == 2


@pytest.mark.parametrize(("old", "new", "lost"), [(MARKED, {}, {"old": 1}), (MARKED, MARKED, {}), ({}, {}, {})])
def test_under_tdm_ordinary_pods_preempt_marked_ones(old, new, lost):
    assert losses(run(NIGHTS, PREEMPT, nodes=FOUR, jobs={"old": running(4, **old), "new": new})) == lost
