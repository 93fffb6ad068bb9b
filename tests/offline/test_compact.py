import pytest
from pydantic import ValidationError

from vcpolicy.cluster.quantity import GPU
from vcpolicy.offline.compact import NOW, snapshot


def objects(**cluster):
    return {(each.kind, each.name): each for each in snapshot(**cluster).objects}


def test_nodes_have_defaults_taints_and_patches():
    patch = {"metadata": {"labels": {"kubernetes.io/hostname": None}}}
    made = objects(nodes={"a": {"count": 2, "gpu": 8, "taints": ["k=v:NoExecute", "x"]}, "b": {"manifest": patch}})
    assert made["Node", "a-1"].allocatable == {"cpu": 64_000, "memory": 256 << 30, "pods": 110, GPU: 8000}
    assert [(t.key, t.value, t.effect) for t in made["Node", "a-0"].taints] == [
        ("k", "v", "NoExecute"),
        ("x", "", "NoSchedule"),
    ]
    assert (made["Node", "a-0"].labels, made["Node", "b"].labels) == ({"kubernetes.io/hostname": "a-0"}, {})


def test_roles_inherit_the_jobs_settings():
    roles = {"ps": {"runningOn": "n"}, "worker": {"pods": 3, "minMember": 2, "gpu": 1, "labels": {"b": "2"}}}
    made = objects(jobs={"lab/j": {"cpu": 2, "labels": {"a": "1"}, "priority": 7, "roles": roles}})
    group, worker = made["PodGroup", "j"], made["Pod", "j-worker-2"]
    assert (group.key, group.phase, group.min_member, group.min_per_role) == (
        "lab/j",
        "Inqueue",
        3,
        {"ps": 1, "worker": 2},
    )
    assert group.min_resources == {"cpu": 6000, GPU: 2000, "pods": 3}
    assert (worker.role, worker.labels["a"], worker.labels["b"], worker.state) == ("worker", "1", "2", "pending")
    assert (made["Pod", "j-ps-0"].node, made["PriorityClass", worker.priority_class].value) == ("n", 7)


def test_jobs_arrive_in_the_order_written():
    made = objects(
        jobs={"z": {}, "a": {"minResources": {}}, "old": {"age": "2h", "runningOn": "n", "terminating": True}}
    )
    assert [NOW - made["PodGroup", name].created for name in ("z", "a", "old")] == [2, 1, 7200]
    assert (made["PodGroup", "a"].min_resources, made["Pod", "old-0"].state) == (None, "terminating")


@pytest.mark.parametrize(
    "job", [{"gpus": 1}, {"cpu": "1 core"}, {"runningOn": ["a", "b"]}, {"pods": 2, "roles": {"a": {}}}, {"pods": 10**9}]
)
def test_a_mistake_is_refused(job):
    with pytest.raises(ValidationError):
        snapshot(jobs={"j": job})
