from tests.plugins.devices import builders as b
from tests.plugins.devices.builders import gated, node, pod, schedule

POLICY = b.policy({"name": "capacity"})
BASE = [node("a"), b.queue(capability={"cpu": 4})]


def ungated(result):
    return [key[8:] for key in result.plan.to_json()["ungated"]]


def test_gates_go_for_as_many_pods_as_the_queue_has_quota_for():
    result = schedule([*BASE, b.group("g", 1), *(gated(f"g-{n}", 2, "g") for n in range(3))], POLICY)
    assert (ungated(result), result.binds) == (["g-0", "g-1"], {})
    assert result.waiting["g"].startswith("the queue gate holds back 1 pod: queue default uses")


def test_a_gang_goes_through_whole_or_not_at_all():
    gangs = [each for job in "gh" for each in (b.group(job, 3), *(gated(f"{job}-{n}", 1, job) for n in range(3)))]
    assert ungated(schedule([*BASE, *gangs], POLICY)) == ["g-0", "g-1", "g-2"]


def test_other_gates_and_pods_that_did_not_ask_are_left_alone():
    twice, unasked = gated("p", 1), gated("q", 1)
    twice["spec"]["schedulingGates"].append({"name": "example.com/wait"})
    unasked["metadata"]["annotations"].clear()
    assert ungated(schedule([*BASE, twice, unasked], POLICY)) == []


def test_a_pod_that_is_through_keeps_its_quota_while_it_waits_for_a_node():
    waiting = [b.group("g", 1), gated("g-0", 3, "g", through=True, nodeSelector={"pool": "not-yet"})]
    others = [b.group("h", 1), gated("h-0", 2, "h"), b.group("i", 1), pod("i-0", {"cpu": 2}, job="i")]
    result = schedule([*BASE, *waiting, *others, b.group("j", 1), pod("j-0", {"cpu": 1}, job="j")], POLICY)
    assert (ungated(result), result.binds) == ([], {"j-0": "a"})
    assert "less what ungated pods are owed" in result.waiting["i"]
