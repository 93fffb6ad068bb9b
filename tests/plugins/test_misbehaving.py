"""A plugin that raises, or returns the wrong shape, from any hook is named and causes no wrong bind."""

import numpy as np
import pytest

from vcpolicy import Scheduler
from vcpolicy.api import (
    FixedScore,
    Mask,
    Plugin,
    RelativeScore,
    Solver,
    UsageMask,
    UsageScore,
    VictimRule,
    hookimpl,
)
from vcpolicy.engine.hookspecs import HookSpecs
from vcpolicy.policy import policy_from_bytes
from vcpolicy.testing import NOW, policy_with, snapshot

POLICY = policy_from_bytes(
    b"""
actions: enqueue, allocate, reclaim, preempt, shuffle, backfill
tiers:
- plugins: [{name: priority}, {name: gang, enablePreemptable: false, enableReclaimable: false}, {name: conformance}]
- plugins: [{name: predicates}, {name: proportion}, {name: nodeorder}, {name: network-topology-aware}]
""",
    "policy",
)
SPLIT = {
    "networkTopology": {"mode": "hard", "highestTierAllowed": 1},
    "subGroupPolicy": [{"name": "part", "subGroupSize": 2, "matchLabelKeys": ["part"]}],
}
RACKS = [
    {
        "apiVersion": "topology.volcano.sh/v1alpha1",
        "kind": "HyperNode",
        "metadata": {"name": name},
        "spec": {"tier": 1, "members": [{"type": "Node", "selector": {"regexMatch": {"pattern": nodes}}}]},
    }
    for name, nodes in (("left", "n-[01]"), ("right", "n-2"))
]
CLUSTER = {
    "objects": RACKS,
    "nodes": {"n": {"count": 3, "gpu": 8}, "tainted": {"taints": ["x"]}},
    "queues": {"a": {"weight": 2}, "b": {}},
    "jobs": {
        "low": {"queue": "a", "pods": 3, "minMember": 1, "gpu": 8, "priority": 1, "runningOn": ["n-0", "n-1", "n-2"]},
        "urgent": {"queue": "a", "gpu": 8, "priority": 9, "minResources": {}},
        "owed": {"queue": "b", "gpu": 8, "minResources": {}},
        "small": {"queue": "b", "pods": 2, "cpu": 1, "podGroup": {"spec": SPLIT}, "labels": {"part": "x"}},
        "other": {"queue": "b", "cpu": 1},
        "too-big": {"queue": "b", "pods": 4, "cpu": 40, "minResources": {}},
    },
}
HOOKS = [name for name in vars(HookSpecs) if not name.startswith("_")]
NOTIFICATIONS = [name for name in HOOKS if getattr(HookSpecs, name).__annotations__.get("return") == "None"]


class Opaque:
    """Nothing can be done with it: it has no order, hash, items or truth."""

    __hash__ = None

    def __bool__(self):
        raise TypeError("it is neither true nor false")


def boom(*_):
    raise RuntimeError("boom")


def schedule_with(hook=None, answer=None, solver=None):
    plugin = hook and type("Broken", (Plugin,), {hook: hookimpl(lambda self: answer())})
    scheduler = Scheduler(policy_with(plugin, policy=POLICY, solver=solver), {"Broken": 1})
    plan = scheduler.cycle(cluster := snapshot(**CLUSTER).cluster(), NOW)
    scheduler.state()
    scheduler.gauges(cluster)
    return plan


def assert_named_and_harmless(plan, name="Broken"):
    said = [*plan.notices, *(job.reason.message for job in plan.pod_groups if job.reason)]
    assert any(name in text for text in said), said
    bound = {bind.pod.name: bind.node for bind in plan.binds}
    assert set(bound) <= {"small-0", "small-1", "other-0"}
    assert ("small-0" in bound) == ("small-1" in bound)
    assert "tainted" not in bound.values()
    assert {each.for_job for each in plan.evictions} <= {each.pod.group for each in plan.pipelined}


def test_the_cluster_gives_every_action_work():
    plan = schedule_with()
    assert (len(plan.binds), [each.action for each in plan.evictions]) == (3, ["reclaim", "preempt"])


@pytest.mark.parametrize(
    ("hook", "answer"),
    [
        *(pytest.param(hook, boom, id=f"{hook} raises") for hook in HOOKS),
        *(pytest.param(hook, Opaque, id=f"{hook} gives an object") for hook in HOOKS if hook not in NOTIFICATIONS),
        *(
            pytest.param(hook, lambda: [Opaque()], id=f"{hook} gives a list")
            for hook in HOOKS
            if hook not in NOTIFICATIONS
        ),
    ],
)
def test_any_hook(hook, answer, caplog):
    plan = schedule_with(hook, answer)
    plan.notices += caplog.messages  # state is saved and restored outside any plan
    assert_named_and_harmless(plan)


@pytest.mark.parametrize(
    ("hook", "statement"),
    [
        ("node_filters", Mask(np.ones(3, bool), "too short")),
        ("node_filters", Mask(np.ones(4), "numbers")),
        ("node_filters", Mask([True] * 4, "a list")),
        ("node_filters", UsageMask(boom, "raises")),
        ("node_filters", UsageMask(lambda load: np.ones(4, bool), "ignores which nodes it is asked about")),
        ("node_scores", FixedScore("not a number", np.full(4, np.nan))),
        ("node_scores", UsageScore("raises", boom)),
        ("node_scores", RelativeScore("too long", lambda *_: np.ones(9))),
        ("node_scores", RelativeScore("infinite", lambda *_: np.full(4, np.nan))),
        ("protections", VictimRule("too short", np.ones(1, bool))),
        ("preempt_victims", VictimRule("raises", permits=boom, always=True)),
    ],
    ids=lambda value: getattr(value, "reason", None) or getattr(value, "name", None),
)
def test_a_malformed_statement(hook, statement):
    assert_named_and_harmless(schedule_with(hook, lambda: (statement,)))


@pytest.mark.parametrize(
    "picks",
    [
        boom,
        lambda count: [[3] * count],
        lambda count: [[0] * 99],
        lambda count: [[-1] * count],
        lambda count: [["n-0"]],
    ],
    ids=["raises", "a tainted node", "too many", "no such node", "names"],
)
def test_a_solver_that_breaks_the_rules(picks):
    plan = schedule_with(solver=type("Broken", (Solver,), {"pick": lambda self, options, count: picks(count)}))
    assert_named_and_harmless(plan)
    assert not plan.binds
