"""A solver that cheats, in each way that it can, gets nothing past the audit, and other jobs go ahead."""

import pytest

from tests.support import apart, elastic, near, plugin, policy, port, spread, term
from vcpolicy.api import Eviction, Placement
from vcpolicy.testing import run
from vcpolicy_solvers.greedy import Greedy

TIERS = "priority, gang, conformance, pdb | predicates, capacity"
WEB = {"labels": {"app": "web"}}


def cheated(cheat, jobs, tiers=TIERS, node=None, **cluster):
    """`cheat` rewrites the steps of the job `bad`. The node `n` has index 0, and only `honest` fits the other."""

    class Cheat(Greedy):
        def improve(self, cycle, action):
            if action == "allocate":
                by_name = {job.group.name: job for job in map(cycle.job, cycle.cluster.jobs.values())}
                cycle.withdraw(by_name["bad"])
                for step in cheat(by_name):
                    cycle.apply(step)

    nodes = {"n": {"cpu": 4} | (node or {}), "other": {"cpu": 0, "resources": {"x.io/y": 1}}}
    jobs = jobs | {"honest": {"resources": {"x.io/y": 1}, "queue": "free"}}
    cluster["queues"] = {"free": {}} | cluster.get("queues", {})
    made = policy(tiers, "enqueue, allocate")
    return run(policy=made, solver=Cheat, allow_errors=True, nodes=nodes, jobs=jobs, **cluster)


def assert_refused(result, words):
    plan = result.plan
    assert (result.binds, plan.pipelined, plan.held, plan.evictions) == ({"honest-0": "other"}, [], [], [])
    assert words in result.waiting["bad"]
    assert any("default/bad" in notice and "audit" in notice for notice in plan.notices)


def binding(pods):
    return lambda jobs: [Placement(jobs["bad"].shapes[0], [0] * pods, True)]


def test_what_a_solver_rearranges_within_the_rules_stands():
    assert cheated(binding(2), {"bad": elastic(4)}).binds == {"bad-0": "n", "bad-1": "n", "honest-0": "other"}


KEEP_FOR_GPUS = plugin("resource-strategy-fit", {"proportional": {"enable": True, "resources": "nvidia.com/gpu"}})


@pytest.mark.parametrize(
    ("pods", "jobs", "more", "words"),
    [
        (5, {"bad": elastic(5)}, {}, "run out of cpu"),
        (2, {"bad": elastic(2)}, {"node": {"resources": {"pods": 1}}}, "run out of pods"),
        (1, {"old": {"cpu": 4, "runningOn": "n", "terminating": True}, "bad": elastic(1)}, {}, "run out of cpu"),
        (1, {"bad": {}}, {"node": {"taints": ["k"]}}, "taint"),
        (1, {"bad": {}}, {"node": {"unschedulable": True}}, "cordoned"),
        (1, {"bad": {"nodeSelector": {"a": "b"}}}, {}, "selector"),
        (2, {"bad": elastic(2, container=port(80))}, {}, "host port 80"),
        (2, {"bad": elastic(2, affinity=apart(term("web")), **WEB)}, {}, "anti-affinity"),
        (1, {"old": {"runningOn": "n", "affinity": apart(term("web"))}, "bad": WEB}, {}, "anti-affinity"),
        (1, {"bad": {"affinity": near(term("web"))}}, {}, "affinity asks for"),
        (2, {"bad": elastic(2, pod=spread("web", "kubernetes.io/hostname"), **WEB)}, {}, "skew"),
        (3, {"bad": elastic(3)}, {"node": {"gpu": 2}, "tiers": KEEP_FOR_GPUS}, "kept for"),
        (3, {"bad": elastic(3)}, {"queues": {"default": {"capability": {"cpu": 2}}}}, "exceed its capability"),
        (1, {"bad": {"pods": 2}}, {}, "1 of the 2"),
        (2, {"bad": {"roles": {"a": {"pods": 2, "minMember": 1}, "b": {}}}}, {}, "0 of the 1"),
        (2, {"bad": {}}, {}, "fewer pods"),
        (1, {"bad": {"minResources": {"cpu": 99}}}, {}, "may not be placed"),
        (1, {"bad": {"phase": "Inqueue"}}, {"queues": {"default": {"state": "Closed"}}}, "may not be placed"),
    ],
)
def test_a_bad_placement_is_dropped(pods, jobs, more, words):
    assert_refused(cheated(binding(pods), jobs, **more), words)


def evicting(victims, pods=1, binds=False):
    def cheat(jobs):
        old, bad = jobs["old"], jobs["bad"]
        steps = [Eviction(old.record.placed[index], old, 0, bad, "preempt", True) for index in victims]
        return steps + [Placement(bad.shapes[0], [0] * pods, binds)] * bool(pods)

    return cheat


OLD, URGENT = elastic(4, runningOn="n", **WEB), elastic(1, priority=9)
BUDGET = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"}}
BUDGET |= {"spec": {"selector": {}}, "status": {"disruptionsAllowed": 1}}


def test_an_eviction_within_the_rules_stands():
    assert cheated(evicting([3]), {"old": OLD, "bad": URGENT}).evicted == ["old-3"]


@pytest.mark.parametrize(
    ("cheat", "jobs", "objects", "words"),
    [
        (evicting([0], binds=True), {"old": OLD, "bad": URGENT}, [], "run out of cpu"),
        (evicting([0], pods=0), {"old": OLD, "bad": URGENT}, [], "still not fit"),
        (evicting([0]), {"old": OLD, "bad": URGENT | {"pods": 2, "minMember": 2}}, [], "still not fit"),
        (evicting([0]), {"kube-system/old": OLD, "bad": URGENT}, [], "kube-system"),
        (evicting([0, 1]), {"old": OLD, "bad": URGENT | {"cpu": 2}}, [BUDGET], "budget"),
        (evicting([0]), {"old": OLD | {"minMember": 4}, "bad": URGENT}, [], "below its minimums"),
        (evicting([0]), {"old": OLD, "bad": URGENT | {"pod": {"spec": {"preemptionPolicy": "Never"}}}}, [], "Never"),
        (evicting([0, 0]), {"old": OLD, "bad": URGENT | {"cpu": 2}}, [], "twice"),
        (
            evicting([0]),
            {"old": OLD | {"annotations": {"volcano.sh/preemptable": "false"}}, "bad": URGENT},
            [],
            "preemptable",
        ),
    ],
)
def test_a_bad_eviction_is_dropped_with_the_placements_that_rest_on_it(cheat, jobs, objects, words):
    assert_refused(cheated(cheat, jobs, objects=objects), words)


@pytest.mark.parametrize("nodes", [[-1], [7], [0, 0]])
def test_a_pick_out_of_bounds_fails_that_job_alone(nodes):
    class Wild(Greedy):
        def pick(self, options, count):
            return [nodes] if options.shape.job.key == "default/bad" else super().pick(options, count)

    result = run(solver=Wild, allow_errors=True, nodes={"n": {}}, jobs={"bad": {}, "honest": {}})
    assert result.binds == {"honest-0": "n"}
    assert "solver Wild" in result.waiting["bad"]
