import pytest

from tests.plugins.topology.network import NODES, job, pipelined, policy, racks, run, running, staged

ALL = [f"{rack}-{index}" for rack in NODES for index in range(2)]
GANG_PREEMPT = policy("allocate, gangpreempt")


def singles(nodes, **more):
    return {f"on-{node}": running(node, priority=1, **more) for node in nodes}


def test_victims_come_from_the_one_rack_that_needs_the_fewest():
    jobs = singles(node for node in ALL if node != "c-0")
    result = run(jobs | {"new": job(2, 1, priority=9)}, rules=GANG_PREEMPT)
    assert (result.evicted, racks(pipelined(result))) == (["on-c-1-0"], "cc")


def test_free_room_in_several_racks_is_no_reason_not_to_evict():
    result = run(singles(["a-0", "b-0", "c-0", "d-0"]) | {"new": job(2, 1, priority=9)}, rules=GANG_PREEMPT)
    assert (result.evicted, racks(pipelined(result))) == (["on-a-0-0"], "aa")


def test_nobody_is_evicted_where_no_rack_can_be_cleared():
    kept = {"kept": running("a-0", "b-0", "c-0", "d-0", priority=20)}
    result = run(kept | singles(["a-1", "b-1", "c-1"]) | {"new": job(2, 1, priority=9)}, rules=GANG_PREEMPT)
    assert (result.evicted, pipelined(result)) == ([], {})


def test_the_lowest_priority_goes_although_another_rack_would_lose_fewer_pods():
    jobs = singles(["d-0", "d-1"]) | {f"up-{node}": running(node, priority=5) for node in ALL[1:6]}
    assert run(jobs | {"new": job(2, 1, priority=9)}, rules=GANG_PREEMPT).evicted == ["on-d-0-0", "on-d-1-0"]


def test_room_is_made_for_each_sub_group_inside_the_jobs_block():
    jobs = singles(node for node in ALL if node not in ("a-0", "c-0", "d-1"))
    result = run(jobs | {"new": staged([2, 2], 2, "rack", 2, job_tier="block", priority=9)}, rules=GANG_PREEMPT)
    assert result.evicted == ["on-c-1-0", "on-d-0-0"]
    assert sorted(racks(pipelined(result), f"new-{stage}") for stage in "01") == ["cc", "dd"]


@pytest.mark.parametrize("action", ["reclaim", "gangreclaim"])
def test_reclaim_keeps_to_the_domain(action):
    jobs = singles((node for node in ALL if node not in ("b-0", "d-0")), queue="borrower")
    result = run(
        jobs | {"new": job(2, 1, queue="owner"), "more": {"gpu": 8, "pods": 9, "queue": "owner", "minResources": {}}},
        queues={"borrower": {}, "owner": {}},
        rules=policy(f"allocate, {action}"),
    )
    assert (result.evicted, racks(pipelined(result))) == (["on-b-1-0"], "bb")


def test_preempt_leaves_such_jobs_to_gangpreempt():
    result = run(singles(ALL, minMember=0) | {"new": job(2, 1, priority=9)}, rules=policy("allocate, preempt"))
    assert not result.evicted
    assert "gangpreempt" in result.waiting["new"]


def test_the_job_goes_where_room_was_made_for_it():
    roles = {node: {"pod": {"status": {"nominatedNodeName": node}}} for node in ("d-0", "d-1")}
    new = {key: value for key, value in job(2, 1, roles=roles, phase="Inqueue").items() if key != "pods"}
    assert racks(run({"new": new}).binds) == "dd"


def test_it_leaves_that_domain_for_one_that_has_become_idle():
    roles = {node: {"pod": {"status": {"nominatedNodeName": node}}} for node in ("d-0", "d-1")}
    new = {key: value for key, value in job(2, 1, roles=roles, phase="Inqueue").items() if key != "pods"}
    assert racks(run({"victim": running("d-0", terminating=True), "new": new}).binds) == "aa"


def test_a_victim_keeps_its_min_sub_groups():
    spread = [{"pods": 2, "runningOn": ["a-0", "a-1"]}, {"pods": 3, "runningOn": ["a-2", "a-3", "a-4"]}]
    jobs = {"old": staged(spread, 2, None, 2, minMember=1, priority=1), "new": {"gpu": 8, "priority": 9}}
    jobs["old"]["roles"]["0"]["annotations"] = {"volcano.sh/task-priority": "0"}
    result = run(jobs, nodes={"a": {"count": 5, "gpu": 8}}, rules=policy("allocate, preempt"))
    assert [pod[:5] for pod in result.evicted] == ["old-1"]


def test_nothing_is_evicted_in_a_rack_that_is_too_small_for_min_resources():
    def evicted(gpus):
        launcher = job(1, "rack", priority=9, minResources={"nvidia.com/gpu": gpus})
        return len(run(singles(ALL) | {"new": launcher}, rules=GANG_PREEMPT).evicted)

    assert (evicted(16), evicted(24)) == (1, 0)
