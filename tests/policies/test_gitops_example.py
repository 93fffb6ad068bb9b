"""Runs the steps of the example's workflow in a real Git repository."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.live.plane import PREFIX, install

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")
WORKFLOW = ".github/workflows/policy.yaml"


@pytest.fixture
def pull_request(repo, tmp_path):
    """Commits the example and then an edit of its policy. Gives a function that runs a step by name."""
    checkout = shutil.copytree(repo / "examples" / "gitops", tmp_path / "checkout")
    steps = yaml.safe_load((checkout / WORKFLOW).read_text())["jobs"]["check"]["steps"]
    environment = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md"),
    }

    def shell(script):
        command = ["bash", "-eo", "pipefail", "-c", script]
        return subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)

    def commit(text):
        (checkout / "policy" / "configmap.yaml").write_text(text)
        shell("git init; git add .; git -c user.name=t -c user.email=t@example.com commit -m t").check_returncode()

    def propose(old, new, backwards=False):
        text = (checkout / "policy" / "configmap.yaml").read_text()
        for version in [text, text.replace(old, new)][:: -1 if backwards else 1]:
            commit(version)
        return lambda name: shell(next(step["run"] for step in steps if step.get("name") == name))

    return propose


def test_a_harmful_change_is_described_and_fails_its_tests(pull_request, tmp_path):
    step = pull_request("name: proportion", "name: overcommit")
    assert [step(name).returncode for name in ("Validate", "Diff", "Test")] == [0, 0, 1]
    summary = (tmp_path / "summary.md").read_text()
    assert summary.startswith("### Scheduling policy")
    assert "`production/retrain`" in summary.partition("#### No longer start")[2]


def test_a_misspelling_is_marked_at_its_line(pull_request):
    done = pull_request("name: gang", "name: gnag")("Validate")
    assert done.returncode == 1
    assert done.stdout.startswith("::error file=policy/configmap.yaml,line=12,col=15,")


def test_the_repair_of_a_broken_policy_passes(pull_request, tmp_path):
    step = pull_request("name: gang", "name: gnag", backwards=True)
    assert [step(name).returncode for name in ("Validate", "Diff", "Test")] == [0, 0, 0]
    assert (tmp_path / "diff.md").read_text() == "The base branch has no valid policy to compare with.\n"


def test_the_workflow_passes_actionlint(repo):
    actionlint = install(["actionlint"], PREFIX.parent / "actionlint") / "actionlint"
    done = subprocess.run([actionlint, repo / "examples" / "gitops" / WORKFLOW], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
