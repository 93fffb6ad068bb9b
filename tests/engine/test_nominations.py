"""Jobs for which room is being freed, while the cluster moves on."""

from tests.support import REQUIRED, ZONE, elastic, kept, run, term
from vcpolicy.offline.compact import to_manifests

NEAR_CACHE = {"podAffinity": {REQUIRED: [term("cache", ZONE)]}}


def nominee(node, **more):
    return {"gpu": 1, "phase": "Inqueue", "pod": {"status": {"nominatedNodeName": node}}, **more}


def leaving(node):
    return {"gpu": 1, "runningOn": node, "terminating": True}


def test_it_starts_on_an_idle_node_rather_than_wait():
    result = run("gang", nodes={"a": {"gpu": 1}, "idle": {"gpu": 1}}, jobs={"old": leaving("a"), "new": nominee("a")})
    assert result.binds == {"new-0": "idle"}


def test_it_leaves_alone_what_came_free_for_another():
    jobs = {"old": leaving("a"), "first": nominee("a"), "second": nominee("b")}
    result = run("gang", nodes={"a": {"gpu": 1}, "b": {"gpu": 1}}, jobs=jobs)
    assert (result.binds, kept(result)) == ({"second-0": "b"}, {"first-0": "a"})


def test_a_gang_keeps_its_room_if_only_part_of_it_fits_elsewhere():
    jobs = {"old": leaving("a") | {"gpu": 2}, "new": nominee("a", pods=2)}
    result = run("gang", nodes={"a": {"gpu": 2}, "idle": {"gpu": 1}}, jobs=jobs)
    assert (result.binds, kept(result)) == ({}, {"new-0": "a", "new-1": "a"})


def test_a_pod_that_another_job_is_to_be_near_is_not_evicted():
    nodes = {"a": {"gpu": 2, "labels": {ZONE: "z"}}}
    jobs = {
        "cache": {"gpu": 1, "runningOn": "a", "pod": {"metadata": {"labels": {"app": "cache"}}}},
        "old": {"gpu": 1, "runningOn": "a"},
        "reader": {"gpu": 1, "priority": 9, "phase": "Inqueue", "pod": {"spec": {"affinity": NEAR_CACHE}}},
        "other": {"gpu": 1, "priority": 5, "phase": "Inqueue"},
    }
    result = run("priority | predicates", "allocate, preempt", nodes=nodes, jobs=jobs)
    assert ([each.pod.name for each in result.plan.evictions], kept(result)) == (["old-0"], {"reader-0": "a"})


def with_one_nominee(name, node, **more):
    """An elastic job of two pods, of which the later one has a nomination."""
    nominated = {"status": {"phase": "Pending", "nominatedNodeName": node}}
    manifests = to_manifests(jobs={name: elastic(2, gpu=1, phase="Inqueue", **more)})
    return [each | nominated if each["metadata"]["name"] == f"{name}-1" else each for each in manifests]


def test_freed_room_goes_to_the_nominated_pods_and_not_to_their_peers():
    nodes, objects = {"a": {"gpu": 1}, "b": {"gpu": 1}}, with_one_nominee("first", "a", priority=9)
    result = run("priority, gang", nodes=nodes, jobs={"second": nominee("b")}, objects=objects)
    assert result.binds == {"first-1": "a", "second-0": "b"}


def test_a_nomination_that_is_of_no_more_use_is_taken_back():
    jobs = {"old": {"gpu": 1, "runningOn": "a"}, "new": nominee("a")}
    plan = run("gang", nodes={"a": {"gpu": 1}}, jobs=jobs).plan
    assert {pod.name: node for pod, node in plan.nominations.items()} == {"new-0": ""}
