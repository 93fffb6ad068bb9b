import json
import re

import pytest

from tests.wheels import build_wheel, install
from vcpolicy.engine.hookspecs import SWITCHES, HookSpecs


@pytest.fixture(scope="module")
def example(repo):
    return repo / "examples/plugin"


@pytest.fixture(scope="module")
def environment(repo, example, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    return install(folder / "env", build_wheel(repo, folder / "ours"), build_wheel(example, folder / "theirs"))


@pytest.fixture(scope="module")
def vcpolicy(environment, example):
    def run(*arguments):
        done = environment.run("vcpolicy", *arguments, "--format", "json", cwd=example)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize(("solver", "node"), [("greedy", "c"), ("cpsat", "c"), ("firstfit", "b")])
def test_it_changes_the_plan_only_where_the_policy_names_it(vcpolicy, solver, node):
    plain, priced = (
        json.loads(vcpolicy("schedule", "cluster.yaml", "--solver", solver, *policy))
        for policy in ([], ["--policy", "policy.yaml"])
    )
    assert [plan["binds"][0]["node"] for plan in (plain, priced)] == ["a", node]
    assert priced["solver"]["name"] == solver


def test_the_commands_know_it(vcpolicy, environment, example, tmp_path):
    assert all(word in vcpolicy("plugins") for word in ('"price"', '"firstfit"', "vcpolicy-price"))
    assert "cents an hour" in vcpolicy("schema")
    solvers = ["--solver", "greedy", "--solver", "firstfit"]
    assert "firstfit" in vcpolicy("compare", "cluster.yaml", "--policy", "policy.yaml", *solvers)
    (tmp_path / "p.yaml").write_text((example / "policy.yaml").read_text().replace("most", "mots"))
    refused = environment.run("vcpolicy", "validate", "p.yaml", cwd=tmp_path)
    assert refused.returncode == 1
    assert re.search('p.yaml:9:17: .*did you mean "most"', refused.stdout)


def test_its_own_tests_pass(environment, example):
    options = ["-c", example / "pyproject.toml", "-p", "no:cacheprovider"]
    done = environment.run("python", "-B", "-m", "pytest", *options, example / "tests")
    assert "2 passed" in done.stdout, done.stdout + done.stderr


def test_the_guide_shows_this_code_and_every_hook(repo, example):
    guide = (repo / "docs/writing-a-plugin.md").read_text()
    plugin, solver = ((example / "vcpolicy_price" / name).read_text() for name in ("plugin.py", "solver.py"))
    assert plugin in guide and solver in guide
    assert len(plugin.splitlines()) < 30
    rows = dict(re.findall(r"^\| `(\w+)\(.*?\| *`?(\w*)`? *\|", guide, re.MULTILINE))
    assert rows == {name: SWITCHES.get(name, "") for name in vars(HookSpecs) if not name.startswith("_")}
