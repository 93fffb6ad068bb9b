from pathlib import Path

import click

from vcpolicy.cli import common
from vcpolicy.cli.main import UNUSABLE


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@common.single_option("--policy", "policy_file", metavar="FILE", help="Use this policy in place of each case's own.")
@common.solver_options
@common.format_option("junit")
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write JUnit XML to this file.")
@click.option("--verbose", "-v", is_flag=True, help="List the cases that pass too.")
@click.pass_context
def command(
    context: click.Context,
    paths: tuple[str, ...],
    policy_file: str | None,
    solver: str | None,
    time_limit: str | None,
    output_format: str,
    junit: Path | None,
    verbose: bool,
) -> None:
    """Run test cases: a cluster, a policy and what should happen.

    Each PATH is a file of cases or a folder to search. Exits 1 if a case fails or none is found, and 2 if one
    cannot be run.
    """
    from vcpolicy.offline.cases import report
    from vcpolicy.offline.cases.run import Runner

    policy = common.read_policy(policy_file, solver, time_limit)  # Read even if unused, to refuse a bad --solver once.
    results = []
    for result in Runner(policy if policy_file else None, solver, time_limit).run(paths):
        results.append(result)
        if output_format == "text" and (verbose or result.status != "passed"):
            click.echo(report.result_text(result))
    if output_format == "json":
        common.echo_json(report.to_json(results))
    else:
        click.echo(report.junit(results) if output_format == "junit" else report.summary(results))
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_bytes(report.junit(results))
    if not results:
        click.echo(f"error: no test cases in {', '.join(paths)}", err=True)
    statuses = {result.status for result in results}
    context.exit(UNUSABLE if "error" in statuses else int("failed" in statuses or not results))
