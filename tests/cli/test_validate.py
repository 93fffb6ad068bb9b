import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from vcpolicy.cli.main import main

GOOD = "actions: allocate\ntiers:\n- plugins:\n  - name: predicates\n"
BAD = GOOD + "  - name: gnag\n"
ODD = GOOD.replace("allocate", "backfill")
MESSAGE = 'unknown plugin "gnag"; did you mean "gang"?'


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(contents):
        for name, text in contents.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)

    write({"good.yaml": GOOD, "bad.yaml": BAD, "odd.yaml": ODD})
    return write


def validate(*arguments, **options):
    return CliRunner().invoke(main, ["validate", *arguments], **options)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("good.yaml", 0),
        ("odd.yaml", 0),
        ("odd.yaml --strict", 1),
        ("good.yaml --strict", 0),
        ("good.yaml bad.yaml", 1),
        ("bad.yaml absent.yaml", 2),
        ("", 2),
    ],
)
@pytest.mark.parametrize("form", ["text", "json", "sarif", "github"])
def test_exit_codes_do_not_depend_on_the_format(files, arguments, code, form):
    assert validate(*arguments.split(), "--format", form).exit_code == code


def test_text_and_json(files):
    assert validate("-", input=BAD).stdout == f"-:5:11: error: {MESSAGE}\n1 policy checked: 1 error, 0 warnings\n"
    assert json.loads(validate("bad.yaml", "--format", "json").stdout)["findings"] == [
        {"file": "bad.yaml", "line": 5, "column": 11, "severity": "error", "message": MESSAGE}
    ]


def test_github_annotations_keep_users_text_as_text(files):
    files({"a,b.yaml": GOOD + '"50%\\n::error::x": 1\n'})
    annotation, _ = validate(str(Path("a,b.yaml").absolute()), "--format", "github").stdout.splitlines()
    assert annotation.startswith(
        '::error file=a%2Cb.yaml,line=5,col=1,title=vcpolicy::unknown key "50%25%0A::error::x"'
    )


def test_sarif(files):
    files({"my policy.yaml": BAD})
    (run,) = json.loads(validate("my policy.yaml", "odd.yaml", "--format", "sarif").stdout)["runs"]
    error, warning = run["results"]
    assert (error["level"], error["message"]["text"], warning["level"]) == ("error", MESSAGE, "warning")
    assert error["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20policy.yaml"},
        "region": {"startLine": 5, "startColumn": 11},
    }
    assert {error["ruleId"], warning["ruleId"]} == {rule["id"] for rule in run["tool"]["driver"]["rules"]}


def test_a_folder_is_searched_and_other_tools_files_are_passed_over(files):
    files(
        {
            "repo/a/good.yml": GOOD,
            "repo/b/bad.YAML": BAD,
            "repo/b/unparsable.yaml": GOOD + "     x: 1\n",
            "repo/b/volcano-scheduler.conf": "action: allocate\n",
            "repo/.git/bad.yaml": BAD,
            "repo/notes.md": BAD,
            "repo/nginx.conf": "server { listen: 80; } }",
            "repo/workflow.yaml": "permissions: {actions: read}\n",
            "repo/templates/pod.yaml": "actions: {{ .Values.x }}\n{{- end }}\n",
        }
    )
    result = json.loads(validate("repo", "--format", "json").stdout)
    assert [Path(finding["file"]).name for finding in result["findings"]] == [
        "bad.YAML",
        "unparsable.yaml",
        "volcano-scheduler.conf",
    ]


def test_a_helm_template_in_a_folder_is_a_warning(files):
    files({"chart/templates/map.yaml": "{{- if .Values.on }}\n" + GOOD, "chart/policy.yaml": GOOD})
    result = validate("chart")
    assert (result.exit_code, "map.yaml: warning: this Helm template" in result.stdout) == (0, True)


def test_finding_no_policy_fails(files):
    files({"repo/pod.yaml": "kind: Pod\n"})
    for path in ("repo", "repo/pod.yaml"):
        result = validate("good.yaml", path)
        assert (result.exit_code, "no policy found" in result.stdout) == (1, True)


def test_the_pre_commit_hook_checks_policies_among_other_files(files, repo):
    (hook,) = yaml.safe_load((repo / ".pre-commit-hooks.yaml").read_text())
    files({"pod.yaml": "kind: Pod\n"})
    arguments = shlex.split(hook["entry"])[2:]
    assert validate(*arguments, "pod.yaml").exit_code == 0
    assert validate(*arguments, "pod.yaml", "bad.yaml").exit_code == 1


@pytest.mark.parametrize("solver", ["greedy", "cpsat"])
def test_validate_imports_no_heavy_library(files, solver):
    files({"p.yaml": f"{GOOD}solver: {solver}\n"})
    command = [sys.executable, "-X", "importtime", "-m", "vcpolicy", "validate", "p.yaml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "jsonschema" in imported
    assert not imported & {"ortools", "kubernetes", "aiohttp", "pandas"}
