"""The ready-made policies in policies/."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from vcpolicy.cli.main import main
from vcpolicy.policy import load_policy

FOLDER = Path(__file__).resolve().parents[2] / "policies"
NAMES = sorted(path.stem for path in FOLDER.glob("*.yaml") if not path.stem.endswith(".test"))


def run(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


@pytest.mark.parametrize("name", NAMES)
def test_a_policy_is_clean_listed_and_passes_its_cases(name):
    assert f"({name}.yaml)" in (FOLDER / "README.md").read_text()
    for result in run("validate", "--strict", FOLDER / f"{name}.yaml"), run("test", FOLDER / f"{name}.test.yaml"):
        assert result.exit_code == 0, result.output


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"default"}))
def test_its_cases_show_something_that_the_default_does_not_do(name):
    assert run("test", FOLDER / f"{name}.test.yaml", "--policy", FOLDER / "default.yaml").exit_code == 1


def test_joint_solving_owes_its_result_to_the_solver():
    assert run("test", FOLDER / "joint-solving.test.yaml", "--solver", "greedy").exit_code == 1


def test_the_default_is_the_built_in_one():
    assert load_policy(FOLDER / "default.yaml") == load_policy()
