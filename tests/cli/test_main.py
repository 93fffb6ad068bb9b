import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from vcpolicy.cli import common
from vcpolicy.cli.main import main

COMMANDS = main.list_commands(None)


def test_help_lists_the_commands_without_importing_them():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "vcpolicy", "--help"], capture_output=True, text=True
    )
    assert {"schedule", "test", "validate"} <= set(COMMANDS) <= set(done.stdout.split())
    assert not any(heavy in done.stderr for heavy in ("numpy", "pydantic", "vcpolicy.cli.schedule"))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name):
    result = CliRunner().invoke(main, [name, "--help"], prog_name="vcpolicy")
    assert (result.exit_code, result.stdout.startswith(f"Usage: vcpolicy {name} ")) == (0, True)


@pytest.mark.parametrize(
    ("name", "words"), [("shedule", "Did you mean 'schedule'"), ("common", "No such"), ("../x", "No such")]
)
def test_an_unknown_command_is_exit_2(name, words):
    result = CliRunner().invoke(main, [name])
    assert (result.exit_code, words in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("error", "code", "words"),
    [
        (KeyboardInterrupt(), 130, "interrupted"),
        (ZeroDivisionError("oops"), 2, "unexpected ZeroDivisionError: oops"),
        (OSError(28, "No space left on device", "out.xml"), 2, "out.xml: error: No space left"),
    ],
)
def test_no_error_ends_in_a_traceback(monkeypatch, error, code, words):
    def fail(*_):
        raise error

    monkeypatch.delenv("VCPOLICY_DEBUG", raising=False)
    monkeypatch.setattr(common, "read_policy", fail)
    result = CliRunner().invoke(main, ["schedule", "x"])
    assert (result.exit_code, words in result.stderr) == (code, True)


def test_a_closed_pipe_is_silent(repo):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "vcpolicy", "schedule", repo / "examples/clusters/demo.yaml"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")
