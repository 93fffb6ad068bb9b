import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from vcpolicy.cli import common
from vcpolicy.errors import InputError

T = TypeVar("T")


class SideBySide(click.Command):
    """After a positional argument, `--policy a b` is short for `--policy a --policy b`, and likewise `--solver`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or (args[0].startswith("-") and args[0] != "-"):
            return super().parse_args(ctx, args)
        spelt_out, option = list[str](), ""
        for word in args:
            if word.startswith("-"):
                option = word if word in ("--policy", "--solver") else ""
            elif option and spelt_out[-1] != option:
                spelt_out.append(option)
            spelt_out.append(word)
        return super().parse_args(ctx, spelt_out)


def side_by_side_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """`html`, a path or None, and `workers` and `dask`, for `Workers`."""
    path = click.Path(dir_okay=False, writable=True, path_type=Path)
    for option in (
        click.option("--dask", metavar="ADDRESS", help="Run on this Dask scheduler's workers."),
        click.option("--workers", type=click.IntRange(1), metavar="N", help="Local processes. [default: one a core]"),
        click.option("--html", type=path, metavar="FILE", help="Also write one self-contained page with charts."),
    ):
        function = option(function)
    return function


@click.command(cls=SideBySide)
@common.snapshot_arguments
@click.option("--policy", "policy_files", multiple=True, metavar="FILE...", help="[default: Volcano's default policy]")
@click.option("--solver", "solvers", multiple=True, metavar="NAME...", help="[default: each policy's own]")
@common.time_limit_option
@common.now_option
@common.format_option("csv")
@side_by_side_options
@click.pass_context
def command(
    context: click.Context,
    snapshots: tuple[str, ...],
    read_snapshot: common.SnapshotReader,
    policy_files: tuple[str, ...],
    solvers: tuple[str, ...],
    time_limit: str | None,
    now: float | None,
    output_format: str,
    html: Path | None,
    workers: int | None,
    dask: str | None,
) -> None:
    """Run every solver under every policy on every snapshot, and show the results side by side.

    Each SNAPSHOT, a file or a folder, is a cluster of its own. A run that fails does not stop the others.

    \b
      vcpolicy compare monday.json friday.json --policy old.yaml new.yaml --solver greedy cpsat
    """
    from vcpolicy.engine.policy import Policy
    from vcpolicy.offline import compare_report
    from vcpolicy.offline.compare import compare
    from vcpolicy.offline.report.page import check_page
    from vcpolicy.offline.report.running import Failure, Workers
    from vcpolicy.policy import with_solver

    if [*snapshots, *policy_files].count("-") > 1:
        raise click.UsageError("only one input can be standard input")
    if html:
        check_page(html)
    unusable: list[InputError] = []

    def attempt(read: Callable[[Any], T], path: str | None) -> T | Failure:
        try:
            return read(path)
        except InputError as error:
            unusable.append(error)
            return Failure(str(error.findings[0]))

    solvers = tuple(name.strip() for names in solvers for name in names.split(","))
    policies: dict[tuple[str, str], Policy | Failure] = {}
    for file in dict.fromkeys(policy_files or (None,)):
        policy = attempt(common.read_policy, file)
        for solver in solvers or ("" if isinstance(policy, Failure) else policy.solver.name,):
            chosen = policy if isinstance(policy, Failure) else with_solver(policy, solver, time_limit)
            policies[file or "default", solver] = chosen
    clusters = {path: attempt(read_snapshot, path) for path in dict.fromkeys(snapshots)}
    if any(all(isinstance(each, Failure) for each in inputs.values()) for inputs in (policies, clusters)):
        raise InputError(*(finding for error in unusable for finding in error.findings))
    for error in unusable:
        click.echo(error, err=True)
    runs = compare(clusters, policies, now, time.time(), Workers(workers, dask))
    if output_format == "json":
        common.echo_json({"runs": runs})
    elif output_format == "csv":
        click.echo(compare_report.as_csv(runs), nl=False)
    else:
        click.echo(compare_report.as_text(runs))
    if html:
        compare_report.write_html(runs, html)
    context.exit(2 if unusable else int(any(run.status == "failed" for run in runs)))
