"""Plugins and solvers from other packages."""

import json
import pickle
import sys

import pytest
from click.testing import CliRunner
from jsonschema import Draft202012Validator

from vcpolicy.cli.main import main
from vcpolicy.errors import InputError
from vcpolicy.policy import effective, load_policy, policy_from_bytes, with_solver

ACME = '''
from pydantic import Field, field_validator
from vcpolicy.engine.arguments import Arguments, Duration
from vcpolicy.engine.extension import Plugin, Solver

class Zone(Arguments):
    label: str

class TidyArguments(Arguments):
    weight: int = Field(3, alias="tidy.weight", description="How much tidiness counts.")
    zones: tuple[Zone, ...] = ()
    api_token: str = ""
    url: str = ""

    @field_validator("weight")
    @classmethod
    def divides(cls, weight):
        return weight * weight // weight

class Tidy(Plugin[TidyArguments]):
    """Keeps nodes tidy."""

class SearchArguments(Arguments):
    time_limit: Duration = Field("1s", alias="timeLimit")
    depth: int = 2

class Search(Solver[SearchArguments]):
    """Searches."""

    def pick(self, options, count):
        return ()

class Idle(Solver):
    """Lacks a method."""

NUMBER = 1
'''


@pytest.fixture
def acme(install):
    install("acme", ACME, tidy="Tidy", search="Search", number="NUMBER", idle="Idle")


def load(plugin="{name: gang}", solver="greedy", **overrides):
    text = f"actions: allocate\nsolver: {solver}\ntiers: [{{plugins: [{plugin}]}}]"
    return policy_from_bytes(text.encode(), "p", **overrides)


def run(*arguments):
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output
    return result


def test_a_package_is_imported_only_when_named(acme):
    load_policy()
    assert "acme" not in sys.modules
    policy = load("{name: tidy, arguments: {tidy.weight: 5, zones: [{label: a}]}}")
    (use,) = policy.plugins()
    assert (use.arguments.weight, use.arguments.zones[0].label, use.origin) == (5, "a", "p:3")
    assert pickle.loads(pickle.dumps(policy)) == policy


@pytest.mark.parametrize("source", ["import absent_module", "raise SystemExit(3)", "def ("])
def test_a_broken_package_breaks_only_its_users(install, source):
    install("faulty", source, faulty="Thing")
    assert load().actions == ("allocate",)
    with pytest.raises(InputError, match=r'p:3:27: error: "faulty" of the package faulty 1.0 failed to import'):
        load("{name: faulty}")
    assert "faulty" in [each["name"] for each in json.loads(run("plugins", "--format", "json").stdout)["broken"]]
    assert "left out of the schema" in run("schema").stderr


def test_two_claims_to_a_name_are_both_named(install):
    install("rival", ACME, gang="Tidy")
    with pytest.raises(InputError, match=r'"gang" is claimed by rival 1.0 and vcpolicy \d'):
        load()


@pytest.mark.parametrize(
    ("plugin", "solver", "expected"),
    [
        ("{name: search}", "greedy", "is a solver, not a plugin"),
        ("{name: gang}", "tidy", "is a plugin, not a solver"),
        ("{name: gang}", "idle", "Idle does not define pick"),
        ("{name: number}", "greedy", "no subclass of Plugin or Solver"),
        ("{name: tidy, arguments: {tidy.weight: 0}}", "greedy", "tidy failed while checking.*ZeroDivisionError"),
        ("{name: gang}", "{name: search, timeLimit: 5}", 'p:2:35: error: "timeLimit" must be text'),
        ("{name: gang}", "{name: search, timeLimit: soon}", 'p:2:35: .*"soon" is not a duration'),
        ("{name: gang}", "{name: search, dpeth: 1}", 'p:2:24: .*did you mean "depth"'),
    ],
)
def test_misuse_is_explained(acme, plugin, solver, expected):
    with pytest.raises(InputError, match=expected):
        load(plugin, solver)


def test_overrides_keep_the_other_arguments_of_the_same_solver(acme):
    policy = load(solver="{name: search, depth: 7, timeLimit: 3s}")
    assert effective(with_solver(policy, None, "9s"))["solver"] == {"name": "search", "timeLimit": "9s", "depth": 7}
    assert with_solver(policy, "search") == policy
    assert with_solver(policy, "greedy", "9s").solver.name == "greedy"
    assert effective(load(solver="greedy", time_limit="9s"))["solver"]["name"] == "greedy"
    assert effective(with_solver(load(), "search"))["solver"] == {"name": "search", "timeLimit": "1s", "depth": 2}
    with pytest.raises(InputError, match='unknown solver "serch"; did you mean "search"'):
        with_solver(policy, "serch")
    with pytest.raises(InputError, match="not a duration"):
        with_solver(policy, "greedy", "9")


def test_credentials_in_arguments_are_masked(acme):
    policy = load("{name: tidy, arguments: {api_token: s3cret, url: 'https://me:s3cret@db.example/x'}}")
    arguments = effective(policy)["tiers"][0]["plugins"][0]["arguments"]
    assert (arguments["api_token"], arguments["url"]) == ("***", "https://***@db.example/x")


def test_a_package_appears_in_plugins_and_schema(acme):
    assert "Keeps nodes tidy. (from acme 1.0)" in run("plugins").stdout
    details = " ".join(run("plugins", "tidy").stdout.split())
    assert "tidy.weight How much tidiness counts. [integer: 3]" in details
    assert "zones > label [text: required]" in details
    validator = Draft202012Validator(json.loads(run("schema").stdout))

    def policy(zone, depth):
        tiers = [{"plugins": [{"name": "tidy", "arguments": {"zones": [zone]}}]}]
        return {"actions": "allocate", "solver": {"name": "search", "depth": depth}, "tiers": tiers}

    assert validator.is_valid(policy({"label": "a"}, 1))
    assert not validator.is_valid(policy({"lable": "a"}, 1))
    assert not validator.is_valid(policy({"label": "a"}, "deep"))
