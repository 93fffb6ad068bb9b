"""The `vcpolicy` program. Command NAME is the object `command` in `vcpolicy/cli/NAME.py`, imported only when run."""

import ast
import os
import sys
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from io import TextIOWrapper
from pathlib import Path
from typing import Any

import click

from vcpolicy.errors import InputError

UNUSABLE = 2
INTERRUPTED = 130
PIPE_CLOSED = 141


@cache
def _modules() -> dict[str, Path]:
    return {file.stem: file for file in Path(__file__).parent.glob("*.py")}


@cache
def _summary(name: str) -> str | None:
    """What a command does, read without importing it. None if there is no such command."""
    if name not in _modules():
        return None
    module = ast.parse(_modules()[name].read_bytes())
    for statement in module.body:
        match statement:
            case ast.FunctionDef(name="command"):
                return ast.get_docstring(statement) or ""
            case ast.Assign(targets=[ast.Name(id="command")]):
                return ast.get_docstring(module) or ""
    return None


class Program(click.Group):
    def main(self, *arguments: Any, **settings: Any) -> Any:
        if isinstance(sys.stdout, TextIOWrapper):  # A pipe on Windows has an encoding that lacks most letters.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().main(*arguments, **settings)
        except OSError as error:  # in writing the help or a message
            with suppress(OSError):
                click.echo(_describe(error), err=True)
            sys.exit(UNUSABLE)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(name for name in _modules() if _summary(name) is not None)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if _summary(cmd_name) is None:
            if ctx.resilient_parsing:
                return None
            close = get_close_matches(cmd_name, self.list_commands(ctx), n=1)
            ctx.fail(f"No such command {cmd_name!r}." + (f" Did you mean {close[0]!r}?" if close else ""))
        command: click.Command = import_module(f"vcpolicy.cli.{cmd_name}").command
        command.name = cmd_name
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = [(name, (_summary(name) or "").partition("\n\n")[0]) for name in self.list_commands(ctx)]
        with formatter.section("Commands"):
            formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            try:
                return super().invoke(ctx)
            finally:
                if sys.stdout:
                    sys.stdout.flush()
        except (click.ClickException, click.exceptions.Exit):
            raise
        except (KeyboardInterrupt, click.Abort):
            click.echo("interrupted", err=True)
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            # Python flushes once more on exit, and would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(PIPE_CLOSED)
        except Exception as error:
            if os.environ.get("VCPOLICY_DEBUG"):
                raise
            click.echo(_describe(error), err=True)
            ctx.exit(UNUSABLE)


def _describe(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return str(InputError.at(str(error.filename or ""), error.strerror))
    if isinstance(error, MemoryError):
        return "error: out of memory"
    if isinstance(error, UnicodeEncodeError):
        return f"error: a file name or an argument is not UTF-8: {error.object[:200]!a}"
    return (
        f"error: unexpected {type(error).__name__}: {error}\n"
        "This is a fault in vcpolicy or in a plugin. Run again with VCPOLICY_DEBUG=1 to see where."
    )


@click.group(cls=Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="vcpolicy", message="vcpolicy %(version)s")
def main() -> None:
    """A Kubernetes batch scheduler that runs Volcano policies, explains its decisions and works offline.

    Exit codes: 0 fine; 1 findings, failed tests or differences; 2 the call or an input is unusable.
    """
