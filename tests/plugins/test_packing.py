"""binpack and resource-strategy-fit."""

import pytest

from tests.support import GPU, feasible, plugin, run, scores

NODES = {"a": {"cpu": 4, "memory": "8Gi", "gpu": 4}, "b": {"cpu": 8, "memory": "8Gi", "gpu": 8}}
OLD = {"cpu": 5, "memory": "2Gi", "gpu": 1, "runningOn": "b"}
NEW = {"cpu": 1, "memory": "4Gi", "gpu": 3}  # a is then 1/4, 1/2 and 3/4 full; b is 3/4, 3/4 and 1/2 full


def scored(entry, new=NEW):
    return scores(entry, nodes=NODES, jobs={"old": OLD, "new": new})


def strategy(**arguments):
    return plugin("resource-strategy-fit", arguments)


def test_binpack_is_the_mean_fullness_of_cpu_and_memory():
    assert scored("binpack") == {"a": 37.5, "b": 75}


def test_binpack_weights():
    weights = {
        "binpack.weight": 10,
        "binpack.cpu": 2,
        "binpack.resources": f" x.io/y, {GPU}",
        f"binpack.resources.{GPU}": 5,
    }
    assert scored(plugin("binpack", weights)) == {
        "a": 1000 * (0.5 + 0.5 + 3.75) / 8,
        "b": 1000 * (1.5 + 0.75 + 2.5) / 8,
    }


def test_binpack_counts_only_what_the_pod_requests():
    assert scored("binpack", {"cpu": 1}) == {"a": 25, "b": 75}
    assert scored("binpack", {"gpu": 1}) == {"a": 0, "b": 0}


def test_binpack_fills_one_node_before_the_next():
    result = run("gang, binpack", nodes={"n": {"count": 3, "cpu": 4}}, jobs={"j": {"pods": 6}})
    assert list(result.binds.values()) == ["n-0"] * 4 + ["n-1"] * 2


def test_strategy_spreads_cpu_and_memory_by_default():
    assert scored("resource-strategy-fit") == {"a": 625, "b": 250}


@pytest.mark.parametrize("name", [GPU, "nvidia.com/*"])
def test_strategy_packs_one_resource_and_spreads_another_and_the_closest_name_wins(name):
    resources = {"nvidia.*": {"weight": 9}, name: {"type": "MostAllocated", "weight": 3}, "cpu": {}}
    found = scored(strategy(resourceStrategyFitWeight=2, resources=resources))
    assert found == {"a": 200 * (3 * 0.75 + 0.75) / 4, "b": 200 * (3 * 0.5 + 0.25) / 4}


@pytest.mark.parametrize(("weights", "expected"), [('{"cpu": 1}', {"a": 250, "b": 750}), ("{", {"a": 0, "b": 0})])
def test_a_pods_annotations_replace_the_strategy(weights, expected):
    notes = {
        "volcano.sh/resource-strategy-scoring-type": "MostAllocated",
        "volcano.sh/resource-strategy-weight": weights,
    }
    assert scored("resource-strategy-fit", NEW | {"annotations": notes}) == expected


def test_scarce_resources_are_avoided():
    sra = {"enable": True, "resources": f"{GPU}, x.io/fpga", "weight": 2, "resourceWeight": {GPU: 3}}
    nodes = {"plain": {}, "gpu": {"gpu": 1}, "fpga": {"resources": {"x.io/fpga": 1}}}
    found = scores(strategy(resourceStrategyFitWeight=0, sra=sra), nodes=nodes, jobs={"new": {}})
    assert found == {"plain": 200, "gpu": 50, "fpga": 150}


@pytest.mark.parametrize(
    ("new", "nodes"),
    [
        ({"cpu": 2}, {"gpu", "plain"}),
        ({"cpu": 3}, {"plain"}),
        ({"memory": "5G"}, {"plain"}),
        ({"cpu": 9, "gpu": 1}, {"gpu"}),
    ],
)
def test_cpu_and_memory_are_kept_for_idle_gpus(new, nodes):
    rates = {f"{GPU}.cpu": 4, f"{GPU}.memory": 8}
    entry = strategy(proportional={"enable": True, "resources": GPU, "resourceProportion": rates})
    assert (
        feasible(entry, nodes={"gpu": {"cpu": 10, "memory": "20G", "gpu": 2}, "plain": {}}, jobs={"new": new}) == nodes
    )
