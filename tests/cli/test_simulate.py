import json

import pytest
from click.testing import CliRunner

from vcpolicy.cli.main import main


@pytest.fixture
def run(repo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(text, *arguments, name="jobs.csv"):
        (tmp_path / name).write_text(text)
        cluster = str(repo / "examples/workloads/nodes.csv")
        return CliRunner().invoke(main, ["simulate", name, "--cluster", cluster, "--workers=1", *map(str, arguments)])

    return invoke


def timeless(value):
    if isinstance(value, dict):
        return {key: timeless(each) for key, each in value.items() if key != "seconds"}
    return list(map(timeless, value)) if isinstance(value, list) else value


def test_seeds_and_policies_side_by_side_repeat_exactly(run, repo, monkeypatch):
    recipe = (
        "jobs: 40\nload: 3\nkinds: {a: {gpu: 4, duration: 1h, overestimate: 2}, b: {pods: 4, gpu: 8, duration: 1h}}"
    )
    policies = [repo / f"policies/{name}.yaml" for name in ("reservation", "gpu-fragmentation")]
    results = []
    for hashing in "12":
        monkeypatch.setenv("PYTHONHASHSEED", hashing)
        results.append(
            json.loads(run(recipe, "--seeds=2", "--format=json", "--policy", *policies, name="mix.yaml").stdout)
        )
    assert timeless(results[0]) == timeless(results[1])
    first, second = (each["makespan"] for each in results[0]["runs"][:2])
    assert first != second
    assert results[0]["means"][0]["makespan"] == pytest.approx((first + second) / 2)


def test_text_and_page_show_names_as_text(run, tmp_path):
    result = run("submit,duration,queue,pods,gpu\n0,1h,<img src=x>,16,8\n0,1h,b,1,8\n0,1h,b,99,8\n", "--html=page.html")
    assert result.exit_code == 0, result.output
    assert "job default/job-4 still waits" in result.stdout
    assert "<img src=x>" in result.stdout
    page = (tmp_path / "page.html").read_text()
    assert "&lt;img src=x&gt;" in page and "<img src=x>" not in page and "Waiting jobs" in page


@pytest.mark.parametrize(
    ("row", "arguments", "problem"),
    [
        ("0,x,,", [], "jobs.csv:2: error: duration"),
        ("0,1,,urgent", [], 'jobs.csv:2: error: the cluster has no PriorityClass "urgent"'),
        ("0,1,reserch,", ["--cluster=queue.yaml"], 'jobs.csv:2: error: the cluster has no queue "reserch"; did you'),
        ("0,1,,", ["--seeds=2"], "--seeds needs a recipe or --fill"),
        ("0,1,,", ["--fill=1.3"], "percentage"),
        ("0,1,,", ["--fill=130%"], "asks for GPUs"),
    ],
)
def test_unusable_input(run, tmp_path, row, arguments, problem):
    (tmp_path / "queue.yaml").write_text(
        "{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: research}}"
    )
    result = run(f"submit,duration,queue,priority,cpu\n{row},1\n", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert problem in result.stderr
