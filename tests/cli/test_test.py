import json
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from vcpolicy.cli.main import main

CLUSTER = """\
nodes:
  gpu: {count: 3, gpu: 8, labels: {zone: a}}
jobs:
  a: {pods: 2, gpu: 8}
  b: {pods: 2, gpu: 8}
"""
EVICTING = """\
policy: {actions: "allocate, preempt", tiers: [{plugins: [{name: priority}, {name: gang}, {name: predicates}]}]}
nodes: {n: {gpu: 8}}
jobs:
  low: {pods: 2, minMember: 1, gpu: 4, runningOn: n, priority: 1}
  high: {gpu: 4, priority: 9}
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text, *arguments):
        (tmp_path / "case.yaml").write_text(text)
        return CliRunner().invoke(main, ["test", *(arguments or ["case.yaml"])])

    return run


@pytest.mark.parametrize(
    ("key", "right", "wrongs"),
    [
        ("started", "[a]", ["[]", "[a, b]", "[a, typo]"]),
        ("waiting", "[default/b]", ["[]", "[a, b]"]),
        ("waiting", "{b: NVIDIA.com/gpu}", ["{}", "{b: taint}", "{a: gpu, b: gpu}"]),
        ("reasons", "{b: gpu}", ["{a: gpu}", "{b: taint}"]),
        ("binds", "{a-0: gpu-0, a-1: gpu-1}", ["{}", "{a-0: gpu-0}", "{a-0: gpu-0, a-1: gpu-2}"]),
        ("bindCount", "2", ["0", "3"]),
        ("bound", "[a-1]", ["[b-0]"]),
        ("unbound", "[b-0]", ["[a-0]", "[typo]"]),
        ("nodeLabels", "{a: {zone: a}, a-1: {kubernetes.io/hostname: gpu-1}}", ["{a: {zone: b}}", "{b: {zone: a}}"]),
        ("nodeCount", "{a: 2, b: 0}", ["{a: 1}", "{typo: 0}"]),
        ("phases", "{a: Inqueue}", ["{a: Pending}", "{typo: Pending}"]),
        ("evictions", "[]", ["[a-0]"]),
        ("evicted", "{a: 0}", ["{a: 1}", "{typo: 0}"]),
    ],
)
def test_each_expectation_passes_when_right_and_fails_at_its_line_when_wrong(run, key, right, wrongs):
    assert run(f"{CLUSTER}expect:\n  {key}: {right}\n").output == "1 passed, 0 failed\n"
    for wrong in wrongs:
        result = run(f"{CLUSTER}expect:\n  {key}: {wrong}\n")
        assert (result.exit_code, "case.yaml:7:" in result.output) == (1, True), wrong


@pytest.mark.parametrize(
    ("more", "code"),
    [
        ("expect: {evicted: {low: 1}, evictionCount: 1, pipelined: {high: [n]}, started: []}", 0),
        ("cycles: 4\nexpect: {evictionCount: 1, started: [high], waiting: [low], phases: {high: Running}}", 0),
        ("expect: {evicted: {}}", 1),
        ("expect: {evictions: []}", 1),
        ("expect: {evictionCount: 2}", 1),
        ("expect: {pipelined: {high: [other]}}", 1),
        ("expect: {pipelined: {low: [n]}}", 1),
    ],
)
def test_evictions_take_effect_between_cycles(run, more, code):
    result = run(EVICTING + more)
    assert result.exit_code == code, result.output


def test_each_cycle_has_its_own_changes_and_expectations(run):
    cycles = "cycles:\n- expect: {started: [a]}\n- expect: {waiting: [b]}\n- finish: [a]\n  expect: {started: [b]}\n"
    cycles += "- nodes: {big: {gpu: 16}}\n  jobs: {c: {gpu: 16}}\n  expect: {binds: {c-0: big}}\n"
    assert run(CLUSTER + cycles + "expect: {bindCount: 5, waiting: []}").exit_code == 0
    assert "case.yaml:10:" in run(CLUSTER + cycles.replace("finish: [a]", "after: 1m")).output


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLUSTER + "expect: {bindcount: 2}", 'case.yaml:6:10: error: unknown key "bindcount"'),
        (CLUSTER + "expects: {bindCount: 2}", 'did you mean "expect"'),
        (CLUSTER + "expect: {}", "checks nothing"),
        (CLUSTER + "expect: {bindCount: 2}\nexpect: {bindCount: 2}", "duplicate key"),
        (CLUSTER + "policy: absent.yaml\nexpect: {bindCount: 2}", "case.yaml:6:9: error: absent.yaml does not exist"),
        (CLUSTER + "policy: {actions: alocate, tiers: []}\nexpect: {bindCount: 2}", "case.yaml:6:"),
        (
            CLUSTER + "  c: {runningOn: [gpu0]}\nexpect: {bindCount: 2}",
            'case.yaml:6:19: error: there is no node "gpu0"',
        ),
        (CLUSTER + "  c: {pod: {spec: {priority: x}}}\nexpect: {bindCount: 2}", "Pod default/c-0: spec.priority"),
        (CLUSTER + "objects:\n- {kind: Node}\nexpect: {bindCount: 2}", "case.yaml:7:3"),
        (CLUSTER + "cycles: [{finish: [z]}]\nexpect: {bindCount: 2}", "there is no job default/z"),
        (CLUSTER + "expect: [", "not valid YAML"),
    ],
)
def test_a_case_that_cannot_run_is_an_error_even_in_a_folder(run, text, words):
    result = run(text, ".")
    assert (result.exit_code, words in result.output) == (2, True), result.output


def test_a_case_refers_to_files_beside_it_and_a_folder_may_hold_them(run, tmp_path, repo):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/cluster.yaml").write_bytes((repo / "examples/clusters/demo.yaml").read_bytes())
    (tmp_path / "sub/loose.yaml").write_text("actions: allocate\ntiers: [{plugins: [{name: predicates}]}]")
    case = "policy: loose.yaml\nsnapshot: cluster.yaml\nexpect: {nodeCount: {research/pretrain: 2}}"
    (tmp_path / "sub/c.yaml").write_text(case)
    assert run("", "sub").output == "1 passed, 0 failed\n"
    assert (
        run(
            "actions: allocate\ntiers: [{plugins: [{name: gang}, {name: predicates}]}]", "sub", "--policy", "case.yaml"
        ).exit_code
        == 1
    )


def test_finding_no_cases_is_a_failure(run):
    result = run("actions: allocate", ".")
    assert (result.exit_code, result.stderr) == (1, "error: no test cases in .\n")


def test_json_and_junit_tell_the_outcomes_apart(run, tmp_path):
    ends = ['name: "<a> & \\e"\nexpect: {bindCount: 2}', "expect: {bindCount: 1}", "x: 1"]
    result = run("\n---\n".join(CLUSTER + end for end in ends), "case.yaml", "--format", "json", "--junit", "out/r.xml")
    assert [case["status"] for case in json.loads(result.stdout)["cases"]] == ["passed", "failed", "error"]
    root = ElementTree.parse(tmp_path / "out/r.xml").getroot()
    assert [root.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert [[child.tag for child in case] for case in root.iter("testcase")] == [
        [],
        ["failure"],
        ["error"],
    ]
    assert root.find(".//testcase").get("name").startswith("<a> & ")
