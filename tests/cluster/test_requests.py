"""What a pod takes from its node."""

import pytest

from tests.properties.running import decoded
from vcpolicy.cluster.kinds import ManifestError


def container(cpu, name="main", **more):
    return {"name": name, "resources": {"requests": {"cpu": cpu}}, **more}


def sidecar(cpu):
    return container(cpu, "side", restartPolicy="Always")


def request(status=None, **spec):
    return decoded({"kind": "Pod", "metadata": {"name": "p"}, "spec": spec, "status": status}).request


@pytest.mark.parametrize(
    ("spec", "cores"),
    [
        ({"containers": [container(1), container(2)]}, 3),
        ({"containers": [container(1)], "initContainers": [container(3), container(2)]}, 3),
        ({"containers": [container(4)], "initContainers": [container(3)]}, 4),
        ({"containers": [container(1)], "initContainers": [sidecar(2)]}, 3),
        ({"containers": [container(1)], "initContainers": [sidecar(2), container(4)]}, 6),
        ({"containers": [container(1)], "initContainers": [container(4), sidecar(2)]}, 4),
        ({"containers": [container(1)], "initContainers": [container(3)], "overhead": {"cpu": 1}}, 4),
        ({"containers": [{"resources": {"limits": {"cpu": 2}}}]}, 2),
        ({"containers": [{"resources": {"limits": {"cpu": 2}, "requests": {"cpu": 1}}}]}, 1),
        ({"containers": [container(1)], "resources": {"requests": {"cpu": 5}}, "overhead": {"cpu": 1}}, 6),
        ({"containers": [container(1)], "resources": {"limits": {"cpu": 5}}}, 1),
        ({"containers": [{}], "resources": {"limits": {"cpu": 5}}}, 5),
    ],
)
def test_effective_request(spec, cores):
    assert request(**spec).amounts == {"cpu": cores * 1000, "pods": 1}


def test_each_resource_takes_its_own_peak():
    first = {"resources": {"requests": {"cpu": 4, "memory": 1}}}
    main = {"resources": {"requests": {"cpu": 1, "memory": 8, "example.com/x": 2}}}
    amounts = request(containers=[main], initContainers=[first]).amounts
    assert amounts == {"cpu": 4000, "memory": 8, "example.com/x": 2000, "pods": 1}


@pytest.mark.parametrize(
    ("asked", "actual", "allocated", "reason", "cores"),
    [(4, 1, 2, "Deferred", 4), (1, 3, 2, None, 3), (1, 2, 3, None, 3), (9, 1, 2, "Infeasible", 2)],
)
def test_a_pod_being_resized_holds_the_larger_size_unless_the_node_refused(asked, actual, allocated, reason, cores):
    reported = container(actual, allocatedResources={"cpu": allocated})
    conditions = [{"type": "PodResizePending", "status": "True", "reason": reason}] if reason else []
    status = {"containerStatuses": [reported], "conditions": conditions}
    assert request(status, containers=[container(asked)]).amounts["cpu"] == cores * 1000


def test_a_pod_is_best_effort_when_it_requests_nothing_but_zeros():
    assert request(containers=[{}, container(0)]).best_effort
    assert not request(containers=[{}], initContainers=[container("1m")]).best_effort


def test_a_bad_quantity_is_placed():
    with pytest.raises(ManifestError, match='cpu: "lots" is not a quantity') as caught:
        request(containers=[container(1)], initContainers=[container(1), container("lots")])
    assert caught.value.path == "spec.initContainers[1].resources.requests"
