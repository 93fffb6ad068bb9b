"""The search for victims, whichever plugins allow them."""

import pytest

from tests.support import apart, elastic, kept, near, plugin, port, run, spread, term

FOUR = {"n": {"cpu": 4}}
TIERS = f"priority, {plugin('gang', enablePreemptable=False)} | predicates"
NEVER = {"spec": {"preemptionPolicy": "Never"}}


def running(pods=1, on="n", **more):
    return elastic(pods, runningOn=on, **more)


def preempt(new, nodes=FOUR, tiers=TIERS, action="preempt", queues=None, **others):
    jobs = {**others, "new": {"priority": 9, "minResources": {}, **new}}
    return run(tiers, f"enqueue, allocate, {action}", nodes=nodes, queues=queues or {}, jobs=jobs)


def test_one_large_victim_beats_two_small_ones():
    assert preempt({"cpu": 2}, old=running(3, ["n"] * 2), large=running(2, ["n"], cpu=2)).evicted == ["large-0"]


def test_surplus_pods_go_before_a_gang_is_broken():
    nodes = {"n": {"count": 2, "cpu": 3}}
    assert preempt({"cpu": 2}, nodes, whole=running(1, "n-0", cpu=3), spare=running(3, "n-1")).evicted == [
        "spare-1",
        "spare-2",
    ]


def test_one_victim_may_make_room_for_a_whole_gang():
    nodes = {"n": {"count": 2, "cpu": 4}}
    small = {f"small{index}": running(1, "n-0") for index in range(4)}
    assert preempt({"pods": 4}, nodes, **small, large=running(1, "n-1", cpu=4)).evicted == ["large-0"]


def test_nothing_is_evicted_for_a_gang_that_would_still_not_fit():
    result = preempt({"pods": 5}, old=running(4))
    assert (result.evicted, kept(result)) == ([], {})


def test_room_that_is_being_freed_is_used_first():
    result = preempt({"pods": 3}, leaving=running(2, terminating=True), old=running(2))
    assert (result.evicted, len(kept(result))) == (["old-1"], 3)


@pytest.mark.parametrize(
    ("new", "old"),
    [
        ({"container": port(80)}, {"container": port(80)}),
        ({"affinity": apart(term("web"))}, {"labels": {"app": "web"}}),
        ({"labels": {"app": "web"}}, {"affinity": apart(term("web"))}),
    ],
)
def test_the_victim_is_the_pod_that_a_filter_trips_over(new, old):
    assert preempt(new, culprit=running(**old), innocent=running(3)).evicted == ["culprit-0"]
    assert preempt(new, culprit=running(priority=10, **old), innocent=running(3)).evicted == []


def test_evicting_can_even_out_a_spread():
    nodes = {"n": {"cpu": 4}, "small": {"cpu": 1}}
    new = {"cpu": 2, "labels": {"app": "web"}, "pod": spread("web", "kubernetes.io/hostname")}
    assert preempt(new, nodes, old=running(labels={"app": "web"})).evicted == ["old-0"]


def test_a_pod_does_not_evict_the_pod_that_it_must_be_near():
    assert preempt({"cpu": 3, "affinity": near(term("db"))}, db=running(cpu=2, labels={"app": "db"})).evicted == []


def test_nor_does_its_sibling():
    roles = {"client": {"cpu": 2, "affinity": near(term("db"))}, "worker": {"pods": 2}}
    assert preempt({"roles": roles}, db=running(labels={"app": "db"})).evicted == []


def test_a_victim_elsewhere_can_free_a_queues_limit():
    nodes, queues = {"n": {"cpu": 2}, "gpu": {"gpu": 1}}, {"default": {"capability": {"cpu": 2}}}
    result = preempt({"cpu": 1, "gpu": 1}, nodes, f"{TIERS}, capacity", queues=queues, old=running(2))
    assert (result.evicted, kept(result)) == (["old-1"], {"new-0": "gpu"})


def test_a_later_victim_spares_an_earlier_one_when_a_job_claims_pod_by_pod():
    result = preempt(elastic(3), tiers="priority", small=running(priority=1), large=running(cpu=3, priority=2))
    assert (result.evicted, len(kept(result))) == (["large-0"], 3)


def test_pods_that_fit_now_are_bound_although_their_job_evicts_for_more():
    result = preempt(elastic(2), tiers="priority | gang", old=running(3))
    assert (result.binds, kept(result), result.evicted) == ({"new-0": "n"}, {"new-1": "n"}, ["old-2"])


@pytest.mark.parametrize("action", ["preempt", "gangpreempt"])
def test_a_pod_whose_policy_is_never_evicts_nobody(action):
    result = preempt({"pod": NEVER}, action=action, old=running(4))
    assert result.evicted == []
    assert "Never" in result.waiting["new"]


def test_never_holds_for_a_pod_among_others_that_are_alike_in_all_else():
    plain = {"metadata": {"labels": {"volcano.sh/task-spec": None}, "annotations": {"volcano.sh/task-spec": None}}}
    new = {"minMember": 1, "pod": plain, "roles": {"a": {}, "b": {"pod": NEVER}}}
    assert kept(preempt(new, tiers="priority", old=running(4))) == {"new-a-0": "n"}


def test_a_stale_nomination_does_not_stop_preemption():
    new = {"phase": "Inqueue", "pod": {"status": {"nominatedNodeName": "n"}}}
    assert preempt(new, old=running(4)).evicted == ["old-3"]


def test_freed_room_is_kept_for_a_pod_without_a_podgroup_too():
    lone = {"metadata": {"annotations": None}, "status": {"nominatedNodeName": "n"}}
    assert run("gang", nodes=FOUR, jobs={"older": {}, "new": {"cpu": 4, "pod": lone}}).binds == {"new-0": "n"}


def test_freed_room_is_kept_for_the_job_that_it_was_freed_for():
    nominated = {"cpu": 4, "phase": "Inqueue", "pod": {"status": {"nominatedNodeName": "n"}}}
    jobs = {"older": {"queue": "a"}, "new": nominated | {"queue": "b"}}
    assert run("gang, capacity", nodes=FOUR, queues={"a": {}, "b": {}}, jobs=jobs).binds == {"new-0": "n"}


@pytest.mark.parametrize(
    "marks",
    [
        {"annotations": {"volcano.sh/preemptable": "false"}},
        {"labels": {"volcano.sh/preemptable": "nonsense"}},
        {"pod": {"spec": {"schedulerName": "another"}}},
        {"queue": "other"},
    ],
)
def test_pods_that_preempt_leaves_alone(marks):
    assert preempt({}, queues={"other": {}}, old=running(4, **marks)).evicted == []


def test_a_pod_without_requests_evicts_only_its_like():
    nodes = {"n": {"resources": {"pods": 1}}}
    assert preempt({"cpu": 0}, nodes, action="backfill, preempt", old=running()).evicted == []
    assert preempt({"cpu": 0}, nodes, action="backfill, preempt", old=running(cpu=0)).evicted == ["old-0"]


@pytest.mark.parametrize(("priority", "victims"), [(5, []), (6, ["old-0"])])
def test_protections_alone_let_only_lower_priorities_be_preempted(priority, victims):
    jobs = {"old": {"gpu": 1, "priority": 5, "runningOn": "a"}, "new": {"gpu": 1, "priority": priority}}
    tiers = "{name: gang, enablePreemptable: false}, conformance"
    result = run(tiers, "allocate, preempt", nodes={"a": {"gpu": 1}}, jobs=jobs)
    assert [each.pod.name for each in result.plan.evictions] == victims


def test_the_one_node_whose_victim_a_budget_allows_is_found_among_many():
    """Under drf only a job that stays the larger may lose pods. Its node is the dearest, so it is searched last."""
    nodes = {f"n{size}": {"cpu": size} for size in range(4, 14)} | {"z": {"cpu": 9}}
    jobs = {f"old{size}": running(1, f"n{size}", cpu=size) for size in range(4, 14)} | {"many": running(9, "z")}
    assert preempt({"cpu": 4}, nodes, "gang | drf", **jobs).evicted == [f"many-{index}" for index in range(5, 9)]
