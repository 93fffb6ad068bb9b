"""Cases worked out on paper, and queueing theory."""

from dataclasses import replace
from heapq import heapreplace
from math import factorial, inf

import pytest
from pytest import approx

from tests.offline.simulate.scenes import GPU, job, simulate, starts
from vcpolicy.api import Plugin, Reason, hookimpl
from vcpolicy.offline.compact import snapshot
from vcpolicy.offline.simulate.recipe import Mix, Recipe
from vcpolicy.offline.simulate.stage import emptied
from vcpolicy.offline.simulate.study import Scenario
from vcpolicy.offline.simulate.workload import Outage, fill
from vcpolicy.policy import load_policy
from vcpolicy.testing import policy_with


def with_actions(*actions):
    return replace(load_policy(), actions=actions)


def test_three_jobs_on_one_node():
    # a holds 6 GPUs from 0 to 100. b needs 4 and waits for it. c fits beside a, from 20 to 50.
    measures = simulate([job("a", 0, 100, 6), job("b", 10, 100, 4), job("c", 20, 30, 2)])
    summary = measures.summary()
    assert starts(measures) == {"a": 0, "b": 100, "c": 20}
    assert summary["makespan"] == 200
    assert summary["utilisation"][GPU] == (600 + 400 + 60) / 1600
    assert summary["utilisationUntilLastArrival"][GPU] == 6 / 8
    assert summary["wait"] == {"jobs": 3, "neverStarted": 0, "mean": 30, "median": 0, "p95": 81, "worst": 90}
    assert summary["strandedGpus"] == 2 * (10 + 50) / 200
    assert summary["series"]["utilisation"][GPU] == [0.75] * 20 + [1] * 30 + [0.75] * 50 + [0.5] * 100


def test_a_period_delays_cycles_and_nothing_else():
    measures = simulate([job("a", 0, 100, 6), job("b", 10, 100, 4), job("c", 20, 30, 2)], period=60)
    assert starts(measures) == {"a": 0, "c": 60, "b": 120}
    assert (measures.summary()["makespan"], measures.summary()["utilisation"][GPU]) == (220, approx(1060 / 1760, 1e-5))


def test_waits_by_size_and_shares_by_queue():
    # Each queue deserves half of what it contends for, until b's last job ends at 200.
    jobs = [job(f"{q}{n}", 0, 100 if q == "b" else 300, queue=q) for q in "ab" for n in range(2)]
    summary = simulate([*jobs, job("cpu", 0, 1, gpu=0, queue="a")], with_actions("allocate"), nodes=2).summary()
    assert summary["makespan"] == 500
    assert summary["shares"] == {"a": {"allocated": 9.6, "deserved": 9.6}, "b": {"allocated": 3.2, "deserved": 3.2}}
    assert {name: waits["worst"] for name, waits in summary["waitByQueue"].items()} == {"a": 200, "b": 100}
    assert {name: waits["jobs"] for name, waits in summary["waitBySize"].items()} == {"none": 1, "up to 8": 4}


@pytest.mark.parametrize(("checkpoint", "unsaved"), [(inf, 1000), (300, 100)])
def test_an_evicted_job_takes_its_grace_period_loses_work_and_returns(checkpoint, unsaved):
    low = job("low", 0, 3600, pods=2, grace=60, checkpoint=checkpoint)
    measures = simulate(
        [low, job("high", 1000, 500, pods=2, priority=10)], with_actions("allocate", "gangpreempt"), nodes=2
    )
    summary = measures.summary()
    assert starts(measures) == {"low": 0, "high": 1060}
    assert summary["makespan"] == 1560 + 2600 + unsaved
    assert (summary["evictions"], summary["evictedPods"]) == (1, 2)
    assert summary["gpuHoursLost"] == approx(16 * (unsaved + 60) / 3600)
    assert [life.waited for life in measures.lives] == [500, 60]


def test_a_node_that_leaves_stops_its_jobs_and_takes_its_capacity_along():
    measures = simulate([job("gang", 0, 100, pods=2, grace=0)], nodes=2, outages=[Outage("n-1", 40, 70)])
    summary = measures.summary()
    assert (summary["makespan"], summary["nodeLosses"], summary["evictions"]) == (170, 1, 0)
    assert summary["utilisation"][GPU] == approx(16 * 140 / (16 * 140 + 8 * 30))


def test_a_node_joins_late_and_overlapping_outages_count_once():
    outages = [Outage("n-0", 0, 50), Outage("n-0", 20, 80)]
    assert starts(simulate([job("a", 0, 10)], outages=outages)) == {"a": 80}


def test_limits_patience_and_jobs_that_never_start():
    jobs = [
        job("long", 0, 500, limit=100),
        job("hasty", 1, 5, patience=20),
        job("giant", 2, 5, pods=9),
        job("nil", 3, 0),
    ]
    summary = simulate(jobs).summary()
    fates = {"finished": 1, "timedOut": 1, "withdrawn": 1, "givenUp": 0, "running": 0, "waiting": 1}
    assert summary["jobs"] == {"submitted": 4, **fates}
    assert (summary["makespan"], summary["wait"]["neverStarted"], summary["wait"]["worst"]) == (100, 2, 98)
    assert summary["stuck"][0]["job"] == "default/giant"
    assert GPU in summary["stuck"][0]["reason"]


def test_a_share_of_a_card_is_a_whole_gpu_unless_the_policy_shares_cards():
    jobs = [job(f"j{n}", 0, 10, gpu=0.5) for n in range(16)]
    assert simulate(jobs).summary()["makespan"] == 20
    shared = simulate(jobs, "gpu-best-fit").summary()
    assert (shared["makespan"], shared["utilisation"][GPU], shared["shares"]["default"]["deserved"]) == (10, 1, 8)


def test_a_node_that_registers_its_cards_keeps_them():
    register = {"volcano.sh/node-vgpu-register": "card,2,16000,NVIDIA-T4,true,hami-core:"}
    nodes = {"n": {"annotations": register, "resources": {"volcano.sh/vgpu-number": 2}}}
    summary = simulate([job(f"j{n}", 0, 10, gpu=0.25) for n in range(4)], "gpu-best-fit", nodes).summary()
    assert (summary["makespan"], summary["utilisation"][GPU]) == (20, 0.5)


def test_a_capability_in_gpus_binds_shared_cards_too():
    jobs = [job(f"j{n}", 0, 10, gpu=0.5, queue="q") for n in range(4)]
    assert simulate(jobs, "gpu-best-fit", queues={"q": {"capability": {"gpu": 1}}}).summary()["makespan"] == 20


class Curfew(Plugin):
    """Bars every job until it is this old, and asks to be woken every `step`."""

    age, step = 100.1, 100.1

    @hookimpl
    def job_barred(self, job):
        job.cycle.wake_at(job.cycle.now + self.step)
        return None if job.cycle.now >= job.group.created + self.age else Reason("not-admitted", "too young")


def test_the_clock_wakes_a_plugin():
    assert starts(simulate([job("a", 5, 10)], policy_with(Curfew))) == {"a": 105.1}


def test_a_plugin_that_wakes_for_ever_does_not_keep_the_simulation_running():
    forever = type("Forever", (Curfew,), {"age": inf, "step": 86400})
    assert simulate([job("a", 5, 10)], policy_with(forever)).summary()["jobs"]["waiting"] == 1


def test_a_snapshot_loses_its_jobs_and_keeps_its_daemons():
    daemon = {"name": "agent", "resources": {"requests": {GPU: "2"}}}
    spec = {"nodeName": "n", "containers": [daemon]}
    objects = [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "agent"}, "spec": spec}]
    left = emptied(snapshot(nodes={"n": {"gpu": 8}}, jobs={"old": {"gpu": 6, "runningOn": "n"}}, objects=objects))
    assert sorted(each.name for each in left.objects) == ["agent", "n"]
    assert "(1 pod)" in left.notices[-1]
    for policy in "default", "gpu-best-fit":
        summary = simulate([job("a", 0, 9, 6), job("b", 0, 9, 6)], policy, {"n": {"gpu": 8}}, objects=objects).summary()
        assert (summary["makespan"], summary["utilisation"][GPU]) == (18, 1)


def test_filling_takes_every_job_once_before_any_twice():
    jobs = [job(f"j{n}", 0, 1, gpu=1) for n in range(10)]
    filled = fill(jobs, 13_000, seed=1)
    assert len(filled) == len({each.name for each in filled}) == 13
    assert sorted(each.name.partition("-")[0] for each in filled[:10]) == [each.name for each in jobs]
    assert filled == fill(jobs, 13_000, seed=1) != fill(jobs, 13_000, seed=2)
    summary = simulate([job("three", 0, 1, gpu=3)], fill=2).summary()
    assert (summary["jobs"]["running"], summary["jobs"]["withdrawn"], summary["allocatedAtEnd"][GPU]) == (2, 3, 0.75)


def test_a_single_queue_is_m_m_c():
    servers, load, mean = 3, 0.6, 100
    mix = Mix(jobs=8000, load=load, kinds={"job": {"gpu": 1, "duration": mean}})
    scenario = Scenario(snapshot(nodes={"n": {"count": servers, "gpu": 1}}), Recipe("", mix, {"job": 1}))
    measures = scenario.replay(replace(load_policy(), actions=("allocate",), tiers=())).run()
    free_at = [0.0] * servers
    for life in measures.lives:  # first come, first served
        assert life.first == approx(max(life.job.submit, free_at[0]))
        heapreplace(free_at, life.first + life.job.duration)
    offered = servers * load
    last = offered**servers / factorial(servers) / (1 - load)
    erlang_c = last / (last + sum(offered**busy / factorial(busy) for busy in range(servers)))
    summary = measures.summary()
    assert sum(life.waited > 0 for life in measures.lives) / mix.jobs == approx(erlang_c, rel=0.1)
    assert summary["wait"]["mean"] == approx(erlang_c * mean / (servers - offered), rel=0.2)
    assert summary["utilisation"][GPU] == approx(load, rel=0.04)
