import pytest

from tests.plugins.devices import builders as b
from tests.plugins.devices.builders import Run, node, numa, pod, reason, schedule
from vcpolicy import InputError

POLICY = b.policy({"name": "numa-aware"})


def guaranteed(name, *cpus, policy=None):
    annotations = {"volcano.sh/numa-topology-policy": policy} if policy else {}
    return pod(name, *({"cpu": str(each), "memory": "1Gi"} for each in cpus), annotations=annotations)


@pytest.mark.parametrize(
    ("policy", "free", "cpus", "fits"),
    [
        ("single-numa-node", "0-15", [8], True),
        ("single-numa-node", "0-15", [9], False),
        ("single-numa-node", "0-15", [6, 6], True),
        ("single-numa-node", "0-15", [5, 5, 5], False),
        ("single-numa-node", "0-15", ["9500m"], True),
        ("restricted", "0-15", [9], True),
        ("restricted", "4-11", [6], False),
        ("restricted", "0,1,8-13", [6], True),
        ("best-effort", "4-11", [6], True),
        ("none", "", [6], True),
    ],
)
def test_a_pod_fits_where_the_kubelet_would_admit_it(policy, free, cpus, fits):
    result = schedule([node("a"), numa("a", policy, free), guaranteed("p", *cpus)], POLICY)
    assert bool(result.binds) == fits
    assert fits or "1 whose NUMA nodes cannot align" in reason(result).message


def test_reserved_cpus_are_not_free_and_only_guaranteed_pods_are_aligned():
    burstable = guaranteed("r", 9)
    burstable["spec"]["containers"][0]["resources"]["requests"] = {"memory": "1Mi"}
    objects = [
        node("a"),
        numa("a", "single-numa-node", reserved="500m"),
        guaranteed("p", 8),
        guaranteed("q", 8),
        burstable,
    ]
    assert set(schedule(objects, POLICY).binds) == {"p", "r"}


def test_a_pod_that_names_a_policy_needs_a_node_with_it():
    nodes = [
        *map(node, "abcd"),
        numa("b", "restricted", static=False),
        numa("c", "best-effort"),
        numa("d", "restricted"),
    ]
    assert schedule([*nodes, guaranteed("p", 2, policy="restricted")], POLICY).binds == {"p": "d"}


def test_the_node_where_the_pod_spans_the_fewest_wins():
    nodes = [node("a"), node("b"), numa("a", "best-effort", "4-11"), numa("b", "best-effort", "8-13")]
    assert schedule([*nodes, guaranteed("p", 6, policy="best-effort")], POLICY).binds == {"p": "b"}


def test_a_pod_that_has_not_started_keeps_its_cpus_in_later_cycles():
    run = Run([node("a"), numa("a", "single-numa-node"), guaranteed("p", 6), guaranteed("q", 6)], POLICY)
    assert len(run.cycle().binds) == 2
    assert not run.add(guaranteed("r", 4)).cycle().binds
    assert run.finish("p").cycle().binds == {"r": "a"}


def test_a_bad_list_of_cpus_is_an_error_at_its_field():
    with pytest.raises(InputError, match="is not a list of cpus"):
        schedule([numa("a", "restricted", "0-x")], POLICY)
