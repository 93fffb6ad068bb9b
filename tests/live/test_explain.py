import json

from click.testing import CliRunner

from tests.live.builders import gang, node
from vcpolicy.cli.main import main

POLICY = """
actions: enqueue, allocate
tiers:
- plugins:
  - name: gang
  - name: predicates
  - name: rules
    arguments:
      filter: [{name: healthy, require: '!("example.com/faulty" in node.annotations)'}]
"""


def test_it_explains_straight_from_a_cluster_and_writes_nothing(plane, tmp_path):
    faulty = node("faulty")
    faulty["metadata"]["annotations"] = {"example.com/faulty": "fan"}
    plane.create(node("good"), faulty, *gang("pair", 2, 8))
    (tmp_path / "p.yaml").write_text(POLICY)
    options = ["--kubeconfig", str(plane.kubeconfig()), "--policy", str(tmp_path / "p.yaml"), "--format", "json"]
    done = CliRunner().invoke(main, ["explain", "--job", "default/pair", *options])
    assert done.exit_code == 0, done.output
    answer = json.loads(done.stdout)
    assert answer["ruledOut"][0]["reason"] == 'refused by rule "healthy"'
    assert "add 1 node like good" in [remedy["changes"][0]["text"] for remedy in answer["remedies"]]
    assert plane.writes() == []
