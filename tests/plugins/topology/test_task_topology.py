from collections import Counter

import pytest

from vcpolicy import testing
from vcpolicy.plugins.task_topology import TaskTopology

PREFIX = "volcano.sh/task-topology-"


def run(roles, nodes=None, weight=10, **annotations):
    said = {PREFIX + name.replace("_", "-"): text for name, text in annotations.items()}
    job = {"cpu": 1, "roles": roles, "podGroup": {"metadata": {"annotations": said}}}
    nodes = nodes or {"n": {"count": 4, "cpu": 8}}
    return testing.run(TaskTopology, {"task-topology.weight": weight}, nodes=nodes, jobs={"j": job})


def company(result):
    """The roles on each node."""
    by_node = {}
    for pod, node in sorted(result.binds.items()):
        by_node.setdefault(node, []).append(pod.split("-")[1])
    return sorted(" ".join(roles) for roles in by_node.values())


ROLES = {"ps": {"pods": 2}, "worker": {"pods": 2}}


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        ({}, ["ps", "ps", "worker", "worker"]),
        ({"affinity": "ps,worker"}, ["ps ps worker worker"]),
        ({"affinity": " ps, worker; "}, ["ps ps worker worker"]),
        ({"affinity": "worker"}, ["ps", "ps", "worker worker"]),
        ({"affinity": "ps,worker", "anti_affinity": "ps"}, ["ps worker", "ps worker"]),
        ({"affinity": "ps;worker", "anti_affinity": "ps,worker"}, ["ps ps", "worker worker"]),
    ],
)
def test_roles_go_together_or_apart(annotations, expected):
    assert company(run(ROLES, **annotations)) == expected


def test_the_weight_zero_turns_the_score_off():
    assert len(company(run(ROLES, weight=0, affinity="ps,worker"))) == 4


def test_a_bucket_goes_where_all_of_it_fits():
    nodes = {"few": {"cpu": 64, "resources": {"pods": 3}}, "many": {"cpu": 4}}
    assert set(run(ROLES, nodes, affinity="ps,worker").binds.values()) == {"many"}


def test_it_is_only_a_preference():
    assert Counter(run(ROLES, {"n": {"count": 2, "cpu": 2}}, affinity="ps,worker").binds.values()) == {
        "n-0": 2,
        "n-1": 2,
    }


def test_pods_that_run_attract_and_repel():
    roles = {"ps": {"runningOn": "n-3"}, "worker": {}}
    assert run(roles, affinity="ps,worker").binds == {"j-worker-0": "n-3"}
    nodes = {"large": {"cpu": 64}, "small": {"cpu": 2}}
    assert run({"ps": {"pods": 2, "runningOn": ["large"]}}, nodes, anti_affinity="ps").binds == {"j-ps-1": "small"}


@pytest.mark.parametrize("first", ["ps", "worker"])
def test_the_task_order_says_who_goes_first(first):
    roles = {"ps": {"minMember": 0}, "worker": {"minMember": 0}}
    assert company(run(roles, {"n": {"cpu": 1}}, affinity="ps,worker", task_order=first)) == [first]


@pytest.mark.parametrize(("text", "problem"), [("ps,chief", '"chief", which no pod has'), ("ps,ps", '"ps" twice')])
def test_a_wrong_annotation_is_reported_and_the_job_starts_without_it(text, problem):
    result = run(ROLES, affinity=text)
    assert len(company(result)) == 4
    assert result.plan.notices == [f"job default/j: task-topology does not apply, as {PREFIX}affinity names {problem}"]
