from dataclasses import replace
from math import inf

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.offline.simulate.scenes import POLICIES, job, simulate, starts
from vcpolicy.offline.simulate.workload import Outage
from vcpolicy.plugins.reservation import Reservation
from vcpolicy.policy import load_policy
from vcpolicy.testing import policy_with, run

POLICY = load_policy(POLICIES / "reservation.yaml")
BASE = replace(POLICY, tiers=tuple(tuple(use for use in tier if use.name != "reservation") for tier in POLICY.tiers))


def timed(name, submit, duration, gpu=8, **more):
    return job(name, submit, duration, gpu, limit=duration, **more)


def with_arguments(**arguments):
    return policy_with(Reservation, {f"reservation.{key}": value for key, value in arguments.items()}, policy=BASE)


@pytest.mark.parametrize("policy", [POLICY, policy_with(Reservation)], ids=["ready-made", "added to the default"])
def test_a_stream_of_small_jobs_does_not_starve_a_gang(policy):
    jobs = [timed("gang", 60, 10, pods=2), *(timed(f"s{n}", 50 * n, 100, 1) for n in range(20))]
    assert starts(simulate(jobs, nodes=2))["gang"] == 1050
    assert starts(simulate(jobs, policy, nodes=2))["gang"] == 150


def test_only_a_job_that_ends_in_time_borrows_the_room():
    jobs = [timed("a", 0, 100), timed("gang", 1, 10, pods=2), timed("late", 2, 99, 1), timed("just", 2, 98, 1)]
    got = starts(simulate([*jobs, job("silent", 2, 1, 1)], POLICY, nodes=2))
    assert got == {"a": 0, "gang": 100, "just": 2, "late": 110, "silent": 110}


def test_room_that_the_gang_will_not_need_is_anybodys():
    # The gang takes 6 GPUs of each node, so 2 of each are spare, even while a short job has borrowed the rest.
    jobs = [timed("a", 0, 100), timed("gang", 1, 10, 6, pods=2), timed("b", 2, 50, 4), timed("c", 2, 999, 2)]
    got = starts(simulate([*jobs, timed("d", 2, 999, 2)], POLICY, nodes=2))
    assert got == {"a": 0, "gang": 100, "b": 2, "c": 2, "d": 100}


def test_higher_priority_and_small_gangs_are_not_its_business():
    jobs = [timed("a", 0, 100), timed("gang", 1, 10, pods=2)]
    assert starts(simulate([*jobs, timed("b", 2, 500, priority=5)], POLICY, nodes=2))["b"] == 2
    assert starts(simulate([*jobs, timed("b", 2, 500)], with_arguments(after="1m"), nodes=2))["b"] == 2
    jobs = [timed("a", 0, 100), timed("pair", 1, 10, 5, pods=2), timed("b", 2, 500)]
    assert starts(simulate(jobs, with_arguments(minShare=0.7), nodes=2))["b"] == 2
    assert starts(simulate(jobs, with_arguments(minShare=0.6), nodes=2))["b"] == 110


def test_no_room_is_held_for_a_gang_that_could_never_start():
    others = [timed("a", 0, 100), timed("b", 2, 500)]
    assert starts(simulate([*others, timed("giant", 1, 9, pods=3)], POLICY, nodes=2))["b"] == 2
    queues = {"tight": {"capability": {"gpu": 8}}}
    assert starts(simulate([*others, timed("capped", 1, 9, pods=3, queue="tight")], POLICY, 3, queues=queues))["b"] == 2


def test_a_gang_that_does_not_take_its_room_is_passed_over():
    # Its queue's other job uses up the capability, so the two free nodes are of no use to it.
    jobs = [timed("a", 0, 5000, queue="q"), timed("gang", 1, 9, pods=2, queue="q"), timed("b", 1, 9000)]
    got = starts(simulate(jobs, POLICY, nodes=3, queues={"q": {"capability": {"gpu": 16}}}))
    assert (got["b"], got["gang"]) == (2, 5000)


def test_a_pod_that_never_ends_does_not_idle_the_cluster_for_ever():
    jobs = [job("service", 0, inf), timed("gang", 1, 9, pods=2), job("b", 2, 9)]
    assert 7200 <= starts(simulate(jobs, with_arguments(assumedRunTime="1h"), nodes=2))["b"] <= 4 * 3600


def test_the_hold_moves_when_a_node_leaves():
    jobs = [timed("a", 0, 100), timed("b", 0, 200), timed("gang", 1, 9, pods=2), timed("c", 60, 999)]
    got = starts(simulate(jobs, POLICY, nodes=3, outages=[Outage("n-2", 50, inf)]))
    assert (got["gang"], got["c"]) == (200, 209)


def test_it_holds_only_nodes_that_the_gang_may_use_and_counts_each_role():
    nodes = {"a": {"count": 2, "gpu": 8, "labels": {"pool": "a"}}, "b": {"gpu": 8}}
    gang = {"nodeSelector": {"pool": "a"}, "roles": {"chief": {"gpu": 4}, "worker": {"pods": 3, "gpu": 4}}}
    jobs = {"old": {"gpu": 8, "runningOn": "a-0"}, "gang": gang, "x": {"gpu": 8}, "y": {"gpu": 1}}
    result = run(policy=POLICY, nodes=nodes, jobs=jobs)
    assert result.binds == {"x-0": "b"}
    assert "1 held for job default/gang, which is due by 2026-01-0" in result.waiting["y"]


def test_a_gang_without_pods_is_admitted_so_that_its_controller_makes_them():
    jobs = {"old": {"gpu": 8, "runningOn": "n"}, "gang": {"pods": 0, "minMember": 2, "minResources": {"gpu": 8}}}
    plans = (run(plugin, nodes={"n": {"gpu": 8}}, jobs=jobs).plan for plugin in (None, Reservation))
    assert [plan.pod_groups[0].phase for plan in plans] == ["Pending", "Inqueue"]


_SMALL = st.tuples(st.integers(1, 200), st.integers(1, 4))


@settings(max_examples=25)
@given(
    st.lists(_SMALL, min_size=1, max_size=12),
    st.lists(st.tuples(st.integers(2, 150), _SMALL), max_size=15),
    st.integers(3, 8),
)
def test_no_later_job_ever_delays_the_gang(running, later, gpus):
    running = [timed(f"r{n}", 0, *each) for n, each in enumerate(running)]
    got = starts(simulate(running, POLICY, nodes=3))
    jobs = [*(each for each in running if not got[each.name]), timed("gang", 1, 9, gpus, pods=3)]
    alone = starts(simulate(jobs, POLICY, nodes=3))["gang"]
    jobs += [timed(f"s{n}", at, *each) for n, (at, each) in enumerate(later)]
    assert starts(simulate(jobs, POLICY, nodes=3))["gang"] == alone
