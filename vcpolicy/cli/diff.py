import click

from vcpolicy.cli.common import (
    SnapshotReader,
    echo_json,
    format_option,
    now_option,
    one_standard_input,
    read_policy,
    snapshot_options,
    solver_options,
)


@click.command()
@click.argument("old")
@click.argument("new")
@click.option(
    "--snapshot",
    "snapshots",
    multiple=True,
    metavar="PATH",
    help="Also show the effect on this cluster. Several make up one cluster.",
)
@snapshot_options
@solver_options
@now_option
@format_option("markdown")
@click.option("--exit-code", is_flag=True, help="Exit 1 if the policies differ.")
@click.pass_context
def command(
    context: click.Context,
    old: str,
    new: str,
    snapshots: tuple[str, ...],
    read_snapshot: SnapshotReader,
    solver: str | None,
    time_limit: str | None,
    now: float | None,
    output_format: str,
    exit_code: bool,
) -> None:
    """Show what changes between two policies, and what that would do to a cluster.

    Defaults are filled in first, so a reformat is no change. One input may be - for standard input:

    \b
      git show main:policy.yaml | vcpolicy diff - policy.yaml --snapshot cluster.json
    """
    from vcpolicy.offline import diff_report
    from vcpolicy.offline.diff import diff

    one_standard_input(old, new, *snapshots)
    before, after = (read_policy(file, solver, time_limit) for file in (old, new))
    result = diff(before, after, read_snapshot(*snapshots) if snapshots else None, now)
    if output_format == "json":
        echo_json(result)
    else:
        click.echo(diff_report.markdown(result) if output_format == "markdown" else diff_report.text(result))
    context.exit(1 if exit_code and result.policy else 0)
