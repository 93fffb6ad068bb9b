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
    ("name", "words"),
    [("shedule", "Did you mean 'schedule'"), ("common", "No such"), ("../x", "No such"), ("a" * 300, "No such")],
)
def test_an_unknown_command_is_exit_2(name, words):
    result = CliRunner().invoke(main, [name])
    assert (result.exit_code, words in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("error", "code", "words"),
    [
        (KeyboardInterrupt(), 130, "interrupted"),
        (ZeroDivisionError("oops"), 2, "unexpected ZeroDivisionError: oops"),
        (MemoryError(), 2, "out of memory"),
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


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("{vcpolicy} --help >/dev/full", 2, "No space left"),
        ("{vcpolicy} schedule absent 2>/dev/full", 2, ""),
        ("{vcpolicy} schedule pod.yaml >&-", 0, ""),
        ("{vcpolicy} schedule - <&-", 2, "the file is empty"),
        ("PYTHONIOENCODING=cp1252 {vcpolicy} schedule pod.yaml", 0, "\\u65e5"),
        ("{vcpolicy} validate --format json \"$(printf '\\377')\"", 2, "is not UTF-8"),
    ],
)
@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_odd_streams_and_names(tmp_path, line, code, words):
    pod = "kind: Pod\nmetadata: {name: 日}\nspec: {schedulerName: volcano, containers: [{}]}"
    (tmp_path / "pod.yaml").write_text(pod, "utf-8")
    line = line.format(vcpolicy=f"'{sys.executable}' -m vcpolicy")
    done = subprocess.run(["sh", "-c", line], cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert (done.returncode, words in done.stdout, "unexpected" in done.stdout) == (code, True, False)
