from tests.plugins.topology.network import NODES, ROLE, TREE, pipelined, policy, racks, run, running, staged
from vcpolicy import testing
from vcpolicy.api import Placement, faults
from vcpolicy.engine.scheduler import examine


def stages(placed, count):
    return [racks(placed, f"new-{stage}-") for stage in range(count)]


def test_each_sub_group_gets_a_rack_and_the_job_a_block():
    result = run({"old": running("a-0"), "new": staged([2, 2], 2, "rack", 2, job_tier="block")})
    assert stages(result.binds, 2) == ["cc", "dd"]


def test_a_job_waits_for_min_sub_groups():
    result = run({"old": running("a-0", "b-0", "c-0"), "new": staged([2, 2], 2, "rack", 2)})
    assert not result.binds
    assert result.waiting["new"] == (
        "there is room for 2 of the 4 pods that must start together; for the next, sub-group stage/1: "
        "the largest rack has 8 free nvidia.com/gpu; the sub-group needs 16"
    )


def test_further_sub_groups_start_whole_or_not_at_all():
    result = run({"old": running("a-0"), "new": staged([2] * 4, 2, None, 1)})
    assert [len(each) for each in stages(result.binds, 4)] == [2, 2, 2, 0]
    assert result.waiting["new"].startswith("sub-group stage/3: ")


def test_a_sub_group_that_does_not_fit_gives_way_to_one_that_does():
    result = run({"new": staged([{"pods": 2, "gpu": 9}, 2], 2, "rack", 1)})
    assert stages(result.binds, 2) == ["", "aa"]
    result = run({"new": staged([2, {"pods": 2, "gpu": 9}, 2], 2, "rack", 1)})
    assert stages(result.binds, 3) == ["aa", "", "bb"]
    assert result.waiting["new"].startswith("sub-group stage/1: the largest rack has 16 free")


def test_sub_groups_go_by_priority_and_then_by_number():
    urgent = {"pods": 1, "annotations": {"volcano.sh/task-priority": "9"}}
    result = run({"new": staged([1] * 11 + [urgent], 1, None, 1)}, nodes={"a": {"count": 4, "gpu": 8}})
    assert sorted(result.binds) == ["new-0-0", "new-1-0", "new-11-0", "new-2-0"]


def test_a_replaced_pod_returns_to_its_sub_groups_rack():
    both = [{"pods": 2, "runningOn": ["a-0", "a-1"]}, {"pods": 2, "runningOn": ["d-0"]}]
    assert run({"new": staged(both, 2, "rack", 2)}).binds == {"new-1-1": "d-1"}


def test_a_sub_group_that_must_wait_for_room_binds_no_pod_meanwhile():
    jobs = {"old": running("c-0", "d-0"), "going": running("b-1", terminating=True)}
    result = run(jobs | {"new": staged([2, 2], 2, "rack", 1)})
    assert stages(result.binds, 2) == ["aa", ""]
    assert stages(pipelined(result), 2) == ["", "bb"]


def test_too_few_sub_groups_or_pods_are_named():
    result = run({"new": staged([3, 1], 2, None, 2)})
    assert result.waiting["new"] == 'it needs 2 sub-groups of "stage", and has the pods for only 1'
    result = run({"new": staged([2, 1], 2, None, 1)})
    assert len(result.binds) == 2
    assert result.waiting["new"] == "sub-group stage/1 needs 2 pods, and has only 1"


def test_pods_outside_every_policy_start_with_the_job():
    new = staged([2, {"pods": 1, "gpu": 1}], 2, "rack", 1, job_tier="block", minMember=3)
    new["podGroup"]["spec"]["subGroupPolicy"][0]["labelSelector"] = {"matchLabels": {ROLE: "0"}}
    assert stages(run({"new": new}).binds, 2) == ["aa", "b"]


def test_a_policy_without_keys_makes_one_sub_group():
    new = staged([1, 1], 2, "rack", 1)
    del new["podGroup"]["spec"]["subGroupPolicy"][0]["matchLabelKeys"]
    assert racks(run({"old": running("a-0"), "new": new}).binds) == "bb"


def test_sub_groups_need_no_topology_plugin_unless_their_limit_is_hard():
    result = run({"plain": staged([1, 1], 1, None, 2), "new": staged([1], 1, "rack", 1)}, rules=policy(topology=""))
    assert sorted(result.binds) == ["plain-0-0", "plain-1-0"]
    assert "add network-topology-aware" in result.waiting["new"]


def test_the_audit_counts_sub_groups():
    def found(size, at_least, counts):
        jobs = {"new": staged([2, 2], size, None, at_least, gpu=1, minMember=1)}
        _, cycle = examine(testing.snapshot(nodes=NODES, jobs=jobs, objects=TREE), policy())
        (job,) = cycle.waiting
        cycle.withdraw(job)
        for shape, count in zip(job.shapes, counts, strict=False):
            cycle.apply(Placement(shape, [0] * count, True))
        return [fault for _, fault in faults(cycle)]

    assert found(2, 1, [2]) == []
    assert found(2, 1, [2, 1]) == ["sub-group stage/1 would start with 1 of the 2 pods that it needs"]
    assert found(1, 2, [2]) == ['it would start with 1 of the 2 sub-groups of "stage"']


def test_a_sub_group_that_waits_for_room_does_not_hold_back_one_that_could_start_the_job():
    leaving = running(*(f"{rack}-0" for rack in NODES), terminating=True)
    result = run({"old": leaving, "new": staged([2, {"pods": 2, "gpu": 4}], 2, "rack", 1)})
    assert (sorted(result.binds), sorted(pipelined(result))) == (["new-1-0", "new-1-1"], ["new-0-0", "new-0-1"])
