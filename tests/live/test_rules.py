from tests.live.builders import gang, node
from tests.live.plane import until

POLICY = """
actions: enqueue, allocate
solver: firstfit
tiers:
- plugins:
  - name: gang
  - {name: price, arguments: {most: 500}}
  - name: rules
    arguments:
      admit: [{name: settle, require: job.age > duration("2s")}]
      limit: [{name: cap, max: {gpu: 4}}]
"""


def test_rules_and_another_packages_plugin_hold_in_a_cluster(plane, spawn, repo, tmp_path, monkeypatch):
    """Nothing changes in the cluster when the admit rule comes true, so the scheduler must wake itself."""
    info = tmp_path / "vcpolicy_price-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: vcpolicy-price\nVersion: 1\n")
    entries = "price = vcpolicy_price.plugin:Price\nfirstfit = vcpolicy_price.solver:FirstFit\n"
    (info / "entry_points.txt").write_text(f"[vcpolicy]\n{entries}")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{repo / 'examples/plugin'}")
    (tmp_path / "p.yaml").write_text(POLICY)
    nodes = [node(name) for name in "abc"]
    for each, price in zip(nodes, ("900", "400", "100"), strict=True):
        each["metadata"]["labels"]["example.com/price"] = price
    plane.create(*nodes)
    spawn(f"--scheduler-conf={tmp_path / 'p.yaml'}")
    first, second = gang("first", 1, 4), gang("second", 1, 4)
    plane.create(*first, *second)
    until(lambda: 'rule "cap"' in str(plane.get(second[0]).get("status")))
    assert list(until(plane.placed).values()) == ["b"]
