from dataclasses import replace
from pathlib import Path

import click

from vcpolicy.cli import common
from vcpolicy.cli.compare import SideBySide, side_by_side_options


def _percentage(text: str) -> float:
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = 0
    if not (text.endswith("%") and 0 < value <= 10_000):
        raise ValueError(f"{text!r} is not a percentage such as 130%")
    return value / 100


@click.command(cls=SideBySide)
@click.argument("workload")
@click.option(
    "--cluster",
    "clusters",
    multiple=True,
    required=True,
    metavar="FILE",
    help="Manifests, or a CSV of nodes. Repeatable.",
)
@common.snapshot_options
@click.option("--policy", "policy_files", multiple=True, metavar="FILE...", help="[default: Volcano's default policy]")
@click.option("--solver", "solvers", multiple=True, metavar="NAME...", help="[default: each policy's own]")
@common.time_limit_option
@click.option("--seed", type=int, default=1, metavar="N", help="The first seed. [default: 1]")
@click.option("--seeds", type=click.IntRange(1, 1000), default=1, metavar="N", help="Average over this many seeds.")
@click.option("--outages", metavar="FILE", help="A CSV of when nodes leave and join.")
@click.option(
    "--fill",
    type=_percentage,
    metavar="PERCENT",
    help="Measure packing: shuffled jobs arrive one by one and stay, until they have asked for this part of all GPUs.",
)
@click.option(
    "--period",
    type=common.duration,
    metavar="DURATION",
    help="The least time between cycles. Faster when many jobs wait.",
)
@common.format_option()
@side_by_side_options
@click.pass_context
def command(
    context: click.Context,
    workload: str,
    clusters: tuple[str, ...],
    read_snapshot: common.SnapshotReader,
    policy_files: tuple[str, ...],
    solvers: tuple[str, ...],
    time_limit: str | None,
    seed: int,
    seeds: int,
    outages: str | None,
    fill: float | None,
    period: str | None,
    output_format: str,
    html: Path | None,
    workers: int | None,
    dask: str | None,
) -> None:
    """Replay a workload over time under each policy, and compare waits and utilisation.

    WORKLOAD is a CSV of jobs, a pod list of the openb trace, or a YAML recipe from which jobs are drawn at random.

    \b
      vcpolicy simulate jobs.csv --cluster cluster.json --policy old.yaml new.yaml --html report.html
    """
    from vcpolicy.cluster.durations import parse_duration
    from vcpolicy.offline.report.page import check_page
    from vcpolicy.offline.report.running import Workers
    from vcpolicy.offline.simulate import report
    from vcpolicy.offline.simulate.study import load_scenario, study
    from vcpolicy.policy import with_solver

    if [workload, outages, *clusters, *policy_files].count("-") > 1:
        raise click.UsageError("only one input can be standard input")
    if period and fill:
        raise click.UsageError("--period does not go with --fill, under which each job has a cycle of its own")
    if html:
        check_page(html)
    policies = {}
    for file in dict.fromkeys(policy_files or (None,)):
        policy = common.read_policy(file)
        for solver in [name.strip() for names in solvers for name in names.split(",")] or [policy.solver.name]:
            policies[file or "default", solver] = with_solver(policy, solver, time_limit)
    scenario = load_scenario(workload, clusters, outages, fill, read_snapshot)
    scenario = replace(scenario, period=parse_duration(period or "0"))
    if seeds > 1 and not scenario.is_random:
        raise click.UsageError("--seeds needs a recipe or --fill: a list of jobs gives the same result every time")
    result = study(scenario, policies, range(seed, seed + seeds), Workers(workers, dask))
    if output_format == "json":
        common.echo_json(result)
    else:
        click.echo(report.as_text(result))
    if html:
        report.write_html(result, html, f"Simulation of {Path(workload).name}")
    context.exit(int(any("error" in run for run in result["runs"])))
