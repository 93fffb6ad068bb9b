"""Saving a live cluster."""

from typing import Any

import click

from vcpolicy.cli.common import format_option, read_policy
from vcpolicy.cli.run import cluster_options, election_options, target_and_scope
from vcpolicy.cli.scheduler_flags import SwitchCommand


@click.command(cls=SwitchCommand)
@click.option("-o", "--output", default="-", metavar="FILE", help="Where to save it. [default: standard output]")
@cluster_options
@election_options
@click.option(
    "--keep-annotation",
    multiple=True,
    metavar="PATTERN",
    help="Keep these annotations too, such as 'example.com/*', for rules and plugins that read them. Repeatable.",
)
@click.option(
    "--scheduler-conf", "--policy", "policy_file", metavar="FILE", help="Add node usage, from this policy's `metrics`."
)
@format_option()
def command(output: str, keep_annotation: tuple[str, ...], policy_file: str | None, **flags: Any) -> None:
    """Save what scheduling needs of a live cluster, for the offline commands.

    It is JSON in either format, and holds no environment, command or Secret. Give it the flags that `run` has.
    """
    from vcpolicy.live.lease import Election
    from vcpolicy.live.snapshot import save, take_snapshot

    def warn(message: str) -> None:
        click.echo(f"warning: {message}", err=True)

    election = Election(flags["leader_elect_resource_name"], flags["leader_elect_resource_namespace"])
    metrics = read_policy(policy_file).metrics if policy_file else None
    snapshot = take_snapshot(*target_and_scope(flags), election, keep_annotation, warn, metrics)
    if output == "-":
        click.echo(snapshot, nl=False)
    else:
        save(snapshot, output)
