from vcpolicy_price.plugin import Price
from vcpolicy_price.solver import FirstFit

from vcpolicy.testing import run

NODES = {
    name: {"gpu": 8, "labels": {"example.com/price": price}}
    for name, price in {"a": "900", "b": "400", "c": "100"}.items()
}


def test_cheap_nodes_go_first_and_dear_ones_are_not_used():
    result = run(Price, {"most": 500}, nodes=NODES, jobs={name: {"gpu": 8} for name in ("x", "y", "z")})
    assert result.binds == {"x-0": "c", "y-0": "b"}
    assert "1 without a price of at most 500 cents" in result.waiting["z"]


def test_first_fit_ignores_scores_and_obeys_filters():
    assert run(Price, {"most": 500}, solver=FirstFit, nodes=NODES, jobs={"x": {}}).binds == {"x-0": "b"}
