"""Taking resources back on a real API server. No kubelet runs, so a victim terminates until the test ends it."""

import json
import re

import pytest

from tests.live.builders import GPU, condition, gang, nodes, overfilled, pod, queue
from tests.live.plane import until

POLICY = """
actions: enqueue, allocate, preempt, reclaim, backfill
tiers:
- plugins: [{name: priority}, {name: gang, enablePreemptable: false, enableReclaimable: false}, {name: pdb}]
- plugins: [{name: predicates}, {name: capacity}]
"""


@pytest.fixture
def policy(tmp_path):
    (file := tmp_path / "policy.conf").write_text(POLICY)
    return f"--scheduler-conf={file}"


def lend(plane):
    """Queue a runs on all 16 GPUs, of which it deserves half."""
    share = {GPU: "8", "cpu": "64"}
    plane.create(*nodes(2), queue("a", deserved=share), queue("b", deserved=share))
    plane.create(*(each for n in range(16) for each in gang(f"a{n}", 1, queue="a", nodeName=f"n{n // 8}")))


def terminating(plane):
    return [each for each in plane.pods() if "deletionTimestamp" in each["metadata"]]


def end(plane, pods):
    plane.delete(*({"apiVersion": "v1", "kind": "Pod"} | each for each in pods))


def deletions(plane):
    return [each for each in plane.writes() if each["verb"] == "delete" and each["code"] < 300]


def test_lent_gpus_come_back_and_no_more(plane, proxy, start, policy):
    lend(plane)
    scheduler = start(policy, through=proxy).ready()
    plane.create(*(each for n in range(12) for each in gang(f"b{n}", 1, queue="b")))
    until(lambda: len(terminating(plane)) >= 8)
    scheduler.run_cycles(10)
    victims = terminating(plane)
    assert len(victims) == 8
    assert {condition(each, "DisruptionTarget")["reason"] for each in victims} == {"PreemptionByScheduler"}
    preconditions = [json.loads(body)["preconditions"] for line, body, _ in proxy.requests if line.startswith("DELETE")]
    assert sorted(each["uid"] for each in preconditions) == sorted(each["metadata"]["uid"] for each in victims)
    end(plane, victims)
    until(lambda: sum(name.startswith("b") for name in plane.placed()) == 8)
    scheduler.run_cycles(10)
    scheduler.settle()
    assert len(deletions(plane)) == 8
    assert [plane.get(queue(name))["status"]["allocated"][GPU] for name in "ab"] == ["8", "8"]
    assert len(plane.events("Evict")) == 16
    assert overfilled(plane) == []


def test_freed_room_is_kept_for_its_job_across_a_restart(plane, start, policy):
    lend(plane)
    _, owner = job = gang("owner", 1, gpus=8, queue="b")
    plane.create(*job)
    scheduler = start(policy)
    until(lambda: len(terminating(plane)) == 8)
    promised = until(lambda: plane.get(owner)["status"].get("nominatedNodeName"))
    assert {each["spec"]["nodeName"] for each in terminating(plane)} == {promised}
    scheduler.stop()
    end(plane, terminating(plane)[:5])
    plane.create(*gang("again", 1, queue="a"))
    scheduler = start(policy).ready()
    scheduler.run_cycles(5)
    scheduler.settle()
    assert "again-0" not in plane.placed()
    end(plane, terminating(plane))
    assert until(lambda: plane.placed().get("owner-0")) == promised
    assert len(deletions(plane)) == 8


def test_our_evictions_count_against_a_budget_until_its_status_shows_them(plane, start, policy):
    lend(plane)
    budget = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "all", "namespace": "default"},
        "spec": {"minAvailable": 15, "selector": {}},
        "status": {"disruptionsAllowed": 1, "currentHealthy": 16},
    }
    plane.create(budget, *(each for n in range(4) for each in gang(f"b{n}", 1, queue="b")))
    scheduler = start(policy)
    victims = until(lambda: terminating(plane))
    scheduler.run_cycles(5)
    end(plane, victims)
    scheduler.run_cycles(10)
    scheduler.settle()
    assert len(deletions(plane)) == 1
    for allowed, healthy in (0, 15), (1, 16):
        plane.patch(budget, {"status": {"disruptionsAllowed": allowed, "currentHealthy": healthy}}, "/status")
    until(lambda: len(deletions(plane)) == 2)


@pytest.mark.parametrize("effect", ["lose answer", 500])
def test_an_eviction_that_fails_is_tried_again_on_the_same_victim(plane, proxy, start, policy, effect):
    lend(plane)
    plane.create(*gang("owner", 1, queue="b"))
    proxy.fail("DELETE ", effect, times=2)
    scheduler = start(policy, through=proxy)
    until(lambda: terminating(plane))
    scheduler.settle()
    assert len({line for line, *_ in proxy.requests if line.startswith("DELETE")}) == 1


def test_a_victim_that_finishes_first_is_not_deleted(plane, proxy, start, policy):
    lend(plane)
    scheduler = start(policy, through=proxy).ready()
    held = proxy.fail("GET .*/pods/a", 429, headers={"Retry-After": "1"})
    plane.create(*gang("owner", 1, queue="b"))
    until(lambda: held.hits)
    name = next(line for line, *_ in proxy.requests if re.match(held.request, line)).rpartition("/")[2]
    plane.patch(pod(name), {"status": {"phase": "Succeeded"}}, "/status")
    proxy.heal()
    until(lambda: "owner-0" in plane.placed() and scheduler.service.session.writer.calm)
    assert deletions(plane) == []
