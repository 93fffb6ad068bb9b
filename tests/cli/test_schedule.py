import json

import pytest
from click.testing import CliRunner

from vcpolicy.cli.main import main
from vcpolicy.offline.compact import to_manifests


def schedule(items, *options):
    return CliRunner().invoke(main, ["schedule", "-", *options], input=json.dumps(items))


def test_json_follows_the_contract():
    result = schedule(to_manifests(nodes={"n": {"cpu": 1}}, jobs={"a": {}, "b": {}}), "--format", "json")
    plan = json.loads(result.stdout)
    assert (result.exit_code, plan["binds"]) == (0, [{"pod": "default/a-0", "node": "n"}])
    assert [job["name"] for job in plan["podGroups"] if job.get("reason")] == ["default/b"]
    assert set(plan) >= {"pipelined", "evictions", "queues", "solver"}
    assert set(plan["seconds"]) == {"load", "cycle"}


def test_text_stays_short_and_shows_the_job_that_was_asked_about():
    jobs = {f"j{index}": {"cpu": 100 + index, "queue": f"q{index % 40}"} for index in range(300)}
    jobs |= {f"s{index}": {"cpu": "10m"} for index in range(100)}
    items = to_manifests(nodes={"n": {}}, queues={f"q{index}": {} for index in range(40)}, jobs=jobs)
    items = [each | {"metadata": each["metadata"] | {"uid": str(index)}} for index, each in enumerate(items)]
    items += to_manifests(jobs={"zz-mine": {"cpu": "10m"}})
    lines = schedule(items).stdout.splitlines()
    assert lines[0].startswith("101 pods of 101 jobs bound, 300 jobs waiting (1 node, greedy")
    assert len(lines) < 70
    assert lines[lines.index("Bound") + 1] == "  default/zz-mine: 1 pod on n"
    everything = schedule(items, "--all").stdout
    assert all(f"default/{name}" in everything for name in jobs)


def test_a_name_cannot_drive_the_terminal():
    assert "a\N{REPLACEMENT CHARACTER}]0;x" in schedule(to_manifests(nodes={"n": {}}, jobs={"a\x1b]0;x": {}})).stdout


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--now", "noon"], "is not a time"),
        (["--time-limit", "10"], "is not a duration"),
        (["--solver", "gredy"], "greedy"),
        (["--node-selector", "pool=gpu"], "KEY:VALUE"),
        (["--policy", "absent.yaml"], "absent.yaml: error: cannot be read"),
    ],
)
def test_a_bad_option_is_exit_2(options, words):
    result = schedule(to_manifests(nodes={"n": {}}), *options)
    assert (result.exit_code, result.stdout, words in result.stderr) == (2, "", True)
