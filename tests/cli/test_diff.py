import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from vcpolicy.cli.main import main
from vcpolicy.offline.compact import to_manifests

FIRST_COME = "actions: allocate\ntiers:\n- plugins:\n  - name: gang\n  - name: predicates\n"
BY_PRIORITY = FIRST_COME + "  - name: priority\n"
CONTEST = {"nodes": {"n": {"gpu": 8}}, "jobs": {"early": {"pods": 2, "gpu": 4}, "urgent": {"gpu": 8, "priority": 9}}}


@pytest.fixture
def diff(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(old, new, *options, cluster=None):
        Path("new.yaml").write_text(new)
        if cluster:
            Path("cluster.json").write_text(json.dumps({"kind": "List", "items": to_manifests(**cluster)}))
            options += ("--snapshot", "cluster.json")
        return CliRunner().invoke(main, ["diff", "-", "new.yaml", *options], input=old)

    return run


def effects(result):
    return json.loads(result.stdout)["effects"]


def test_exit_codes(diff):
    assert diff(FIRST_COME, BY_PRIORITY).exit_code == 0
    assert diff(FIRST_COME, BY_PRIORITY, "--exit-code").exit_code == 1
    same = diff(FIRST_COME, f"# note\n{FIRST_COME}    enablePredicate: true\n", "--exit-code", cluster=CONTEST)
    assert (same.exit_code, same.stdout) == (0, "The effective policy is unchanged.\n")
    broken = diff(FIRST_COME, FIRST_COME + "oops: 1", "--exit-code")
    assert (broken.exit_code, "new.yaml:6:1: error" in broken.stderr) == (2, True)
    assert diff(FIRST_COME, FIRST_COME, "--snapshot", "-").exit_code == 2


def test_without_a_snapshot_only_the_policy_is_compared(diff):
    assert json.loads(diff(FIRST_COME, BY_PRIORITY, "--format", "json").stdout) == {
        "policy": [{"setting": "tiers", "old": "[gang, predicates]", "new": "[gang, predicates, priority]"}],
        "effects": None,
    }


def test_jobs_that_start_and_stop(diff):
    found = effects(diff(FIRST_COME, BY_PRIORITY, "--format", "json", cluster=CONTEST))
    assert [(job["job"], job["change"], job["old"]["bound"], job["new"]["bound"]) for job in found["jobs"]] == [
        ("default/early", "stops", 2, 0),
        ("default/urgent", "starts", 0, 1),
    ]
    assert "nvidia.com/gpu" in found["jobs"][0]["new"]["reason"]
    assert (found["old"]["podsBound"], found["new"]["resourcesBound"]) == (2, {"nvidia.com/gpu": "8"})
    summary = diff(FIRST_COME, BY_PRIORITY, cluster=CONTEST).stdout.splitlines()[0]
    assert summary == "1 setting changed. On this snapshot, 1 job would now start, 1 job would no longer start."


def test_queue_shares(diff):
    jobs = {name: {"pods": 8, "minMember": 1, "gpu": 1, "queue": name} for name in "ab"}
    cluster = {"nodes": {"n": {"gpu": 8}}, "queues": {"a": {"weight": 1}, "b": {"weight": 3}}, "jobs": jobs}
    found = effects(diff(FIRST_COME, FIRST_COME + "  - name: proportion\n", "--format", "json", cluster=cluster))
    assert found["queues"] == [
        {"queue": "a", "resource": "nvidia.com/gpu", "deserved": [None, "2"], "allocated": ["8", "2"]},
        {"queue": "b", "resource": "nvidia.com/gpu", "deserved": [None, "6"], "allocated": ["0", "6"]},
    ]
    assert [job["change"] for job in found["jobs"]] == ["starts", "changes"]


def test_pods_that_only_move(diff):
    cluster = {"nodes": {"n": {"count": 2, "cpu": 4}}, "jobs": {"j": {"pods": 2, "cpu": 2}}}
    old, new = (f"{FIRST_COME}  - name: {scorer}\n" for scorer in ("nodeorder", "binpack"))
    found = effects(diff(old, new, "--format", "json", cluster=cluster))
    assert (found["podsMoved"], found["old"]["nodesUsed"], found["new"]["nodesUsed"], found["jobs"]) == (1, 2, 1, [])


def test_evictions(diff):
    jobs = {"low": {"pods": 2, "minMember": 1, "gpu": 4, "runningOn": "n"}, "urgent": {"gpu": 4, "priority": 9}}
    arguments = BY_PRIORITY, BY_PRIORITY.replace("allocate", "allocate, preempt")
    cluster = {"nodes": {"n": {"gpu": 8}}, "jobs": jobs}
    found = effects(diff(*arguments, "--format", "json", cluster=cluster))
    (lost,) = found["evictions"]
    assert lost["old"]["pods"] == []
    assert lost["new"] == {"pods": ["default/low-1"], "causes": ["preempt for default/urgent"]}
    assert [(job["change"], job["new"]["pipelined"]) for job in found["jobs"]] == [("starts", 1)]
    assert "1 more pod would be evicted" in diff(*arguments, cluster=cluster).stdout


def test_markdown_keeps_users_text_as_text(diff):
    cluster = {"nodes": {"n": {}}, "jobs": {"a|`<b>@all": {}}}
    new = FIRST_COME.replace("allocate", "backfill") + 'metrics: {address: "x\\n```\\n# loud"}'
    page = diff(FIRST_COME, new, "--format", "markdown", cluster=cluster).stdout
    assert "| `` default/a\\|`<b>@all `` | `default` | 1 pod bound |" in page
    assert "````diff\n" in page
    assert "\n+ ```\n+ # loud\n" in page


def test_a_large_effect_is_cut_to_fit_a_comment(diff):
    cluster = {"nodes": {"n": {"count": 10}}, "jobs": {f"{'j' * 200}{index}": {} for index in range(500)}}
    page = diff(FIRST_COME, FIRST_COME.replace("allocate", "backfill"), "--format", "markdown", cluster=cluster).stdout
    assert "500 jobs would no longer start" in page
    assert "... and 480 more" in page
    assert len(page) < 10_000
