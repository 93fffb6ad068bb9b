"""The plugins that read measured usage: `usage` and `rescheduling`."""

import gc
import weakref
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from vcpolicy import InputError, Scheduler, testing
from vcpolicy.plugins.rescheduling import Rescheduling
from vcpolicy.plugins.usage import Usage
from vcpolicy.testing import NOW


def usage(node, cpu, memory, age=None):
    measured = {} if age is None else {"measuredAt": datetime.fromtimestamp(NOW - age, UTC).isoformat()}
    head = {"apiVersion": "vcpolicy/v1", "kind": "NodeUsage", "metadata": {"name": node}}
    return head | {"cpu": cpu, "memory": memory} | measured


def place(*usages, **arguments):
    return testing.run(Usage, arguments, nodes={"a": {}, "b": {}}, jobs={"j": {}}, objects=list(usages))


@pytest.mark.parametrize(
    ("arguments", "node"),
    [({}, "b"), ({"cpu.weight": 9}, "a"), ({"usage.weight": 0}, "a"), ({"memory.weight": 0}, "a")],
)
def test_the_least_busy_node_is_preferred(arguments, node):
    assert place(usage("a", 10, 70), usage("b", 30, 20), **arguments).binds == {"j-0": node}


def test_a_node_above_a_threshold_is_ruled_out_and_one_at_it_is_not():
    assert place(usage("a", 80.5, 0), usage("b", 80, 80)).binds == {"j-0": "b"}
    result = place(usage("a", 91.5, 0, age=100), usage("b", 0, 61, age=10), thresholds={"mem": 60})
    assert result.waiting["j"] == (
        "0 of 2 nodes fit: 1 with cpu usage above 80% (at least 91.5%), 1 with memory usage above 60% (at least 61%)"
    )
    assert result.plan.wake_at == NOW + 200


def test_a_stale_or_missing_figure_neither_rules_out_nor_attracts():
    assert place(usage("a", 99, 99, age=301), usage("b", 99, 99)).binds == {"j-0": "a"}
    assert place(usage("b", 70, 70)).binds == {"j-0": "b"}
    assert place().plan.notices == ["usage is ignored: none of 2 nodes was measured in the last 5m"]


def test_a_figure_that_is_no_percentage_is_refused():
    with pytest.raises(InputError, match="cpu"):
        place(usage("a", 250, 0))


def test_a_new_measurement_lets_a_waiting_job_start():
    cluster = testing.snapshot(nodes={"a": {}}, jobs={"j": {"phase": "Inqueue"}}, objects=[usage("a", 99, 0)]).cluster()
    scheduler = Scheduler(testing.policy_with(Usage))
    assert not scheduler.cycle(cluster, NOW).binds
    cluster.put(*testing.snapshot(objects=[usage("a", 9, 0)]).objects)
    assert scheduler.cycle(cluster, NOW).binds


PARAMS = {"thresholds": {"cpu": 20, "memory": 20}, "targetThresholds": {"cpu": 50, "memory": 50}}
ARGUMENTS = {"strategies": [{"name": "lowNodeUtilization", "params": PARAMS}]}
NODES = {"busy": {"cpu": 10}, "idle": {"cpu": 100}}
SIX = {name: {"cpu": 1, "runningOn": "busy", "priority": 9 - index} for index, name in enumerate("abcdef")}


def shuffle(*usages, jobs=SIX, nodes=NODES):
    result = testing.run(Rescheduling, ARGUMENTS, actions="shuffle", nodes=nodes, jobs=jobs, objects=list(usages))
    return "".join(pod[-3] for pod in result.evicted)


def test_the_lowest_priorities_leave_until_the_node_is_under_its_target():
    assert shuffle(usage("busy", 75, 0), usage("idle", 5, 5)) == "def"


@pytest.mark.parametrize(
    "usages",
    [
        [usage("busy", 75, 0), usage("idle", 20, 5)],
        [usage("busy", 50, 0), usage("idle", 5, 5)],
        [usage("busy", 75, 0)],
        [usage("busy", 75, 0, age=400), usage("idle", 5, 5)],
    ],
)
def test_nothing_moves_without_both_a_busy_and_an_idle_node(usages):
    assert shuffle(*usages) == ""


def test_no_more_is_evicted_than_the_idle_nodes_can_take():
    usages = usage("busy", 99, 0), usage("idle", 0, 0)
    assert shuffle(*usages, nodes=NODES | {"idle": {"cpu": 5}}) == "ef"
    assert shuffle(*usages, nodes=NODES | {"idle": {"unschedulable": True}}) == ""


def test_among_equals_the_weakest_guarantee_goes_first():
    fixed = {"resources": {"limits": {"cpu": 1, "memory": "1Gi"}}}
    jobs = {name: {"cpu": 1, "memory": "1Gi", "runningOn": "busy"} for name in "ab"}
    jobs["a"]["container"] = fixed
    assert shuffle(usage("busy", 55, 0), usage("idle", 0, 0), jobs=jobs) == "b"


def test_a_protected_pod_stays_and_the_next_goes_in_its_place():
    jobs = SIX | {"kube-system/z": {"cpu": 1, "runningOn": "busy", "priority": 0}}
    assert shuffle(usage("busy", 55, 0), usage("idle", 0, 0), jobs=jobs) == "f"


def test_rounds_are_an_interval_apart_even_across_a_restart():
    cluster = testing.snapshot(nodes=NODES, jobs=SIX, objects=[usage("busy", 55, 0), usage("idle", 0, 0)]).cluster()
    policy = testing.policy_with(Rescheduling, ARGUMENTS, actions="shuffle")
    first = Scheduler(policy)
    assert first.cycle(cluster, NOW).evictions
    second = Scheduler(policy, first.state())
    early = second.cycle(cluster, NOW + 299)
    assert (early.evictions, early.wake_at) == ([], NOW + 300)
    assert second.cycle(cluster, NOW + 300).evictions


def test_a_node_table_that_was_replaced_is_not_kept():
    cluster = testing.snapshot(NOW, nodes={"a": {}}, jobs={"j": {}}).cluster()
    scheduler = Scheduler(testing.policy_with(Usage))
    scheduler.cycle(cluster, NOW)
    first = weakref.ref(cluster.nodes)
    cluster.put(replace(cluster.nodes.nodes[0], labels={"changed": "yes"}))
    scheduler.cycle(cluster, NOW)
    gc.collect()
    assert first() is None
