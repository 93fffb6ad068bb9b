"""enqueue, allocate and backfill, with gang and priority."""

import pytest

from tests.support import admitted, elastic, kept, near, plugin, port, run, started, term

FOUR = {"n": {"cpu": 4}}
GATED = {"spec": {"schedulingGates": [{"name": "wait"}]}}


def test_a_podgroup_without_pods_is_admitted_so_that_its_controller_makes_them():
    result = run("gang, proportion", nodes=FOUR, jobs={"j": {"pods": 0, "minMember": 2, "minResources": {"cpu": 2}}})
    assert [(job.phase, job.reason) for job in result.plan.pod_groups] == [("Inqueue", None)]


@pytest.mark.parametrize(("actions", "binds"), [("allocate", 1), ("enqueue, allocate", 0)])
def test_without_enqueue_nobody_is_asked_about_admission(actions, binds):
    assert len(run("overcommit", actions, nodes=FOUR, jobs={"j": {"minResources": {"cpu": 99}}}).binds) == binds


def test_jobs_go_by_priority_and_then_by_age():
    jobs = {"young": {"age": "1m"}, "old": {"age": "1h"}, "high": {"age": "1s", "priority": 5}, "low": {"priority": -1}}
    assert list(run("priority", nodes=FOUR, jobs=jobs).binds) == ["high-0", "old-0", "young-0", "low-0"]


def test_pods_go_by_priority_and_then_by_the_number_in_their_names():
    roles = {"a": {"pods": 12}, "b": {"annotations": {"volcano.sh/task-priority": "7"}}}
    assert set(run("priority", nodes=FOUR, jobs={"j": {"roles": roles}}).binds) == {"j-b-0", "j-a-0", "j-a-1", "j-a-2"}


def test_a_gang_that_does_not_fit_leaves_the_room_to_others():
    result = run("gang", nodes=FOUR, jobs={"big": {"pods": 5}, "small": {"pods": 4}})
    assert started(result) == {"small": 4}
    assert "4 of the 5" in result.waiting["big"]


def test_without_the_readiness_check_a_gang_starts_in_part():
    assert started(run(plugin("gang", enableJobReady=False), nodes=FOUR, jobs={"big": {"pods": 5}})) == {"big": 4}


def test_without_the_readiness_check_gated_pods_hold_back_no_others():
    job = {"roles": {"free": {}, "gated": {"pod": GATED}}}
    assert started(run(plugin("gang", enableJobReady=False), nodes=FOUR, jobs={"j": job})) == {"j-free": 1}


def test_every_gang_gets_its_minimum_before_any_gets_more():
    jobs = {"a": {"pods": 4, "minMember": 1}, "b": {"pods": 4, "minMember": 2}}
    assert started(run("gang", nodes=FOUR, jobs=jobs)) == {"a": 2, "b": 2}


def test_each_role_gets_its_minimum():
    roles = {
        "worker": {"pods": 9, "minMember": 2},
        "chief": {"pods": 2, "annotations": {"volcano.sh/task-priority": "0"}},
    }
    assert started(run("priority, gang", nodes=FOUR, jobs={"j": {"roles": roles}})) == {"j-worker": 2, "j-chief": 2}


def test_roles_minimums_are_void_when_they_exceed_min_member():
    job = {"minMember": 1, "roles": {"small": {}, "huge": {"cpu": 9}}}
    assert started(run("gang", nodes=FOUR, jobs={"j": job})) == {"j-small": 1}


def test_a_gang_of_mixed_shapes_is_tried_again_with_the_most_constrained_first():
    roles = {"any": {"cpu": 4, "annotations": {"volcano.sh/task-priority": "9"}}, "gpu": {"cpu": 4, "gpu": 1}}
    result = run("priority, gang", nodes={"a": {"cpu": 4, "gpu": 1}, "b": {"cpu": 4}}, jobs={"j": {"roles": roles}})
    assert result.binds == {"j-any-0": "b", "j-gpu-0": "a"}


def test_a_pod_that_needs_its_sibling_nearby_is_placed_after_it():
    roles = {"a": {"affinity": near(term("chief"))}, "b": {"labels": {"app": "chief"}}}
    assert len(run("gang, predicates", nodes=FOUR, jobs={"j": {"roles": roles}}).binds) == 2


def test_a_gang_bound_in_part_is_finished_first():
    jobs = {"high": {"pods": 3, "priority": 9}, "half": {"pods": 3, "runningOn": ["n"]}}
    assert started(run("priority, gang", nodes=FOUR, jobs=jobs)) == {"half": 2}


def test_succeeded_pods_count_towards_the_minimum_and_failed_ones_do_not():
    def job(phase):
        return {"roles": {"done": {"runningOn": "n", "pod": {"status": {"phase": phase}}}, "next": {}}}

    result = run("gang", nodes=FOUR, jobs={"good": job("Succeeded"), "bad": job("Failed")})
    assert (started(result), set(result.waiting)) == ({"good-next": 1}, {"bad"})


@pytest.mark.parametrize(
    ("job", "code", "words"),
    [
        ({"pods": 2, "minMember": 3}, "too-few-pods", "needs 3 pods, and has only 2"),
        ({"pods": 2, "pod": GATED}, "gated", "hold back 2"),
        ({"queue": "absent"}, "no-queue", "absent"),
        ({"podGroup": {"metadata": {"name": "another"}}}, "no-podgroup", "default/j"),
        ({"cpu": 5}, "no-room", "needs 5, at most 4 free"),
        ({"cpu": 0}, "no-action", "backfill"),
    ],
)
def test_each_wait_has_its_reason(job, code, words):
    plan = run("gang", "enqueue, allocate", nodes=FOUR, jobs={"j": job}).plan
    (reason,) = (each.reason for each in plan.pod_groups if each.name == "default/j")
    assert (reason.code, plan.binds) == (code, [])
    assert words in reason.message


def test_room_that_is_being_freed_is_kept_for_the_whole_gang():
    jobs = {"old": {"cpu": 2, "runningOn": "n", "terminating": True}, "gang": {"pods": 4}, "late": {}}
    result = run("gang", nodes=FOUR, jobs=jobs)
    assert (result.binds, len(kept(result)), set(result.waiting)) == ({}, 4, {"gang", "late"})


def test_idle_room_beats_room_that_is_being_freed():
    jobs = {"old": {"cpu": 4, "runningOn": "a", "terminating": True}, "new": {}}
    assert run("binpack", nodes={"a": {"cpu": 4}, "b": {"cpu": 4}}, jobs=jobs).binds == {"new-0": "b"}


@pytest.mark.parametrize(("nominated", "node"), [("b", "b"), ("gone", "a"), ("full", "a")])
def test_a_nominated_node_is_tried_first(nominated, node):
    job = {"phase": "Inqueue", "pod": {"status": {"nominatedNodeName": nominated}}}
    assert run("gang", nodes={"a": {}, "b": {}, "full": {"cpu": 0}}, jobs={"j": job}).binds == {"j-0": node}


def test_backfill_places_pods_without_requests_on_a_full_node():
    jobs = {"full": {"cpu": 4, "runningOn": "n"}, "free": {"pods": 2, "cpu": 0}}
    assert started(run("gang, predicates, proportion", nodes=FOUR, jobs=jobs)) == {"free": 2}


def test_a_gang_does_not_start_without_its_pods_that_request_nothing():
    roles = {"main": {}, "helper": {"pods": 2, "cpu": 0, "container": port(80)}}
    assert run("gang, predicates", nodes=FOUR, jobs={"j": {"roles": roles}}).binds == {}
    assert len(run("gang, predicates", nodes={"n": {"count": 2}}, jobs={"j": {"roles": roles}}).binds) == 3


def test_a_pod_that_fits_nowhere_does_not_hold_up_the_rest_of_its_job():
    job = {"minMember": 1, "roles": {"a": {"cpu": 9, "minMember": 0}, "b": {"pods": 2, "minMember": 0}}}
    assert started(run("gang", nodes=FOUR, jobs={"j": job})) == {"j-b": 2}


def test_a_cluster_without_nodes():
    result = run(
        "gang, drf, predicates, nodeorder, binpack", "enqueue, allocate, preempt, reclaim", jobs={"j": elastic(1)}
    )
    assert "0 nodes" in result.waiting["j"]
    assert admitted(result) == {"j"}


@pytest.mark.parametrize(
    ("job", "phase"),
    [
        ({"pods": 2}, "Inqueue"),
        ({"pods": 2, "runningOn": "n", "phase": "Inqueue"}, "Running"),
        ({"pods": 2, "runningOn": "n", "pod": {"status": {"phase": "Succeeded"}}}, "Completed"),
        ({"pods": 2, "cpu": 3, "runningOn": ["n"], "phase": "Running"}, "Unknown"),
        ({"pods": 0, "minMember": 0, "phase": "Inqueue"}, "Inqueue"),
    ],
)
def test_phases(job, phase):
    assert [each.phase for each in run("gang", nodes=FOUR, jobs={"j": job}).plan.pod_groups] == [phase]
