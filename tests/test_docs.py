"""Runs the examples in the README and the manual.

In a `console` block, lines that start with `$ ` are commands. The lines after one must appear in its output, in
order; `...` stands for any text. A command that fails must be followed by `$ echo $?` and its code.
A `python` block is executed. A block whose first line is `# NAME.yaml` is saved under that name.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import click
import pytest

from vcpolicy.cli.main import main

REPO = Path(__file__).resolve().parent.parent
PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]
OTHER_PAGES = [REPO / "CONTRIBUTING.md", REPO / "policies/README.md", *sorted(REPO.glob("examples/*/README.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SAVED_AS = re.compile(r"# ([\w./-]+\.(?:yaml|yml|conf))\n")
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)


def first_missing(expected, output):
    """The first expected line that the output lacks. Runs of spaces count as one."""
    lines = (" ".join(line.split()) for line in output.splitlines())
    for wanted in (" ".join(line.split()) for line in expected.splitlines()):
        pattern = ".*".join(map(re.escape, wanted.split("...")))
        if wanted not in ("", "...") and not any(re.fullmatch(pattern, line) for line in lines):
            return wanted
    return None


def run(arguments, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "COLUMNS": "120", "NO_COLOR": "1", "PYTHONUNBUFFERED": "1"}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(arguments, cwd=folder, env=environment, text=True, timeout=300, **pipes)


def check_console(block, folder):
    _, *parts = COMMAND.split(block)
    steps = list(zip(parts[::2], parts[1::2], strict=True))
    assert steps, f"a console block without a command:\n{block}"
    for (command, expected), (following, code) in zip(steps, [*steps[1:], ("", "")], strict=True):
        if command == "echo $?":
            continue
        done = run(["bash", "-c", command], folder)
        shown = f"$ {command}\n{done.stdout}"
        assert done.returncode == (int(code) if following == "echo $?" else 0), shown
        missing = first_missing(expected, done.stdout)
        assert missing is None, f"{missing!r} is not in the output of\n{shown}"


def check_page(text, folder):
    program = ""
    for language, block in BLOCK.findall(text):
        if name := SAVED_AS.match(block):
            (folder / name[1]).parent.mkdir(parents=True, exist_ok=True)
            (folder / name[1]).write_text(block, encoding="utf-8")
        elif language == "console":
            check_console(block, folder)
        elif language == "python":
            program += block  # A block may use the names of earlier ones.
            (folder / "page_example.py").write_text(program, encoding="utf-8")
            done = run([sys.executable, "page_example.py"], folder)
            assert done.returncode == 0, f"{block}\n{done.stdout}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_as_shown(page, tmp_path):
    for name in ("examples", "policies", "schemas"):
        if (REPO / name).is_dir():
            shutil.copytree(REPO / name, tmp_path / name)
    check_page(page.read_text(encoding="utf-8"), tmp_path)


@pytest.mark.parametrize("page", [*PAGES, *OTHER_PAGES], ids=lambda page: str(page.relative_to(REPO)))
def test_links_lead_to_files(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", [*PAGES, *OTHER_PAGES], ids=lambda page: str(page.relative_to(REPO)))
def test_commands_that_need_a_cluster_name_real_flags_and_files(page):
    blocks = re.findall(r"^ *```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    script = "".join(blocks).replace("\\\n", "")
    for path in re.findall(r"(?<= )(?:examples|policies)/\S+", script):
        assert (REPO / path).exists()
    for module in re.findall(r"python -m (\S+)", script):
        assert find_spec(module)
    for name, arguments in re.findall(r"(?:^|\|) *vcpolicy (\w+)([^>|#\n]*)", script, re.MULTILINE):
        main.get_command(click.Context(main), name).make_context(name, shlex.split(arguments))


@pytest.mark.parametrize(
    "wrong",
    [
        "```console\n$ echo one\ntwo\n```",
        "```console\n$ echo one; echo two\ntwo\none\n```",
        "```console\n$ echo 15\n5\n```",
        "```console\n$ false\n```",
        "```console\n$ true\n$ echo $?\n1\n```",
        "```python\nassert 1 == 2\n```",
    ],
)
def test_a_wrong_example_is_caught(wrong, tmp_path):
    with pytest.raises(AssertionError):
        check_page(wrong, tmp_path)
