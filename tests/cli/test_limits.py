"""Each limit on an input, just past its edge."""

import pytest
from click.testing import CliRunner

from vcpolicy.cli.main import main

POLICY = "actions: allocate\ntiers:\n- plugins:\n  - name: gang\n"
RULE = POLICY + "  - {name: rules, arguments: {admit: [{name: r, require: '%s'}]}}"
EXPECT = "\nexpect: {bindCount: 0}"
JOB = "---\napiVersion: batch/v1\nkind: Job\nmetadata: {name: j%d}\nspec: {parallelism: %d, template: {spec: {}}}\n"
HEAD = "submit,duration,gpu,pods\n"
# The command, the file's name, its text or else its size, and what is said.
LIMITS = [
    ("validate", "p.yaml", (8 << 20) + 1, "limit of 8 MiB"),
    ("validate", "p.yaml", POLICY + "x: " + "[" * 100 + "]" * 100, "limit of 100 levels"),
    ("validate", "p.yaml", POLICY + f"a: &a {'x' * 999}\nb: [{'*a,' * 1001}]", "limit of 1,000,000 characters"),
    ("validate", "p.yaml", POLICY + "  - name: gang\n" * 4997, "limit of 10,000 values"),
    ("validate", "p.yaml", "actions: allocate" + ",allocate" * 10_000, "limit of 10,000 actions"),
    ("validate", "p.yaml", RULE % ("true" + " " * 4093), "at most 4096 characters"),
    ("validate", "p.yaml", RULE % ("(" * 33 + "true" + ")" * 33), "limit: 32"),
    ("validate", "p.yaml", POLICY + "  - {name: sla, arguments: {sla-waiting-time: 2562048h}}", "limit of 292 years"),
    ("schedule DEMO --policy", "p.yaml", RULE % "lists.range(10000).all(x, true)", "Iteration budget exceeded"),
    ("schedule", "s.json", (2 << 30) + 1, "limit of 2 GiB"),
    ("schedule", "s.yaml", JOB % (1, 500_000) + JOB % (2, 1), "limit of 500,000 pods"),
    ("test", "c.yaml", "cycles: 1001" + EXPECT, "at most 1000"),
    ("test", "c.yaml", "nodes: {a: {count: 50000}, b: {count: 1}}" + EXPECT, "limit of 50,000 nodes"),
    ("test", "c.yaml", "jobs: {a: {pods: 500000}, b: {}}" + EXPECT, "or 500,000 pods"),
    ("simulate --cluster DEMO", "w.csv", HEAD + "\n" * 5_000_001, "limit of 5,000,000 rows"),
    ("simulate --cluster DEMO", "w.csv", HEAD + "0,1,1,100001", "from 1 to 100000"),
    ("simulate --cluster DEMO", "w.csv", HEAD + "0,36501d,1,1", "more than 100 years"),
    ("simulate --cluster DEMO", "w.csv", (512 << 20) + 1, "limit of 512 MiB"),
    (
        "simulate --cluster DEMO",
        "r.yaml",
        "{jobs: 5000001, load: 1, kinds: {a: {gpu: 1, duration: 1}}}",
        "most 5000000",
    ),
]


@pytest.mark.parametrize(("command", "name", "content", "words"), LIMITS, ids=[each[-1] for each in LIMITS])
def test_past_a_limit(repo, tmp_path, command, name, content, words):
    with (path := tmp_path / name).open("w") as file:
        file.write(content) if isinstance(content, str) else file.truncate(content)
    arguments = [str(repo / "examples/clusters/demo.yaml") if each == "DEMO" else each for each in command.split()]
    assert words in CliRunner().invoke(main, [*arguments, str(path)]).output
