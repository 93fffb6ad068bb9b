import json
from math import log

import pytest
from pytest import approx

from tests.offline.simulate.scenes import GPU, job, simulate, starts
from vcpolicy.engine.scheduler import Scheduler
from vcpolicy.plugins.fairshare import FairShare
from vcpolicy.testing import NOW, policy_with, run, snapshot

HOUR = 3600
NODES = {"n": {"gpu": 8}}


def policy(**arguments):
    return policy_with(FairShare, {f"fairshare.{key}": value for key, value in arguments.items()})


def used(scheduler):
    return {name: usage[1] for name, usage in scheduler.state()["FairShare"].items()}


def busy(gpus=8):
    return snapshot(nodes=NODES, jobs={"ana/a": {"gpu": gpus, "runningOn": "n"}}).cluster()


@pytest.mark.parametrize("cycles", [1, 7])
def test_usage_is_the_decayed_integral_however_often_cycles_run(cycles):
    scheduler, cluster = Scheduler(policy(halfLifeMinutes="60")), busy()
    for step in range(cycles + 1):
        scheduler.cycle(cluster, NOW + HOUR * step / cycles)
    cluster.remove("Pod", "ana/a-0")
    cluster.remove("PodGroup", "ana/a")
    scheduler.cycle(cluster, NOW + HOUR)
    assert used(scheduler) == {"default/ana": approx(4 * HOUR / log(2))}
    scheduler.cycle(cluster, NOW + 3 * HOUR)
    assert used(scheduler) == {"default/ana": approx(HOUR / log(2))}
    scheduler.cycle(cluster, NOW + 99 * HOUR)
    assert used(scheduler) == {}


def test_usage_survives_a_restart_and_the_gap_is_charged_for_what_ran_throughout():
    first = Scheduler(policy(halfLifeMinutes=60))
    first.cycle(busy(), NOW)
    second = Scheduler(first.policy, json.loads(json.dumps(first.state())))
    second.cycle(busy(2), NOW + HOUR)
    assert used(second) == {"default/ana": approx(HOUR / log(2))}
    third = Scheduler(first.policy, second.state())
    cluster = snapshot(nodes=NODES, jobs={"ana/b": {"gpu": 8}, "ben/c": {"gpu": 8}}).cluster()
    assert [bind.pod.key for bind in third.cycle(cluster, NOW + 2 * HOUR).binds] == ["ben/c-0"]


@pytest.mark.parametrize("state", [[1], {"q/n": [GPU, -1, 0, 0]}])
def test_unreadable_state_is_reported_and_stops_nothing(state):
    plan = Scheduler(policy(), {"FairShare": state}).cycle(snapshot(nodes=NODES, jobs={"a": {}}).cluster(), NOW)
    assert plan.binds and "starts afresh" in plan.notices[0]


def flood(**arguments):
    jobs = [job(f"a{n}", 0, 100, namespace="ana") for n in range(3)]
    jobs += [job(f"b{n}", 1, 60, namespace="ben") for n in range(3)]
    got = starts(simulate(jobs, policy(**arguments)))
    return "".join(name[0] for name in sorted(got, key=got.get))


def test_namespaces_take_turns_by_what_they_have_used():
    assert flood() == flood(targetQueues="other, default") == "abbaba"
    assert flood(targetQueues="other") == flood(resourceKey="amd.com/gpu") == "aaabbb"
    assert flood(**{"resourceKey": "amd.com/gpu", "resourceKey.default": "cpu"}) == "abbaba"


def test_namespaces_without_a_past_alternate_within_one_cycle():
    jobs = {f"{who}/j{n}": {"gpu": 2} for who in ("ana", "ben") for n in range(4)}
    assert sorted(run(FairShare, nodes=NODES, jobs=jobs).binds) == ["ana/j0-0", "ana/j1-0", "ben/j0-0", "ben/j1-0"]


def test_the_gate_admits_nothing_beyond_an_equal_share():
    jobs = {"ana/old": {"gpu": 4, "runningOn": "n"}, "ana/more": {"gpu": 1}, "ana/cpu": {}, "ben/new": {"gpu": 6}}
    gated = run(FairShare, {"fairshare.enableEnqueueGate": "true"}, nodes=NODES, jobs=jobs)
    assert list(gated.binds) == ["ana/cpu-0"]
    assert f"holds 4 {GPU}, and its fair share of queue default is 4" in gated.waiting["ana/more"]
    assert "ana/more-0" in run(FairShare, nodes=NODES, jobs=jobs).binds
